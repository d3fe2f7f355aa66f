"""Training owned vectors with the rounding in the loop, and dropping columns on the way."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from leanmargin._data.arrays import Array, dense
from leanmargin._model.mixture import Mixture
from leanmargin._model.packed import (
    EDGE,
    KNEE,
    LARGEST_INPUT,
    SPARE_BITS,
    Packed,
    logarithm,
    whole_numbers,
)
from leanmargin._vectors.owned import OwnedLearner

SPREAD = 90  # of a whole input: rounding is then far below any noise, and inputs reach 180 of it
FARTHEST_CENTER = LARGEST_INPUT // 4  # leaves three quarters of the range on either side
FARTHEST_ORIGIN = 2**26  # the C scales a float to at most 2**28
NORMAL_STEPS = {2: 0.996, 3: 0.586, 4: 0.335}
"""The uniform step that rounds a unit normal best, by bits."""
HEADROOM = 1.5  # for weights to grow into, where there are levels to spare
SOFTNESS = 2.5  # (2.5 - x) / 4 is within 0.08 of log(1 + exp(-x))
WEAKEST = 7.0  # a vector with e**-7 of its class's top weight would only coarsen the biases
FARTHEST_BIAS = 2**26  # distances must stay within 31 bits
MOST_WEIGHT = 2**30 // LARGEST_INPUT  # in a row of the projection, whose sum has 31 bits
OFFSET_LEVELS = 511  # nine bits are the most that the C reads at once
FAINT = 1e-6  # keeps a logarithm finite
FIRST_DROP = 0.25  # of the steps, by when the weights tell the columns apart
DROPPING_STEPS = 10  # between two rounds of dropping columns


@dataclass(frozen=True)
class WholeInputs:
    """Columns as a chip reads them. The fields but `means` are those of `Packed`."""

    columns: Array
    shifts: Array
    origins: Array
    curved: Array
    means: Array

    @classmethod
    def of(cls, values: Array, columns: Array, scales: Array, curved: Array) -> "WholeInputs":
        """`values` are some rows of these columns in their own units; `scales` their spreads."""
        scales, centers = scales.copy(), np.median(values, axis=0)
        scales[curved] = _knees(values[:, curved]) * SPREAD / KNEE
        gains = np.minimum(SPREAD / scales, FARTHEST_ORIGIN / (np.abs(centers) + 1e-30))
        shifts = np.round(np.log2(gains)).clip(-100, 100).astype(np.int64)
        centers *= 2.0**shifts
        origins = np.round(centers / FARTHEST_CENTER / 2).astype(np.int64) * 2 * FARTHEST_CENTER
        inputs = cls(columns, shifts, origins, curved, np.zeros(len(columns)))
        return replace(inputs, means=SPREAD * dense(inputs.centred(values)).mean(axis=0))

    def take(self, which: Array) -> "WholeInputs":
        return WholeInputs(*(values[which] for values in vars(self).values()))

    def centred(self, values: Array) -> Array:
        """Return what training sees of these columns' values."""
        t = whole_numbers(values, self.shifts, self.origins)
        t[:, self.curved] = logarithm(t[:, self.curved])
        return np.asarray((t - self.means) / SPREAD, dtype=np.float32)


def _knees(values: Array) -> Array:
    """A curve bends where the lowest quarter of a column's positive values ends."""
    return np.array([np.quantile(x[x > 0], 0.25) if (x > 0).any() else 1 for x in values.T])


def rank_columns(learner: OwnedLearner, steps: int) -> Array:
    """Return each replica's columns, best first: the reverse of the order in which it gave them up.

    They go a few at a time, so that the others can take over what a dropped one carried. The
    learner must have a projection.
    """
    variances = learner.inputs.features.X.var(axis=0)
    worth = np.ones((len(learner.costs), len(variances)))
    kept = worth > 0

    def masked(parameters: list[Array], done: float) -> list[Array]:
        *others, W = parameters
        if done > FIRST_DROP and round(done * steps) % DROPPING_STEPS == 0:
            # A column's worth stays as it was when it went, below that of any that outlasted it.
            norms = np.square(W).sum(axis=1) * variances
            worth[kept] = (done * steps + norms / (norms.max() + 1e-30))[kept]
            count = int(np.ceil(len(variances) * ((1 - done) / (1 - FIRST_DROP)) ** 2))
            kept[:] = np.argsort(np.argsort(-worth, kind="stable")) < count
        return [*others, W * kept[:, None]]

    learner.train(steps, masked)
    return np.argsort(-worth, kind="stable")


class Grid:
    """The values that a learner's weights and vectors may take. Calling it rounds them.

    Weights are odd multiples of `weight_unit`, so that both signs have as many levels. A vector's
    coordinates are `spacing` whole steps apart, from `corner` on.
    """

    def __init__(self, learner: OwnedLearner, weight_bits: int, vector_bits: int) -> None:
        vectors, W = learner.vectors[:, learner.present], learner.inputs.parameters[0]
        centers = vectors.mean(axis=1, keepdims=True)
        self.top_weight, self.top_code = 2**weight_bits - 1, 2**vector_bits - 1
        self.weight_unit = _step(W, weight_bits) / 2 * (1 if weight_bits < 5 else HEADROOM)
        gap = _step(vectors - centers, vector_bits) * SPREAD / self.weight_unit
        least = max(0, SPARE_BITS - int(np.log2(MOST_WEIGHT / (W.shape[2] * self.top_weight))))
        self.drop = max(least, int(np.log2(gap / max(2, EDGE >> vector_bits + 2))))
        self.spacing = int(np.clip(round(gap / 2**self.drop), 1, (EDGE - 1) // self.top_code))
        self.unit = self.weight_unit * 2**self.drop / SPREAD
        self.corner = centers - self.unit * self.spacing * self.top_code / 2

    def __call__(self, parameters: list[Array], done: float) -> list[Array]:
        vectors, biases, log_scale, W = parameters
        step, reach = self.unit * self.spacing, self.weight_unit * (self.top_weight + 1)
        # Held within the grid, a value that has pushed against its end can come back at once.
        vectors.clip(self.corner - step / 2, self.corner + step * (self.top_code + 0.5), vectors)
        W.clip(-reach, reach, W)
        rounded = self.corner + step * self._codes(vectors)
        return [rounded, biases, log_scale, self.weight_unit * self._odd(W)]

    def pack(
        self, learner: OwnedLearner, replica: int, inputs: WholeInputs
    ) -> tuple[Packed, Mixture]:
        """Return a replica as a stage without biases, and its vectors with exact weights."""
        present, W = learner.present, self._odd(learner.inputs.parameters[0])[replica]
        W = W.astype(np.int64) if learner.inputs.dimension else W[:, 0].astype(np.int64)
        means = W @ inputs.means if W.ndim == 2 else W * inputs.means
        offsets = 0.5 - means / 2**self.drop - self.corner[replica, 0] / self.unit
        grain = max(1, min(int(np.ptp(offsets)) // (OFFSET_LEVELS - 1) + 1, self.spacing // 4))
        owners = np.arange(learner.n_classes).repeat(len(present) // learner.n_classes)[present]
        unit = float(np.exp(learner.log_scale[replica, 0, 0])) * self.unit**2
        stage = Packed(
            *(inputs.columns, inputs.shifts, inputs.origins, inputs.curved),
            weights=W,
            drop=self.drop,
            offsets=np.round(offsets / grain).astype(np.int64) * grain,
            vectors=self._codes(learner.vectors)[replica, present].astype(np.int64) * self.spacing,
            biases=np.zeros(len(owners), np.int64),
            owners=owners,
            softness=0,
            unit=unit,
            takes_missing=False,
        )
        log_weights = dense(learner.biases[replica, present, 0]) - learner.boosts[owners]
        return stage, replace(stage.unpacked()[1], log_weights=log_weights)

    def _codes(self, vectors: Array) -> Array:
        codes = np.rint((vectors - self.corner) / (self.unit * self.spacing))
        return np.asarray(codes.clip(0, self.top_code))

    def _odd(self, W: Array) -> Array:
        odd = 2 * np.floor(W / (2 * self.weight_unit)) + 1
        return np.asarray(odd.clip(-self.top_weight, self.top_weight))


def weighted(stage: Packed, mixture: Mixture, bits: int, is_sum: bool) -> Packed:
    """Return the stage with a mixture's vectors, and its weights as biases of a few bits."""
    costs, owners = mixture.log_weights.max() - mixture.log_weights, mixture.owners
    least = np.minimum.reduceat(costs, np.searchsorted(owners, np.arange(mixture.n_classes)))
    costs = np.minimum(np.minimum(costs, least[owners] + WEAKEST) / stage.unit, FARTHEST_BIAS)
    step = max(1, int(np.ceil(costs.max() / (2**bits - 1))))
    return replace(
        stage,
        vectors=mixture.vectors.astype(np.int64),
        biases=np.round(costs / step).astype(np.int64) * step,
        owners=owners,
        softness=int(min(SOFTNESS / stage.unit, FARTHEST_BIAS)) * is_sum,
    )


def least_missed(mixture: Mixture, places: Array, labels: Array, costs: Array) -> int:
    """Return the vector whose loss would raise the cross-entropy least. No class loses its last."""
    slopes, offsets = mixture.linear_form()
    terms = softmax(places @ slopes.T + offsets, axis=1) + FAINT
    own = terms * (labels[:, None] == mixture.owners)
    rises = [np.log1p(FAINT - part / part.sum(axis=1, keepdims=True)) for part in (terms, own)]
    is_last = np.bincount(mixture.owners)[mixture.owners] == 1
    return int(np.where(is_last, np.inf, costs @ (rises[0] - rises[1])).argmin())


def _step(values: Array, bits: int) -> float:
    """Few levels are spent where most values lie; more can reach the farthest too."""
    if bits in NORMAL_STEPS:
        return NORMAL_STEPS[bits] * float(np.sqrt(np.mean(np.square(values)))) + 1e-9
    return float(np.abs(values).max() / 2 ** (bits - 1)) + 1e-9
