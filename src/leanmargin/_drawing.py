"""What the plots share, and the picture of an explanation."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leanmargin._data.arrays import Array
from leanmargin._data.notices import counted

MOST_BARS = 9
_BACKING = {"color": "white", "pad": 0}  # keeps a line from striking through a label


def current_axis(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # importing it picks a backend, which a given axis does not need

    return pyplot.gca()


class ShownOnce(Figure):
    """A notebook draws both what a cell returns and what pyplot holds, so this leaves pyplot."""

    def _repr_html_(self) -> None:
        from matplotlib import pyplot

        if "inline" in pyplot.get_backend():
            pyplot.close(self)


def literal(text: Any) -> str:
    """Matplotlib reads $...$ as mathematics, and hides a label that starts with an underscore."""
    shown = "".join(c if c.isprintable() else " " for c in str(text)[:40]).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def draw_shares(
    row: pd.Series, shares: Array, baseline: float, title: str, ax: Axes | None
) -> Axes:
    """Draw a bar for each of the largest shares, starting where the one above it ends."""
    order = np.argsort(-np.abs(shares), kind="stable")
    shown = order[: min(MOST_BARS, np.count_nonzero(shares))]
    labels = [f"{literal(row.index[j])} = {literal(_cell(row.iloc[j]))}" for j in shown]
    steps = shares[shown]
    if rest := len(order) - len(shown):
        labels.append(counted(rest, "other column"))
        steps = np.append(steps, shares.sum() - steps.sum())
    ends, ax = baseline + steps.cumsum(), current_axis(ax)
    colors = np.where(steps > 0, "tab:orange", "tab:blue")
    bars = ax.barh(range(len(steps)), steps, 0.7, ends - steps, color=colors, tick_label=labels)
    ax.bar_label(
        bars, [f"{step:+.3g}" for step in steps], padding=3, fontsize="small", bbox=_BACKING
    )
    for level, name, style in (baseline, "baseline", "dotted"), (ends[-1], "this row", "dashed"):
        ax.axvline(
            level, color="0.25", lw=1, linestyle=style, zorder=0.5, label=f"{name}: {level:.3g}"
        )
    ax.use_sticky_edges = False
    ax.margins(x=0.25)
    ax.set(xlabel=literal(title), ylim=(len(steps) - 0.4, -1.4))
    ax.legend(loc="upper center", ncols=2, fontsize="small", framealpha=1)
    return ax


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "?"
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
