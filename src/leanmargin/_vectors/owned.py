"""Moving vectors that are each owned by a class, on the cross-entropy of S_c / sum(S).

|z|**2 cancels from that ratio, so a step is one exp and a few matrix products. The weights found
here only shape the linear program's features: the final ones come from the program.
"""

import math
from collections.abc import Callable
from copy import copy, deepcopy
from typing import Self

import numpy as np

from leanmargin._data.arrays import Array, dense
from leanmargin._data.blocks import row_blocks
from leanmargin._model.curves import Curves
from leanmargin._model.mixture import Mixture
from leanmargin._model.scoring import Affine
from leanmargin._vectors.adam import descend
from leanmargin._vectors.input_map import InputMap

BATCH_ROWS = 256
VECTOR_RATE, BIAS_RATE, SCALE_RATE = 0.08, 0.015, 0.005
DECAY = 12.0  # the cost of scale * |W|**2, in rows' costs
SPREAD_COST = 4.0  # of scale * mean(|p|**2); without it vectors would move out as W shrinks
FAINTEST = np.float32(-30)  # smaller values would turn subnormal in later products, which is slow
ABSENT = -1e4  # the bias of a slot without a vector
EVENING = 0.5
"""Batches draw a class by this power of its share, so that a rare one is in every batch."""
MOST_RESTING, RESTING = 0.25, 7.0
"""The share of vectors that sit out a step at a noise of one, and what that takes off their logits.
No vector can then answer for a few rows alone, which gains half a point where classes overlap."""
SEEDING_ROWS = 12  # for each vector
LLOYD_STEPS = 3

Rounding = Callable[[list[Array], float], list[Array]]
"""From `parameters` and the share of the steps done to those that the forward pass sees."""


class OwnedLearner:
    """F replicas of one model. They differ in their costs, which are zero on rows held out.

    Every class has the same number of slots, and vector j's logit is
    scale * (2 p_j . z - |p_j|**2) + bias_j.

    Args:
        labels: Class indices, with the rows in random order.
        costs: F x M, about one on average.
        doubt: A row whose own class has much less than this probability stops pulling.

    Attributes:
        vectors, biases, log_scale: F x slots x d, F x slots x 1 and F x 1 x 1.
        boosts: The logarithm of how much oftener batches hold each class than the rows do.
    """

    def __init__(
        self,
        inputs: InputMap,
        labels: Array,
        costs: Array,
        rng: np.random.Generator,
        doubt: float = 1e-6,
    ) -> None:
        self.inputs, self.labels, self.rng, self.doubt = inputs, labels, rng, doubt
        self.costs = costs.astype(np.float32)
        shares = np.bincount(labels, costs.mean(axis=0)) / costs.mean(axis=0).sum() + 1e-9
        self.n_classes, self.shares = len(shares), shares**EVENING / (shares**EVENING).sum()
        self.boosts = np.log(self.shares / shares)
        self.log_scale = np.zeros((len(costs), 1, 1), np.float32)
        self.vectors = self.biases = np.zeros((len(costs), 0, 1), np.float32)
        self.present = np.zeros(0, dtype=bool)

    @property
    def size(self) -> int:
        return int(self.present.sum())

    @property
    def parameters(self) -> list[Array]:
        return [self.vectors, self.biases, self.log_scale, *self.inputs.parameters]

    @parameters.setter
    def parameters(self, values: list[Array]) -> None:
        self.vectors, self.biases, self.log_scale, *self.inputs.parameters = values

    def copy(self) -> Self:
        """Return a learner that can go on training while this one stays as it is."""
        other = copy(self)
        other.inputs = copy(self.inputs)
        other.rng = other.inputs.rng = deepcopy(self.rng)
        return other

    def replica(self, index: int, costs: Array) -> Self:
        """Return a copy of one replica, to go on training with other costs."""
        single = copy(self)
        single.inputs, single.costs = self.inputs.replica(index), costs[None].astype(np.float32)
        single.parameters = [values[index : index + 1].copy() for values in self.parameters]
        return single

    def seed(self, size: int) -> None:
        """Start about `size` vectors, and one for each class at least, by k-means in each."""
        counts = _shared_out(size, np.bincount(self.labels))
        slots = int(counts.max())
        self.present = (np.arange(slots) < counts[:, None]).ravel()
        centres = []
        for label, count in enumerate(counts):
            rows = np.flatnonzero(self.labels == label)[: max(200, SEEDING_ROWS * count)]
            found = _k_means(self.inputs.values(rows), self.costs[:, rows], count)
            centres.append(np.pad(found, [(0, 0), (0, slots - count), (0, 0)]))
        self.vectors = np.concatenate(centres, axis=1)
        priors = np.log(self.shares / counts).repeat(slots)
        biases = np.where(self.present, priors - priors.mean(), ABSENT)[:, None]
        self.biases = np.tile(biases.astype(np.float32), (len(self.costs), 1, 1))

    def train(self, steps: int, rounding: Rounding | None = None, pace: float = 1.0) -> None:
        """Move everything together. Gradients pass straight through `rounding`."""
        batches = enumerate(self._batches(steps))

        def gradients(parameters: list[Array]) -> list[Array]:
            step, (rows, costs) = next(batches)
            self.parameters = rounding(parameters, step / steps) if rounding else parameters
            return self._gradients(rows, costs)

        spread = float(self.inputs.values(slice(BATCH_ROWS)).std(axis=2).mean())
        rates = [np.array(rate) for rate in (VECTOR_RATE * spread, BIAS_RATE, SCALE_RATE)]
        rates = [pace * rate for rate in rates + self.inputs.rates()]
        self.parameters = descend(self.parameters, rates, gradients, steps)

    def scores(self, rows: Array) -> Array:
        """Return F x classes x rows: log S_c, less a term that all classes share."""
        form, parts = self._linear_form(), []
        for block in row_blocks(len(rows), form.shape[0] * max(form.shape[1:])):
            z = _with_ones(self.inputs.values(rows[block]))
            parts.append(np.log(self._exponentials(form, z).sum(axis=2)))
        return np.asarray(np.concatenate(parts, axis=2) - self.boosts[:, None])

    def result(self) -> tuple[list[Curves | Affine], Mixture]:
        """Return the first replica, as input stages and a mixture."""
        owners = np.arange(self.n_classes).repeat(len(self.present) // self.n_classes)[self.present]
        scale = float(np.exp(self.log_scale[0, 0, 0]))
        stages, vectors, gamma = self.inputs.result(self.vectors[0, self.present], scale)
        log_weights = dense(self.biases[0, self.present, 0]) - self.boosts[owners]
        return stages, Mixture(vectors, log_weights, owners, gamma)

    def _batches(self, steps: int) -> list[tuple[Array, Array]]:
        """Return each step's rows, and their costs scaled to stand for all the rows."""
        n_rows = len(self.labels)
        boosted = self.costs * np.exp(self.boosts, dtype=np.float32)[self.labels]
        if n_rows <= BATCH_ROWS:
            return [(np.arange(n_rows), boosted)] * steps
        chances = boosted.max(axis=0).astype(np.float64)
        chances /= chances.sum()
        # Evenly spaced draws, shuffled, take each row as often as it is due, give or take one.
        count = min(steps * BATCH_ROWS, 8 * n_rows // BATCH_ROWS * BATCH_ROWS)
        marks = (np.arange(count) + self.rng.random()) / count
        drawn = self.rng.permutation(np.searchsorted(np.cumsum(chances)[:-1], marks))
        costs = (boosted[:, drawn] / (BATCH_ROWS * chances[drawn])).astype(np.float32)
        starts = np.arange(steps) * (BATCH_ROWS + 1) % (count - BATCH_ROWS + 1)
        return [(drawn[s : s + BATCH_ROWS], costs[:, s : s + BATCH_ROWS]) for s in starts]

    def _linear_form(self) -> Array:
        """Return F x slots x (d + 1): each logit's slopes in z, then its offset."""
        slopes = 2 * np.exp(self.log_scale) * self.vectors
        offsets = self.biases - np.vecdot(slopes, self.vectors)[:, :, None] / 2
        return np.concatenate([slopes, offsets], axis=2)

    def _exponentials(self, form: Array, z: Array) -> Array:
        """Return F x classes x slots x rows, scaled so that each row's largest is one."""
        logits = form @ z.mT
        logits -= logits.max(axis=1, keepdims=True)
        np.exp(logits.clip(FAINTEST, np.float32(0), out=logits), out=logits)
        return np.asarray(logits.reshape(len(logits), self.n_classes, -1, z.shape[1]))

    def _resting_share(self) -> float:
        """A class cannot spare one of two vectors, and can spare most from sixteen on."""
        plenty = min(1, max(0, math.log2(self.size / self.n_classes / 2) / 3))
        return MOST_RESTING * min(1, self.inputs.noise) * plenty

    def _gradients(self, rows: Array, costs: Array) -> list[Array]:
        z, form = _with_ones(self.inputs.values(rows, noisy=True)), self._linear_form()
        if share := self._resting_share():
            form[:, self.rng.random(form.shape[1]) < share, -1] -= RESTING
        terms = self._exponentials(form, z)
        sums = np.ones(terms.shape[2], np.float32) @ terms
        own = slice(None), self.labels[rows], np.arange(len(rows))
        totals = sums.sum(axis=1)
        pulls = costs / (sums[own] + self.doubt * totals)
        sums[:] = (pulls * sums[own] / totals)[:, None]
        sums[own] -= pulls
        terms *= sums[:, :, None]
        by_logits = terms.reshape(len(terms), -1, len(rows))
        by_form, slopes = by_logits @ z, form[:, :, :-1]
        by_slopes, by_biases = by_form[:, :, :-1], by_form[:, :, -1:]
        by_inputs = self.inputs.gradients((by_logits.mT @ slopes).mT)

        scale, W = np.exp(self.log_scale), self.inputs.parameters[0]
        by_inputs[0] += 2 * DECAY * scale * W
        by_scale = np.vecdot(by_slopes - by_biases * self.vectors / 2, slopes).sum(axis=1)
        by_scale += DECAY * scale[:, 0, 0] * np.vecdot(W, W).sum(axis=1)
        return [
            2 * scale * by_slopes - by_biases * slopes + SPREAD_COST / self.size * slopes,
            by_biases,
            by_scale,
            *by_inputs,
        ]


def _with_ones(z: Array) -> Array:
    """Return F x rows x (d + 1), so that one product also adds the offsets."""
    extended = np.empty((len(z), z.shape[2], z.shape[1] + 1), np.float32)
    extended[:, :, :-1], extended[:, :, -1] = z.mT, 1
    return extended


def _shared_out(size: int, rows: Array) -> Array:
    """Deal vectors to the classes in turn, largest first, and none more than it has rows."""
    turns = np.concatenate([np.arange(min(count, size)) - count / rows.max() / 2 for count in rows])
    owners = np.arange(len(rows)).repeat(np.minimum(rows, size))
    return np.bincount(owners[np.argsort(turns, kind="stable")[: max(size, len(rows))]])


def _k_means(z: Array, costs: Array, count: int) -> Array:
    """Return F x count x d centres of F x d x rows, started at the first rows that have a cost."""
    first = np.argsort(costs == 0, axis=1, kind="stable")[:, None, :count]
    centres = np.take_along_axis(z, first, axis=2).mT
    for _ in range(LLOYD_STEPS):
        closeness = 2 * centres @ z - np.vecdot(centres, centres)[:, :, None]
        members = (closeness == closeness.max(axis=1, keepdims=True)) * costs[:, None]
        centres = (members @ z.mT + 1e-6 * centres) / (members.sum(axis=2, keepdims=True) + 1e-6)
    return np.asarray(centres)
