"""The most accurate model whose C fits in a budget of flash and RAM.

The model that a fit would give without a budget stands if it fits. Otherwise a classifier of owned
vectors is trained in few bits, and any other model is a signed one in 8 bits.
"""

from dataclasses import replace

from leanmargin._fit.automatic import fit_automatically
from leanmargin._fit.budget.limits import Budget, Frame
from leanmargin._fit.budget.packed import PackedFit
from leanmargin._fit.budget.signed import SignedFit
from leanmargin._fit.clock import Clock
from leanmargin._fit.forms import Wishes
from leanmargin._fit.objectives import classify, regress
from leanmargin._fit.recipe import Recipe
from leanmargin._fit.route import Outcome, conclude
from leanmargin._fit.task import Task
from leanmargin._fit.training import Training

__all__ = ["Budget", "fit_automatically_within", "fit_signed_within"]

UNBUDGETED_SHARE = 0.4  # of max_time, for a model that may turn out not to fit


def fit_automatically_within(
    training: Training,
    recipe: Recipe,
    wishes: Wishes,
    clock: Clock,
    budget: Budget,
    unknown: float | None = None,
) -> Outcome:
    """The objective of the automatic estimators, under a budget that also pays for a guard."""
    task, packed = training.sample, None
    has_owners = wishes.owned is not False and (wishes.size or task.n_classes) >= task.n_classes
    if type(task) is Task and has_owners and budget.precision != "float32":
        packed = PackedFit(training, recipe, wishes, clock, budget, unknown)
    may_stand = budget.precision in (None, "float32")
    if may_stand and (packed is None or packed.leaves_room_for_floats):
        hurried = Clock(clock.limit and UNBUDGETED_SHARE * clock.limit, clock.progress)
        outcome = fit_automatically(training, recipe, wishes, hurried)
        n_stages = len(outcome.predictor.stages) - len(training.stages)
        if fitting := Frame.around(training, budget, "float32", unknown).fitting(outcome, n_stages):
            return fitting
    if packed:
        return packed.outcome()
    frame = Frame.around(training, budget, budget.small_precision, unknown)
    outcome = SignedFit(training, recipe, clock, frame).outcome()
    return replace(outcome, fit=replace(outcome.fit, chosen=outcome.fit.chosen | {"noise": 0.0}))


def fit_signed_within(training: Training, recipe: Recipe, budget: Budget) -> Outcome:
    """The objective of `MCMClassifier` or `MCMRegressor`, under a budget."""
    frame = Frame.around(training, budget, budget.small_precision)
    search = SignedFit(training, recipe, Clock(None, recipe.settings.progress), frame)
    if not search.has_room_for_all_features:
        return search.outcome()
    usual = conclude(training, (regress if recipe.regression else classify)(training, recipe))
    floats = None if budget.precision else Frame.around(training, budget, "float32").fitting(usual)
    return floats or search.rounded(usual) or search.outcome()
