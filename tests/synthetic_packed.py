"""Made-up quantised prototypes of any shape. The benchmark of code sizes uses them."""

from dataclasses import replace

import numpy as np

from leanmargin._model.encoding import Encoding, Feature, Input, Reading
from leanmargin._model.head import Head, Output
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Predictor


def any_packed(rng, scaled=False):
    """Return a predictor, and rows that reach most of its classes.

    With `scaled`, a scaler stands in front, so that the stage cannot read the row itself.
    """

    def chance(share):
        return bool(rng.random() < share)

    n = int(rng.choice([1, 3, 6, 10, 16, 60, 300]))
    shifts = rng.integers(rng.choice([-6, 0]), 9, n if chance(0.6) else 1)
    shifts = np.resize(shifts, n)
    origins = 16384 * rng.integers(-600, 600, n) * (rng.random(n) < 0.3) * chance(0.15)
    means = origins + rng.normal(size=n) * rng.choice([30, 300, 3000])
    rows = (means + 90 * rng.normal(size=(200, n))) / 2.0**shifts
    fills = chance(0.35)
    features = [Feature(j, fill=rows[0, j] if fills else None) for j in range(n)]
    rows = np.column_stack([rows, rng.integers(-1, 3, len(rows))])
    if fills:
        rows[rng.random(rows.shape) < 0.03] = np.nan
    if chance(0.2):
        features += [Feature(n, Reading.CATEGORY, code) for code in range(3)]
        features += [Feature(0, Reading.ABSENCE)] * fills
        shifts, origins = np.append(shifts, [6] * 4), np.append(origins, [0] * 4)
    columns = np.arange(len(features))
    if chance(0.5):
        columns = np.sort(rng.permutation(columns)[: int(1 + n * rng.choice([0.1, 0.6]))])
    shifts, origins = shifts[columns], origins[columns]
    if scaled:
        features = [replace(feature, factor=1 + 2**-20) for feature in features]
    encoding = Encoding(tuple(Input(f"c{j}") for j in range(n + 1)), tuple(features))

    width, n_classes = len(columns), int(rng.choice([2, 2, 3, 26]))
    dimension = 0 if width <= 60 and chance(0.3) else min(width, rng.choice([1, 2, 5, 9, 14, 30]))
    top = 2 ** rng.integers(2, 9 if width < 150 else 7)
    weights = 2 * rng.integers(top, size=(dimension, width) if dimension else width) - top + 1
    drop = int(np.log2(top * (width if dimension else 1) ** 0.5)) - 1
    size = n_classes * rng.choice([1, 2, 6, 30])
    stage = QuantisedPrototypes(
        *(columns, shifts, origins, (rng.random(width) < 0.5) & (columns < n) & chance(0.3)),
        weights=weights,
        drop=drop,
        offsets=np.zeros(len(weights), np.int64),
        vectors=np.zeros((size, len(weights)), np.int64),
        biases=np.zeros(size, np.int64),
        owners=np.sort(np.arange(size) % n_classes),
        softness=int(rng.integers(300, 40_000)) * chance(0.5),
        unit=float(rng.uniform(1e-4, 1e-2)),
        takes_missing=fills,
    )
    t = stage.inputs(encoding.apply(rows)[:, columns])
    middles = stage.places(t).mean(axis=0)
    for _ in range(8):  # places are clipped, so their mean comes to the middle in steps
        grain = int(rng.choice([1, 3]))
        offsets = (stage.offsets + 250 - middles).astype(np.int64) // grain * grain
        stage = replace(stage, offsets=offsets)
        middles = stage.places(t).mean(axis=0)
    bits = rng.integers(2, 9)
    spacing = max(2, (256 >> bits) + rng.integers(256 >> bits))
    codes = np.round(stage.places(t)[rng.integers(len(t), size=size)] / spacing).clip(
        0, 2**bits - 1
    )
    biases = rng.integers(2 ** rng.integers(3, 9), size=size) * rng.choice([7, 301])
    stage = replace(stage, vectors=codes.astype(np.int64) * spacing, biases=biases)
    cut = rng.normal() * (n_classes == 2 and chance(0.3))
    return Predictor((encoding, stage), Head(Output.CLASS, np.arange(n_classes), cut)), rows


def usual_packed(rng, projects, is_linear=False):
    """Return a predictor like those that a budget gives a table of numbers."""
    n = int(rng.choice([3, 5, 8, 10, 16, 24, 40, 57] + [100, 256] * projects))
    shifts = np.resize(rng.integers(-3, 10, rng.choice([1, n])), n)
    fills = 64.0 * rng.integers(rng.choice([-3, 0]), rng.choice([1, 3, 9]), n)
    if rng.random() < 0.2:  # training had gaps, so the fills are exact
        fills += rng.integers(64, size=n)
    features = (Feature(j, fill=fills[j] / 2.0 ** shifts[j]) for j in range(n))
    encoding = Encoding(tuple(Input(f"c{j}") for j in range(n)), tuple(features))
    count = max(3, int(n * rng.choice([1, 1, 0.6, 0.1])))
    columns, n_classes = np.sort(rng.permutation(n)[:count]), int(rng.choice([2, 2, 3, 10, 26]))
    dimension = int(rng.integers(3, min(count, 22) + 1)) if projects else count
    size = max(3, n_classes * int(rng.choice([1, 1.5, 2, 5, 20])))
    if is_linear:
        size = n_classes = int(rng.choice([2, 2, 3]))
        dimension = int(rng.choice([1, 2, 3]))

    def codes(bits, *shape):
        return rng.permutation(
            np.resize(np.r_[0, 2**bits - 1, 1 : 2**bits], np.prod(shape))
        ).reshape(shape)

    weight_bits, vector_bits = rng.choice([2, 3, 3, 4, 4, 4, 5, 6, 8], 2)
    weights = codes(weight_bits, *[dimension] * projects, count)
    spacing = max(2, (256 >> vector_bits) + rng.integers(256 >> vector_bits))
    offsets = rng.integers(2 ** rng.integers(6, 11), size=dimension) - rng.integers(-100, 500)
    stage = QuantisedPrototypes(
        *(columns, shifts[columns], 0 * columns, (rng.random(count) < 0.6) & (rng.random() < 0.3)),
        weights=2 * weights - 2**weight_bits + 1,
        drop=int(rng.integers(weight_bits - 1, weight_bits + 4)),
        offsets=offsets * rng.choice([1, 1, 2, 3, 5]),
        vectors=codes(vector_bits, size, dimension) * spacing,
        biases=codes(rng.choice([4, 5, 8]), size) * int(10 ** rng.uniform(1.5, 3.9)),
        owners=np.sort(np.arange(size) % n_classes),
        softness=int(rng.integers(3000, 90_000)) * (size > n_classes and rng.random() < 0.5),
        unit=1e-3,
        takes_missing=True,
    )
    return Predictor((encoding, stage), Head(Output.CLASS, np.arange(n_classes)))
