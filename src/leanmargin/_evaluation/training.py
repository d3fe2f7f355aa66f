"""One training run: validate, fit on all rows, and describe the outcome."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from leanmargin._data.notices import counted
from leanmargin._data.numbers import written
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._estimators.wrappers import with_threshold
from leanmargin._evaluation.dataset import LabelledData
from leanmargin._evaluation.feedback import progress_bar, warn
from leanmargin._evaluation.findings import Findings, scores_by_group, shown
from leanmargin._evaluation.form import OnDevice, describe_form, on_device
from leanmargin._evaluation.long_fit import fit_spooled
from leanmargin._evaluation.measures import measures
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import TaskKind
from leanmargin._evaluation.schedule import Schedule
from leanmargin._evaluation.scores import HEADLINES, Scores, point_scores
from leanmargin._evaluation.targets import positive_index
from leanmargin._evaluation.validation import Validation, predictions_of, validate
from leanmargin._model.predictor import Predictor
from leanmargin.storage._document import Document, to_bytes

CHECKED_ROWS = 20_000
EXTRA_ALARMS = 0.05  # of the rows; a small table passes its rate by this much through luck
KEPT_LEAD = 0.25
"""On its own rows, a sound fit keeps far more than this of the splits' lead over guessing."""

_KINDS = [("number", "numeric"), ("date", "of dates"), ("category", "categorical")]


@dataclass(frozen=True)
class Trained:
    """The model of all rows, with the scores of its like on held-out ones.

    Attributes:
        estimator: The last step of `model`, without its threshold.
        positive: The label to detect, with two classes.
    """

    data: LabelledData
    request: Request
    estimator: Any
    model: Pipeline
    fit_seconds: float
    validation: Validation
    findings: Findings
    positive: Any

    @cached_property
    def predictor(self) -> Predictor:
        return to_predictor(self.model)

    @property
    def column_kinds(self) -> dict[str, str]:
        """The kind of each column that the model reads, or of each feature of its windows."""
        if "table" not in self.model.named_steps:
            return dict.fromkeys(self.estimator.features_, "number")
        return {column.name: column.kind for column in self.model["table"].columns_}

    @cached_property
    def device(self) -> OnDevice | None:
        return on_device(self.model)

    @property
    def spent(self) -> dict[str, Any] | None:
        """What the model takes of its budget of flash, if it has one."""
        if not (limit := self.estimator.max_bytes) or self.device is None:
            return None
        kept = "precision", "features", "flash_bytes"
        return {name: getattr(self.device, name) for name in kept} | {"max_bytes": limit}

    @cached_property
    def document(self) -> Document:
        roles, model = self.data.roles, self.model if len(self.model) > 1 else self.model[0]
        facts = {
            "target": roles.label_columns or roles.target,
            "id": roles.identifier,
            "positive": self.positive if roles.task is TaskKind.CLASSIFICATION else None,
            "normal": roles.normal,
            "reading": self.data.reading or None,
            "export": self.spent,
        }
        table = {name: fact for name, fact in facts.items() if fact is not None}
        return Document(model, table | self.data.facts())

    @cached_property
    def n_bytes(self) -> int:
        return len(to_bytes(self.document))

    @property
    def holds_records(self) -> bool:
        return hasattr(self.estimator, "support_") and self.estimator.n_vectors_ > 0

    def describe_data(self) -> str:
        kinds = list(self.column_kinds.values())
        parts = [f"{kinds.count(kind):,} {name}" for kind, name in _KINDS if kind in kinds]
        columns = counted(len(kinds), "selected column" if self.data.selector else "column")
        rows = counted(self.data.n_rows, self.data.noun)
        if self.data.n_rows > len(self.data.labels):
            rows = f"A sample of {len(self.data.labels):,} of {rows}"
        aim = f"{self.describe_aim()}: {self._describe_target()}"
        return f"{rows} and {columns} ({', '.join(parts)}) to {aim}."

    def describe_aim(self) -> str:
        roles = self.data.roles
        return "find anomalies" if roles.task is TaskKind.ANOMALY else f"predict {roles.target}"

    def _describe_target(self) -> str:
        labels, task = self.data.labels, self.data.roles.task
        if task is TaskKind.REGRESSION:
            return f"from {written(labels.min())} to {written(labels.max())}"
        if task is TaskKind.MULTILABEL:
            return f"{labels.sum(axis=1).mean():.2f} to a row"
        classes, counts = np.unique(labels, return_counts=True)
        sizes = [f"{label} ({count:,})" for label, count in zip(classes, counts, strict=True)]
        return ", ".join(sizes) if len(sizes) <= 10 else f"{len(sizes)} classes"

    def describe_model(self) -> str:
        return f"{describe_form(self.predictor)}, {self.n_bytes:,} bytes"

    def describe_device(self) -> str:
        return self.device.describe(self.predictor.deployment) if self.device else ""

    def describe_operating_point(self) -> str:
        if self.positive is None or self.data.roles.task is TaskKind.ANOMALY:
            return ""
        if self.request.goal is None:
            return f"The positive class is {self.positive!r}."
        return (
            f"A {self.data.noun} is called {self.positive!r} from a probability of "
            f"{self.validation.threshold:.3g}, chosen for {self.request.goal}."
        )


def train_model(data: LabelledData, request: Request) -> Trained:
    index = _positive(data, request)
    positive = None if index is None else data.classes.tolist()[index]
    plan = data.plan(request.seed, needs_folds=request.goal is not None)
    data = replace(
        data, units=plan.units, group_names=data.group_names if plan.keeps_groups else None
    )
    quiet = getattr(request.estimator, "verbose", False)
    work = data.n_rows + sum(len(train) for splits in plan.rounds for train, _ in splits)
    with progress_bar("Fitting", work, quiet) as advance:
        schedule = Schedule(request, advance, len(plan.rounds[0]))
        validation = validate(data, plan, index, schedule)
        start = time.perf_counter()
        with schedule.fitting(data.n_rows, is_final=True) as final:
            if data.spool is None:
                model = data.fit(final, np.arange(len(data.labels)))
            else:
                model = fit_spooled(final, data, data.spool)
        seconds = time.perf_counter() - start

    estimator, threshold = model[-1], validation.threshold
    if threshold is not None:
        point = {"threshold": threshold, "pos_label": positive, "response_method": "predict_proba"}
        model.steps[-1] = "mcm", with_threshold(estimator, **point)
    scores = validation.scores
    groups = scores_by_group(validation.rounds, scores, data.group_names)
    _warn_of_alarms(scores, estimator)
    flaw = _flaw(model, data, scores)
    findings = Findings(
        scores,
        validation.baselines,
        groups,
        threshold is not None,
        flaw,
        validation.periods,
        validation.changes,
    )
    return Trained(data, request, estimator, model, seconds, validation, findings, positive)


def _positive(data: LabelledData, request: Request) -> int | None:
    if data.roles.task is TaskKind.ANOMALY:
        return 0
    if len(data.classes) == 2:
        counts = np.unique(data.labels, return_counts=True)[1]
        return positive_index(data.classes, request.positive, counts)
    if request.positive or request.goal:
        raise ValueError(
            f"--positive, --metric and --sensitivity need two classes, and {data.roles.target!r} "
            f"has {len(data.classes)}. To give rare classes more say, use --class-weight balanced."
        )
    return None


def _warn_of_alarms(scores: Scores, estimator: Any) -> None:
    """Say when far more held-out rows were turned away than the user allowed for."""
    for name in scores.estimates.keys() & {"unknown", "false_alarms"}:
        found, asked = scores.estimates[name].value, getattr(estimator, name)
        if found > 2 * asked + EXTRA_ALARMS:
            warn(
                f"--{name.replace('_', '-')} is {asked:g}, yet {found:.0%} of the held-out rows "
                f"seemed outliers. New groups or later rows differ from those trained on. Drop any "
                f"column that drifts, or train on more varied rows."
            )


def _flaw(model: Pipeline, data: LabelledData, scores: Scores) -> str:
    """The splits' scores are of other fits, so see that the one to be saved is as sound."""
    if not scores.beats_guessing or scores.task is TaskKind.ANOMALY:
        return ""
    rows = np.random.default_rng(0).permutation(len(data.labels))[:CHECKED_ROWS]
    own = predictions_of(model[-1], data.encoded(model, rows), data, rows)
    name = HEADLINES[scores.task]
    value = point_scores(measures(own, scores.task, len(data.classes), None), own.weights)[name]
    chance = scores.guesses[name]
    if not value - chance < KEPT_LEAD * (scores.estimates[name].value - chance):
        return ""
    return (
        f"The model of all rows is no better than guessing, whatever the scores above: it gets "
        f"{shown(name, value)} on its own rows, where a guess gets {shown(name, chance)}. Do not "
        f"use it. Check any cells that a warning names."
    )
