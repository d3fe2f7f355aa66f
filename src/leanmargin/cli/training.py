"""One training run: validate, fit on all rows, and describe the outcome."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from leanmargin import MCMClassifier
from leanmargin.arrays import Array
from leanmargin.cli.budget import Budget
from leanmargin.cli.dataset import Dataset
from leanmargin.cli.evaluation.operating_point import Goal
from leanmargin.cli.evaluation.splits import plan_splits
from leanmargin.cli.evaluation.validation import Validation, fit_classifier, validate
from leanmargin.cli.messages import counted
from leanmargin.storage.document import Document, to_bytes
from leanmargin.storage.steps import with_threshold
from leanmargin.tables import TableEncoder
from leanmargin.tables.cells import category_key, quoted

_KINDS = [("number", "numeric"), ("date", "of dates"), ("category", "categorical")]
_NO_AND_YES = ("0 1", "-1 1", "no yes", "n y", "false true", "negative positive", "absent present")


@dataclass(frozen=True)
class Trained:
    data: Dataset
    encoder: TableEncoder
    classifier: MCMClassifier
    validation: Validation
    positive: Any  # the label, with two classes
    goal: Goal | None
    fit_seconds: float
    budget: Budget | None

    @property
    def document(self) -> Document:
        last = self.classifier
        if self.validation.threshold is not None:
            last = with_threshold(
                last,
                threshold=self.validation.threshold,
                pos_label=self.positive,
                response_method="predict_proba",
            )
        roles, pipeline = self.data.roles, Pipeline([("table", self.encoder), ("mcm", last)])
        table = {"target": roles.target, "id": roles.identifier, "positive": self.positive}
        if self.budget is not None:
            table["export"] = self.budget.spent_on(pipeline)
        return Document(pipeline, table)

    @property
    def n_bytes(self) -> int:
        return len(to_bytes(self.document))

    @property
    def holds_records(self) -> bool:
        return hasattr(self.classifier, "support_") and self.classifier.n_vectors_ > 0

    def describe_data(self) -> str:
        kinds = [column.kind for column in self.encoder.columns_]
        parts = [f"{kinds.count(kind):,} {name}" for kind, name in _KINDS if kind in kinds]
        classes, counts = np.unique(self.data.labels, return_counts=True)
        sizes = [f"{label} ({count:,})" for label, count in zip(classes, counts, strict=True)]
        listed = ", ".join(sizes) if len(sizes) <= 10 else f"{len(sizes)} classes"
        return (
            f"{counted(len(self.data.labels), 'row')} and {counted(len(kinds), 'column')} "
            f"({', '.join(parts)}) to predict {self.data.roles.target}: {listed}."
        )

    def describe_model(self) -> str:
        model = self.classifier
        if model.kernel == "linear":
            size = f"linear, {counted(int(model.coef_.any(axis=0).sum()), 'feature')} used"
        else:
            size = f"{model.kernel} kernel, {counted(model.n_vectors_, 'vector')}"
        return f"{size}, {self.n_bytes:,} bytes"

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
    classifier: MCMClassifier,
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

    console = Console(stderr=True)
    quiet = classifier.verbose or not console.is_terminal
    with Progress(console=console, transient=True, disable=quiet) as progress:
        task = progress.add_task("Fitting", total=1 + sum(map(len, plan.rounds)))
        validation = validate(
            data, classifier, plan, index, goal, budget, lambda: progress.advance(task)
        )
        encoder = clone(data.encoder)
        X = encoder.fit_transform(data.features)
        start = time.perf_counter()
        fitted = fit_classifier(classifier, encoder, X, data, np.arange(len(X)), budget)
        seconds = time.perf_counter() - start
    label = None if index is None else classes.tolist()[index]
    return Trained(data, encoder, fitted, validation, label, goal, seconds, budget)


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
