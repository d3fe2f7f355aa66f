"""Fills the table of sound in docs/results/streams.md: python -m benchmarks.sounds DATA"""

import io
import tarfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from sklearn.model_selection import GroupKFold

from benchmarks.harness import Results, arguments, publish, table
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin.export import to_c
from leanmargin.streams import StreamClassifier
from tests.toolchain import link, run

SETS = {"speech_commands": (1, 5), "fsdd": (1, 3), "esc10": (5, 5)}  # seconds, folds
RATE, BLOCK, FLASH, RAM, CHIP = 8000, 160, 12_288, 4096, "cortex-m4f"


def load(folder: Path, name: str) -> tuple:
    """Return clips, labels, speakers or sources, and folds. A short clip is centred in silence."""
    (seconds, n_folds), clips = SETS[name], {}
    for path in (folder / "audio").glob(f"{name}*.tar.gz"):
        with tarfile.open(path) as archive:
            for member in (one for one in archive if one.name.endswith(".wav")):
                content = io.BytesIO(archive.extractfile(member).read())
                x = soundfile.read(content, seconds * RATE, dtype="int16")[0]
                short = seconds * RATE - len(x)
                clips[member.name.split("/", 1)[1]] = np.pad(x, (short // 2, (short + 1) // 2))
    index = pd.read_csv(folder / "audio" / f"{name}.index.csv")
    y, groups = pd.factorize(index["target"], sort=True)[0], index.iloc[:, 1].to_numpy(str)
    folds = list(GroupKFold(n_folds).split(y, y, index.get("fold", groups)))
    return np.array([clips[file] for file in index["file"]])[:, None], y, groups, folds


def fit(X, y, groups) -> tuple[StreamClassifier, float]:
    started, model = time.process_time(), StreamClassifier(rate=RATE, max_bytes=FLASH, max_ram=RAM)
    return model.fit(X, y, groups=groups), time.process_time() - started


def on_chip(model: StreamClassifier, clips: np.ndarray) -> dict:
    """Push two clips in a row, and count the work from the first answer to the last."""
    source = f"{to_c(model)}\nmodel_state state; char begun;"
    push = f"model_push_block(&state, (const int16_t *)x, {BLOCK})"
    call = f"if (!begun) model_init(&state); begun = 1; *out = {push}"
    done = run(source, clips.reshape(-1, BLOCK), CHIP, call=call)
    ends, sampling = np.flatnonzero(done.out[:, 0] != -1), model.predictor_.window.sampling
    X = np.lib.stride_tricks.sliding_window_view(clips.ravel(), sampling.length)[:: sampling.hop]
    assert done.out[ends, 0].tolist() == model.predict(X[:, None]).tolist()
    linked = link(source, "int16", CHIP, call=f"!x ? (model_init(&state), 0) : {push}")
    work = done.work[ends[0] + 1 : ends[-1] + 1].mean() * RATE / BLOCK
    bound = footprint(to_program(model.predictor_)).work * RATE / sampling.hop
    return {
        "flash": linked["flash"],
        "ram": linked["ram"] + done.stack,
        "work": work,
        "bound": bound,
    }


def ours(folder: Path, name: str) -> dict:
    X, y, groups, folds = load(folder, name)
    answers, seconds, sizes = np.zeros_like(y), [], []
    for train, test in folds:
        model, taken = fit(X[train], y[train], groups[train])
        answers[test] = model.predict(X[test])
        seconds.append(taken)
        sizes.append(on_chip(model, X[test[:2]]))
    found = {"accuracy": np.mean(answers == y), "seconds": np.mean(seconds)}
    found["folds"] = [np.mean(answers[test] == y[test]) for _, test in folds]
    return found | pd.DataFrame(sizes).max().to_dict()


def main() -> None:
    given, rows = arguments(__doc__), []
    results = Results("sounds", given.again)
    warnings.simplefilter("ignore")
    for name, (seconds, n_folds) in SETS.items():
        own = results.measure(name, ours, given.data, name)
        sizes = f"{own['flash']:,.0f}", f"{own['ram']:,.0f}"
        work = (f"{own[kind] / 1e6:.2f} million" for kind in ("work", "bound"))
        accuracy = f"{own['accuracy']:.1%}"
        rows.append(
            [name, f"{seconds} s", n_folds, accuracy, *sizes, *work, f"{own['seconds']:.0f} s"]
        )
    header = (
        "data, window, folds, accuracy, flash, RAM, instructions a second, `export`'s bound, a fit"
    )
    publish("results/streams.md", "sound", table(header.split(", "), rows))


if __name__ == "__main__":
    main()
