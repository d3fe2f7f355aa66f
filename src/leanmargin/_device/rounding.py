"""Weighted sums in small integers, with the scores kept as close as they can be."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import cho_solve, cholesky

from leanmargin._data.arrays import Array
from leanmargin._device.steps import LoweringContext, floats
from leanmargin._model.head import Head, Output, decide
from leanmargin._model.predictor import Stage, apply_stages
from leanmargin._model.scoring import Scoring

WIDTHS = ((8, 8), (8, 16), (16, 16))
"""The bits of a vector's coordinate and of a weight, in the order tried."""
TOLERANCE, VALUE_TOLERANCE = 0.06, 0.01  # root mean square, against `score_scale`
FLOAT32_TOLERANCE = 0.01
CHANGED = 0.004  # the share of answers that rounding may change
RIDGE = 1e-6
MOST_SOLVED = 4000  # weights for each score; solving for more would take seconds and gigabytes


class Scorer(Protocol):
    def scores(self, t: Array) -> Array: ...


class RoundedStages(NamedTuple):
    """The stages from a rounded one to the scores, and the width of that one's numbers."""

    stages: tuple[Stage, ...]
    bits: int | None

    def scores(self, t: Array) -> Array:
        return np.asarray(apply_stages(self.stages, t))


Bits = TypeVar("Bits")
Model = TypeVar("Model", bound=Scorer)


@dataclass(frozen=True)
class WeightedSum(ABC):
    """A stage as units(t) @ weights.T + intercept, of t = (x[positions] - origins) * stretches.

    Attributes:
        scale, bits: Once rounded, the weights are integers of that width times `scale`.
    """

    positions: Array
    origins: Array
    stretches: Array
    weights: Array
    intercept: Array
    scale: float
    bits: int | None

    @abstractmethod
    def units(self, t: Array) -> Array: ...

    @abstractmethod
    def probes(self) -> Array:
        """Return rows of t like real ones, which a saved model no longer has."""

    @abstractmethod
    def restored(self, stage: Scoring) -> Scoring:
        """Return the stage that this came from, with these numbers in place of its own."""

    def with_vectors_in(self, bits: int) -> Self:
        return self

    def scores(self, t: Array) -> Array:
        return np.asarray(self.units(t) @ self.weights.T + self.intercept)

    @property
    def stored_weights(self) -> Array:
        return stored(self.weights, self.scale, self.bits)

    def rounded(self, t: Array, vector_bits: int, weight_bits: int) -> Self:
        """Round the vectors, solve for weights that restore the scores on `t`, and round those."""
        moved = self.with_vectors_in(vector_bits)
        if not self.weights.any():
            return replace(moved, bits=8)
        levels = 2 ** (weight_bits - 1) - 1
        if not len(t) or self.weights.shape[1] > MOST_SOLVED:
            scale = float(np.abs(self.weights).max()) / levels
            weights = np.round(self.weights / scale) * scale
            return replace(moved, weights=weights, scale=scale, bits=weight_bits)
        units = moved.units(t)
        lost, means = (self.units(t) - units) @ self.weights.T, units.mean(axis=0)
        # The largest weights come last, so they are rounded first and others make up for them.
        order = np.argsort(np.abs(self.weights).max(axis=0), kind="stable")
        centred = (units - means)[:, order]
        gram = centred.T @ centred
        factor = cholesky(gram + (RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram)))
        solved = self.weights[:, order] + cho_solve((factor, False), centred.T @ lost).T
        scale, weights = float(np.abs(solved).max()) / levels, np.empty_like(solved)
        weights[:, order] = _nearest_plane(solved / scale, factor, levels) * scale
        intercept = self.intercept + lost.mean(axis=0) + (self.weights - weights) @ means
        return replace(moved, weights=weights, intercept=intercept, scale=scale, bits=weight_bits)

    def prepared(self, context: LoweringContext, t: Array) -> tuple[Self, Array]:
        """Return the sum as the precision stores it, and a factor for each of its scores.

        Targets can differ in size by more than one scale for all weights would bear.
        """
        head = Head(Output.VALUE) if context.wanted else context.head
        sizes, exact = np.ones(len(self.intercept)), self
        if not context.fixed and not context.bits:
            self.warn_if_terms_cancel(head, t[:200])
        if context.deployment.precision == "float32":
            return exact, sizes
        if context.head.output is Output.VALUE and not context.wanted and len(sizes) > 1:
            sizes = np.abs(self.weights).max(axis=1) + 2.0**-15 * np.abs(self.intercept) + 1e-30
            exact = replace(
                self, weights=self.weights / sizes[:, None], intercept=self.intercept / sizes
            )
        if context.bits:
            return exact.rounded(t[:0], context.bits, context.bits), sizes
        widths = WIDTHS[-1:] if context.is_wide else WIDTHS
        return first_close(widths, lambda bits: exact.rounded(t, *bits), exact, t, head), sizes

    def warn_if_terms_cancel(self, head: Head, t: Array) -> None:
        terms = np.abs(self.units(t)) @ np.abs(self.weights.T) + np.abs(self.intercept)
        error = 2.0**-22 * terms.max()
        if error > FLOAT32_TOLERANCE * score_scale(head, self.scores(t)):
            warnings.warn(
                f"The model's terms are large and cancel, so float32 can move a score by about "
                f"{error:.2g}. Standardise the columns, or raise alpha.",
                stacklevel=2,
            )


def first_close(
    widths: Sequence[Bits], rounded: Callable[[Bits], Model], exact: Model, t: Array, head: Head
) -> Model:
    """Return the model in the first of the widths that changes few answers, or else the last."""
    scores, is_value = exact.scores(t), head.output is Output.VALUE
    answers = decide(head.output, scores, head.cut)
    tolerance = (VALUE_TOLERANCE if is_value else TOLERANCE) * score_scale(head, scores)
    for bits in widths:
        candidate = rounded(bits)
        moved = candidate.scores(t)
        error = np.sqrt(np.mean((moved - scores) ** 2))
        changed = (decide(head.output, moved, head.cut) != answers).reshape(len(t), -1).any(axis=1)
        if error <= tolerance and (is_value or bits == widths[-1] or changed.mean() <= CHANGED):
            return candidate
    warnings.warn(
        f"Rounding this model moves its scores by about {error:.2g}. Export it as float32, or "
        f"train it with a larger alpha.",
        stacklevel=2,
    )
    return candidate


def score_scale(head: Head, scores: Array) -> float:
    """Return what errors in these scores are measured against: the margin, or their spread."""
    spread = float(scores.std(axis=0).max())
    if head.output is Output.VALUE:
        return max(spread / 2, 1e-6 * float(np.abs(scores).max()))
    return float(np.clip(spread, 0.1, 1))


def stored(values: Array, step: float, bits: int | None) -> Array:
    return floats(values) if bits is None else np.round(values / step).astype(f"int{bits}")


def in_order(rounded: Array, exact: Array) -> Array:
    """Keep apart intercepts that rounding made equal: they settle ties between classes."""
    result, order = rounded.copy(), np.argsort(exact)
    for lower, upper in pairwise(order):
        if exact[upper] > exact[lower] and result[upper] <= result[lower]:
            below = result[lower]
            result[upper] = below + (abs(np.spacing(below)) if result.dtype.kind == "f" else 1)
    return result


def _nearest_plane(weights: Array, factor: Array, levels: int) -> Array:
    """Babai's rounding: each weight absorbs the errors of those rounded before it."""
    result, errors = np.zeros_like(weights), np.zeros_like(weights)
    is_largest = np.abs(weights) == np.abs(weights).max()  # stays put, and so keeps the scale
    for i in reversed(range(len(factor))):
        owed = errors[:, i + 1 :] @ factor[i, i + 1 :] / factor[i, i]
        result[:, i] = np.round(weights[:, i] + owed * ~is_largest[:, i]).clip(-levels, levels)
        errors[:, i] = weights[:, i] - result[:, i]
    return result
