"""The default classifier's times, as ratios within one run. Fills docs/results/speed.md."""

import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from benchmarks.datasets import SMALL, divisions, load
from benchmarks.harness import Results, arguments, publish, table, timed
from benchmarks.methods import build
from benchmarks.peers import tune
from leanmargin import AutoMCMClassifier, MCMClassifier

PAGE = "results/speed.md"
SETS = ("letter", "usps", "adult", "mnist")
BASE = {"n_samples": 6000, "n_features": 30, "centers": 4}


def fits(folder: Path, name: str) -> dict:
    division = divisions(folder, name)[0]
    raw, prepared, found = division.raw, division.prepared(), {}
    tuned = Results("peers").measure(f"tune/{name}", tune, folder, name)[0]
    found["auto"], model = timed(lambda: AutoMCMClassifier().fit(*raw[:2]), budget=0)
    given = AutoMCMClassifier(model.n_vectors_, **model.form_)
    found["given"] = timed(lambda: given.fit(*raw[:2]), budget=0)[0]
    found["intelex"] = timed(lambda: build("intelex", tuned).fit(*prepared[:2]), budget=3)[0]
    if name != "mnist":  # plain SVC would take a quarter of an hour
        found["svc"], svc = timed(lambda: build("svc_tuned", tuned).fit(*prepared[:2]), budget=0)
        some = slice(2000)
        per_row = timed(lambda: svc.predict(prepared.X_test[some]), budget=0)[0] / 2000
        ours = timed(lambda: model.predict(raw.X_test), budget=0.5)[0] / len(raw.y_test)
        found["predict"] = per_row / ours
    if name == "adult":
        found["mcm"] = timed(lambda: MCMClassifier().fit(*prepared[:2]), budget=0)[0]
        model.fit(*prepared[:2])
        ours = timed(lambda: model.predict(prepared.X_test), budget=0.5)[0] / len(raw.y_test)
        found["predict_prepared"] = per_row / ours
    return found


def small_fits(folder: Path) -> dict:
    totals = dict.fromkeys(["auto", "mcm", "svc"], 0.0)
    for name in SMALL:
        X, y = divisions(folder, name)[0].prepared()[:2]
        for method in totals:
            totals[method] += timed(lambda: build(method, {}).fit(X, y), budget=0)[0]  # noqa: B023
    return totals


def topics(n_rows: int = 3000, n_words: int = 20_000, n_topics: int = 5):
    """Return the TF-IDF matrix of simulated documents, each with a few words of its topic."""
    rng = np.random.default_rng(0)
    y, chances = rng.integers(n_topics, size=n_rows), 1 / np.arange(1, n_words + 1)
    words = rng.choice(n_words, (n_rows, 100), p=chances / chances.sum())
    words[:, :6] = rng.integers(n_words, size=(n_topics, 300))[y[:, None], words[:, :6] % 300]
    cells = np.ones(words.size), (np.arange(n_rows).repeat(100), words.ravel())
    return TfidfTransformer().fit_transform(sparse.csr_array(cells, (n_rows, n_words))), y


def wide_fits(folder: Path) -> dict:
    digits = divisions(folder, "mnist")[0].prepared()
    text, topic = topics()
    genes, kind = load(folder, "leukemia_golub")
    genes = genes.to_numpy(float)
    tables = {
        "1,000 rows of mnist": (digits.X_train[:1000], digits.y_train[:1000], *digits[2:]),
        "TF-IDF, simulated, 2,000 x 20,000": (text[:2000], topic[:2000], text[2000:], topic[2000:]),
        "leukemia, 38 x 7,129": (genes[:38], kind[:38], genes[38:], kind[38:]),
    }
    found = {}
    for name, (X, y, X_test, y_test) in tables.items():
        found[name] = []
        for model in AutoMCMClassifier(), LogisticRegression(C=10, max_iter=1000):
            seconds = timed(lambda: model.fit(X, y), budget=0)[0]  # noqa: B023
            found[name] += [seconds, 100 * model.score(X_test, y_test)]
    return found


def growth() -> dict:
    """Return time and peak memory on blobs, and with ten times the rows, columns or classes."""
    found = {}
    for grown in (None, *BASE):
        shape = {name: size * (10 if name == grown else 1) for name, size in BASE.items()}
        X, y = make_blobs(**shape, cluster_std=3 * shape["n_features"] ** 0.5, random_state=0)
        seconds = timed(lambda: AutoMCMClassifier().fit(X, y), budget=0)[0]  # noqa: B023
        tracemalloc.start()
        AutoMCMClassifier().fit(X, y)
        found[grown or "base"] = seconds, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return found


def main() -> None:
    options = arguments(__doc__)
    results, folder = Results("speed", options.again), options.data
    warnings.simplefilter("ignore")
    rows = []
    for name in SETS:
        found = results.measure(f"fit/{name}", fits, folder, name)
        ratios = [found["auto"] / found["intelex"], found["given"] / found["intelex"]]
        ratios += [
            found["auto"] / found[peer] if peer in found else None for peer in ("svc", "mcm")
        ]
        cells = ["" if ratio is None else f"{ratio:.2g}" for ratio in ratios]
        speeds = [f"{found[key]:,.0f}" for key in ("predict", "predict_prepared") if key in found]
        rows.append([name, f"{found['auto']:.1f}", *cells, "; ".join(speeds)])
    small = results.measure("small", small_fits, folder)
    ratios = [f"{small['auto'] / small[peer]:.2g}" for peer in ("svc", "mcm")]
    rows.append([f"{len(SMALL)} small sets", f"{small['auto']:.1f}", "", "", *ratios, ""])
    header = ["set", "our fit, s", "over intelex SVC", "with size and form given", "over SVC"]
    publish(PAGE, "fit", table([*header, "over MCMClassifier", "SVC's predict over ours"], rows))

    wide = results.measure("wide", wide_fits, folder)
    rows = [[name, *(f"{value:.1f}" for value in values)] for name, values in wide.items()]
    header = ["table", "our fit, s", "accuracy", "logistic regression, s", "accuracy"]
    publish(PAGE, "wide", table(header, rows))

    grown = results.measure("growth", growth)
    rows = [
        [name, *(f"{a / b:.1f}" for a, b in zip(grown[key], grown["base"], strict=True))]
        for name, key in zip(("rows", "columns", "classes"), BASE, strict=True)
    ]
    publish(PAGE, "growth", table(["ten times the", "time", "peak memory"], rows))


if __name__ == "__main__":
    main()
