"""Accuracy against linked flash on a Cortex-M4F, for docs/export.md.

python -m benchmarks.flash DATA
"""

from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from leanmargin._device.network import to_network
from matplotlib.figure import Figure
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import load
from benchmarks.flash_peers import INCLUDE, Candidate, Peers
from benchmarks.flash_toolchain import Host, link
from benchmarks.harness import DOCS, Results, arguments, publish, table, timed
from leanmargin import MCMClassifier
from leanmargin._data.files import atomic_path
from leanmargin._device.footprint import footprint
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export import to_c, to_formula, to_onnx
from leanmargin.export._budget import BudgetSearch, Rows, Shape
from leanmargin.export._c_header import PRECISIONS, to_program, write_header

PAGE = "export.md"
SETS = ("magic", "phoneme", "spambase", "letter")
BUDGETS = (512, 1024, 2048, 8192)
SEEDS = (0, 1, 2)
TIMED_BUDGET = 2048
OURS, BARE = "leanmargin", "int8 MLP"
PEERS = {  # the methods of `Peers` that list its candidates, and that build one
    "emlearn tree": (Peers.tree_candidates, Peers.trees),
    "emlearn forest": (Peers.forest_candidates, Peers.trees),
    "emlearn MLP": (Peers.emlearn_network_candidates, Peers.emlearn_network),
    BARE: (Peers.int8_network_candidates, Peers.int8_network),
}
METHODS = (OURS, *PEERS)


class Contest:
    """One split: 60% of the rows train, 15% choose a model, and 25% test it."""

    def __init__(self, folder: Path, name: str, seed: int) -> None:
        frame, y = load(folder, name)
        X = frame.to_numpy(float)
        X, self.X, y, self.y = train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed)
        X, X_held, y, y_held = train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)
        self.peers = Peers((X, y), (X_held, y_held), seed)
        self.scaler = StandardScaler().fit(X)
        rows = Rows(self.scaler.transform(X), y), Rows(self.scaler.transform(X_held), y_held)
        self.search = BudgetSearch([self.scaler], MCMClassifier(random_state=seed), *rows, "int8")

    def ours(self, shape: Shape, fitted: MCMClassifier) -> Candidate:
        source = to_c(make_pipeline(self.scaler, fitted), precision="int8")
        return Candidate(list(shape), source, "float32", link(source)["flash"], 0.0)

    def run(self, method: str) -> list[dict | None]:
        """Return, for each budget, the test result of the model that validated best."""
        if method == OURS:
            trials = [self.search.ranked(budget)[0] for budget in BUDGETS]
            chosen = [self.ours(trial.shape, trial.estimator) for trial in trials]
            assert all(c.flash <= t.flash for c, t in zip(chosen, trials, strict=True))
        else:
            found = PEERS[method][0](self.peers, BUDGETS)
            found.sort(key=lambda candidate: (-candidate.merit, candidate.flash))
            chosen = [next((c for c in found if c.flash <= budget), None) for budget in BUDGETS]
        return [candidate and self._test(candidate) for candidate in chosen]

    def latency(self, method: str, recipe: list) -> float:
        """Return the seconds of one prediction, averaged over the test rows."""
        if method == OURS:
            candidate = self.ours(recipe, self.search.fit(Shape(*recipe), self.search.train))
        else:
            candidate = PEERS[method][1](self.peers, *recipe)
        host, x = self._compiled(candidate)
        return timed(lambda: host.predict(x), 0.5, 50)[0] / len(x)

    def agreement(self, kernel: str) -> dict:
        """Export a model that was fitted with no thought of rounding."""
        classifier = MCMClassifier(kernel, n_vectors=32).fit(*self.search.train)
        model = make_pipeline(self.scaler, classifier)
        wanted, network = model.predict(self.X), to_network(to_predictor(model))
        session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
        labels = session.run(["label"], {"X": self.X.astype(np.float32)})[0]
        result = {"onnx": float(np.mean(labels == wanted))}
        for precision in PRECISIONS:
            program = to_program(network, precision)
            source, x = write_header(program, "model"), program.inputs(self.X)
            result[precision] = {
                "agreement": float(np.mean(Host(source, x.dtype.name).predict(x) == wanted)),
                "linked": link(source, x.dtype.name)["flash"],
                "estimate": footprint(program).flash,
            }
        return result

    def _compiled(self, candidate: Candidate) -> tuple[Host, np.ndarray]:
        host = Host(candidate.source, candidate.dtype, INCLUDE)
        return host, self.peers.inputs(self.X, candidate.dtype)

    def _test(self, candidate: Candidate) -> dict:
        host, x = self._compiled(candidate)
        accuracy = 100 * float(np.mean(host.predict(x) == self.y))
        return {"accuracy": accuracy, "flash": candidate.flash, "recipe": candidate.recipe}


def size(budget: int) -> str:
    return f"{budget / 1024:g} kB"


def accuracies(runs: list) -> np.ndarray:
    """Return splits x budgets, with NaN where no model fits."""
    return np.array([[cell["accuracy"] if cell else np.nan for cell in run] for run in runs])


def lead_text(gaps: np.ndarray) -> str:
    error = gaps.std(ddof=1) / len(gaps) ** 0.5
    return "" if np.isnan(error) else f"{gaps.mean():+z.1f} ± {error:.1f}"


def report_accuracy(runs: dict) -> None:
    rows, leads = [], []
    for name in SETS:
        scores = {method: accuracies(runs[name, method]) for method in METHODS}
        for i, budget in enumerate(BUDGETS):
            means = {method: values[:, i].mean() for method, values in scores.items()}
            cells = ["none fits" if np.isnan(mean) else f"{mean:.1f}" for mean in means.values()]
            best = int(np.nanargmax(list(means.values())))
            cells[best] = f"**{cells[best]}**"
            emlearn = max(METHODS[1:-1], key=lambda method: np.nan_to_num(means[method]))
            gaps = [scores[OURS][:, i] - scores[rival][:, i] for rival in (emlearn, BARE)]
            cells += map(lead_text, gaps)
            rows.append([name, size(budget), *cells])
            leads.append((f"{name} at {size(budget)}", *(gap.mean() for gap in gaps)))
    header = ["set", "flash", *METHODS, "lead on emlearn's best", "lead on the int8 MLP"]
    publish(PAGE, "flash", table(header, rows))
    lines = []
    for column, rival in ((1, "emlearn's best"), (2, "the int8 MLP")):
        behind = [lead[0] for lead in leads if lead[column] < 0]
        ahead = sum(lead[column] > 0 for lead in leads)
        met = sum(not np.isnan(lead[column]) for lead in leads)
        lines.append(
            f"- Against {rival}, leanmargin is ahead in {ahead} of {met} "
            f"cases" + (f", and behind on {', '.join(behind)}." if behind else ".")
        )
    publish(PAGE, "verdict", "\n".join(lines))

    def described(cell: dict) -> str:
        n_features, n_vectors = cell["recipe"]
        return f"{n_vectors or 'linear'}, {n_features}, {cell['flash']:,}"

    rows = [[name, *map(described, runs[name, OURS][0])] for name in SETS]
    publish(PAGE, "chosen", table(["set", *map(size, BUDGETS)], rows))


def draw(runs: dict) -> None:
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(SETS)), SETS, strict=True):
        for method, marker in zip(METHODS, "os^Dv", strict=True):
            style = {"linewidth": 2.5, "zorder": 3} if method == OURS else {"linewidth": 1}
            means = accuracies(runs[name, method]).mean(axis=0)
            axes.plot(BUDGETS, means, marker=marker, markersize=5, label=method, **style)
        axes.set(title=name, xscale="log", xlabel="flash, code included")
        axes.set_xticks(BUDGETS, map(size, BUDGETS))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("test accuracy, %")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=len(METHODS), frameon=False)
    with atomic_path(DOCS / "images" / "flash-accuracy.png") as draft:
        figure.savefig(draft, dpi=100)


def report_agreement(results: Results, contest) -> None:
    rows = []
    for name in SETS:
        for kernel in ("linear", "rbf"):
            found = results.measure(
                f"agreement/{name}/{kernel}", lambda n, k: contest(n, 0).agreement(k), name, kernel
            )
            shares = [found["onnx"], *(found[p]["agreement"] for p in PRECISIONS)]
            sizes = [f"{found[p]['linked']:,} ({found[p]['estimate']:,})" for p in PRECISIONS]
            rows.append([name, kernel, *(f"{share:.2%}" for share in shares), *sizes])
    header = ["set", "kernel", "ONNX", *PRECISIONS, *(f"bytes, {p}" for p in PRECISIONS)]
    publish(PAGE, "agreement", table(header, rows))


def report_latency(results: Results, contest, runs: dict) -> None:
    def cell(name: str, method: str) -> str:
        chosen = runs[name, method][0][BUDGETS.index(TIMED_BUDGET)]
        if chosen is None:
            return "none fits"
        seconds = results.measure(
            f"time/{name}/{method}", lambda: contest(name, 0).latency(method, chosen["recipe"])
        )
        return f"{seconds * 1e9:,.0f} ns"

    rows = [[name, *(cell(name, method) for method in METHODS)] for name in SETS]
    publish(PAGE, "latency", table(["set", *METHODS], rows))


def haberman_formula(folder: Path) -> str:
    X, y = load(folder, "haberman")
    classifier = MCMClassifier(n_vectors=4, class_weight="balanced")
    return to_formula(make_pipeline(StandardScaler(), classifier).fit(X, y), digits=3)


def main() -> None:
    asked = arguments(__doc__.splitlines()[0])
    results = Results("flash", asked.again)
    contest = cache(lambda name, seed: Contest(asked.data, name, seed))

    def run(name: str, method: str, seed: int) -> list:
        key = f"accuracy/{name}/{method}/{seed}"
        return results.measure(key, lambda: contest(name, seed).run(method))

    runs = {
        (name, method): [run(name, method, seed) for seed in SEEDS]
        for method in reversed(METHODS)
        for name in SETS
    }
    report_accuracy(runs)
    draw(runs)
    report_agreement(results, contest)
    formula = results.measure("formula", haberman_formula, asked.data)
    publish(PAGE, "formula", f"```\n{formula}```")
    report_latency(results, contest, runs)


if __name__ == "__main__":
    main()
