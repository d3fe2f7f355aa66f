"""One training run: validate, fit on all rows, and describe the outcome."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from leanmargin._data.arrays import Array
from leanmargin._data.cells import category_key, quoted
from leanmargin._data.notices import counted
from leanmargin.cli.budget import Budget
from leanmargin.cli.dataset import Dataset
from leanmargin.cli.evaluation.operating_point import Goal
from leanmargin.cli.evaluation.other_tasks import Comparison, compare
from leanmargin.cli.evaluation.splits import Plan, plan_splits
from leanmargin.cli.evaluation.validation import Validation, fit_estimator, validate
from leanmargin.cli.long_fit import fit_spooled
from leanmargin.cli.messages import progress_bar
from leanmargin.cli.targets import Kind
from leanmargin.storage._document import Document, to_bytes
from leanmargin.storage._steps import with_threshold
from leanmargin.tables import TableEncoder

_KINDS = [("number", "numeric"), ("date", "of dates"), ("category", "categorical")]
_NO_AND_YES = ("0 1", "-1 1", "no yes", "n y", "false true", "negative positive", "absent present")


@dataclass(frozen=True)
class Fitted:
    """The model of all rows, whatever the task. `data` has only the columns that it reads."""

    data: Dataset
    encoder: TableEncoder
    estimator: Any
    fit_seconds: float
    budget: Budget | None

    @property
    def document(self) -> Document:
        return self._document(self.estimator)

    def _document(self, last: Any, **facts: Any) -> Document:
        roles, pipeline = self.data.roles, Pipeline([("table", self.encoder), ("mcm", last)])
        table = {"target": roles.label_columns or roles.target, "id": roles.identifier, **facts}
        if self.budget is not None:
            table["export"] = self.budget.spent_on(pipeline)
        return Document(pipeline, table)

    @property
    def n_bytes(self) -> int:
        return len(to_bytes(self.document))

    @property
    def holds_records(self) -> bool:
        return hasattr(self.estimator, "support_") and self.estimator.n_vectors_ > 0

    def describe_data(self) -> str:
        kinds = [column.kind for column in self.encoder.columns_]
        parts = [f"{kinds.count(kind):,} {name}" for kind, name in _KINDS if kind in kinds]
        columns = counted(len(kinds), "selected column" if self.data.selector else "column")
        rows = counted(self.data.n_rows, "row")
        if self.data.n_rows > len(self.data.labels):
            rows = f"A sample of {len(self.data.labels):,} of {rows}"
        return (
            f"{rows} and {columns} "
            f"({', '.join(parts)}) to predict {self.data.roles.target}: {self._describe_target()}."
        )

    def _describe_target(self) -> str:
        labels, task = self.data.labels, self.data.roles.task
        if task is Kind.REGRESSION:
            return f"from {labels.min():.4g} to {labels.max():.4g}"
        if task is Kind.MULTILABEL:
            return f"{labels.sum(axis=1).mean():.2f} to a row"
        classes, counts = np.unique(labels, return_counts=True)
        sizes = [f"{label} ({count:,})" for label, count in zip(classes, counts, strict=True)]
        return ", ".join(sizes) if len(sizes) <= 10 else f"{len(sizes)} classes"

    def describe_model(self) -> str:
        model = self.estimator
        if model.kernel == "linear":
            used = int(np.atleast_2d(model.coef_).any(axis=0).sum())
            size = f"linear, {counted(used, 'feature')} used"
        else:
            size = f"{model.kernel} kernel, {counted(model.n_vectors_, 'vector')}"
        return f"{size}, {self.n_bytes:,} bytes"


@dataclass(frozen=True)
class Compared(Fitted):
    """A regressor or a multilabel classifier, with its scores."""

    comparison: Comparison


@dataclass(frozen=True)
class Trained(Fitted):
    """A classifier of one class for each row, with its scores."""

    validation: Validation
    positive: Any  # the label, with two classes
    goal: Goal | None

    @property
    def document(self) -> Document:
        last = self.estimator
        if self.validation.threshold is not None:
            last = with_threshold(
                last,
                threshold=self.validation.threshold,
                pos_label=self.positive,
                response_method="predict_proba",
            )
        return self._document(last, positive=self.positive)

    def describe_operating_point(self) -> str:
        if self.positive is None:
            return ""
        if self.goal is None:
            return f"The positive class is {self.positive!r}."
        return (
            f"A row is called {self.positive!r} from a probability of "
            f"{self.validation.threshold:.3f}, chosen for {self.goal}."
        )


def train_model(
    data: Dataset,
    classifier: Any,
    positive: str | None,
    goal: Goal | None,
    seed: int,
    budget: Budget | None = None,
) -> Trained:
    classes, counts = np.unique(data.labels, return_counts=True)
    if len(classes) > 2 and (positive or goal):
        raise ValueError(
            f"--positive, --metric and --sensitivity need two classes, and {data.roles.target!r} "
            f"has {len(classes)}. To give rare classes more say, use --class-weight balanced."
        )
    index = positive_index(classes, positive, counts)
    plan = plan_splits(data, seed, needs_folds=goal is not None)
    with _progress(plan, classifier) as advance:
        validation = validate(data, classifier, plan, index, goal, budget, advance)
        fitted = _fit_all_rows(data, classifier, budget)
    label = None if index is None else classes.tolist()[index]
    return Trained(**vars(fitted), validation=validation, positive=label, goal=goal)


def train_other_task(data: Dataset, estimator: Any, seed: int, budget: Budget | None) -> Compared:
    plan = plan_splits(data, seed, needs_folds=False)
    with _progress(plan, estimator) as advance:
        comparison = compare(data, estimator, plan, budget, advance)
        fitted = _fit_all_rows(data, estimator, budget)
    if data.roles.label_columns:
        fitted.estimator.classes_ = np.array(data.roles.label_columns)
    return Compared(**vars(fitted), comparison=comparison)


def _fit_all_rows(data: Dataset, estimator: Any, budget: Budget | None) -> Fitted:
    rows = np.arange(len(data.labels))
    data = data.narrowed(rows)
    encoder = clone(data.encoder)
    if data.spool is not None:
        encoder.fit(data.features)
        return Fitted(data, encoder, *fit_spooled(estimator, encoder, data, data.spool), budget)
    X = encoder.fit_transform(data.features)
    start = time.perf_counter()
    fitted = fit_estimator(estimator, encoder, X, data, rows, budget)
    return Fitted(data, encoder, fitted, time.perf_counter() - start, budget)


def _progress(plan: Plan, estimator: Any) -> AbstractContextManager[Callable[[], None]]:
    fits = 1 + sum(map(len, plan.rounds))
    return progress_bar("Fitting", fits, quiet=getattr(estimator, "verbose", False))


def positive_index(classes: Array, positive: Any, counts: Array) -> int | None:
    """Return the class that sensitivity is about: the one named, the "yes", or the rarer one."""
    if len(classes) != 2:
        return None
    if positive is None:
        affirmative = " ".join(map(category_key, classes.tolist())) in _NO_AND_YES
        return int(affirmative or counts[1] <= counts[0])
    [index] = class_indices(classes, [positive])
    if index < 0:
        raise ValueError(f"--positive must be one of {quoted(classes.tolist())}, not {positive!r}.")
    return int(index)


def class_indices(classes: Array, labels: Any) -> Array:
    """Return each label's position among the classes, however it is spelled; -1 if it has none."""
    known = {category_key(label): i for i, label in enumerate(classes.tolist())}
    exact = {category_key(label, False): i for i, label in enumerate(classes.tolist())}
    return np.array(
        [exact.get(category_key(y, False), known.get(category_key(y), -1)) for y in labels]
    )
