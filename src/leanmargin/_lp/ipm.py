"""The interior-point method: Mehrotra's predictor-corrector on the hinge form.

Each hinge has a multiplier d, its room s = cap - d, and the two parts of its residual,
target - A z = short - spare. At an optimum d * spare = s * short = 0. Newton's method on these
conditions, with both products held at a falling mu, reduces to one system in z:

    A.T W A dz = A.T W rho - (slope - A.T d),    W = 1 / (short / s + spare / d)

so a step costs one (n + 2)-square Cholesky factor, as in the Frisch-Newton method for quantile
regression.
"""

from dataclasses import dataclass, replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._lp.hinges import Hinges, factor
from leanmargin._lp.problem import Problem
from leanmargin._lp.solution import Guess, Iterate, Settings

DEFAULT_STEPS = 300  # 10 to 40 are usual
WARM_STEPS = 60  # a warm start that needs more has jammed
TO_BOUNDARY = 0.9995  # of the longest step that keeps every product positive
OVERSHOOT = 1e-3  # of the tolerance: the vertex is only plain to see from close by
PATIENCE = 8  # steps without progress, once rounding may be the cause
CLOSE = 1e-4  # further from the optimum, a rising error is the path's and not rounding's
WARM_GAP = 5.0  # the starting complementarity, as a multiple of the guess's objective


@dataclass(frozen=True)
class _Point:
    z: Array
    duals: Array  # 2 x hinges: d, s
    slacks: Array  # 2 x hinges: spare, short

    @property
    def complementarity(self) -> float:
        return float(np.vdot(self.duals, self.slacks))

    def moved(self, step: "_Point", primal: float, dual: float) -> "_Point":
        return _Point(
            self.z + primal * step.z,
            self.duals + dual * step.duals,
            self.slacks + primal * step.slacks,
        )


def interior_point(problem: Problem, settings: Settings, guess: Guess | None = None) -> Iterate:
    """Solve a soft-margin problem whose columns are well scaled."""
    hinges = Hinges(problem)
    limit = settings.max_iter or DEFAULT_STEPS
    if guess is None:
        return _iterate(hinges, _start(hinges), limit, settings)[0]
    warm, error = _iterate(hinges, _start_near(hinges, guess), min(limit, WARM_STEPS), settings)
    if error < 0.1 * settings.tolerance or warm.steps == limit:
        return warm
    # A poor guess leaves the iterates pressed against the boundary, where steps are tiny.
    cold, cold_error = _iterate(hinges, _start(hinges), limit - warm.steps, settings)
    best = cold if cold_error < error else warm
    return replace(best, steps=warm.steps + cold.steps, out_of_steps=cold.out_of_steps)


def _iterate(
    hinges: Hinges, point: _Point, limit: int, settings: Settings
) -> tuple[Iterate, float]:
    """Return the best point within `limit` steps, and an estimate of its relative error."""
    best = point
    least_error, since_best = np.inf, 0
    for steps in range(limit + 1):
        imbalance = hinges.slope - hinges.transpose(point.duals[0])
        objective = max(1.0, hinges.slope @ point.z + hinges.caps @ point.slacks[1])
        error = (point.complementarity + np.abs(imbalance) @ (1 + np.abs(point.z))) / objective
        if error < least_error or least_error > CLOSE:
            best, least_error, since_best = point, error, 0
        else:
            since_best += 1
        settings.progress(f"interior point: step {steps}, gap about {min(error, 1):.0e}")
        settled = error < OVERSHOOT * settings.tolerance or since_best == PATIENCE
        if settled or steps == limit or point.complementarity < 1e-16 * objective:
            break
        point = _advance(hinges, point, imbalance)
    d = best.duals[0]
    u, v = d[hinges.margin], d[hinges.ceiling]
    return Iterate(best.z[:-2], best.z[-2], u, v, steps, steps == limit), least_error


def _start(hinges: Hinges) -> _Point:
    """Start at w = 0, with ceiling multipliers that already sum to one."""
    m = hinges.problem.n_rows
    d = hinges.caps / 2
    d[m : hinges.floor + 1] = 1 / (m + 1)
    duals = np.stack([d, hinges.caps - d])
    mu = float(np.mean(d[hinges.margin]))
    z = np.zeros(len(hinges.slope))
    z[-1] = 1 + mu * (m + 1)
    residual = hinges.targets - hinges.apply(z)
    padding = mu / duals.max(axis=0)
    return _Point(z, duals, np.maximum(0, [-residual, residual]) + padding)


def _start_near(hinges: Hinges, guess: Guess) -> _Point:
    """Start at the guess, with every product equal to one small mu."""
    problem = hinges.problem
    margins = problem.margins(*guess)
    mu = WARM_GAP * problem.objective_at(margins, guess[0]) / (2 * len(hinges.caps))
    # However cheap errors are, the ceiling's multipliers must come to one.
    mu = min(mu, max(0.3 * float(np.median(problem.costs)), 1 / problem.n_rows))
    h = max(1.0, margins.max()) + mu * problem.n_rows
    z = np.concatenate([guess[0], [guess[1], h]])
    residual, least = hinges.targets - hinges.apply(z), 2 * mu / hinges.caps
    smaller = (least + least**2 / (np.hypot(residual, least) + np.abs(residual))) / 2
    slacks = np.maximum(0, [-residual, residual]) + smaller
    return _Point(z, mu / slacks, slacks)


def _advance(hinges: Hinges, point: _Point, imbalance: Array) -> _Point:
    duals, slacks = point.duals, point.slacks
    ratios = slacks / duals
    weights = 1 / (ratios[0] + ratios[1])
    solve = factor(hinges.gram(weights))
    # The start has target - A z = short - spare, and every step keeps it so.
    residual = slacks[1] - slacks[0]

    def direction(rho: Array, wanted_slacks: Array) -> _Point:
        dz = solve(hinges.transpose(weights * rho) - imbalance)
        change = np.empty_like(duals)
        np.multiply(weights, rho - hinges.apply(dz), out=change[0])
        np.negative(change[0], out=change[1])
        return _Point(dz, change, wanted_slacks - ratios * change)

    def lengths(step: _Point) -> tuple[float, float]:
        primal, dual = -(step.slacks / slacks).min(), -(step.duals / duals).min()
        return TO_BOUNDARY / max(TO_BOUNDARY, primal), TO_BOUNDARY / max(TO_BOUNDARY, dual)

    predictor = direction(residual, -slacks)
    now = point.complementarity
    reachable = point.moved(predictor, *lengths(predictor)).complementarity
    mu = (reachable / now) ** 3 * now / duals.size
    centring = (mu - predictor.duals * predictor.slacks) / duals
    corrector = direction(residual + centring[0] - centring[1], centring - slacks)
    return point.moved(corrector, *lengths(corrector))
