"""The objectives of the signed forms: linear, on placed vectors, or on the training rows."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.balance import balanced, given_up, rare
from leanmargin._fit.placement import Placement, Placer, sample_rows
from leanmargin._fit.recipe import Recipe
from leanmargin._fit.regression import RegressionTask, piloted_epsilon, suited_epsilon, target_units
from leanmargin._fit.sizing import SIZES, calibration_folds, final_size
from leanmargin._fit.task import Fit, MultilabelTask, Task
from leanmargin._fit.training import Training
from leanmargin._fit.training_rows import fit_on_training_rows
from leanmargin._lp import NotSeparableError, Settings, Status
from leanmargin._lp.joint import JointProblem, Signed, solve_joint
from leanmargin._model.scoring import Affine

JOINT_WEIGHTS = 1500  # on more, the joint program is too slow to turn to unasked
ROWS_PER_NUMBER = 50  # with more, a model's own rows understate its log loss by under 0.02
ROUGH_GAP = 1e-3  # for models that only serve calibration
PILOT_ROWS = 2000  # enough to measure a mean error to a few percent


def classify(training: Training, recipe: Recipe) -> Fit:
    """Solve the program that the recipe names or, if it leaves the choice, one that ranks well."""
    if recipe.multi_class == "joint" and (training.kernel or np.isinf(recipe.C)):
        raise ValueError('multi_class="joint" needs kernel="linear" and a finite C. Use "auto".')
    costed = _costed(training, recipe)
    fit, task = _classify(costed, recipe), costed.sample
    if recipe.is_adaptive and (lost := given_up(task, fit.model.apply(task.X))).any():
        if _may_join(training, recipe):
            recipe = replace(recipe, multi_class="joint")
            fit = _classify(costed, recipe)
        elif not _has_many_classes(task) and np.any(lost > rare(training)):
            costed = balanced(training, recipe, lost | rare(training))
            fit = _classify(costed, recipe)
    return _for_calibration(fit, costed, recipe)


def classify_along(
    training: Training, recipe: Recipe, grid: Iterable[tuple[float, float | str]]
) -> Iterator[Fit]:
    """Fit each C and alpha of a grid, to a training at C = 1. Vectors are placed only once."""
    recipes = [replace(recipe, C=C, alpha=alpha) for C, alpha in grid]
    usual = training.sample.alpha
    variants = [
        training.rescaled(r.C).changed(alpha=usual if isinstance(r.alpha, str) else float(r.alpha))
        for r in recipes
    ]
    if not recipe.places_vectors:
        yield from map(classify, variants, recipes)
        return
    variants = list(map(_costed, variants, recipes))
    ratios = [float(f"{v.sample.alpha / v.sample.costs.mean():.6g}") for v in variants]
    # Vectors placed under a crushing penalty would be of no use to the other settings.
    default = _costed(training, recipe).sample
    usual = default.alpha / default.costs.mean()
    start = min(ratios, key=lambda ratio: abs(ratio - usual) / (ratio + usual))
    placer = _placer(variants[ratios.index(start)], recipe)
    placements = {start: _placed(placer, recipe)}
    for ratio, variant, own in zip(ratios, variants, recipes, strict=True):
        if ratio not in placements:
            placements[ratio] = replace(placer.adapt(ratio), held_out=placements[start].held_out)
        yield _for_calibration(_solve(variant, own, placements[ratio]), variant, own)


def regress(training: Training, recipe: Recipe) -> Fit:
    """Fit the tube's program to standardised targets, and return a model in their own units."""
    task = training.sample
    center, scale = np.transpose([target_units(row, task.costs) for row in task.targets])
    training = training.standardised(center, scale)
    placement = None
    if recipe.places_vectors:
        placer = _placer(training, recipe)
        placement = placer.place(recipe.budget if len(task.labels) > 1 else 1)
    if not isinstance(recipe.epsilon, str):
        epsilon = recipe.epsilon / scale
    elif placement is not None:
        sample = _regression(training).subset(placer.rows)
        epsilon = suited_epsilon(sample, placement.estimate, float(task.costs.sum()))
    else:
        epsilon = _piloted(training, recipe)
    fit = _solve(training.changed(epsilon=epsilon), recipe, placement)
    weights, intercept = (
        scale[:, None] * fit.scoring.weights,
        scale * fit.scoring.intercept + center,
    )
    used = epsilon * scale if len(scale) > 1 else float(epsilon[0] * scale[0])
    model = replace(fit.scoring, weights=weights, intercept=intercept)
    return replace(fit, model=model, chosen={"epsilon": used})


def _regression(training: Training) -> RegressionTask:
    assert isinstance(training.sample, RegressionTask)
    return training.sample


def _piloted(training: Training, recipe: Recipe) -> Array:
    def pilot(sample: RegressionTask) -> Fit:
        return _solve(replace(training, sample=sample, whole=None), recipe)

    task = _regression(training)
    sample = task.subset(sample_rows(task, recipe.rng(), PILOT_ROWS)[0])
    return piloted_epsilon(sample, pilot, float(task.costs.sum()))


def _has_many_classes(task: Task) -> bool:
    return task.n_classes > 2 and not isinstance(task, MultilabelTask)


def _may_join(training: Training, recipe: Recipe) -> bool:
    task = training.sample
    is_free = recipe.multi_class == "auto" and recipe.settings.method in ("auto", "ipm")
    is_small = task.n_classes * (task.X.shape[1] + 1) <= JOINT_WEIGHTS
    return is_free and is_small and training.kernel is None and _has_many_classes(task)


def _costed(training: Training, recipe: Recipe) -> Training:
    task = training.sample
    if recipe.places_vectors and _has_many_classes(task):
        # Each class is a minority beside the rest, so even the odds part of the way.
        training = training.changed(emphasis=np.array([[1.0, (task.n_classes - 1) ** 0.5]]))
    return balanced(training, recipe, rare(training)) if recipe.is_adaptive else training


def _classify(training: Training, recipe: Recipe) -> Fit:
    if not recipe.places_vectors:
        return _solve(training, recipe)
    placer = _placer(training, recipe)
    placement = _placed(placer, recipe)
    most = min(final_size(SIZES[-1]), len(placer.rows))
    # The hard margin grows until it separates the classes, and by more than rounding.
    while np.isinf(recipe.C) and not recipe.budget and placement.size < most:
        with suppress(NotSeparableError):
            fit = _solve(training, recipe, placement)
            if all(solution.status is not Status.STALLED for solution in fit.solutions):
                return fit
        placement = replace(placer.place(2 * placement.size), size_curve=placement.size_curve)
    return _solve(training, recipe, placement)


def _placer(training: Training, recipe: Recipe) -> Placer:
    assert training.kernel is not None
    learn_widths = recipe.gamma == "learn"
    return Placer(training.sample, training.kernel, learn_widths, recipe.rng(), recipe.settings)


def _placed(placer: Placer, recipe: Recipe) -> Placement:
    """Place a classifier's vectors, with held-out scores if its own rows would flatter it."""
    placement, task = placer.place(recipe.budget), placer.sample
    width = len(task.signs) + task.X.shape[1] * (placement.support is None)
    if placement.held_out is None and _flatters(task, placement.size * width):
        return replace(placement, held_out=placer.held_out(placement.size))
    return placement


def _solve(training: Training, recipe: Recipe, placement: Placement | None = None) -> Fit:
    task = training.sample
    if placement is not None:
        return placement.solve(training, recipe.settings)
    if training.kernel is not None:
        return fit_on_training_rows(task, training.kernel, recipe.settings)
    if recipe.multi_class != "joint" or not _has_many_classes(task):
        return Fit.linear(training.solve_all(recipe.settings))
    form = Signed(task.n_classes, task.X.shape[1])
    solution = solve_joint(JointProblem(training.counted, form, task.alpha), recipe.settings)
    model = Affine(*form.split(solution.weights))
    return Fit(model, [solution] * task.n_classes, chosen={"multi_class": "joint"})


def _flatters(task: Task, n_numbers: int) -> bool:
    """Say whether a model of so many free numbers scores its own rows better than new ones."""
    return task.effective_rows < ROWS_PER_NUMBER * n_numbers


def _for_calibration(fit: Fit, training: Training, recipe: Recipe) -> Fit:
    """Add which program was solved, whether its intercept may move, and held-out scores."""
    task, balance = training.sample, training.balance
    if training.kernel is None and _flatters(task, int(fit.scoring.weights.any(axis=0).sum())):
        fit = replace(fit, held_out=_held_out_linear(training, recipe))
    even = np.ones((task.n_classes, 2) if isinstance(task, MultilabelTask) else task.n_classes)
    chosen = {"alpha": task.alpha, "balance": even if balance is None else balance}
    if recipe.is_adaptive:
        fit = replace(fit, offset="if it helps" if balance is None else "always")
    return replace(fit, chosen=chosen | {"multi_class": "ovr"} | fit.chosen)


def _held_out_linear(training: Training, recipe: Recipe) -> tuple[Array, Array] | None:
    task = training.sample
    rough = replace(recipe, settings=Settings(tol=ROUGH_GAP, h_weight=recipe.settings.h_weight))
    folds, count = calibration_folds(task, recipe.rng())
    if not count or np.isinf(recipe.C):
        return None
    scores = np.zeros(task.signs.T.shape)
    for fold in range(count):
        seen = replace(training, sample=task.subset(np.flatnonzero(folds != fold)), whole=None)
        scores[folds == fold] = _solve(seen, rough).model.apply(task.X[folds == fold])
    return np.flatnonzero(folds < count), scores[folds < count]
