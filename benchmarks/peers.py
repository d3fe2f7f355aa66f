"""leanmargin's defaults beside its peers: accuracy, size, time and memory."""

from functools import cache
from pathlib import Path

from benchmarks import peers_report
from benchmarks.datasets import LARGE, SMALL, Split, folds, holdout
from benchmarks.harness import Results, arguments
from benchmarks.isolation import isolated
from benchmarks.methods import TITLES, measure, tune_svc
from leanmargin import MCMClassifier

TIME_LIMIT = 600
FEW_ROWS = ("banana", "phoneme", "spambase")
"""One split of these leaves too few test rows to tell a point of accuracy, so they get three."""
CURVE_SIZES = (2, 4, 8, 16, 32, 64)


@cache
def splits_of(folder: Path, name: str) -> list[Split]:
    if name in SMALL:
        return list(folds(folder, name))
    return [holdout(folder, name, seed) for seed in range(3 if name in FEW_ROWS else 1)]


def tune(folder: Path, name: str) -> list[dict]:
    return [{k: float(v) for k, v in tune_svc(split).items()} for split in splits_of(folder, name)]


def curve(folder: Path, name: str) -> list[tuple[int, float]]:
    points = []
    for size in CURVE_SIZES:
        scores = [
            100 * MCMClassifier(n_vectors=size).fit(X, y).score(X_test, y_test)
            for X, y, X_test, y_test in splits_of(folder, name)
        ]
        points.append((size, sum(scores) / len(scores)))
    return points


def run(folder: Path, name: str, method: str, tuned: list[dict], ours: list[dict] | None):
    sizes = [record["vectors"] for record in ours] if ours else [0] * len(tuned)
    limit = (90 if name in FEW_ROWS else 60) if method == "rvm" else TIME_LIMIT
    return isolated(limit, measure, method, splits_of(folder, name), tuned, sizes)


def applies(method: str, name: str) -> bool:
    if method == "svc_calibrated":
        return name in SMALL or name in FEW_ROWS
    return method != "mcm16" or name in SMALL or name == "adult"


def main() -> None:
    options = arguments(__doc__)
    results, folder = Results("peers", options.again), options.data
    tuned = {name: results.measure(f"tune/{name}", tune, folder, name) for name in (*SMALL, *LARGE)}
    curves = {name: results.measure(f"curve/{name}", curve, folder, name) for name in LARGE}
    runs: dict[str, dict] = {name: {} for name in tuned}
    for name, found in runs.items():
        for method in (method for method in TITLES if applies(method, name)):
            inputs = (folder, name, method, tuned[name], found.get("mcm"))
            found[method] = results.measure(f"time/{name}/{method}", run, *inputs)
    peers_report.publish_all(folder, runs, curves)


if __name__ == "__main__":
    main()
