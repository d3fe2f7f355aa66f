"""A quick estimate of the optimum: Newton's method on the objective with its corners rounded.

A rounded hinge has curvature only within `width` of its kink, so each step's matrix needs only
the rows in that band, and the band narrows as the estimate improves. The largest margin, h,
becomes a soft maximum, and |w| a hyperbola.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from leanmargin.arrays import Array, dense, row_width
from leanmargin.blocks import stack_blocks, transposed_product
from leanmargin.problem import Problem
from leanmargin.solvers.hinges import Hinges, factor
from leanmargin.solvers.solution import Guess, Settings

MOST_STEPS = 20
NARROWEST, WIDEST_FINAL = 1e-3, 0.15
SETTLED = 3e-3
CEILING_SOFTNESS = 0.25  # of the width
PROBES = 16


@dataclass(frozen=True)
class Estimate:
    """A classifier, its margins, and how uncertain each margin is compared with the others."""

    guess: Guess
    margins: Array
    doubts: Array


@dataclass(frozen=True)
class _Rounded:
    """The rounded objective's derivatives, at margins and weights."""

    problem: Problem
    spread: Array
    width: float

    def error_shares(self, margins: Array) -> Array:
        return np.asarray(((1 + self.width - margins) / (2 * self.width)).clip(0, 1))

    def ceiling_shares(self, margins: Array) -> Array:
        softness = CEILING_SOFTNESS * self.width
        shares = np.exp(((margins - margins.max()) / softness).clip(-40, None))
        return np.asarray(shares / shares.sum())

    def l1_curvature(self, weights: Array) -> Array:
        """Times the weights, this is the L1 term's slope."""
        return np.asarray(self.problem.penalties / np.hypot(weights, self.width / 8 / self.spread))

    def by_margins(self, margins: Array) -> Array:
        errors = self.problem.costs * self.error_shares(margins)
        return np.asarray(self.ceiling_shares(margins) - errors)

    def slope(self, z: Array, margins: Array, step: Array, rates: Array, length: float) -> float:
        weights = z[:-1] + length * step[:-1]
        of_l1 = (self.l1_curvature(weights) * weights) @ step[:-1]
        return float(self.by_margins(margins + length * rates) @ rates + of_l1)


def estimate(problem: Problem, band_rows: int, settings: Settings, guess: Guess | None) -> Estimate:
    """Come close enough to the optimum to pick the `band_rows` rows that decide it."""
    hinges = Hinges(problem)
    sample = dense(problem.features[:: max(1, problem.n_rows // 256)])
    spread = sample.std(axis=0)
    spread[spread <= 1e-12 * np.abs(sample[0])] = 1.0
    z = np.zeros(problem.n_columns + 1) if guess is None else np.append(*guess)
    margins = problem.margins(z[:-1], z[-1])
    width = 2.0 if guess is None else 0.5
    damping = 0.1 * float(np.median(problem.costs))
    for _ in range(MOST_STEPS):
        rounded = _Rounded(problem, spread, width)
        in_band = np.abs(margins - 1) < width
        count = int(np.count_nonzero(in_band))
        settings.progress(f"screening: {count} of {problem.n_rows} rows near the margin")
        pull = problem.signs * rounded.by_margins(margins)
        curvature = rounded.l1_curvature(z[:-1])
        gradient = np.append(transposed_product(problem.features, pull), pull.sum())
        gradient[:-1] += curvature * z[:-1]
        hessian = _hessian(hinges, rounded, margins, in_band)
        hessian[np.diag_indices_from(hessian)] += np.append(
            curvature + damping * spread**2, damping
        )
        step = -factor(hessian, ridge=1e-12)(gradient)
        rates = problem.margins(step[:-1], step[-1])
        length = _root(partial(rounded.slope, z, margins, step, rates), gradient @ step)
        z, margins = z + length * step, margins + length * rates
        damping *= 4 if length < 0.3 else 0.25 if length >= 1 else 1
        # The fall that Newton's model expects, against the fall from moving the band by its width.
        unrest = -(gradient @ step) / (width * (problem.costs @ in_band) + 1e-300)
        if count > band_rows and width > NARROWEST:
            if length > 0.3 and np.sqrt(np.mean(rates**2)) * length < width:
                width *= max(0.4, 0.9 * band_rows / count)
        elif width > WIDEST_FINAL:
            width *= 0.5 if unrest < 0.02 and length > 0.3 else 1
        elif unrest < SETTLED and length > 0.3:
            break
    return Estimate((z[:-1], z[-1]), margins, _leverages(problem, hessian))


def _hessian(hinges: Hinges, rounded: _Rounded, margins: Array, in_band: Array) -> Array:
    """Eliminating h from the hinges' Gram matrix leaves the soft maximum's curvature."""
    weights = np.zeros(len(hinges.caps))
    weights[hinges.margin] = in_band * rounded.problem.costs / (2 * rounded.width)
    on_ceiling = rounded.ceiling_shares(margins)
    on_ceiling[on_ceiling < min(1e-4, on_ceiling.max())] = 0
    weights[hinges.ceiling] = on_ceiling / (CEILING_SOFTNESS * rounded.width)
    gram = hinges.gram(weights)
    return np.asarray(gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1] / gram[-1, -1]))


def _root(slope_at: Callable[[float], float], first: float) -> float:
    """Find roughly where a rising slope, which starts at `first`, crosses zero."""
    low, low_slope, high, high_slope = 0.0, first, np.inf, np.inf
    length = 1.0
    for _ in range(20):
        slope = slope_at(length)
        if abs(slope) <= 0.2 * abs(first):
            break
        if slope < 0:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        if np.isinf(high):
            length *= 2
        else:
            length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.2), 0.8)
    return length


def _leverages(problem: Problem, hessian: Array) -> Array:
    """Estimate sqrt(x @ inverse(hessian) @ x) for each row, by random probes.

    It is large where the rows in the band say little, as for a row of a rare category.
    """
    scale = 1 / np.sqrt(np.abs(hessian.diagonal()) + 1e-300)
    values, axes = linalg.eigh(hessian * scale * scale[:, None])
    noise = np.random.default_rng(0).standard_normal((len(hessian), PROBES))
    probes = scale[:, None] * (axes / np.sqrt(np.maximum(values, 1e-12))) @ noise

    def lengths(rows: slice) -> Array:
        moves = problem.features[rows] @ probes[:-1] + probes[-1]
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", moves, moves)))

    return stack_blocks(lengths, problem.n_rows, max(PROBES, row_width(problem.features)))
