"""The estimator that answers once for each gesture or word in a stream."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import shared_cores
from leanmargin._data.weights import group_indices
from leanmargin._estimators.inputs import forget_fit
from leanmargin._estimators.parameters import EVENT_RULES, check_parameters, parameters
from leanmargin._estimators.streams import StreamClassifier
from leanmargin._fit.config import Config
from leanmargin._fit.events.fitting import fit_events
from leanmargin._fit.events.pieces import MOST_VALUES, Take, take_of
from leanmargin._model.listener import blocks_of, events_in_take


@parameters
class EventClassifier(StreamClassifier):
    """A `StreamClassifier` with a last stage that answers once for each gesture or word.

    It finds the events in the takes, joins them into streams, and learns from their windows. The
    threshold, smoothing and quiet time are chosen on streams of held-out takes. The model is one
    of few bits that fits the `chip`, so its C gives the same events. `predict` and the like still
    answer for single windows.

    Parameters
    ----------
    false_events : float, optional
        The most false events an hour. By default, one costs as much as a missed event, and few of
        the background's movements or words may raise one.
    window, hop : int, optional
        In samples. By default they follow from the events' length.
    rate : float, optional
        Samples a second. Without it, 50 are assumed in setting the lengths of time.

    The other parameters are those of `StreamClassifier`, but `smooth` is chosen by the fit.

    Attributes
    ----------
    classes_ : ndarray of str
        The events' labels, as text, and "background".
    n_events_ : ndarray of shape (n_takes,)
        How many events were found in each take. It is not saved.
    held_out_ : HeldOutEvents
        The held-out streams' events and answers, which `train` scores. It is not saved.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> knock = np.r_[np.zeros(150), 900 * np.hanning(20), np.zeros(30)]
    >>> takes = [np.tile(sign * knock, 12) + rng.normal(0, 5, (1, 2400)) for sign in (1, -1)]
    >>> model = EventClassifier(rate=50, features="statistics").fit(takes, ["up", "down"])
    >>> model.predict_events(takes[0][:, :600])["prediction"].tolist()
    ['up', 'up', 'up']
    """

    false_events: float | None = field(default=None, kw_only=False)
    window: int | None = None
    hop: int | None = None
    rate: float | None = None
    channels: Sequence[str] | None = None
    n_vectors: int | str = "auto"

    def fit(  # type: ignore[override]
        self,
        takes: Iterable[ArrayLike] | Mapping[str, ArrayLike],
        y: Iterable[Any],
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from takes, each an array of channels x samples. A dict gives them names.

        Parameters
        ----------
        y : an entry for each take
            One label, for a clip or a take with many events of one class. Or a label for each
            sample, where "" is a pause. Or a list of (start, end, label), each one event, in
            samples from 0. The label "background" is for what must not trigger.
        groups : array of shape (n_takes,), optional
            Who made each take. A group's takes are held out together.
        """
        config = self._config()
        forget_fit(self)
        labelled = checked_takes(takes, y)
        indices = group_indices(groups, len(labelled))
        result, found, held_out = fit_events(
            labelled, indices, config, self.window, self.false_events
        )
        self.n_features_in_, self.held_out_ = len(labelled[0].samples), held_out
        self.n_events_ = np.array([len(take.runs) for take in found])
        return self._show(result, config)

    def predict_events(self, take: ArrayLike) -> pd.DataFrame:
        """Return a row for each event in an array of channels x samples.

        The columns are `prediction`, and its window's `first_row` and `last_row`, as positions
        from 0. The C answers at the last. A missing sample starts the windows afresh, and a clip
        that is shorter than two windows gets rest on both sides.
        """
        check_is_fitted(self)
        samples = _checked_samples("The take", take)
        if len(samples) != self.n_features_in_:
            raise ValueError(
                f"The model takes {self.n_features_in_} channels x samples, not an array of shape "
                f"{samples.shape}. For a row for each sample, transpose it."
            )
        columns = [np.zeros((3, 0), int)]
        with shared_cores():
            for found in events_in_take(self.predictor_, blocks_of(samples)):
                columns.append(np.array([found.classes, found.first_rows, found.last_rows]))
        classes, firsts, lasts = np.hstack(columns)
        return pd.DataFrame(
            {"prediction": self.classes_[classes], "first_row": firsts, "last_row": lasts}
        )

    def _config(self) -> Config:
        config = super()._config()
        check_parameters(self.get_params(), EVENT_RULES)
        if self.smooth != 1:
            raise ValueError(
                "For events, the fit chooses how many windows agree. Leave out smooth."
            )
        if config.owned is False or self.precision == "float32":
            raise ValueError(
                "Events are counted in whole numbers, among owned vectors. Leave out owned and "
                "precision."
            )
        if self.false_events is not None and self.rate is None:
            raise ValueError(
                "false_events counts by the hour, so it needs the rate. Give that too."
            )
        return config


def checked_takes(takes: Any, y: Any) -> list[Take]:
    """Check what `EventClassifier.fit` is given."""
    if not isinstance(takes, Mapping):
        takes = {f"take {number}": take for number, take in enumerate(takes)}
    labels = [] if isinstance(y, str) else list(y)
    if not takes or len(labels) != len(takes):
        raise ValueError(
            f"There are {len(takes):,} takes and {len(labels):,} entries in y. Give a list of "
            f"takes, each channels x samples, and a label for each."
        )
    samples = {name: _checked_samples(name, take) for name, take in takes.items()}
    shapes = {len(own): own.shape for own in samples.values()}
    if len(shapes) > 1 or all(len(own) > own.shape[1] for own in samples.values()):
        raise ValueError(
            f"Every take must be the same channels x its samples; got the shapes "
            f"{', '.join(map(str, list(shapes.values())[:3]))}. For a row for each sample, "
            f"transpose them."
        )
    if (n_values := sum(own.size for own in samples.values())) > MOST_VALUES:
        raise ValueError(
            f"The takes hold {n_values:,} values, and events are learned from at most "
            f"{MOST_VALUES:,}. Leave out some of the background."
        )
    are_counts = all(own.dtype == np.int16 for own in samples.values())
    return [
        take_of(name, own if are_counts else own.astype(np.float64, copy=False), label)
        for (name, own), label in zip(samples.items(), labels, strict=True)
    ]


def _checked_samples(name: str, take: ArrayLike) -> Array:
    samples = np.asarray(take)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "iuf":
        raise ValueError(
            f"{name} must be numbers, as channels x samples; got {samples.dtype} of shape "
            f"{samples.shape}."
        )
    return np.atleast_2d(samples)
