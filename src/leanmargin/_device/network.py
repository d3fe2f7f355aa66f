"""A model in the form that costs least to compute.

Scalers and kernel widths merge into one centre and one factor for each feature, and features that
do not count are dropped. A missing value then needs no constant of its own: its feature is zero.
"""

import warnings
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from leanmargin._data.arrays import Array, dense
from leanmargin._model.encoding import Feature, Reading, gathered
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine, KernelSum

LEVELS = 127
FINEST_STEP = {"rbf": 2.0**-11, "laplacian": 2.0**-10, "poly": 2.0**-20}
"""Finer grids would leave 16-bit inputs too short a range to reach the kernel's tail."""
FLOAT32_TOLERANCE = 0.01  # of a score, whose margin is 1
PROBE_SPREAD = 0.7  # of the kernel's radius


@dataclass(frozen=True)
class Network:
    """scores = units(t) @ weights.T + intercept, for features t and vectors z.

    linear:     t
    rbf:        exp(-sum((t - z)**2))
    laplacian:  exp(-sum(|t - z|))
    poly:       (t @ z + offset)**degree

    Attributes:
        features: In the order of `Reading`.
        positions, origins, stretches: t = (the model's features[positions] - origins) * stretches.
        step: The spacing of an 8-bit grid that holds the vectors.
    """

    source: Predictor
    kind: str
    features: tuple[Feature, ...]
    positions: Array
    origins: Array
    stretches: Array
    vectors: Array
    offsets: Array
    degree: int
    step: float
    weights: Array
    intercept: Array

    def units(self, t: Array) -> Array:
        if self.kind == "linear":
            return t
        if self.kind == "poly":
            return np.asarray((t @ self.vectors.T + self.offsets) ** self.degree)
        metric = "sqeuclidean" if self.kind == "rbf" else "cityblock"
        return np.asarray(np.exp(-np.minimum(cdist(t, self.vectors, metric), 200)))

    def scores(self, t: Array) -> Array:
        return np.asarray(self.units(t) @ self.weights.T + self.intercept)

    def reading(self, kind: Reading) -> list[Feature]:
        return [feature for feature in self.features if feature.reading is kind]

    @property
    def takes_missing(self) -> bool:
        return any(feature.fill is not None for feature in self.features)

    def bounds(self) -> Array | None:
        """Return each number feature's least and greatest value, if any is clipped."""
        found = np.array(
            [[f.value_at(f.low), f.value_at(f.high)] for f in self.reading(Reading.NUMBER)]
        )
        return found if np.isfinite(found).any() else None

    def spreads(self) -> Array:
        """Guess how far each feature of a linear model strays from zero."""
        known = [f.is_scaled or f.reading is not Reading.NUMBER for f in self.features]
        # Unscaled columns need not be centred, and then the intercept is what cancels them.
        return np.where(known, self.stretches, 1 + np.abs(self.intercept).max() / 2)

    def probes(self) -> Array:
        """Return features like those of real rows, which a saved model no longer has."""
        rng = np.random.default_rng(0)
        count, width = int(np.clip(4 * len(self.vectors), 2000, 8000)), len(self.features)
        count = min(count, max(200, 2**24 // width))
        noise = rng.normal(size=(count, width))
        if self.kind == "linear":
            return np.asarray(noise * self.spreads())
        sites = self.vectors - (self.kind == "poly") * self.origins * self.stretches
        ends, shares = rng.integers(len(sites), size=(2, count)), rng.random((count, 1)) ** 2
        radius = PROBE_SPREAD / (width if self.kind == "laplacian" else width**0.5)
        return np.asarray(sites[ends[0]] * (1 - shares) + sites[ends[1]] * shares + radius * noise)

    def scale_of(self, scores: Array) -> float:
        """Return what errors in these scores are measured against: the margin, or their spread."""
        spread = float(scores.std(axis=0).max())
        return (
            max(spread / 2, 1e-6 * float(np.abs(scores).max()))
            if self.source.head.classes is None
            else float(np.clip(spread, 0.1, 1))
        )


def to_network(predictor: Predictor) -> Network:
    model, features = predictor.stages[-1], predictor.encoding.features
    assert isinstance(model, Affine | KernelSum)
    kernel = model.kernel if isinstance(model, KernelSum) and model.weights.any() else None
    if kernel is None:
        if not model.weights.any():  # a constant: one idle feature spares writers a special case
            model = Affine(np.zeros((len(model.intercept), len(features))), model.intercept)
        stretches = np.abs(model.weights).max(axis=0)
        stretches[0] += not stretches.any()
    else:
        stretches = kernel.stretches
    used = sorted(np.flatnonzero(stretches), key=lambda j: features[j].reading)
    positions = np.array(used, dtype=np.intp)
    kept, stretches = [features[j] for j in used], stretches[positions]
    origins = np.array([_anchor(feature) for feature in kept])

    if kernel is None:
        kind, degree, step, origins = "linear", 1, 1.0, np.nan_to_num(origins)
        vectors, offsets = np.zeros((0, len(kept))), np.zeros(0)
        weights = model.weights[:, positions] / stretches
        intercept = model.intercept + model.weights[:, positions] @ origins
    else:
        assert isinstance(model, KernelSum)
        kind, degree = kernel.name, getattr(kernel, "degree", 1)
        weights, intercept = model.weights, model.intercept
        vectors = dense(model.vectors)[:, positions] * stretches
        centers, step = _grid(vectors, origins * stretches, FINEST_STEP[kind])
        origins, offsets = centers / stretches, getattr(kernel, "coef0", 0) + vectors @ centers
        if kind == "poly":
            step = max(FINEST_STEP[kind], float(np.abs(vectors).max()) / LEVELS)
        else:
            vectors = vectors - centers
    merged = tuple(map(Feature.rescaled, kept, origins.tolist(), stretches.tolist()))
    placement = (positions, origins, stretches)
    return Network(
        predictor, kind, merged, *placement, vectors, offsets, degree, step, weights, intercept
    )


def warn_if_beyond_float32(network: Network) -> None:
    """Warn if rounding the inputs, or the terms of a score, to float32 moves the scores."""
    t = network.probes()[:200]
    scores = network.scores(t)
    tolerance = FLOAT32_TOLERANCE * network.scale_of(scores)
    distances = np.abs(gathered(network.features, "center") * gathered(network.features, "factor"))
    moved = t + 2.0**-24 * distances * np.random.default_rng(0).choice([-1, 1], t.shape)
    if (error := np.abs(network.scores(moved) - scores).max()) > tolerance:
        column = network.features[int(distances.argmax())].column
        warnings.warn(
            f"Column {network.source.encoding.inputs[column].name!r} lies far from zero for how "
            f"little it varies, so float32 inputs can move a score by about {error:.2g}. Subtract "
            f"a constant from it before training.",
            stacklevel=3,
        )
    terms = np.abs(network.units(t)) @ np.abs(network.weights.T) + np.abs(network.intercept)
    if (error := 2.0**-22 * terms.max()) > tolerance:
        warnings.warn(
            f"The model's terms are large and cancel, so float32 can move a score by about "
            f"{error:.2g}. Standardise the columns, or raise alpha.",
            stacklevel=3,
        )


def with_intercept_order(rounded: Array, exact: Array) -> Array:
    """Keep apart intercepts that rounding made equal: they settle ties between classes."""
    result, order = rounded.copy(), np.argsort(exact)
    for lower, upper in pairwise(order):
        if exact[upper] > exact[lower] and result[upper] <= result[lower]:
            below = result[lower]
            result[upper] = below + (abs(np.spacing(below)) if result.dtype.kind == "f" else 1)
    return result


def _anchor(feature: Feature) -> float:
    """Return the value that must become zero, or NaN if any may."""
    if feature.reading is not Reading.NUMBER:
        return feature.value_at(0)
    return np.nan if feature.fill is None else feature.value_at(feature.fill)


def _grid(vectors: Array, anchors: Array, finest: float) -> tuple[Array, float]:
    """Return centres and a spacing. Vectors already rounded to them get the same grid again."""
    lows, ranges, is_free = vectors.min(axis=0), np.ptp(vectors, axis=0), np.isnan(anchors)
    reach = np.where(is_free, ranges / 2, np.abs(vectors - anchors).max(axis=0))
    step = max(finest, float(reach.max()) / LEVELS)
    return np.where(is_free, lows + step * np.round(ranges / 2 / step), anchors), step
