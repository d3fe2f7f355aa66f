"""The report's picture of what the first layer's filters respond to."""

from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._evaluation.dataset import Picture
from leanmargin._model.window import Window

N_FREQUENCIES = 129


def filter_responses(stage: Window) -> tuple[Array, Array]:
    """Return frequencies, and each first filter's gain at them as a share of its largest.

    They are in Hz, or in cycles a sample if the rate is unknown. A gain is the most that a sine can
    get by its mix of channels; for sound, that a band can get by its course in time.
    """
    weights = stage.filters[0].weights
    gains = np.abs(np.fft.rfft(weights, 2 * N_FREQUENCIES - 2, axis=1))
    if stage.spectrogram and not stage.filters[0].shape.is_depthwise:
        frequencies, gains = stage.spectrogram.frequencies, gains.max(axis=1)
    else:
        frequencies = np.linspace(0, (stage.rate or 1) / 2, N_FREQUENCIES)
        gains = np.linalg.norm(gains, axis=2)
    return frequencies, gains / gains.max(axis=1, keepdims=True).clip(1)


def filter_picture(stage: Window) -> Picture:
    frequencies, gains = filter_responses(stage)
    order = np.argsort(gains.argmax(axis=1), kind="stable")
    names = [f"1.{i + 1}" for i in order]
    if not stage.spectrogram and len(stage.channels) > 1:
        channels = np.square(stage.filters[0].weights).sum(axis=1).argmax(axis=1)
        names = [f"1.{i + 1} ({stage.channels[channels[i]].name})" for i in order]

    def draw(ax: Any) -> None:
        from leanmargin._drawing import literal  # Matplotlib is slow to import

        rows = np.arange(len(order))
        style = {"cmap": "viridis", "vmin": 0, "vmax": 1, "rasterized": True}
        mesh = ax.pcolormesh(frequencies, rows, gains[order], shading="nearest", **style)
        ax.set_yticks(rows, list(map(literal, names)), fontsize=min(9, 170 / len(rows)))
        ax.set(xlabel="Hz" if stage.rate else "cycles a sample", ylabel="filter")
        ax.grid(False)
        ax.figure.colorbar(mesh, label="share of the filter's largest gain")

    caption = "The first layer's filters, in the order of the frequency that each passes best."
    if stage.spectrogram:
        caption += " Each weighs the mel bands over a few frames."
    elif len(stage.channels) > 1:
        caption += " Each mixes all channels, and is named with the one that it weighs most."
    return Picture("What the filters respond to", draw, caption, is_wide=True)
