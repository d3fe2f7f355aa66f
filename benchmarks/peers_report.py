"""The tables and the picture of the comparison with peers."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from benchmarks.datasets import DEVELOPMENT, LARGE, SMALL, load
from benchmarks.harness import DOCS, publish, table
from benchmarks.methods import TITLES

PAGE = "benchmarks.md"
COLUMNS = ["accuracy", "balanced", "vectors", "bytes", "fit, s", "predict, ms", "peak MB"]
MARKERS = {
    "svc_tuned": ("s", "#222222"),
    "svc": ("s", "#aaaaaa"),
    "rvm": ("D", "#009e73"),
    "nystroem": ("v", "#cc79a7"),
    "mlp": ("^", "#0072b2"),
}


def publish_all(folder: Path, runs: dict[str, dict], curves: dict[str, list]) -> None:
    means = {
        name: {method: _mean(records) for method, records in found.items()}
        for name, found in runs.items()
    }
    two_class = [name for name in SMALL if load(folder, name)[1].max() == 1]
    publish(PAGE, "small", _small(means))
    publish(PAGE, "small-sets", _small_sets(means))
    publish(PAGE, "small-parts", _small_parts(means, two_class))
    publish(PAGE, "large", _large(means))
    publish(PAGE, "adult", _adult(means["adult"]))
    publish(PAGE, "large-peers", _large_peers(means))
    publish("../README.md", "headline", _headline(means))
    _draw(means, curves)


def _mean(records: list[dict] | str) -> dict | str:
    if isinstance(records, str):
        return records
    return {key: np.mean([record[key] for record in records]) for key in records[0]}


def _title(name: str) -> str:
    return name.removesuffix("_15k") + ("†" if name in DEVELOPMENT else "")


def _cells(found: dict | str) -> list[str]:
    if isinstance(found, str):
        return [found] + [""] * (len(COLUMNS) - 1)
    return [
        f"{found['accuracy']:.2f}",
        f"{found['balanced']:.2f}",
        f"{found['vectors']:,.{int(found['vectors'] < 100)}f}" if found["vectors"] else "",
        f"{found['bytes']:,.0f}",
        f"{found['fit']:.2f}",
        f"{1000 * found['predict']:,.1f}",
        f"{found['memory']:.0f}",
    ]


def _small(means: dict) -> str:
    combine = {"vectors": np.median, "bytes": np.median, "fit": sum, "predict": sum, "memory": max}
    rows = []
    for method, title in TITLES.items():
        found = [means[name][method] for name in SMALL]
        unfinished = [outcome for outcome in found if isinstance(outcome, str)]
        found = [outcome for outcome in found if not isinstance(outcome, str)]
        total = {key: combine.get(key, np.mean)([one[key] for one in found]) for key in found[0]}
        note = f" ({len(unfinished)} sets {unfinished[0]})" if unfinished else ""
        rows.append([title + note, *_cells(total)])
    return table(["method", *COLUMNS], rows)


def _small_sets(means: dict) -> str:
    methods = ("mcm", "svc", "svc_tuned", "rvm")
    rows = [
        [_title(name)]
        + [_score_and_size(means[name][method]) for method in methods]
        + [f"{means[name]['majority']['accuracy']:.1f}"]
        for name in SMALL
    ]
    return table(["set", *(TITLES[method] for method in methods), "majority"], rows)


def _score_and_size(found: dict | str) -> str:
    return found if isinstance(found, str) else f"{found['accuracy']:.1f} ({found['vectors']:,.0f})"


def _small_parts(means: dict, two_class: list[str]) -> str:
    unseen = [name for name in SMALL if name not in DEVELOPMENT]
    calibrated = [name for name in LARGE if "svc_calibrated" in means[name]]
    rows = []
    for title, names, key, ours, theirs in [
        ("accuracy, sets not used in development", unseen, "accuracy", "mcm", "svc"),
        ("accuracy with 16 vectors, two-class sets", two_class, "accuracy", "mcm16", "svc"),
        ("log loss, SVC calibrated", SMALL, "log_loss", "mcm", "svc_calibrated"),
        (f"log loss on {', '.join(calibrated)}", calibrated, "log_loss", "mcm", "svc_calibrated"),
    ]:
        values = [
            np.mean([means[name][method][key] for name in names]) for method in (ours, theirs)
        ]
        rows.append([title, len(names), *(f"{value:#.4g}" for value in values)])
    return table(["mean of", "sets", "leanmargin", "default SVC"], rows)


def _large(means: dict) -> str:
    rows = []
    for name in LARGE:
        ours, svc = means[name]["mcm"], means[name]["svc_tuned"]
        rows.append(
            [
                _title(name),
                _score_and_size(ours),
                _score_and_size(svc),
                f"{ours['accuracy'] - svc['accuracy']:+.2f}",
                f"{ours['vectors'] / svc['vectors']:.1%}",
                f"{ours['fit'] / svc['fit']:.2g}",
                f"{svc['predict'] / ours['predict']:,.0f}",
            ]
        )
    header = ["set", "leanmargin", "tuned SVC", "points", "our share of its vectors"]
    return table([*header, "our fit time over its", "its predict time over ours"], rows)


def _headline(means: dict) -> str:
    def pooled(method: str) -> dict:
        found = [means[name][method] for name in SMALL]
        accuracy = np.mean([one["accuracy"] for one in found])
        return {"accuracy": accuracy, "vectors": np.median([one["vectors"] for one in found])}

    methods = ("mcm", "svc_tuned")
    rows = [[f"{len(SMALL)} small sets", *(_score_and_size(pooled(m)) for m in methods)]]
    for name in ("adult", "magic", "phoneme", "letter"):
        rows.append([name, *(_score_and_size(means[name][m]) for m in methods)])
    return table(["accuracy, % (vectors)", "leanmargin, untuned", "SVC, tuned"], rows)


def _adult(found: dict) -> str:
    rows = [
        [TITLES[ours]]
        + [
            f"{found[peer][key] / found[ours][key]:,.1f}"
            for key in ("fit", "predict")
            for peer in ("svc", "intelex")
        ]
        for ours in ("mcm", "mcm16")
    ]
    return table(
        ["times faster", "fit: SVC", "fit: intelex", "predict: SVC", "predict: intelex"], rows
    )


def _large_peers(means: dict) -> str:
    rows = [
        [_title(name) if method == "mcm" else "", TITLES[method], *_cells(found)]
        for name in LARGE
        for method, found in means[name].items()
    ]
    return table(["set", "method", *COLUMNS], rows)


def _draw(means: dict, curves: dict) -> None:
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    for name, ax in zip(LARGE, figure.subplots(2, 4).flat, strict=True):
        ours = means[name]["mcm"]
        ax.plot(
            *zip(*curves[name], strict=True), ".-", color="#d55e00", label="leanmargin, n_vectors=B"
        )
        ax.plot(ours["vectors"], ours["accuracy"], "*", color="#d55e00", ms=15, label="default")
        for method, (marker, color) in MARKERS.items():
            if not isinstance(found := means[name][method], str):
                point = found["vectors"], found["accuracy"]
                ax.plot(*point, marker, color=color, label=TITLES[method])
        low, high = ax.get_ylim()
        ax.set(xscale="log", title=name.removesuffix("_15k"), ylim=(max(low, high - 25), high))
        ax.xaxis.set(
            major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter()
        )
        ax.grid(alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("vectors (hidden units for the MLP)", fontsize=11)
    figure.supylabel("test accuracy, %", fontsize=11)
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=7, frameon=False, columnspacing=1.2)
    figure.savefig(DOCS / "images" / "accuracy-against-size.png", dpi=110)
