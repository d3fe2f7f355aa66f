"""What each stored record must satisfy, beyond the types of its fields."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.online import SLOPES, OnlineState
from leanmargin._model.adapter import (
    KEPT_EXAMPLES,
    MAX_COORDINATES,
    TAUGHT_WEIGHT,
    Adapter,
    Whitening,
)
from leanmargin._model.bank import BANDS, MAX_ZONE, PARTS, Kind
from leanmargin._model.baseline import FULL_COUNT, KEPT, RANK_UNIT, Baseline
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.curves import Curves
from leanmargin._model.events import MAX_EVENT_WINDOW, MAX_TRIGGER
from leanmargin._model.filters import FilterLayer, can_stream
from leanmargin._model.guard import OutlierDetector
from leanmargin._model.head import Head, Output
from leanmargin._model.intervals import ErrorQuantiles, Spread
from leanmargin._model.mixture import Mixture
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import KernelSum
from leanmargin._model.spectrogram import FRAME_SIZES, Spectrogram
from leanmargin._model.window import Window

Rule: TypeAlias = Callable[[Any], Any]


def shaped(also: Rule = lambda record: True, **axes: str) -> Rule:
    """Return the rule that arrays have one axis for each letter, and a letter has one length.

    NumPy would broadcast many wrong shapes into wrong scores without a word.
    """

    def rule(record: Any) -> bool:
        lengths: dict[str, int] = {}
        for name, letters in axes.items():
            shape = np.shape(getattr(record, name))
            if shape != tuple(map(lengths.setdefault, letters, shape)) or len(shape) < len(letters):
                return False
        return bool(also(record))

    return rule


def is_kernel_sum(stage: KernelSum) -> bool:
    return bool(stage.kernel.gamma.shape == stage.vectors.shape[1:])


def has_owners(stage: Mixture | QuantisedPrototypes) -> bool:
    return bool(stage.owners[0] == 0 and {0, *np.diff(stage.owners)} == {0, 1})


def is_mixture(stage: Mixture) -> bool:
    return has_owners(stage) and bool((stage.gamma >= 0).all())


def are_curves(stage: Curves | CurvedProjection) -> bool:
    return all(
        len(knots) == len(values) > 1 and (np.diff(knots) > 0).all() and column >= 0
        for column, knots, values in zip(stage.columns, stage.knots, stage.values, strict=True)
    )


def is_curved_projection(stage: CurvedProjection) -> bool:
    n_outputs, n_features = stage.weights.shape
    return (
        are_curves(stage)
        and bool((np.diff([*stage.columns, n_features]) > 0).all())
        and all(
            knots.ndim == 1 and values.shape[1:] == (n_outputs,)
            for knots, values in zip(stage.knots, stage.values, strict=True)
        )
    )


def may_have_events(predictor: Predictor) -> bool:
    events, window, last = predictor.events, predictor.window, predictor.stages[-1]
    if events is None:
        return True
    if not (window and window.length and isinstance(last, QuantisedPrototypes)):
        return False
    return (
        events.background < last.n_classes
        and events.threshold > 0
        and 0 < events.quiet < 2**16
        and events.trigger <= MAX_TRIGGER
        and window.length <= MAX_EVENT_WINDOW
    )


def is_head(head: Head) -> bool:
    is_rising = head.slopes is None or (head.slopes.shape == (2,) and (head.slopes > 0).all())
    is_plain = head.output in (Output.VALUE, Output.NOVELTY)
    return bool(is_rising) and (head.classes is not None or is_plain)


def is_guard(guard: OutlierDetector) -> bool:
    steps = guard.gamma if guard.steps is None else guard.steps
    is_positive = steps.shape == guard.gamma.shape and min(guard.gamma.min(), steps.min()) > 0
    return bool(is_positive and guard.columns.min() >= 0 and guard.runner_up in (0, 0.25))


def is_window(stage: Window) -> bool:
    count, kinds = len(stage.channels), [list(Kind).index(f.kind) for f in stage.features]
    details = {Kind.CORRELATION: count, Kind.PART: PARTS, Kind.BAND: len(BANDS)}
    details |= {Kind.MEAN: MAX_ZONE + 1, Kind.FILTER: len(kinds)}
    return (
        all(
            0 <= f.channel < count and 0 <= f.detail < details.get(f.kind, 1)
            for f in stage.features
        )
        and kinds == sorted(kinds)
        and (stage.spectrogram is None or len(stage.spectrogram.edges) == count + 2)
        and min(stage.hop, stage.smooth, stage.length or 1, stage.rate or 1) > 0
        and _has_its_filters(stage)
    )


def _has_its_filters(stage: Window) -> bool:
    shapes = [layer.shape for layer in stage.filters]
    widths = [len(stage.channels), *(shape.n_filters for shape in shapes)]
    return (
        (not shapes or can_stream(shapes, widths[0], stage.length or 0, stage.hop))
        and all(
            layer.weights.shape == layer.shape.weights_shape(width)
            for layer, width in zip(stage.filters, widths, strict=False)
        )
        and len(stage.features) == len(stage.feature_names)
    )


def is_filter_layer(layer: FilterLayer) -> bool:
    ranges = (layer.weights, -8, 7), (layer.gains, 0, 255), (layer.biases, -(2**15), 2**15 - 1)
    return 0 <= layer.shift < 32 and all(
        values.dtype.kind == "i" and low <= values.min() and values.max() <= high
        for values, low, high in ranges
    )


def is_spectrogram(stage: Spectrogram) -> bool:
    widths = np.diff([0, *stage.edges])
    return bool(
        stage.size in FRAME_SIZES
        and 0 <= stage.skip < stage.step <= stage.size
        and min(stage.scale, stage.rate) > 0
        and len(widths) > 2
        and 0 < widths.min() <= widths.max() <= 256
        and stage.edges[-1] <= stage.size // 2
    )


def _is_within(values: Array, most: int) -> bool:
    return values.dtype.kind == "i" and bool(((values >= 0) & (values <= most)).all())


def is_whitening(whitening: Whitening) -> bool:
    width = len(whitening.columns)
    return (
        0 < width <= MAX_COORDINATES
        and len(whitening.weights) == width * (width + 1) // 2
        and 0 <= whitening.shift <= 30
        and _is_within(whitening.columns, 2**31)
        and _is_within(np.abs(whitening.weights), 127)
        and _is_within(np.abs(whitening.offsets), 2**30)
    )


def is_adapter(adapter: Adapter) -> bool:
    return (
        adapter.examples.shape[1:] == (KEPT_EXAMPLES, len(adapter.whitening.columns))
        and 0 < adapter.new_weight <= TAUGHT_WEIGHT
        and (adapter.room or 0) >= 0
        and _is_within(adapter.counts, KEPT_EXAMPLES)
        and all(_is_within(own, 255) for own in (adapter.class_means, adapter.examples))
    )


def is_baseline(baseline: Baseline) -> bool:
    return (
        0 < baseline.rate < 1
        and 0 <= baseline.count <= FULL_COUNT
        and 0 <= baseline.rank < KEPT // 2 * RANK_UNIT
        and len(baseline.largest) == KEPT
        and _is_within(baseline.largest, 2**31 - 1)
        and baseline.mean.dtype.kind == "i"
    )


def are_quantiles(errors: ErrorQuantiles) -> bool:
    is_rising = (np.diff([0, *errors.coverages, 1]) > 0).all()
    return bool(len(errors.sizes) and is_rising and (np.diff([0, *errors.sizes]) >= 0).all())


def is_spread(spread: Spread) -> bool:
    return bool((spread.columns >= 0).all() and (spread.lows < spread.highs).all())


def is_online_state(state: OnlineState) -> bool:
    has_indices = state.labels.dtype.kind == "i" and state.labels.min() >= 0
    fits = state.moments.means.shape == state.gamma.shape and len(state.slope_losses) == len(SLOPES)
    return bool(has_indices and fits and (state.gamma >= 0).all())
