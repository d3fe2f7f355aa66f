"""Fitting the estimator behind a table's encoder within a budget."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import shared_cores
from leanmargin._estimators import diagnostics
from leanmargin._estimators.auto import BaseAuto, fit_auto
from leanmargin._estimators.base import record
from leanmargin._estimators.inputs import read_rows, recipe_of
from leanmargin._estimators.novelty import MCMNoveltyDetector, fit_novelty
from leanmargin._fit.budget import Budget, fit_signed_within
from leanmargin._fit.preparation import prepare
from leanmargin._model.encoding import table_encoding
from leanmargin.tables import TableEncoder


def fit_within(
    budget: Budget,
    encoder: TableEncoder,
    estimator: Any,
    X: Array,
    y: Array,
    weights: Array | None,
    groups: Array | None,
) -> Any:
    """Return a copy of the estimator, fitted on rows that the encoder has transformed."""
    fitted, budget = clone(estimator), replace(budget, before=table_encoding(encoder.columns_))
    if len(budget.input_scale) not in (1, count := len(encoder.columns_)):
        # A selector has dropped columns, so plan for scales that cost the most.
        budget = replace(budget, input_scale=tuple(np.linspace(0.3, 0.7, count)))
    if isinstance(fitted, BaseAuto):
        return fit_auto(fitted, budget, X, y, weights, groups)
    if isinstance(fitted, MCMNoveltyDetector):
        return fit_novelty(fitted, budget, X, groups)
    recipe = recipe_of(fitted, in_memory=True)
    with shared_cores():
        training = prepare(read_rows(fitted, recipe, X, y, weights, groups), recipe)
        outcome = fit_signed_within(training, recipe, budget)
    record(fitted, outcome)
    fitted.deployment_ = outcome.predictor.deployment
    diagnostics.warn_about(outcome)
    return fitted
