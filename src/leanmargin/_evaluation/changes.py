"""Windows that span a change of label. No model trains on them, and every device meets them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._evaluation.feedback import warn
from leanmargin._evaluation.splits import Split
from leanmargin._evaluation.targets import class_indices
from leanmargin._model.window import vote
from leanmargin.streams._cutting import Windows

MANY_UNLABELLED = 0.1  # of the windows
KEPT_VALUES = 2**23
STRETCH_STEP = 2**36  # beyond any position


@dataclass(frozen=True)
class AcrossChanges:
    """How a model fares on them, if the label of each one's middle is the right answer.

    Attributes:
        share: Of all windows with a label.
        overall_accuracy: On those and the others together.
    """

    windows: int
    share: float
    accuracy: float
    overall_accuracy: float

    @classmethod
    def of(cls, hits: Sequence[bool], share: float, other_accuracy: float) -> "AcrossChanges":
        accuracy = float(np.mean(hits))
        return cls(len(hits), share, accuracy, share * accuracy + (1 - share) * other_accuracy)

    def describe(self) -> str:
        return (
            f"The scores leave out the windows that span a change of label, {self.share:.1%} of "
            f"all. The model is right on {self.accuracy:.1%} of the {self.windows:,} tested, and "
            f"with them its accuracy is {self.overall_accuracy:.1%}."
        )


def warn_of_pauses(n_unlabelled: int, n_others: int) -> None:
    n_windows = n_unlabelled + n_others
    if n_unlabelled > MANY_UNLABELLED * n_windows:
        warn(
            f"{n_unlabelled / n_windows:.0%} of the windows have no label, and no score counts "
            f"them. On a device the model gives each of those a class too. For gestures or words "
            f"between pauses, train with --events. Otherwise label the pauses."
        )


@dataclass
class SetAside:
    """The windows that training leaves out. It keeps some of those that span a change."""

    parts: list[Windows] = field(default_factory=list)
    n_spanning: int = 0
    n_unlabelled: int = 0
    n_labelled: int = 0
    _n_values: int = 0

    def add(self, windows: Windows) -> None:
        spanning = windows.only(windows.places["middle_label"].to_numpy() != "")
        self.n_spanning += len(spanning.samples)
        self.n_unlabelled += len(windows.samples) - len(spanning.samples)
        if spanning.samples and self._n_values < KEPT_VALUES:
            self.parts.append(replace(spanning, samples=[one.copy() for one in spanning.samples]))
            self._n_values += sum(one.size for one in spanning.samples)

    @property
    def share(self) -> float:
        return self.n_spanning / max(1, self.n_spanning + self.n_labelled)

    def hits(self, model: Any, labelled: Windows, split: Split, smooth: int) -> dict[int, bool]:
        """Return, by their places, whether a split's model is right on those amid its test rows."""
        if not self.parts:
            return {}
        spanning, (train, test) = Windows.joined(self.parts), split
        keys, known = _places(spanning), _places(labelled)
        after = known.searchsorted(keys)
        neighbours = np.array([after - 1, after]).clip(0, len(known) - 1)
        are_near = known[neighbours] // STRETCH_STEP == keys // STRETCH_STEP
        is_tested, is_trained = (
            (np.isin(neighbours, rows) & are_near).any(axis=0) for rows in (test, train)
        )
        if not (is_used := is_tested & ~is_trained).any():
            return {}
        spanning, keys = spanning.only(is_used), keys[is_used]
        every = np.r_[keys, known[test]]
        order = np.argsort(every)
        samples = [*spanning.samples, *(labelled.samples[i] for i in test)]
        predictor = to_predictor(model)
        answers = predictor.answers([samples[index] for index in order])
        voted = vote(answers, every[order] // STRETCH_STEP, smooth)
        answers = voted[np.argsort(order)][: len(keys)]
        assert predictor.head.classes is not None
        are_right = are_middle_labels(answers, spanning.places, predictor.head.classes)
        return dict(zip(keys.tolist(), are_right.tolist(), strict=True))


def _places(windows: Windows) -> Array:
    places = windows.places
    return np.asarray(places["stretch"].to_numpy() * STRETCH_STEP + places["position"].to_numpy())


def are_middle_labels(answers: Array, places: pd.DataFrame, classes: Array) -> Array:
    codes, distinct = pd.factorize(places["middle_label"])
    truth = np.asarray(class_indices(classes, distinct))[codes]
    return np.asarray((truth >= 0) & (pd.Index(classes).get_indexer(answers) == truth))
