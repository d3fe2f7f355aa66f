"""A quick estimate of the optimum: Newton's method on hinges with rounded corners.

A rounded hinge has curvature only within `width` of its kink, so each step's matrix needs only
the rows in that band, and the band narrows as the estimate improves.
"""

import numpy as np

from leanmargin.arrays import Array, dense
from leanmargin.problem import Problem
from leanmargin.solvers.hinges import Hinges, factor
from leanmargin.solvers.solution import Settings

MOST_STEPS = 60
NARROWEST = 1e-4


def estimate_margins(
    problem: Problem, band_rows: int, settings: Settings, guess: tuple[Array, float] | None
) -> Array:
    """Return margins close enough to the optimum's to pick the `band_rows` rows that decide it."""
    hinges = Hinges(problem)
    sample = dense(problem.features[:: max(1, problem.n_rows // 256)])
    spread = sample.std(axis=0)
    spread[spread <= 1e-12 * np.abs(sample[0])] = 1.0
    # A weight's kink is as wide as the change that moves the margins by a fraction of `width`.
    sharpness = np.ones(len(hinges.caps))
    sharpness[hinges.l1] = 4 * spread[: hinges.n_l1]
    damping = np.concatenate([spread**2, [1.0, 1.0]])

    z = np.zeros(len(hinges.slope))
    if guess is not None:
        z[:-2], z[-2] = guess
    z[-1] = max(1.0, problem.margins(z[:-2], z[-2]).max())
    width = 2.0 if guess is None else 0.5
    residuals = hinges.targets - hinges.apply(z)
    for _ in range(MOST_STEPS):
        steepness = sharpness / (2 * width)
        share = 0.5 + residuals * steepness
        # The ceiling's corner is rounded on its upper side only, so that the many rows
        # just under it do not push h up.
        share[hinges.ceiling] -= 0.5
        curved = (share > 0) & (share < 1)
        in_band = int(np.count_nonzero(curved[hinges.margin]))
        settings.progress(f"screening: {in_band} of {problem.n_rows} rows near the margin")
        gradient = hinges.slope - hinges.transpose(hinges.caps * np.clip(share, 0, 1))
        gram = hinges.gram(curved * hinges.caps * steepness)
        gram[np.diag_indices_from(gram)] += damping * 1e-3 * min(1.0, problem.costs.mean())
        direction = -factor(gram, ridge=1e-12)(gradient)
        rates = hinges.apply(direction)
        length = _step_length(hinges, share, rates * steepness, rates, direction, gradient)
        residuals -= length * rates
        moved = length * np.sqrt(np.mean(rates[hinges.margin] ** 2))
        if (in_band <= band_rows or width < NARROWEST) and moved < 0.2 * width:
            break
        if in_band > band_rows and moved < width:
            width *= max(0.4, 0.9 * band_rows / in_band)
    return np.asarray(1 - residuals[hinges.margin])


def _step_length(
    hinges: Hinges, share: Array, fall: Array, rates: Array, direction: Array, gradient: Array
) -> float:
    """Find roughly where the derivative along `direction`, which only rises, crosses zero."""
    pull, constant = hinges.caps * rates, hinges.slope @ direction
    first = gradient @ direction
    low, low_slope, high, high_slope = 0.0, first, np.inf, np.inf
    length = 1.0
    for _ in range(20):
        slope = constant - pull @ np.clip(share - length * fall, 0, 1)
        if abs(slope) <= 0.2 * abs(first):
            break
        if slope < 0:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        if np.isinf(high):
            length *= 2
        else:
            length = low + (high - low) * np.clip(low_slope / (low_slope - high_slope), 0.1, 0.9)
    return length
