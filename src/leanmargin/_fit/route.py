"""The one way through a fit: rows and a recipe in, a `Predictor` and its diagnostics out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import shared_cores
from leanmargin._data.sources import Rows
from leanmargin._fit.preparation import Inputs, prepare
from leanmargin._fit.recipe import Recipe
from leanmargin._fit.regression import RegressionTask
from leanmargin._fit.task import Fit, MultilabelTask, Task
from leanmargin._fit.training import Training
from leanmargin._model.head import Head, Output
from leanmargin._model.predictor import Predictor
from leanmargin._model.probability import fit_slopes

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
    """Give a fit its head, with probabilities if it has classes."""
    task, head = training.sample, Head(Output.VALUE)
    if not isinstance(task, RegressionTask):
        rows, scores = fit.held_out or (slice(None), fit.model.apply(task.X))
        labels, weights = task.labels[rows], task.weights[rows]
        if multilabel := isinstance(task, MultilabelTask):
            scores, weights = scores.reshape(-1, 1), np.repeat(weights, task.n_classes)
            labels = labels.ravel().astype(np.intp)
        else:
            model = replace(fit.model, intercept=fit.model.intercept + _tie_breaks(task))
            fit = replace(fit, model=model)
        output = Output.LABELS if multilabel else Output.CLASS
        head = Head(output, training.classes, slopes=fit_slopes(scores, labels, weights))
    return Outcome(Predictor((*training.stages, fit.model), head), training, fit)


def _tie_breaks(task: Task) -> Array:
    """At a vertex, classes can tie at a score of -1. The commoner should win, not rounding."""
    if len(task.signs) == 1:
        return np.zeros(1)
    ranks = np.argsort(np.argsort(np.bincount(task.labels, task.weights), kind="stable"))
    return np.asarray(1e-11 * ranks / len(ranks))
