"""Accuracy against linked flash on a Cortex-M4F, for docs/results/flash.md.

python -m benchmarks.flash DATA
"""

from functools import cache
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from benchmarks.flash_contest import CHIPS, FOUR_BITS, INT8, OURS, PEERS, Contest
from benchmarks.harness import DOCS, Results, arguments, publish, table
from leanmargin._data.files import atomic_path

PAGE = "results/flash.md"
SETS = ("letter", "usps", "pendigits", "magic", "phoneme", "spambase")
BUDGETS = (512, 1024, 2048, 8192)
SEEDS = (0, 1, 2)
METHODS, EMLEARN = (OURS, *PEERS), [method for method in PEERS if "emlearn" in method]
PROTONN = {"letter": 97.1, "usps": 94.9, "mnist": 95.9}  # as published, in 64 kB of parameters
IMAGE_BUDGETS = (2048, 8192, 16384)


def measured(results: Results, folder) -> dict:
    """Return each split's result by set, method and budget. None where no model fits."""
    runs: dict = {}
    for name, seed in product(dict.fromkeys([*SETS, *PROTONN]), SEEDS):
        contest = cache(lambda name=name, seed=seed: Contest(folder, name, seed))

        def measure(key: str, step, *given, contest=contest):
            return results.measure(key, lambda: step(contest(), *given))

        for budget in {*BUDGETS * (name in SETS), *IMAGE_BUDGETS * (name in PROTONN)}:
            found = measure(f"test/{name}/{OURS}/{budget}/{seed}", Contest.ours, budget)
            runs.setdefault((name, OURS, budget), []).append(found)
        for method in PEERS if name in SETS else ():
            recipes = measure(f"choice/{name}/{method}/{seed}", Contest.recipes, method, BUDGETS)
            for budget, recipe in zip(BUDGETS, recipes, strict=True):
                key = f"test/{name}/{method}/{budget}/{seed}"
                found = recipe and measure(key, Contest.peer, method, recipe, budget)
                runs.setdefault((name, method, budget), []).append(found)
    return runs


def size(budget: int) -> str:
    return f"{budget / 1024:g} kB"


def thousands(count: float) -> str:
    return f"{count / 1000:,.{int(count < 9950)}f}"


def accuracies(splits: list) -> np.ndarray:
    return np.array([split["accuracy"] if split else np.nan for split in splits])


def report_accuracy(runs: dict) -> None:
    rows, leads = [], {"emlearn's best": {}, f"the {INT8}": {}, f"the {FOUR_BITS}": {}}
    for name, budget in product(SETS, BUDGETS):
        means = {method: accuracies(runs[name, method, budget]).mean() for method in METHODS}
        best = np.nanmax(list(means.values()))
        cells = [
            "none fits" if np.isnan(m) else f"**{m:.1f}**" if m == best else f"{m:.1f}"
            for m in means.values()
        ]
        emlearn = max(EMLEARN, key=lambda method: np.nan_to_num(means[method]))
        for found, rival in zip(leads.values(), (emlearn, INT8, FOUR_BITS), strict=True):
            gaps = accuracies(runs[name, OURS, budget]) - accuracies(runs[name, rival, budget])
            error = f" ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.1f}" if len(gaps) > 1 else ""
            cells.append("" if np.isnan(gaps.mean()) else f"{gaps.mean():+z.1f}{error}")
            if cells[-1]:
                found[f"{name} in {size(budget)}"] = gaps.mean()
        rows.append([name, size(budget), len(runs[name, OURS, budget]), *cells])
    header = ["set", "flash", "splits", *METHODS, *(f"lead on {rival}" for rival in leads)]
    publish(PAGE, "accuracy", table(header, rows))
    rows = [
        [
            rival,
            f"{sum(gap > 0 for gap in found.values())} of {len(found)}",
            ", ".join(f"{case} by {-gap:.2f}" for case, gap in found.items() if gap <= 0)
            or "nowhere",
        ]
        for rival, found in leads.items()
    ]
    publish(PAGE, "verdict", table(["against", "ahead in", "behind"], rows))


def report_published(runs: dict) -> None:
    rows = []
    for name, figure in PROTONN.items():
        found = np.array([accuracies(runs[name, OURS, budget]) for budget in IMAGE_BUDGETS])
        rows.append([name, found.shape[1], *(f"{row.mean():.1f}" for row in found), figure])
    header = ["set", "splits", *map(size, IMAGE_BUDGETS), "ProtoNN in 64 kB, published"]
    publish(PAGE, "published", table(header, rows))


def report_work(runs: dict) -> None:
    """Show the first split's models, and the least work of ours that matches each network."""

    def work(model: dict | None) -> str:
        if not model:
            return "none"
        return " / ".join(thousands(model[c]) if c in model else "-" for c in CHIPS)

    rows, pairs = [], {}
    for name, budget in product(SETS, BUDGETS):
        ours, cells = runs[name, OURS, budget][0], []
        for method in INT8, FOUR_BITS:
            peer = runs[name, method, budget][0]
            firsts = (runs[name, OURS, other][0] for other in BUDGETS)
            equals = [model for model in firsts if peer and model["accuracy"] >= peer["accuracy"]]
            equal = min(equals, key=lambda model: model[CHIPS[0]], default=None)
            cells += [work(peer), work(equal)]
            if peer and method == INT8:
                pairs[f"{name} in {size(budget)}"] = equal, peer
        form, columns, vectors, dimension = ours["recipe"]
        shape = (
            f"{vectors} x {dimension} from {columns}{', float32' * (form != 'QuantisedPrototypes')}"
        )
        rows.append([name, size(budget), shape, f"{ours['flash']:,}", work(ours), *cells])
    header = ["set", "flash", "vectors x dimension from columns", "linked bytes", OURS]
    header += [INT8, "ours, as accurate", FOUR_BITS, "ours, as accurate"]
    publish(PAGE, "work", table(header, rows))
    report_ratios(pairs)


def report_ratios(pairs: dict) -> None:
    """Sum up, for each chip, the work of ours that is as accurate as each int8 network."""
    rows = []
    for chip in CHIPS:
        ratios = {
            case: ours[chip] / peer[chip]
            for case, (ours, peer) in pairs.items()
            if ours and chip in ours and chip in peer
        }
        values, worst = np.array([*ratios.values()]), max(ratios, key=ratios.get)
        less = f"{np.sum(values < 1)} of {len(values)}"
        rows.append([chip, less, f"{np.median(values):.2f}", f"{ratios[worst]:.2f}, {worst}"])
    text = table(["chip", "less work in", "median ratio", "largest ratio"], rows)
    unmatched = ", ".join(case for case, (ours, _) in pairs.items() if not ours)
    if unmatched:
        text += f"\n\nNo model of ours is as accurate as the network of {unmatched}."
    publish(PAGE, "ratios", text)


def draw(runs: dict) -> None:
    figure = Figure(figsize=(11, 6.2), layout="constrained")
    for axes, name in zip(figure.subplots(2, 3).flat, SETS, strict=True):
        means = {m: [accuracies(runs[name, m, b]).mean() for b in BUDGETS] for m in METHODS}
        shown = {method: means[method] for method in (OURS, INT8, FOUR_BITS)}
        shown["emlearn's best"] = np.fmax.reduce([means[method] for method in EMLEARN])
        for (method, values), marker in zip(shown.items(), "osD^", strict=True):
            style = {"linewidth": 2.5, "zorder": 3} if method == OURS else {"linewidth": 1}
            axes.plot(BUDGETS, values, marker=marker, markersize=5, label=method, **style)
        axes.set(title=name, xscale="log")
        axes.set_xticks(BUDGETS, map(size, BUDGETS))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.supxlabel("flash on a Cortex-M4F, with code and scaler", size="medium")
    figure.supylabel("test accuracy of the compiled C, %", size="medium")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=4, frameon=False)
    with atomic_path(DOCS / "images" / "flash-accuracy.png") as draft:
        figure.savefig(draft, dpi=100, format="png")


def main() -> None:
    asked = arguments(__doc__.splitlines()[0])
    runs = measured(Results("flash", asked.again), asked.data)
    for report in report_accuracy, report_published, report_work, draw:
        report(runs)


if __name__ == "__main__":
    main()
