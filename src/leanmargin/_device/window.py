"""`Window` on a chip, which takes one sample at a time: kernels/window.h."""

import warnings
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.costs import Cost
from leanmargin._device.encoding import RAW_MISSING, lower_counts
from leanmargin._device.spectrogram import frame_cost, lower_spectrogram
from leanmargin._device.steps import Descriptor, integers
from leanmargin._device.window_layout import Layout
from leanmargin._model.bank import BANDS, TOP_LEVEL, Kind
from leanmargin._model.deployment import Deployment
from leanmargin._model.window import Window

TEST_GESTURE = 75  # samples in the self-test of a whole recording
COARSE_SHIFT = -6  # a channel then spans 64 counts or fewer
FLOAT_STEPS = 2**23  # so many steps from zero, neighbouring floats lie a step apart
PLURALS = {Kind.MINIMUM: "minima", Kind.MAXIMUM: "maxima", Kind.CROSSINGS: "crossings"}


@dataclass(frozen=True)
class FrontEnd:
    """What turns samples into the counts that the `Encoding` reads.

    Attributes:
        counts: From a sample in floats to counts, or to levels where those are finer.
        spectrogram: What turns those into the window's samples, for sound.
    """

    window: Window
    layout: Layout
    descriptor: Descriptor
    counts: Descriptor
    spectrogram: Descriptor | None

    @property
    def filters(self) -> Descriptor | None:
        return self.layout.filters.descriptor if self.layout.filters else None

    @property
    def test_length(self) -> int:
        length, sound = self.window.length or TEST_GESTURE, self.window.spectrogram
        return sound.n_samples(length) if sound else length

    def sample_cost(self, floats: bool, is_asleep: bool = False) -> Cost:
        """Return that of `Layout.sample_cost`. For sound, a window's sample is a whole frame."""
        cost, sound = self.layout.sample_cost(floats, is_asleep), self.window.spectrogram
        if sound is None:
            return cost
        if floats:
            cost += Cost(turns=Cost.of("counts", {}, {"channel": sound.step}).turns)
        return cost + frame_cost(sound)

    def features(self, counts: Array) -> Array:
        """Return the one row of features of a window of samples x channels counts."""
        scales = np.array([channel.scale for channel in self.window.sampling.channels])
        return self.window.apply([(counts * scales).T])


def lower_window(window: Window, deployment: Deployment) -> FrontEnd:
    _check_scales(window, deployment)
    layout = Layout(window)
    channels = [window.channels[position] for position in layout.used]
    shifts = np.array([channel.shift for channel in channels])
    offsets = accumulate(layout.members.values(), initial=0)
    fields: dict[str, Any] = {
        "n_channels": len(window.channels),
        "n_out": len(window.features),
        "n_used": len(channels),
        "n_marked": len(layout.marked),
        "is_wide": layout.is_wide,
        "length": window.length or 0,
        "hop": window.hop if window.length else 1,
        "n_open": layout.n_open,
        "n_votes": window.smooth,
        "shifts_down": shifts.max() > 0,
        "shifts_up": shifts.min() < 0,
        "has_zones": any(f.kind is Kind.MEAN and f.detail for f in window.features),
        **{f"n_{PLURALS.get(kind, f'{kind}s')}": layout.counts[kind] for kind in Kind},
        **{f"{name}_at": at for name, at in zip(layout.members, offsets, strict=False)},
        "size": layout.size,
        "used": integers(np.array(layout.used)),
        "shift": integers(shifts.clip(-127, 31)),
        "bottom": integers(np.array([channel.origin - TOP_LEVEL for channel in channels])),
    }
    steps = np.array([min(channel.scale, channel.step) for channel in window.sampling.channels])
    descriptor = Descriptor("window", fields | _feature_tables(window, layout.used))
    spectrogram = lower_spectrogram(window.spectrogram) if window.spectrogram else None
    return FrontEnd(window, layout, descriptor, lower_counts(steps, RAW_MISSING), spectrogram)


def _feature_tables(window: Window, used: list[int]) -> dict[str, Array]:
    details, blocks = [], []
    for feature in window.features:
        detail = used.index(feature.detail) if feature.kind is Kind.CORRELATION else feature.detail
        if feature.kind is Kind.BAND:
            cycles, size = BANDS[detail]
            detail = 256 * cycles // size  # 256ths of a turn from one sample to the next
            blocks.append(size - 1)
        details.append(0 if feature.kind is Kind.FILTER else detail)
    channels = [used.index(feature.channel) for feature in window.features]
    tables = {"channel": channels, "detail": details, "block": blocks}
    return {key: np.array(values, np.uint8) for key, values in tables.items()}


def _check_scales(window: Window, deployment: Deployment) -> None:
    own, given = (
        [channel.scale for channel in window.sampling.channels],
        list(deployment.input_scale or [1.0]),
    )
    if set(given) != {1.0} and own not in (given, given * len(own)):
        raise ValueError(
            "The features of a window are computed in the sensor's counts, so their worth is "
            "settled in training. Train again with this --input-scale."
        )
    coarse = [channel.name for channel in window.channels if channel.shift <= COARSE_SHIFT]
    if coarse and deployment.precision == "fixed":
        warnings.warn(
            f"model_push_raw takes whole counts, and {coarse[0]!r} spans only a few of those. If "
            f"it has fractions, train with --input-scale, such as 0.001, or call model_push.",
            stacklevel=2,
        )
    far = [c.name for c in window.channels if abs(c.zero) > FLOAT_STEPS * max(c.scale, c.step)]
    if far and deployment.precision != "fixed":
        warnings.warn(
            f"Channel {far[0]!r} lies too far from zero for a float to hold its changes. Give its "
            f"counts to model_push_raw, which is exact, and not floats to model_push.",
            stacklevel=2,
        )
