"""The objective of the automatic estimators: choose a form, then solve its program."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from leanmargin._data.arrays import Array
from leanmargin._fit import owned_program
from leanmargin._fit.clock import Clock
from leanmargin._fit.form_search import Trial
from leanmargin._fit.forms import Arena, Wishes
from leanmargin._fit.objectives import classify, regress
from leanmargin._fit.owned_search import TEMPERATURES, OwnedSearch
from leanmargin._fit.recipe import Recipe
from leanmargin._fit.regression import RegressionTask
from leanmargin._fit.route import Outcome, conclude
from leanmargin._fit.signed_search import SignedSearch
from leanmargin._fit.task import Fit, Task
from leanmargin._fit.training import Training
from leanmargin._model.head import Head, Output
from leanmargin._model.predictor import Predictor
from leanmargin._vectors.owned import OwnedLearner

SMALL_ROWS = 1500
SIGNED_ROWS, SIGNED_WORK = 5000, 8e5
"""Up to these rows, and rows x features x classes, a signed fit takes only seconds."""
SIGNED_COLUMNS = 1000  # on more they were slower and no better
PROBE_LEAD = 4.0  # in standard errors: a whole signed fit has made up this much on its first run
RARE_SHARE = 0.08  # of two classes; below it ranking matters most, and cross-entropy ranks better
SIGNED_SECONDS = 1.0  # their search cannot be cut short, and takes up to this on a small table
LEAD = 1.3  # in standard errors: the best of many trials is ahead of one by chance alone
GLANCE_LEAD = 0.8  # from less, a whole search seldom reaches that lead
SIGNED_CLASSES = 8  # each has a weight on every signed vector, and a program of its own
DOUBT = 0.1  # with memberships, the probability below which a row's label is not believed


def fit_automatically(training: Training, recipe: Recipe, wishes: Wishes, clock: Clock) -> Outcome:
    """Return owned vectors where they are possible, unless signed ones are as good."""
    task = training.sample
    is_short_of_vectors = wishes.size is not None and wishes.size < task.n_classes
    if wishes.owned and type(task) is not Task:
        raise ValueError('Owned vectors need one class for each row. Leave owned at "auto".')
    if wishes.owned and is_short_of_vectors:
        raise ValueError(f"Each class owns a vector. Set n_vectors to {task.n_classes} or more.")
    if len(task.labels) < 2:
        return _signed(training, recipe)
    arena = Arena(task, recipe.seed)
    if type(task) is not Task or wishes.owned is False or is_short_of_vectors:
        search = SignedSearch(arena, wishes, clock)
        return _signed(search.mapped(training), recipe, wishes.noise or 0.0)
    owned = OwnedSearch(arena, wishes, clock, DOUBT if recipe.scheme == "auto" else 1e-6)
    is_free = not (wishes.owned or wishes.projection or wishes.curves or wishes.noise)
    signed, is_small = None, len(task.labels) <= SMALL_ROWS
    if is_free and _is_signed_promising(owned):
        signed = _signed(training, recipe)
        if is_small and _lead(arena, owned.glance(), signed.fit.held_out) < GLANCE_LEAD:
            return signed
    chosen = owned.choose()
    if signed and _lead(arena, chosen, signed.fit.held_out) < _least_lead(arena):
        return signed
    return _owned(training, recipe, owned, chosen)


def _is_signed_promising(owned: OwnedSearch) -> bool:
    """Signed vectors are the better on small tables, and where one class surrounds another."""
    arena, (n_rows, n_features) = owned.arena, owned.arena.X.shape
    is_rare = owned.priors.min() * owned.n_classes < 2 * RARE_SHARE
    if n_features > SIGNED_COLUMNS or owned.n_classes > SIGNED_CLASSES or is_rare:
        return False
    # Their search cannot be cut short.
    if owned.clock.until(1) < SIGNED_SECONDS * max(1, n_rows / SMALL_ROWS):
        return False
    is_quick = n_rows <= SIGNED_ROWS and n_rows * n_features * owned.n_classes <= SIGNED_WORK
    if is_quick and n_rows <= SMALL_ROWS:
        return True
    if arena.is_wide:
        return False
    probe = SignedSearch(arena, owned.wishes, owned.clock).probe()
    lead = _lead(arena, owned.choose_map(), (arena.rows[arena.held], probe.scores))
    return lead < (PROBE_LEAD if is_quick else 0)


def _least_lead(arena: Arena) -> float:
    return LEAD * min(1, SMALL_ROWS / len(arena.rows))


def _lead(arena: Arena, trial: Trial[OwnedLearner], rival: tuple[Array, Array] | None) -> float:
    """Return how far a trial is ahead on the rows that both held out, in standard errors."""
    if rival is None:
        return -np.inf
    _, ours, theirs = np.intersect1d(arena.rows[arena.held], rival[0], return_indices=True)
    labels, costs = arena.task.labels[arena.held[ours]], arena.costs[arena.held[ours]]
    errors = [_squared_errors(s, labels, costs) for s in (rival[1][theirs], trial.scores[ours])]
    gains = (errors[0] - errors[1]) * costs
    return float(gains.sum() / (np.linalg.norm(gains - gains.sum() / max(1, len(gains))) + 1e-12))


def _squared_errors(scores: Array, labels: Array, costs: Array) -> Array:
    """Return each row's Brier score, at the temperature that suits the rows best."""
    if scores.shape[1] == 1:
        scores = np.column_stack([-scores, scores]) / 2
    truth = labels[:, None] == np.arange(scores.shape[1])
    errors = np.square(softmax(TEMPERATURES[:, None, None] * scores, axis=2) - truth).sum(axis=2)
    return np.asarray(errors[np.argmin(errors @ costs)])


def _signed(training: Training, recipe: Recipe, noise: float = 0.0) -> Outcome:
    task = training.sample
    if not np.ptp(task.groups):  # one group cannot be split, so its rows are
        training = training.changed(groups=np.arange(len(task.labels)))
    objective = regress if isinstance(task, RegressionTask) else classify
    fit = objective(training, recipe)
    return conclude(training, replace(fit, chosen=fit.chosen | {"noise": noise}))


def _owned(
    training: Training, recipe: Recipe, search: OwnedSearch, chosen: Trial[OwnedLearner]
) -> Outcome:
    arena = search.arena
    learner = search.finish(chosen)
    stages, mixture = learner.result()
    training = training.through(*stages)
    search.clock.report(0.9, "solving the linear program")
    mixture, solution = owned_program.solved(training, mixture, recipe.settings)
    scores = chosen.scores
    held = scores, search.labels, arena.weights[arena.held]
    mixture, slopes = owned_program.calibrated(mixture, *held)
    n_scores = 1 if mixture.n_classes == 2 else mixture.n_classes
    fit = Fit(
        mixture,
        [solution] * n_scores,
        size_curve=search.size_curve(),
        held_out=(
            arena.rows[arena.held],
            scores[:, 1:] - scores[:, :1] if n_scores == 1 else scores,
        ),
        chosen={
            "noise": learner.inputs.noise,
            "alpha": owned_program.ALPHA,
            "multi_class": "joint",
            "balance": owned_program.balance(training.sample),
        },
    )
    head = Head(Output.CLASS, training.classes, slopes=slopes)
    return Outcome(Predictor((*training.stages, mixture), head), training, fit)
