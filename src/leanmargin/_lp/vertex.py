"""From a point near the optimum to a vertex, where unused weights are exactly zero.

The objective is linear between its kinks. So land on the kinks that are all but reached, then
slide downhill along them to the next kink, until no freedom is left. A weight of zero counts as a
kink even without an L1 term. The objective decides whether a landing was right: no weight is
dropped merely for being small.
"""

import numpy as np
from scipy import linalg

from leanmargin._data.arrays import Array
from leanmargin._lp.hinges import Hinges
from leanmargin._lp.problem import Problem

LANDING_DISTANCES = (1e-6, 1e-8, 1e-4, 1e-10, 0.0)  # the likeliest to be right first
ROUNDING = 1e-12  # what a slide leaves of a weight that should be zero
RANK_TOLERANCE = 1e-10  # a kink that adds less is implied by the others


def move_to_vertex(problem: Problem, weights: Array, intercept: float) -> tuple[Array, float]:
    """Return a vertex that is no worse than the point, or the point if rounding hides them all."""
    hinges = Hinges(problem)
    margins = problem.margins(weights, intercept)
    start = np.concatenate([weights, [intercept, max(1.0, margins.max())]])
    acceptable = problem.objective_at(margins, weights) * (1 + 1e-10)
    for distance in LANDING_DISTANCES:
        z = _slide(hinges, *_land(hinges, start, distance))
        if np.any((z != 0) & (np.abs(z) < ROUNDING)):  # a slide met several kinks at once
            z = _slide(hinges, *_land(hinges, z, ROUNDING))
        if problem.objective(z[:-2], z[-2]) <= acceptable:
            return z[:-2], float(z[-2])
    return weights, intercept


def _land(hinges: Hinges, start: Array, distance: float) -> tuple[Array, Array]:
    """Project onto the kinks within `distance`. Return the point and the directions left."""
    free = np.abs(start) > distance
    free[-2:] = True
    z = np.where(free, start, 0.0)
    near = np.abs(hinges.targets - hinges.apply(start))[: hinges.floor + 1] <= distance
    tight = np.flatnonzero(near)
    rows = hinges.rows(tight)[:, free]
    basis, rank = np.eye(free.sum()), 0
    if len(tight):
        basis, triangle, order = linalg.qr(rows.T, pivoting=True, check_finite=False)
        pivots = np.abs(triangle.diagonal())
        rank = int((pivots > RANK_TOLERANCE * pivots[0]).sum())
        missing = (hinges.targets[tight] - rows @ z[free])[order[:rank]]
        z[free] += basis[:, :rank] @ linalg.solve_triangular(
            triangle[:rank, :rank], missing, trans="T", check_finite=False
        )
    directions = np.zeros((len(z), len(basis) - rank))
    directions[free] = basis[:, rank:]
    return z, directions


def _slide(hinges: Hinges, z: Array, directions: Array) -> Array:
    """Use up each direction by walking along it, never uphill, to the nearest kink."""
    n_rows = hinges.floor + 1
    while directions.shape[1]:
        direction = directions[:, 0]
        residuals, rates = hinges.targets - hinges.apply(z), hinges.apply(direction)
        slope = hinges.slope @ direction - (hinges.caps * (residuals > 0)) @ rates
        gaps = np.concatenate([residuals[:n_rows], -z[:-2]])
        rates = np.concatenate([rates[:n_rows], direction[:-2]])
        moving = np.flatnonzero(np.abs(rates) > 1e-9 * np.abs(rates).max())
        lengths = gaps[moving] / rates[moving]
        downhill = lengths * slope <= 0
        nearest = np.argmin(np.where(downhill | ~downhill.any(), np.abs(lengths), np.inf))
        z = z + lengths[nearest] * direction
        kink = moving[nearest]
        if kink < n_rows:
            directions = _orthogonal_to(directions, hinges.rows(np.array([kink]))[0] @ directions)
        else:
            directions = _orthogonal_to(directions, directions[kink - n_rows])
            z[kink - n_rows] = directions[kink - n_rows] = 0
    return z


def _orthogonal_to(directions: Array, rates: Array) -> Array:
    """Reflect all of a kink's rate of change into the first direction, and drop that one."""
    mirror = rates.copy()
    mirror[0] += np.copysign(np.linalg.norm(rates), rates[0])
    scaled = 2 * mirror[1:] / (mirror @ mirror)
    return np.asarray(directions[:, 1:] - np.outer(directions @ mirror, scaled))
