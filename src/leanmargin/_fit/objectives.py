"""The objectives of the signed forms: linear, on placed vectors, or on the training rows."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leanmargin._fit.placement import Placement, Placer, sample_rows
from leanmargin._fit.recipe import Recipe
from leanmargin._fit.regression import RegressionTask, piloted_epsilon, suited_epsilon, target_units
from leanmargin._fit.sizing import SIZES, final_size
from leanmargin._fit.task import Fit, MultilabelTask
from leanmargin._fit.training import Training
from leanmargin._fit.training_rows import fit_on_training_rows
from leanmargin._lp import NotSeparableError, Status

PILOT_ROWS = 2000  # enough to measure a mean error to a few percent


def classify(training: Training, recipe: Recipe) -> Fit:
    """Fit a program for each class or label against the rest."""
    training = _emphasised(training, recipe)
    if not recipe.places_vectors:
        return _solve(training, recipe)
    placer = _placer(training, recipe)
    placement = placer.place(recipe.budget)
    most = min(final_size(SIZES[-1]), len(placer.rows))
    # The hard margin grows until it separates the classes, and by more than rounding.
    while np.isinf(recipe.C) and not recipe.budget and placement.size < most:
        with suppress(NotSeparableError):
            fit = placement.solve(training, recipe.settings)
            if all(solution.status is not Status.STALLED for solution in fit.solutions):
                return fit
        placement = replace(placer.place(2 * placement.size), size_curve=placement.size_curve)
    return placement.solve(training, recipe.settings)


def classify_along(
    training: Training, recipe: Recipe, grid: Iterable[tuple[float, float | str]]
) -> Iterator[tuple[Training, Fit]]:
    """Fit each C and alpha of a grid, to a training at C = 1. Vectors are placed only once."""
    training, usual = _emphasised(training, recipe), training.sample.alpha
    variants = [
        training.rescaled(C).changed(alpha=usual if isinstance(alpha, str) else float(alpha))
        for C, alpha in grid
    ]
    if not recipe.places_vectors:
        yield from ((variant, _solve(variant, recipe)) for variant in variants)
        return
    ratios = [float(f"{v.sample.alpha / v.sample.costs.mean():.6g}") for v in variants]
    # Vectors placed under a crushing penalty would be of no use to the other settings.
    usual /= training.sample.costs.mean()
    start = min(ratios, key=lambda ratio: abs(ratio - usual) / (ratio + usual))
    placer = _placer(variants[ratios.index(start)], recipe)
    placements = {start: placer.place(recipe.budget)}
    for ratio, variant in zip(ratios, variants, strict=True):
        if ratio not in placements:
            placements[ratio] = placer.adapt(ratio)
        yield variant, placements[ratio].solve(variant, recipe.settings)


def regress(training: Training, recipe: Recipe) -> Fit:
    """Fit the tube's program to standardised targets, and return a model in their own units."""
    center, scale = target_units(training.sample.labels, training.sample.costs)
    training = training.standardised(center, scale)
    given = None if isinstance(recipe.epsilon, str) else recipe.epsilon / scale
    placement, epsilon = _plan(training, recipe, given)
    fit = _solve(training.changed(epsilon=epsilon), recipe, placement)
    weights, intercept = scale * fit.model.weights, scale * fit.model.intercept + center
    model = replace(fit.model, weights=weights, intercept=intercept)
    return replace(fit, model=model, chosen={"epsilon": epsilon * scale})


def _plan(
    training: Training, recipe: Recipe, given: float | None
) -> tuple[Placement | None, float]:
    """Return a regressor's vectors, if they are placed, and epsilon. A sample serves for both."""
    task = training.sample
    assert isinstance(task, RegressionTask)
    total_cost = float(task.costs.sum())
    if recipe.places_vectors:
        placer = _placer(training, recipe)
        placement = placer.place(recipe.budget if len(task.labels) > 1 else 1)
        sample = task.subset(placer.rows)
        return placement, given or suited_epsilon(sample, placement.estimate, total_cost)

    def pilot(sample: RegressionTask) -> Fit:
        return _solve(replace(training, sample=sample, whole=None), recipe)

    sample = task.subset(sample_rows(task, recipe.rng(), PILOT_ROWS)[0])
    return None, given or piloted_epsilon(sample, pilot, total_cost)


def _emphasised(training: Training, recipe: Recipe) -> Training:
    """A hinge gives up on a class that is nowhere a majority, so even the odds part of the way."""
    if not recipe.places_vectors or isinstance(training.sample, MultilabelTask):
        return training
    return training.changed(emphasis=(training.sample.n_classes - 1) ** 0.5)


def _placer(training: Training, recipe: Recipe) -> Placer:
    assert training.kernel is not None
    learn_widths = recipe.gamma == "learn"
    return Placer(training.sample, training.kernel, learn_widths, recipe.rng(), recipe.settings)


def _solve(training: Training, recipe: Recipe, placement: Placement | None = None) -> Fit:
    if placement is not None:
        return placement.solve(training, recipe.settings)
    if training.kernel is None:
        return Fit.linear(training.solve_all(recipe.settings))
    return fit_on_training_rows(training.sample, training.kernel, recipe.settings)
