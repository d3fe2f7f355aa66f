"""Fills docs/results/streams.md: python -m benchmarks.streams DATA

aeon wants an older NumPy, so MiniRocket runs in the interpreter that AEON_PYTHON names.
"""

import os
import pickle
import subprocess
import sys
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, GroupShuffleSplit
from sklearn.pipeline import make_pipeline

from benchmarks.flash_peers import INCLUDE, Peers
from benchmarks.harness import Results, arguments, publish, table
from leanmargin import AutoMCMClassifier
from leanmargin._model.window import Window
from leanmargin.export import to_c
from leanmargin.streams import StreamClassifier, WindowFeatures, windows
from tests.synthetic_streams import whole_call
from tests.toolchain import Host, link, run

SETS = {  # window, hop, folds
    "watch_exercises": (128, 64, 5),
    "magic_wand": ("recording", None, 5),
    "hapt": (128, 64, 3),
    "motionsense": (128, 64, 3),
    "dsads": (125, 125, 4),
    "mitbih_beats": (256, 256, 2),
    "myo_emg": (128, 64, 3),
    "cwru_bearings": (512, 256, 4),
}
EMLEARN_SETS = ("watch_exercises", "magic_wand", "hapt", "myo_emg", "cwru_bearings")
BUDGETS = {"6 kB": (6144, 1024), "4 kB": (4096, 512)}
(FLASH, RAM), CHIP, MOST_WINDOWS, FEW_WINDOWS = BUDGETS["4 kB"], "cortex-m4f", 3700, 10
NETWORK_STEPS = 1500
MINIROCKET = """
import pickle, sys
from aeon.classification.convolution_based import MiniRocketClassifier
X, y, folds = pickle.load(sys.stdin.buffer)
for train, test in folds:
    model = MiniRocketClassifier(random_state=0).fit(X[train], y[train])
    print((model.predict(X[test]) == y[test]).sum())
"""


@cache
def load(folder: Path, name: str) -> tuple:
    """Return windows, labels, groups and folds."""
    frame = pd.read_csv(folder / "streams" / f"{name}.csv.gz", dtype={"subject": str})
    if name == "cwru_bearings":  # a recording of each class at each load
        frame["subject"] = frame.groupby("target")["recording"].transform(
            lambda r: r.factorize()[0]
        )
    window, hop, n_folds = SETS[name]
    cut = windows(frame, window, hop, target="target", group="subject")
    sides = frame["recording"].str[:3].to_numpy()[::window] if name == "mitbih_beats" else cut[2]
    X, y, groups, sides = (part[:: -(-len(sides) // MOST_WINDOWS)] for part in (*cut, sides))
    y = np.unique(y, return_inverse=True)[1]
    channels = frame.columns.difference(["recording", "subject", "time", "target"], sort=False)
    return X, y, groups, list(GroupKFold(n_folds).split(y, y, sides)), list(channels)


def fit(X, y, groups, hop, chip=CHIP, budget=(FLASH, RAM), **settings) -> StreamClassifier:
    model = StreamClassifier(hop, max_bytes=budget[0], max_ram=budget[1], chip=chip, **settings)
    return model.fit(X, y, groups=groups)


def ours(folder: Path, name: str, budget: tuple[int, int]) -> dict:
    X, y, groups, folds, channels = load(folder, name)
    answers, sizes, seconds, n_filtered = np.zeros_like(y), [], [], 0
    for train, test in folds:
        started = time.process_time()
        model = fit(
            X[train], y[train], groups[train], SETS[name][1], CHIP, budget, channels=channels
        )
        seconds.append(time.process_time() - started)
        header, window = to_c(model, precision="fixed"), model.predictor_.window
        answers[test] = Host(header, "int32").predict(window.apply(X[test]))
        sizes.append(taken(header, window, X[test[0]]))
        n_filtered += bool(window.filters)
    flash, ram = np.max(sizes, axis=0).tolist()
    found = {"accuracy": np.mean(answers == y), "flash": flash, "ram": ram}
    found["folds"] = [np.mean(answers[test] == y[test]) for _, test in folds]
    return found | {"filtered": n_filtered, "seconds": np.mean(seconds)}


def taken(header: str, window: Window, samples: np.ndarray) -> tuple[int, int]:
    """Return the linked flash, and the RAM with the deepest stack of one window's pushes."""
    source = f"{header}\nmodel_state state;"
    linked = link(source, "int32", CHIP, call=whole_call(window))
    call = "static int n; if (!n++) model_init(&state); *out = model_push_raw(&state, x)"
    if not window.length:
        call += f"; if (n == {samples.shape[1]}) *out = model_finish(&state)"
    done = run(source, samples.T.astype(np.int32), CHIP, call=call)
    assert done.out[-1, 0] >= 0
    return linked["flash"], linked["ram"] + done.stack


def from_few(folder: Path, name: str, features: str) -> float:
    """Train on ten windows of each class, drawn from the first two folds' training rows."""
    X, y, groups, folds, channels = load(folder, name)
    rng, hits = np.random.default_rng(0), []
    for train, test in folds[:2]:
        each = [rng.permutation(train[y[train] == label])[:FEW_WINDOWS] for label in np.unique(y)]
        few, settings = np.concatenate(each), {"channels": channels, "features": features}
        model = fit(X[few], y[few], groups[few], SETS[name][1], CHIP, BUDGETS["6 kB"], **settings)
        hits.extend(model.predict(X[test]) == y[test])
    return np.mean(hits)


def forest(folder: Path, name: str) -> float:
    X, y, _, folds, _ = load(folder, name)
    right = 0
    for train, test in folds:
        steps = WindowFeatures("all"), RandomForestClassifier(100, random_state=0)
        right += (make_pipeline(*steps).fit(X[train], y[train]).predict(X[test]) == y[test]).sum()
    return right / len(y)


def emlearn(folder: Path, name: str) -> float:
    """Its best tree, forest or network on held-out groups, fitted again on all training rows."""
    X, y, groups, folds, _ = load(folder, name)
    right = 0
    for train, test in folds:
        chosen = fit(
            X[train], y[train], groups[train], SETS[name][1], features="statistics"
        ).features_
        features = WindowFeatures(chosen, hop=SETS[name][1]).fit(X[train], y[train])
        F, room = features.transform(X), FLASH - features.flash_bytes_
        splits = GroupShuffleSplit(20, test_size=0.2, random_state=0).split(
            train, None, groups[train]
        )
        inner, held = (train[rows] for rows in max(splits, key=lambda s: len(set(y[train[s[0]]]))))
        peers = Peers((F[inner], y[inner]), (F[held], y[held]), 0)
        found = peers.tree_candidates((room,), (1, 3, 7, 15)) + _networks(peers, room)
        final = Peers((F[train], y[train]), (F[held], y[held]), 0)
        for best in sorted((one for one in found if one.flash <= room), key=lambda one: -one.merit):
            if best.dtype == "int16":
                best = final.trees(*best.recipe)
            else:
                best = final.emlearn_network(*best.recipe, NETWORK_STEPS)
            if best.flash <= 1.02 * room:  # fitting again moves a forest's size a little
                break
        answers = Host(best.source, best.dtype, INCLUDE).predict(final.inputs(F[test], best.dtype))
        right += (answers == y[test]).sum()
    return right / len(y)


def _networks(peers: Peers, room: int) -> list:
    unit = 4 * (peers.width + 1 + peers.n_scores)
    units = 2 + (room - peers.emlearn_network([2], 1.0, steps=1).flash) // unit
    return [peers.emlearn_network([units], p, NETWORK_STEPS) for p in (0.001, 0.1) if units > 1]


def of_one_length(X: np.ndarray) -> np.ndarray:
    """Resample whole recordings, for the peers that need that."""
    if X.dtype != object:
        return X
    return np.array([x[:, np.linspace(0, x.shape[1] - 1, 96).round().astype(int)] for x in X])


def minirocket(folder: Path, name: str) -> float:
    X, y, _, folds, _ = load(folder, name)
    python = os.environ.get("AEON_PYTHON", sys.executable)
    given = pickle.dumps((of_one_length(X), y, folds))
    printed = subprocess.run([python, "-c", MINIROCKET], input=given, stdout=-1, check=True).stdout
    return sum(map(int, printed.split())) / len(y)


def on_chip(folder: Path, chip: str) -> dict:
    """Push three wearers' samples through models of the other seven."""
    frame = pd.read_csv(folder / "streams" / "watch_exercises.csv.gz")
    channels, is_held = ["ax", "ay", "az", "wx", "wy", "wz"], frame["subject"].isin([1, 2, 5])
    counted = frame.assign(**frame[channels].round(3))
    X, y, groups = windows(counted[~is_held], 128, 64, target="target", group="subject")
    free = make_pipeline(WindowFeatures(hop=64), AutoMCMClassifier())
    free.fit(X, y, automcmclassifier__groups=groups)
    models = {
        "fixed": fit(X, y, groups, 64, chip, input_scale=0.001, features="statistics"),
        "float32": free,
    }
    found = {}
    for precision, model in models.items():
        held = (counted if precision == "fixed" else frame)[is_held]
        takes = [take[channels].to_numpy() for _, take in held.groupby("recording", sort=False)]
        x = np.vstack([rows for take in takes for rows in ([[np.nan] * 6], take)])  # a restart
        if precision == "fixed":
            x = np.nan_to_num(np.round(x * 1000), nan=-(2**31)).astype(np.int32)
        call = f"*out = model_push{'_raw' * (precision == 'fixed')}(&state, x)"
        source = f"{to_c(model, precision=precision)}\nmodel_state state;"
        done = run(source, x if x.dtype == np.int32 else x.astype(np.float32), chip, call=call)
        answers = model.classes_[done.out[done.out != -1]]
        tested, truth, _ = windows(held, 128, 64, target="target", group="subject")
        found[precision] = {
            "windows": len(answers),
            "same": int((answers == model.predict(tested)).sum()),
            "accuracy": float((answers == truth).mean()),
            "work": [done.work.mean(), done.work.max()],
            "ram": link(source, chip=chip, call="(long)&state")["ram"] + done.stack,
        }
    return found


def with_means(rows: list[list[float]]) -> list[list[str]]:
    return [[f"{share:.1%}" for share in row] for row in (*rows, np.mean(rows, axis=0))]


def accuracy_table(results: Results, folder: Path) -> str:
    rows, others = [], []
    for name in SETS:
        own = [results.measure(f"{k} {name}", ours, folder, name, v) for k, v in BUDGETS.items()]
        peers = [
            results.measure(f"{p.__name__} {name}", p, folder, name) for p in (forest, minirocket)
        ]
        rows.append([*(one["accuracy"] for one in own), *peers])
        is_run = name in EMLEARN_SETS
        others.append(
            f"{results.measure(f'emlearn {name}', emlearn, folder, name):.1%}" if is_run else ""
        )
    lines = zip([*SETS, "mean"], with_means(rows), [*others, ""], strict=True)
    header = "data", "6 kB, 1 kB", "4 kB, 512 B", "forest", "MiniRocket", "emlearn"
    return table(header, ([name, *shares, other] for name, shares, other in lines))


def size_table(results: Results) -> str:
    rows = []
    for name, (window, _, n_folds) in SETS.items():
        rows.append([name, window])
        for own in (results.stored[f"{budget} {name}"] for budget in BUDGETS):
            sizes = f"{own['flash']:,}, {own['ram']:,}"
            rows[-1] += [sizes, f"{own['filtered']} of {n_folds}", f"{own['seconds']:.0f} s"]
    each = [[f"{budget}: flash, RAM", "folds with filters", "a fit"] for budget in BUDGETS]
    return table(["data", "window", *each[0], *each[1]], rows)


def few_table(results: Results, folder: Path) -> str:
    kinds = "auto", "statistics"
    rows = [[results.measure(f"few {k} {n}", from_few, folder, n, k) for k in kinds] for n in SETS]
    lines = zip([*SETS, "mean"], with_means(rows), strict=True)
    return table(["data", "default", "statistics alone"], ([name, *own] for name, own in lines))


def chip_table(results: Results, folder: Path) -> str:
    rows = []
    for chip, unit in (("cortex-m0", "instructions"), ("atmega328p", "cycles")):
        for precision, found in results.measure(f"chip {chip}", on_chip, folder, chip).items():
            mean, most = found["work"]
            load = f"{mean * 50 / 16e6:.1%}" if unit == "cycles" else ""
            same = f"{found['same']:,} of {found['windows']:,}"
            work = f"{mean:,.0f} {unit}", f"{most:,.0f}"
            rows.append(
                [chip, precision, same, f"{found['accuracy']:.1%}", found["ram"], *work, load]
            )
    header = "chip, precision, same as `predict`, accuracy, RAM, mean push, longest, of 16 MHz"
    return table(header.split(", "), rows)


def main() -> None:
    given = arguments(__doc__)
    results = Results("streams", given.again)
    warnings.simplefilter("ignore")
    publish("results/streams.md", "accuracy", accuracy_table(results, given.data))
    publish("results/streams.md", "sizes", size_table(results))
    publish("results/streams.md", "few", few_table(results, given.data))
    publish("results/streams.md", "chips", chip_table(results, given.data))


if __name__ == "__main__":
    main()
