"""The head of class prototypes: vectors that are each owned by one class."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._learner.network import Examples, HeadLayer, Inputs, Parameters
from leanmargin._model.mixture import Mixture
from leanmargin._model.predictor import Stage

VECTOR_RATE, BIAS_RATE, SCALE_RATE = 0.08, 0.015, 0.005
WEIGHT_DECAY = 12.0  # the cost of scale * |W|**2, for the linear layer's W
VECTOR_DECAY = 4.0  # of scale * mean(|p|**2); without it vectors would move out as W shrinks
LEAST_LOGIT = np.float32(-30)  # less would turn subnormal in later products, which is slow
ABSENT = -1e4  # the bias of a slot without a vector
BALANCING_POWER = 0.5
"""Batches draw a class by this power of its share, so that a rare one is in every batch."""

MOST_DROPOUT, DROPPED_LOGIT = 0.25, np.float32(-7)
"""The share of vectors that dropout hides at a noise of one, and what it adds to their logits.
No vector can then answer for a few rows alone, which gains half a point where classes overlap."""

SEEDING_ROWS = 12  # for each vector
LLOYD_STEPS = 3


def class_boosts(labels: Array, costs: Array) -> Array:
    """Return the factor on each class's costs for class-balanced sampling."""
    shares = np.bincount(labels, costs) / costs.sum() + 1e-9
    return np.asarray(shares**BALANCING_POWER / (shares**BALANCING_POWER).sum() / shares)


@dataclass(frozen=True)
class Prototypes(HeadLayer):
    """Class c has the probability S_c / sum(S), where S_c adds exp(logit) over its vectors.

    Vector j's logit is scale * (2 p_j . z - |p_j|**2) + bias_j, since |z|**2 cancels from the
    ratio. Every class has the same number of slots for vectors. The parameters are "vectors",
    "biases" and "log_scale", as F x slots x d, F x slots x 1 and F x 1 x 1.

    Attributes:
        is_present: Classes x slots: which hold a vector.
        boosts: What the examples' costs were multiplied by. Scores have that taken out again.
    """

    is_present: Array
    boosts: Array
    dropout: float
    weight_decay: float = WEIGHT_DECAY

    batch_rows = 256

    @classmethod
    def of(cls, size: int, class_rows: Array, boosts: Array, noise: float) -> Self:
        """Deal about `size` vectors to the classes, and at least one to each."""
        counts = _dealt(size, class_rows)
        # A class cannot spare one of two vectors, and can spare most from sixteen on.
        plenty = min(1, max(0, math.log2(counts.mean() / 2) / 3))
        is_present = np.arange(counts.max()) < counts[:, None]
        return cls(is_present, boosts, MOST_DROPOUT * min(1, noise) * plenty)

    @property
    def owners(self) -> Array:
        return np.nonzero(self.is_present)[0]

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        """Start each class's vectors by k-means."""
        counts, slots, centres = self.is_present.sum(axis=1), self.is_present.shape[1], []
        for label, count in enumerate(counts):
            rows = np.flatnonzero(examples.targets == label)[: max(200, SEEDING_ROWS * count)]
            found = _k_means(inputs(rows), examples.costs[:, rows], count)
            centres.append(np.pad(found, [(0, 0), (0, slots - count), (0, 0)]))
        totals = np.bincount(examples.targets, examples.costs.mean(axis=0)) + 1e-9
        priors = np.log(totals / counts)[:, None]
        biases = np.where(self.is_present, priors - priors.mean(), ABSENT)
        return {
            "vectors": np.concatenate(centres, axis=1, dtype=np.float32),
            "biases": biases.astype(np.float32).reshape(1, -1, 1),
            "log_scale": np.zeros((1, 1, 1), np.float32),
        }

    def rates(self, parameters: Parameters, x: Array) -> Parameters:
        vector_rate = VECTOR_RATE * x.std(axis=1).mean()
        rates = {"vectors": vector_rate, "biases": BIAS_RATE, "log_scale": SCALE_RATE}
        return {name: np.array(rate) for name, rate in rates.items()}

    def draw_noise(self, rng: np.random.Generator, n_rows: int) -> Array | None:
        if not self.dropout:
            return None
        return np.asarray(DROPPED_LOGIT * (rng.random((self.is_present.size, 1)) < self.dropout))

    def forward(
        self, parameters: Parameters, x: Array, noise: Array | None
    ) -> tuple[Array, tuple[Array, ...]]:
        vectors, scale = parameters["vectors"], np.exp(parameters["log_scale"])
        slopes = scale * vectors
        offsets = parameters["biases"] - np.vecdot(slopes, vectors)[:, :, None]
        if noise is not None:
            offsets += noise
        # With a row of ones, one product also adds the offsets.
        z = np.empty((len(x), x.shape[2] + 1, x.shape[1]), x.dtype)
        z[:, :-1], z[:, -1] = x.mT, 1
        slopes += slopes
        logits = np.concatenate([slopes, offsets], axis=2) @ z
        logits -= logits.max(axis=1, keepdims=True)
        np.exp(logits.clip(LEAST_LOGIT, np.float32(0), out=logits), out=logits)
        terms = logits.reshape(len(logits), *self.is_present.shape, -1)
        probabilities = terms.sum(axis=2)
        totals = probabilities.sum(axis=1, keepdims=True)
        probabilities /= totals
        return probabilities, (z, scale, slopes, terms, totals, probabilities)

    def backward(
        self, parameters: Parameters, cache: tuple[Array, ...], grad_output: Array, to_input: bool
    ) -> tuple[Parameters, Array | None]:
        z, scale, slopes, terms, totals, probabilities = cache
        grad_sums = grad_output - (grad_output * probabilities).sum(axis=1, keepdims=True)
        grad_sums /= totals
        terms *= grad_sums[:, :, None]
        grad_logits = terms.reshape(len(terms), -1, z.shape[2])
        products = grad_logits @ z.mT
        grad_slopes, grad_biases = products[:, :, :-1], products[:, :, -1:]
        pulls = grad_slopes - grad_biases * parameters["vectors"]
        doubled = ((pulls + grad_slopes) * slopes).sum(axis=(1, 2), keepdims=True)
        found = {"vectors": 2 * scale * pulls, "biases": grad_biases, "log_scale": doubled / 2}
        return found, (slopes.mT @ grad_logits).mT if to_input else None

    def penalty_gradients(self, parameters: Parameters) -> Parameters:
        vectors, matrix = parameters["vectors"], parameters["matrix"]
        scale = np.exp(parameters["log_scale"])
        grad_vectors = 2 * VECTOR_DECAY / int(np.count_nonzero(self.is_present)) * scale * vectors
        grad_matrix = 2 * self.weight_decay * scale * matrix
        # The penalty is proportional to the scale, so it is its own derivative by the logarithm.
        doubled = np.einsum("fij,fij->f", grad_vectors, vectors)
        doubled += np.einsum("fij,fij->f", grad_matrix, matrix)
        grad_scale = doubled[:, None, None] / 2
        return {"vectors": grad_vectors, "matrix": grad_matrix, "log_scale": grad_scale}

    def scores(self, output: Array) -> Array:
        return np.asarray(np.log(output) - np.log(self.boosts)[:, None])

    def log_weights(self, biases: Array) -> Array:
        """Return the vectors' log weights, given one fold's biases."""
        return np.asarray(biases[self.is_present.ravel(), 0] - np.log(self.boosts)[self.owners])

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        vectors = parameters["vectors"][self.is_present.ravel()]
        gamma = np.full(vectors.shape[1], np.exp(parameters["log_scale"].item()))
        return [Mixture(vectors, self.log_weights(parameters["biases"]), self.owners, gamma)]


def _dealt(size: int, rows: Array) -> Array:
    """Deal vectors to the classes in turn, largest first, and none more than it has rows."""
    turns = np.concatenate([np.arange(min(count, size)) - count / rows.max() / 2 for count in rows])
    owners = np.arange(len(rows)).repeat(np.minimum(rows, size))
    return np.bincount(owners[np.argsort(turns, kind="stable")[: max(size, len(rows))]])


def _k_means(z: Array, costs: Array, count: int) -> Array:
    """Return F x count x d centres of F x rows x d, started at the first rows that have a cost."""
    first = np.argsort(costs == 0, axis=1, kind="stable")[:, :count, None]
    centres = np.take_along_axis(z, first, axis=1)
    for _ in range(LLOYD_STEPS):
        closeness = 2 * centres @ z.mT - np.vecdot(centres, centres)[:, :, None]
        members = (closeness == closeness.max(axis=1, keepdims=True)) * costs[:, None]
        centres = (members @ z + 1e-6 * centres) / (members.sum(axis=2, keepdims=True) + 1e-6)
    return centres
