"""The one way through a fit: rows and a recipe in, a `Predictor` and its diagnostics out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import shared_cores
from leanmargin._data.sources import Rows
from leanmargin._fit.calibration import Calibration, calibrate
from leanmargin._fit.preparation import Inputs, prepare
from leanmargin._fit.recipe import Recipe
from leanmargin._fit.regression import RegressionTask
from leanmargin._fit.task import Fit, MultilabelTask, Task
from leanmargin._fit.training import Training
from leanmargin._model.head import Head, Output
from leanmargin._model.predictor import Predictor

CLEAR_GAIN = 3.0  # in log likelihood, for each offset: chance gives as much one time in seventy
USEFUL_GAIN = 0.01  # of the log loss; for less, the program's own intercept stays

Objective = Callable[[Training, Recipe], Fit]


@dataclass(frozen=True)
class Outcome:
    """A model, what it was trained on, and what the objective knows about it."""

    predictor: Predictor
    training: Training
    fit: Fit


def run(rows: Rows, recipe: Recipe, objective: Objective, inputs: Inputs | None = None) -> Outcome:
    with shared_cores():
        training = prepare(rows, recipe, inputs)
        return conclude(training, objective(training, recipe))


def conclude(training: Training, fit: Fit) -> Outcome:
    """Give a fit its head. With classes, calibrate it under the weights that the user gave."""
    task, head = training.sample, Head(Output.VALUE)
    if not isinstance(task, RegressionTask):
        calibration = _calibration(task, fit)
        output = Output.LABELS if isinstance(task, MultilabelTask) else Output.CLASS
        head = Head(output, training.classes, slopes=calibration.slopes)
        scales, offsets = calibration.scales, calibration.offsets
        intercept = scales * fit.scoring.intercept + offsets + _tie_breaks(task)
        model = replace(
            fit.scoring, weights=scales[:, None] * fit.scoring.weights, intercept=intercept
        )
        fit = replace(fit, model=model, chosen=fit.chosen | {"scale": scales, "offset": offsets})
    return Outcome(Predictor((*training.stages, fit.model), head), training, fit)


def _calibration(task: Task, fit: Fit) -> Calibration:
    rows, scores = fit.held_out or (slice(None), fit.model.apply(task.X))
    on_rows = partial(calibrate, scores, task.labels[rows], task.weights[rows])
    if fit.offset == "always":
        return on_rows(with_scales=True)
    kept = on_rows(with_offsets=False)
    if fit.offset == "never":
        return kept
    moved, least = on_rows(with_scales=True), CLEAR_GAIN * scores.shape[1]
    return moved if kept.loss - moved.loss > max(least, USEFUL_GAIN * kept.loss) else kept


def _tie_breaks(task: Task) -> Array:
    """At a vertex, classes can tie at a score of -1. The commoner should win, not rounding."""
    if len(task.signs) == 1 or isinstance(task, MultilabelTask):
        return np.zeros(1)
    ranks = np.argsort(np.argsort(np.bincount(task.labels, task.weights), kind="stable"))
    return np.asarray(1e-11 * ranks / len(ranks))
