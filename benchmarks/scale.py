"""Millions of rows: speed beside peers, growth with the rows, a mapped file, and a cluster."""

import logging
import pickle
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.svm import SVC, LinearSVC

from benchmarks.harness import Results, arguments, publish, table, timed
from benchmarks.isolation import isolated, megabytes, reset_peak
from leanmargin import MCMClassifier
from leanmargin._data import cluster, sources

PAGE = "results/scale.md"
LIMIT = 600
TEST_ROWS = 30_000
MODELS = {"linear": {"kernel": "linear"}, "curved": {"n_vectors": 32}}
# What the estimate for a real cluster assumes.
ROUND_TRIP_SECONDS, BYTES_A_SECOND, WORKER_CORES = 0.5, 1e8, 8


def generate(shape: str, n_rows: int, n_columns: int, seed: int = 0, dtype=np.float64):
    """Gaussian rows, labelled by a noisy plane, or by a curved surface in six of the columns."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=dtype)
    if shape == "linear":
        score = X @ (np.cos(np.arange(n_columns)) * (2 / n_columns) ** 0.5).astype(dtype)
    else:
        score = (
            np.sin(2 * X[:, 0])
            + X[:, 1] * X[:, 2]
            + 0.5 * (X[:, 3] ** 2 - 1)
            + X[:, 4]
            - abs(X[:, 5])
            + 0.8
        )
    return X, (score + 0.5 * rng.standard_normal(n_rows) > 0).astype(np.int8)


def fit_one(model, shape: str, n_rows: int, n_columns: int) -> dict:
    X, y = generate(shape, n_rows, n_columns)
    before = reset_peak()
    seconds, _ = timed(lambda: model.fit(X, y), most=3)
    found = {"seconds": seconds, "extra": megabytes("VmHWM") - before, "size": X.nbytes / 1e6}
    X_test, y_test = generate(shape, TEST_ROWS, n_columns, seed=1)
    found["accuracy"] = 100 * model.score(X_test, y_test)
    found["gap"] = float(model.gap_[0]) if hasattr(model, "gap_") else None
    return found


def blas_alone(n_rows: int, n_columns: int) -> dict:
    """Time one product with X for each pass that the fit makes over it: no fit can cost less."""
    X, y = generate("linear", n_rows, n_columns)
    passes, fold = [], sources.Block.fold

    def counting(block, *args):
        passes.append(block.n_rows == n_rows)
        return fold(block, *args)

    sources.Block.fold = counting
    MCMClassifier("linear").fit(X, y)
    return {"passes": sum(passes), "seconds": sum(passes) * timed(lambda: X @ X[0])[0]}


def fit_mapped(n_rows: int, n_columns: int) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        path, labels = Path(scratch, "X.bin"), []
        with path.open("wb") as file:
            for seed in range(100):
                X, y = generate("linear", n_rows // 100, n_columns, seed, np.float32)
                X.tofile(file)
                labels.append(y)
        X, y = np.memmap(path, np.float32, "r", shape=(n_rows, n_columns)), np.concatenate(labels)
        found = {"size": X.nbytes / 1e6}
        for name, options in MODELS.items():
            model = MCMClassifier(**options)
            fit = threading.Thread(target=lambda model=model: model.fit(X, y).predict(X))
            started, peak = time.perf_counter(), 0.0
            fit.start()
            while fit.is_alive():
                peak = max(peak, megabytes("RssAnon"))
                time.sleep(0.01)
            found[name] = [time.perf_counter() - started, peak, float(model.gap_[0])]
    return found


def fit_on_cluster(shape: str, n_rows: int, n_columns: int) -> dict:
    import dask.array as da
    from dask import delayed
    from distributed import Client

    chunks = [delayed(generate, nout=2)(shape, n_rows // 8, n_columns, seed) for seed in range(8)]
    X = da.vstack([da.from_delayed(c[0], (n_rows // 8, n_columns), float) for c in chunks])
    y = da.hstack([da.from_delayed(c[1], (n_rows // 8,), np.int8) for c in chunks])
    traffic, fold = [], cluster.DaskRows.fold

    def counting(rows, task, *args):
        result = fold(rows, task, *args)
        traffic.append((len(pickle.dumps(task)), len(pickle.dumps(result))))
        return result

    cluster.DaskRows.fold = counting
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        X, y = client.persist([X, y])
        X.sum().compute()
        seconds, spread = timed(lambda: MCMClassifier(**MODELS[shape]).fit(X, y), budget=0)
        X, y = client.gather(client.compute([X, y]))
    cluster.DaskRows.fold = fold
    local_seconds, local = timed(lambda: MCMClassifier(**MODELS[shape]).fit(X, y), budget=0)
    test = generate(shape, TEST_ROWS, n_columns, seed=99)
    return {
        "seconds": seconds,
        "local_seconds": local_seconds,
        "objective": abs(spread.objective_[0] / local.objective_[0] - 1),
        "accuracy": 100 * (spread.score(*test) - local.score(*test)),
        "trips": len(traffic),
        "sent": sum(sent for sent, _ in traffic) / 1e6,
        "received": sum(received for _, received in traffic) / 1e6,
        "size": X.nbytes / 1e6,
    }


def report_peers(results: Results) -> None:
    rows = []
    for shape, n_columns, title, model, n_rows in [
        ("linear", 50, "**leanmargin**, linear", MCMClassifier("linear"), 10**6),
        ("linear", 50, "LinearSVC", LinearSVC(), 10**6),
        ("curved", 20, "**leanmargin**, 32 vectors", MCMClassifier(n_vectors=32), 10**6),
        ("curved", 20, "SVC", SVC(), 50_000),
        (
            "curved",
            20,
            "HistGradientBoosting",
            HistGradientBoostingClassifier(random_state=0),
            10**6,
        ),
    ]:
        name = f"time/{shape}/{type(model).__name__}"
        run = results.measure(name, isolated, LIMIT, fit_one, model, shape, n_rows, n_columns)
        if isinstance(model, MCMClassifier):
            ours = run["seconds"]
        rows.append(
            [
                f"{shape}, {n_rows:,} × {n_columns} ({run['size']:.0f} MB)",  # noqa: RUF001
                title,
                f"{run['seconds']:.2f}",
                f"{run['seconds'] / ours:.1f}",
                f"{run['extra']:.0f}",
                f"{run['accuracy']:.2f}",
                "" if run["gap"] is None else f"{run['gap']:.0e}",
            ]
        )
    text = table(["data", "model", "fit, s", "times ours", "extra MB", "accuracy", "gap"], rows)
    floor = results.measure("time/blas", isolated, LIMIT, blas_alone, 10**6, 50)
    ratio = results.stored["time/linear/MCMClassifier"]["seconds"] / floor["seconds"]
    text += (
        f"\n\nThe linear fit makes {floor['passes']} passes over X. One BLAS product with X for "
        f"each would take {floor['seconds']:.2f} s, so the fit takes {ratio:.1f} times that floor."
    )
    publish(PAGE, "peers", text)


def report_growth(results: Results) -> None:
    rows = []
    for shape, options in MODELS.items():
        times = [
            results.measure(
                f"time/growth/{shape}/{n_rows}",
                *(isolated, LIMIT, fit_one, MCMClassifier(**options), shape, n_rows, 20),
            )["seconds"]
            for n_rows in (10**5, 10**6, 10**7)
        ]
        ratios = np.divide(times[1:], times[:-1])
        rows.append([shape, *(f"{t:.2f}" for t in times), ", ".join(f"{r:.1f}" for r in ratios)])
    publish(PAGE, "growth", table(["fit, s", "10⁵ rows", "10⁶", "10⁷", "ratios"], rows))


def report_mapped(results: Results) -> None:
    run = results.measure("time/mapped", isolated, LIMIT, fit_mapped, 10**7, 100)
    rows = [
        [title, f"{run[name][0]:.0f}", f"{run[name][1]:.0f}", f"{run[name][2]:.0e}"]
        for name, title in (("linear", "linear"), ("curved", "32 vectors"))
    ]
    header = [
        f"{run['size'] / 1000:.0f} GB",
        "fit and predict, s",
        "peak MB, less file cache",
        "gap",
    ]
    publish(PAGE, "mapped", table(header, rows))


def report_cluster(results: Results) -> None:
    rows = []
    for shape, n_columns in ("linear", 50), ("curved", 20):
        run = results.measure(f"time/cluster/{shape}", fit_on_cluster, shape, 10**6, n_columns)
        # Work grows with the rows; what travels grows with their square root at most.
        work = run["local_seconds"] * 2 * 1000 / (100 * WORKER_CORES)
        transfer = 1e6 * (run["received"] * 1000**0.5 + 100 * run["sent"]) / BYTES_A_SECOND
        estimate = work + transfer + 1.5 * run["trips"] * ROUND_TRIP_SECONDS
        rows.append(
            [
                f"{shape} ({run['size']:.0f} MB)",
                f"{run['seconds']:.1f} ({run['local_seconds']:.1f})",
                f"{run['objective']:.0e}",
                f"{run['accuracy']:+.2f}",
                run["trips"],
                f"{run['sent']:.1f}, {run['received']:.1f}",
                f"about {round(estimate, -1):.0f} s",
            ]
        )
    header = ["10⁶ rows", "fit, s (local)", "objective against local", "accuracy against local"]
    header += ["round trips", "MB sent, received", "*estimate*: 10⁹ rows, 100 workers"]
    publish(PAGE, "cluster", table(header, rows))


def main() -> None:
    results = Results("scale", arguments(__doc__, needs_data=False).again)
    for report in report_peers, report_growth, report_mapped, report_cluster:
        report(results)


if __name__ == "__main__":
    main()
