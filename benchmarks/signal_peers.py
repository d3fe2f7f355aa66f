"""Fills the augmented peers of docs/results/streams.md: python -m benchmarks.signal_peers DATA

Run benchmarks.streams and benchmarks.sounds first. DS-CNN needs PyTorch, and MiniRocket the
interpreter that AEON_PYTHON names. Each peer trains on a set's first fold, through our own
`Augmentation`, and for sound on our mel bands.
"""

import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

from benchmarks import sounds, streams
from benchmarks.harness import Results, arguments, publish, table
from leanmargin._fit.config import WindowSettings
from leanmargin._fit.orientation import sensor_axes
from leanmargin._fit.search.filters import ALIGNED, IN_A_ROOM, MOVEMENT, STEADY, VOICE
from leanmargin._fit.windows import all_features
from leanmargin._learner.augmentation import Augmentation
from leanmargin._model.spectrogram import mel_spectrogram
from leanmargin.streams import WindowFeatures

VARIATIONS = {
    "mitbih_beats": ALIGNED,
    "myo_emg": STEADY,
    "cwru_bearings": STEADY,
    "speech_commands": VOICE,
    "fsdd": IN_A_ROOM,
    "esc10": VOICE,
}
"""What our search takes on each set, unless that is MOVEMENT."""
FOREST_COPIES, ROCKET_COPIES = 2, 1  # varied ones of each window: a ridge takes their cube in time
NETWORK_RUNS = {"speech_commands": (2000, 64), "fsdd": (1000, 64), "esc10": (600, 24)}
"""Steps, and clips in a batch."""
MINIROCKET = """
import pickle, sys
import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from scipy.linalg import cho_factor, cho_solve

X, y, is_held, tested = pickle.load(sys.stdin.buffer)
transform = MiniRocket(random_state=0).fit(X)
F, T = transform.transform(X), transform.transform(tested)
mean, scale = F.mean(axis=0), F.std(axis=0) + 1e-6
F, T = (F - mean) / scale, (T - mean) / scale
gram, signs = F @ F.T, 2 * np.eye(y.max() + 1, dtype=np.float32)[y] - 1

def ridge(rows, alpha, products):
    matrix, middle = gram[np.ix_(rows, rows)], signs[rows].mean(axis=0)
    matrix[np.diag_indices_from(matrix)] += alpha
    duals = cho_solve(cho_factor(matrix.T, overwrite_a=True), signs[rows] - middle)
    return (products[:, rows] @ duals + middle).argmax(axis=1)

# aeon leaves one row out at a time, which a row's own copies would mislead.
alpha = max((3e4, 3e3, 3e2), key=lambda a: np.mean(ridge(~is_held, a, gram[is_held]) == y[is_held]))
print(*ridge(np.full(len(y), True), alpha, T @ F.T))
"""


@dataclass
class Fold:
    """Windows as rows of samples x channels levels, and the layer that varies them."""

    levels: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    train: np.ndarray
    test: np.ndarray
    augmentation: Augmentation

    def windows(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Return rows x channels x samples values, which are varied if there is a generator."""
        layer = self.augmentation
        x = layer.forward({}, self.levels[rows], rng and layer.draw_noise(rng, len(rows)))[0]
        x = x.reshape(len(rows), len(layer.steps), -1)
        return (layer.zeros[:, None] + layer.steps[:, None] * x).astype(np.float32)

    def with_copies(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the training windows and their varied copies, and the row that each came from."""
        rng = np.random.default_rng(0)
        X = [self.windows(self.train, own) for own in (None, *[rng] * count)]
        return np.concatenate(X), np.tile(self.train, len(X))


@lru_cache(1)
def first_fold(folder: Path, name: str) -> Fold:
    if name in sounds.SETS:
        clips, y, groups, folds = sounds.load(folder, name)
        X, channels = mel_spectrogram(sounds.RATE, clips.shape[2]).apply(clips), None
    else:
        X, y, groups, folds, channels = streams.load(folder, name)
        X = streams.of_one_length(X)
    train, test = folds[0]
    window = all_features(WindowSettings("mean", channels), X[train], labels=y[train])
    levels = np.stack([one.levels(1.0 * X[:, i]) for i, one in enumerate(window.channels)], axis=2)
    levels, axes = levels.astype(np.int16).reshape(len(X), -1), sensor_axes(channels, X.shape[1])
    layer = Augmentation.of(VARIATIONS.get(name, MOVEMENT), window, axes, levels[train])
    return Fold(levels, y, groups, train, test, layer)


def forest(fold: Fold) -> np.ndarray:
    X, rows = fold.with_copies(FOREST_COPIES)
    model = make_pipeline(WindowFeatures("all"), RandomForestClassifier(100, random_state=0))
    return model.fit(X, fold.y[rows]).predict(fold.windows(fold.test))


def minirocket(fold: Fold) -> np.ndarray:
    X, rows = fold.with_copies(ROCKET_COPIES)
    is_held = np.zeros(len(rows), bool)
    is_held[next(GroupKFold(3).split(rows, None, fold.groups[rows]))[1]] = True
    given = pickle.dumps((X, fold.y[rows], is_held, fold.windows(fold.test)))
    python = os.environ.get("AEON_PYTHON", sys.executable)
    printed = subprocess.run([python, "-c", MINIROCKET], input=given, stdout=-1, check=True).stdout
    return np.array(printed.split(), int)


def ds_cnn(fold: Fold, n_steps: int, batch_rows: int) -> np.ndarray:
    """MLPerf Tiny's network for keywords, with unrounded weights."""
    import torch
    from torch import nn

    def convolution(*sizes, **options) -> Iterator[nn.Module]:
        yield from (nn.Conv2d(*sizes, bias=False, **options), nn.BatchNorm2d(64), nn.ReLU(True))

    torch.manual_seed(0)
    layers = [nn.BatchNorm2d(1), *convolution(1, 64, (10, 4), 2, (5, 1)), nn.Dropout(0.2)]
    for _ in range(4):
        layers += [*convolution(64, 64, 3, 1, 1, groups=64), *convolution(64, 64, 1)]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1)]
    network = nn.Sequential(*layers, nn.Linear(64, fold.y.max() + 1))
    network = network.to(memory_format=torch.channels_last)

    def scores(rows: np.ndarray, rng: np.random.Generator | None = None) -> torch.Tensor:
        x = torch.from_numpy(fold.windows(rows, rng).mT.copy())[:, None]
        with torch.autocast("cpu", torch.bfloat16):
            return network(x).float()

    optimiser, rng = (
        torch.optim.AdamW(network.parameters(), weight_decay=0.03),
        np.random.default_rng(0),
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, n_steps, pct_start=0.1)
    for rows in rng.choice(fold.train, (n_steps, batch_rows)):
        optimiser.zero_grad()
        labels = torch.from_numpy(fold.y[rows])
        nn.functional.cross_entropy(scores(rows, rng), labels, label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    network.eval()
    with torch.no_grad():
        return np.concatenate([scores(rows).argmax(1) for rows in np.array_split(fold.test, 10)])


def measured(peer, folder: Path, name: str, *settings) -> dict:
    fold, started = first_fold(folder, name), sum(os.times()[:4])
    accuracy = np.mean(peer(fold, *settings) == fold.y[fold.test])
    return {"accuracy": accuracy, "seconds": sum(os.times()[:4]) - started}


def main() -> None:
    given = arguments(__doc__)
    results, own = Results("signal_peers", given.again), Results("sounds").stored
    own |= {name: Results("streams").stored[f"6 kB {name}"] for name in streams.SETS}
    warnings.simplefilter("ignore")
    found = {}
    for name in (*streams.SETS, *sounds.SETS):
        runs = {forest: (), minirocket: ()}
        if name in NETWORK_RUNS:
            runs[ds_cnn] = NETWORK_RUNS[name]
        found[name] = [
            results.measure(f"{peer.__name__} {name}", measured, peer, given.data, name, *settings)
            for peer, settings in runs.items()
        ]
    shares = {
        name: [own[name]["folds"][0], *(peer["accuracy"] for peer in peers)]
        for name, peers in found.items()
    }
    rows = [(name, shares[name]) for name in streams.SETS]
    rows += [("mean of these", np.mean([row for _, row in rows], axis=0))]
    rows += [(name, shares[name]) for name in sounds.SETS]
    lines = ([name, *(f"{share:.1%}" for share in row), ""][:5] for name, row in rows)
    header = "data", "leanmargin", "forest", "MiniRocket", "DS-CNN"
    publish("results/streams.md", "augmented", table(header, lines))


if __name__ == "__main__":
    main()
