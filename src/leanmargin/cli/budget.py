"""train --max-bytes: choosing a model for a budget, on its training rows alone."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupShuffleSplit

from leanmargin._data.arrays import Array
from leanmargin._device.footprint import footprint
from leanmargin._device.program import to_program
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export._budget import BudgetSearch, Rows
from leanmargin.tables import TableEncoder

HELD_OUT_SHARE = 0.2
FEW_ROWS = 2000
"""Up to here one hold-out is a poor judge, so the estimator's own size stands if it fits."""


@dataclass(frozen=True)
class Budget:
    max_bytes: int
    precision: str | None = None  # None: float32 if that fits, or else int8

    def spent_on(self, model: Any) -> dict[str, Any]:
        predictor = to_predictor(model)
        for precision in [self.precision] if self.precision else ["float32", "int8"]:
            with warnings.catch_warnings(action="ignore"):  # `export` gives them
                program = to_program(predictor, precision)
            flash = footprint(program).flash
            if flash <= self.max_bytes:
                break
        return {
            "precision": precision,
            "features": len(program.features),
            "flash_bytes": flash,
            "max_bytes": self.max_bytes,
        }


def fit_within(budget: Budget, encoder: TableEncoder, estimator: Any, rows: Rows) -> Any:
    train, held_out = map(rows.take, _split(estimator, rows))
    search = BudgetSearch([encoder], estimator, train, held_out, budget.precision or "int8")
    if len(rows.y) <= FEW_ROWS:
        fitted = clone(estimator).fit(*rows)
        if budget.precision is None and search.flash(fitted, "float32") <= budget.max_bytes:
            return fitted
        fitted = search.rounded(fitted, rows.X)
        if search.flash(fitted) <= budget.max_bytes:
            return fitted
    for trial in search.ranked(budget.max_bytes):
        fitted = search.fit(trial.shape, rows)
        if search.flash(fitted) <= budget.max_bytes:
            return fitted
    raise ValueError(f"No model tried fits in {budget.max_bytes:,} bytes. Raise --max-bytes.")


def _split(estimator: Any, rows: Rows) -> tuple[Array, Array]:
    """Hold out whole groups, and leave every class some rows to learn from."""
    everything = np.arange(len(rows.y))
    counted = everything if rows.weights is None else np.flatnonzero(rows.weights)
    groups = counted if rows.groups is None else rows.groups[counted]
    if len(np.unique(groups)) < 2:
        return counted, counted
    splitter = GroupShuffleSplit(1, test_size=HELD_OUT_SHARE, random_state=estimator.random_state)
    train, held_out = (counted[part] for part in next(splitter.split(counted, groups=groups)))
    if is_classifier(estimator) and rows.y.ndim == 1:
        train = np.union1d(train, held_out[~np.isin(rows.y[held_out], rows.y[train])])
    return train, held_out
