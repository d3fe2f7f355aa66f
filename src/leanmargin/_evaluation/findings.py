"""Scores in words, tables and JSON, the same for the terminal and the report."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.numbers import written
from leanmargin._evaluation.changes import AcrossChanges
from leanmargin._evaluation.feedback import warn
from leanmargin._evaluation.measures import Predictions
from leanmargin._evaluation.roles import TaskKind
from leanmargin._evaluation.scores import HEADLINES, Scores, group_scores

FEW_GROUPS = 8  # below it, Student's correction passes a third of the interval
CLEAR_LEAD = 0.01  # a smaller one is worth a sentence only if it is beyond luck
FEW_FOUND = 0.5  # of the positive rows; below it, another threshold is likely wanted

_SCORES: dict[str, tuple[str, str | None]] = {
    "accuracy": ("Accuracy", ".1%"),
    "balanced_accuracy": ("Balanced accuracy", ".1%"),
    "false_alarms": ("False alarms", ".1%"),
    "sensitivity": ("Sensitivity", ".1%"),
    "specificity": ("Specificity", ".1%"),
    "precision": ("Precision", ".1%"),
    "f1": ("F1", ".1%"),
    "unknown": ('Answered "unknown"', ".1%"),
    "auc": ("Area under ROC", ".3f"),
    "average_precision": ("Average precision", ".3f"),
    "r2": ("R²", ".3f"),
    "mean_absolute_error": ("Mean absolute error", None),
    "root_mean_squared_error": ("Root mean squared error", None),
    "micro_f1": ("Micro F1", ".1%"),
    "label_accuracy": ("Labels right", ".1%"),
    "exact_match": ("Rows wholly right", ".1%"),
}
_IN_A_SENTENCE = {
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "average_precision": "average precision",
    "r2": "R²",
    "micro_f1": "micro F1",
}


@dataclass(frozen=True)
class Findings:
    """All that `train` or `evaluate` found out about a model.

    Attributes:
        baselines: The scores of a "linear" and a "constant" model, where they were fitted.
        groups: Each group's rows and score, by its name.
        flaw: Why the scores do not speak for the model that is saved, if they do not.
        periods: Each period's first and last time, rows and score, in time order.
    """

    scores: Scores
    baselines: dict[str, Scores] = field(default_factory=dict)
    groups: pd.DataFrame | None = None
    has_threshold: bool = False
    flaw: str = ""
    periods: pd.DataFrame | None = None
    changes: AcrossChanges | None = None

    @property
    def beats_guessing(self) -> bool:
        return self.scores.beats_guessing and not self.flaw

    @property
    def linear_name(self) -> str:
        return (
            "Ridge regression" if self.scores.task is TaskKind.REGRESSION else "Logistic regression"
        )

    def tone(self) -> str:
        if self._has_no_anomalies() or self.scores.needs_more_groups:
            return "caution"
        if self.flaw or not (self.beats_guessing or self.scores.ranks_well):
            return "bad"
        return "caution" if self._against_linear() or self._threshold_advice() else "good"

    def verdict(self) -> str:
        sentences = [self._against_guessing(), self._against_linear(), self._threshold_advice()]
        if self.changes:
            sentences.append(self.changes.describe())
        return self.flaw or " ".join(filter(None, sentences))

    def _has_no_anomalies(self) -> bool:
        return self.scores.task is TaskKind.ANOMALY and "sensitivity" not in self.scores.estimates

    def _against_guessing(self) -> str:
        if self._has_no_anomalies():
            return (
                "All tested rows count as normal, so nothing here shows how many anomalies the "
                "model finds. To measure that, mark some in a column and name it with --target."
            )
        scores, name = self.scores, HEADLINES[self.scores.task]
        if name not in scores.estimates or scores.guesses[name] == 1:
            alike = "are all of one class" if scores.confusion.size else "all have one answer"
            return f"The tested rows {alike}, so they cannot show how good the model is."
        value, chance = scores.estimates[name].value, scores.guesses[name]
        evidence = (
            f"Its {_IN_A_SENTENCE[name]} is {shown(name, value)}, and no guess gets more than "
            f"{shown(name, chance)}"
        )
        if scores.beats_guessing:
            return f"The model is better than guessing. {evidence}."
        if scores.needs_more_groups and self.periods is not None:
            return (
                f"The model beat guessing over the periods tested, but they are too few or too "
                f"unlike to show that it will in the next. {evidence}."
            )
        if scores.needs_more_groups:
            return (
                f"The model beat guessing on the groups tested, but they are too few to show that "
                f"it will on new ones. {evidence}."
            )
        if value > chance:
            units = "rows" if np.isinf(scores.n_groups) else "groups"
            evidence += f": on so few {units}, that gap could be luck"
        if scores.ranks_well and scores.task is TaskKind.CLASSIFICATION:
            return (
                f"The model ranks the rows, but its labels are no better than guessing. {evidence}."
            )
        return (
            f"On this evidence the model is no better than guessing. {evidence}. Do not rely on it."
        )

    def _against_linear(self) -> str:
        """Say where the linear model did better, if it did."""
        ours, linear = self.scores, self.baselines.get("linear")
        if linear is None or not (linear.beats_guessing or linear.ranks_well):
            return ""
        leads, is_sure = [], False
        for name, words in _IN_A_SENTENCE.items():
            # An answer of "unknown" counts as an error, and the linear model gives none.
            is_fair = name != "balanced_accuracy" or "unknown" not in ours.estimates
            if is_fair and name in ours.estimates and name in linear.estimates:
                theirs, own = linear.estimates[name].value, ours.estimates[name].value
                beyond_luck = theirs - own > 2 * np.nanstd(linear.draws[name] - ours.draws[name])
                if theirs - own >= (CLEAR_LEAD / 10 if beyond_luck else CLEAR_LEAD):
                    leads.append(f"{words} ({shown(name, theirs)} against {shown(name, own)})")
                    is_sure |= bool(beyond_luck) and ours.n_groups >= FEW_GROUPS
        luck = "" if is_sure else ", though that could be luck"
        return f"{self.linear_name} did better in {' and '.join(leads)}{luck}." if leads else ""

    def _threshold_advice(self) -> str:
        if self.has_threshold or self.scores.task is TaskKind.ANOMALY or not self.scores.ranks_well:
            return ""
        found = self.scores.estimates["sensitivity"].value
        if found >= FEW_FOUND and (self.scores.beats_guessing or self.scores.needs_more_groups):
            return ""
        return (
            f"It finds {found:.0%} of the positive rows, since it calls a row positive only where "
            f"that is the likelier class. To move that threshold, train with --sensitivity 0.8, "
            f"--metric f1 or --metric balanced-accuracy."
        )

    def table(self) -> list[list[str]]:
        """Return a header, then a row for each score."""
        columns = {"MCM (95% interval)": _cells(self.scores)}
        if linear := self.baselines.get("linear"):
            columns[self.linear_name] = _cells(linear)
        if constant := self.baselines.get("constant"):
            columns["Constant"] = {n: shown(n, e.value) for n, e in constant.estimates.items()}
        elif self.scores.task is TaskKind.CLASSIFICATION:
            columns["Majority class"] = {n: shown(n, v) for n, v in self.scores.guesses.items()}
        rows = [
            [title, *(column.get(name, "") for column in columns.values())]
            for name, (title, _) in _SCORES.items()
            if name in self.scores.estimates
        ]
        return [["", *columns], *rows]

    def group_table(self, most: int) -> list[list[str]]:
        """Return a header, then the groups from the worst score to the best."""
        if self.groups is None:
            return []
        name = self.groups.columns[-1]
        ranked = self.groups.sort_values(name, ascending=not name.endswith(("error", "alarms")))
        title = "Group" if len(ranked) <= most else f"The worst {most} of {len(ranked):,} groups"
        rows = ranked.head(most).itertuples()
        return [
            [title, "Tested", _SCORES[name][0]],
            *([str(group), f"{count:,}", shown(name, value)] for group, count, value in rows),
        ]

    def period_table(self) -> list[list[str]]:
        """Return a header, then the periods from the earliest to the latest."""
        if self.periods is None:
            return []
        name = self.periods.columns[-1]
        rows = [["Period", "Tested", _SCORES[name][0]]]
        for first, last, count, value in self.periods.itertuples(index=False):
            span = first if first == last else f"{first} to {last}"
            rows.append([span, f"{count:,}", shown(name, value)])
        return rows

    def as_json(self) -> dict[str, Any]:
        groups = None if self.groups is None else self.groups.reset_index(names="group")
        return {
            "scores": _as_json(self.scores, self.beats_guessing),
            **{f"{n}_scores": _as_json(s, s.beats_guessing) for n, s in self.baselines.items()},
            "groups": None if groups is None else groups.to_dict("records"),
            "periods": None if self.periods is None else self.periods.to_dict("records"),
            **({"across_changes": asdict(self.changes)} if self.changes else {}),
            "verdict": self.verdict(),
        }


def scores_by_group(
    rounds: list[Predictions], scores: Scores, names: Array | None
) -> pd.DataFrame | None:
    """Return each group's rows and score by its name, and warn if the groups are too few."""
    if names is None:
        return None
    table = group_scores(rounds, len(scores.confusion), scores.task)
    if len(table) == 1:
        warn("Only one group was tested. The intervals say nothing of how others would score.")
    elif len(table) < FEW_GROUPS:
        warn(
            f"Only {len(table)} groups were tested, too few to say closely how a new one will "
            f"score. The intervals are wide for that reason. More groups would narrow them; more "
            f"rows of the same groups would not."
        )
    return table.set_axis(names[table.index])


def shown(name: str, value: float) -> str:
    style = _SCORES[name][1]
    return written(value) if style is None else format(value, style)


def _cells(scores: Scores) -> dict[str, str]:
    return {
        name: "{} ({} to {})".format(*(shown(name, end) for end in vars(found).values()))
        for name, found in scores.estimates.items()
    }


def _as_json(scores: Scores, beats_guessing: bool) -> dict[str, Any]:
    result: dict[str, Any] = {name: asdict(found) for name, found in scores.estimates.items()}
    if not scores.confusion.size:
        return result
    auc = result.get("auc")
    return result | {
        "auc": auc and auc["value"],
        "auc_interval": auc,
        "majority_rate": scores.guesses["accuracy"],
        "better_than_guessing": beats_guessing,
        "confusion": scores.confusion.tolist(),
    }
