"""From the optimum of a like program to this one's, by the simplex method on the hinge form.

The objective is a sum of hinges, each with one kink: a row's margin at 1, its ceiling, h at 1, and
a weight at 0. A vertex holds as many of them at their kinks as there are variables. Every other
hinge's multiplier is at an end of its range, and those of the held ones follow. If one is out of
its range, freeing that hinge leads downhill. As in Barrodale and Roberts' method, a step passes
kinks for as long as the objective falls. Hinges have no infeasible points, so any vertex is a
start, whatever has become of the rows and costs.

Steps are taken on a small tableau: the columns in use, and the idle ones that correlate best. It
is built afresh from the basis every few steps, so no rounding builds up.
"""

import numpy as np
from scipy.linalg import blas, lapack

from leanmargin._data.arrays import Array, dense
from leanmargin._lp.hinges import EXACT_PENALTY
from leanmargin._lp.problem import Problem
from leanmargin._lp.solution import Iterate, Settings

WORK_PER_ROW, LEAST_WORK = 150, 10_000
"""In steps times the variables. Past this, the interior-point method would be faster."""
PERTURBATION = 1e-7  # of the targets, so that no vertex has more kinks than it needs
SHORTLIST, STEPS_PER_TABLEAU = 32, 20
INDEPENDENT = 1e-7  # a row or column of the start that adds less is left out
ROUNDING = 1e-10
N_FREE = 2  # b and h come first among the variables, and never leave


def simplex(problem: Problem, settings: Settings, start: Iterate) -> Iterate:
    """Solve a dense soft-margin problem whose columns share one scale and one alpha above zero."""
    kinks = _Kinks(problem, settings.tolerance)
    vertex = _Vertex(kinks, *kinks.basis_near(start))
    work_left, steps = LEAST_WORK + WORK_PER_ROW * problem.n_rows, 0
    while work_left > 0 and not vertex.is_optimal():
        tableau = _Tableau(vertex)
        taken = tableau.descend(STEPS_PER_TABLEAU)
        if not taken:
            break
        steps, work_left = steps + taken, work_left - taken * len(vertex.z)
        vertex = _Vertex(kinks, *tableau.basis())
    return vertex.iterate(steps, work_left <= 0)


class _Kinks:
    """The hinges, numbered: the M ceilings, the M margins, h's floor, and then the weights.

    Attributes:
        middles, radii: The range of each multiplier, but for those of the weights.
        highest: The correlation at which an idle column is worth using.
    """

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.m = m = problem.n_rows
        self.alpha, self.signs = float(problem.alpha), problem.signs
        # The bound loses the share by which a correlation exceeds alpha.
        self.highest = self.alpha * (1 + 0.9 * tolerance)
        self.features = dense(problem.features).T
        self.sides = np.concatenate([-self.signs, self.signs, [0.0]])
        self.reads_h = np.repeat([1.0, 0.0, 1.0], [m, m, 1])
        self.exact_targets = np.repeat([0.0, 1.0], [m, m + 1])
        self.targets = self.exact_targets - PERTURBATION * (1.5 + np.sin(np.arange(2 * m + 1) ** 2))
        self.radii = np.concatenate([np.full(m, EXACT_PENALTY / 2), problem.costs / 2, [1.0]])
        self.middles = np.append(self.radii[:-1], 0.0)  # h counts as 1 + |h - 1|

    def columns(self, used: Array) -> Array:
        """Return the effect of b, h and these weights on each row's score."""
        columns = np.empty((N_FREE + len(used), self.m))
        columns[0], columns[1], columns[N_FREE:] = 1, 0, self.features[used]
        return columns

    def on_hinges(self, columns: Array, hinges: Array) -> Array:
        effects = columns.take(hinges % self.m, axis=1) * self.sides[hinges]
        effects[1] = self.reads_h[hinges]
        return np.asarray(effects)

    def basis_near(self, start: Iterate) -> tuple[Array, Array]:
        """Hold the hinges whose multipliers are off their bounds, as far as the columns allow."""
        u, v = start.margin_duals, start.ceiling_duals
        duals = np.concatenate([v, u, [-v.sum()]])
        is_held = abs(duals - self.middles) < self.radii * (1 - 1e-9)
        is_held[self.m] |= not is_held[self.m : -1].any()  # b needs a margin
        held, used = np.flatnonzero(is_held), np.flatnonzero(start.weights)
        rows = self.on_hinges(self.columns(used), held).T
        priorities = np.append(np.full(N_FREE, 1e3), np.ones(len(used)))
        chosen = np.union1d(np.arange(N_FREE), _independent(rows * priorities))
        return used[chosen[N_FREE:] - N_FREE], held[_independent(rows[:, chosen].T, len(chosen))]


class _Vertex:
    """The point and the multipliers that follow from a basis.

    Attributes:
        used: The weights that are not held at zero.
        held: The other hinges at their kinks.
        inverse: For each of those, the move of `z` that raises it alone.
        z: b, h and the weights in use.
        strengths: The size of each idle column's correlation with the multipliers.
    """

    def __init__(self, kinks: _Kinks, used: Array, held: Array) -> None:
        self.kinks, self.used, self.held, m = kinks, used, held, kinks.m
        self.columns = kinks.columns(used)
        factors, pivots, is_singular = lapack.dgetrf(kinks.on_hinges(self.columns, held))
        if is_singular:
            raise np.linalg.LinAlgError("Rounding has made the basis singular.")
        self.inverse = lapack.dgetri(factors, pivots)[0]
        self.z = z = kinks.targets[held] @ self.inverse
        margins = (z @ self.columns) * kinks.signs
        self.residuals = kinks.targets - np.concatenate([z[1] - margins, margins, z[1:2]])
        self.duals = duals = kinks.middles + np.copysign(kinks.radii, self.residuals)
        duals[held] = 0
        slope = np.copysign(kinks.alpha, z)
        slope[0], slope[1] = 0, -duals[:m].sum() - duals[-1]
        duals[held] = self.inverse @ (slope - self.columns @ self._signed_duals())
        self.strengths = abs(kinks.features @ self._signed_duals())
        self.strengths[used] = -1

    def is_optimal(self) -> bool:
        kinks = self.kinks
        excess = abs(self.duals - kinks.middles) - kinks.radii
        return bool(self.strengths.max() <= kinks.highest and excess.max() <= ROUNDING)

    def iterate(self, steps: int, out_of_steps: bool) -> Iterate:
        """Return the same vertex of the program without its perturbation."""
        z, m = self.kinks.exact_targets[self.held] @ self.inverse, self.kinks.m
        z[np.abs(z) < ROUNDING] = 0
        weights = np.zeros(len(self.strengths))
        weights[self.used] = z[N_FREE:]
        return Iterate(weights, float(z[0]), self.duals[m:-1], self.duals[:m], steps, out_of_steps)

    def _signed_duals(self) -> Array:
        m = self.kinks.m
        return np.asarray(self.kinks.signs * (self.duals[m:-1] - self.duals[:m]))


class _Tableau:
    """The program on a vertex's weights and a shortlist of idle ones.

    Attributes:
        held: The hinges at their kinks, with those of the weights at zero.
        rates: For each of those, how the margins, h and the weights move if it alone is raised.
            A ceiling moves as h less its margin, so it needs no column.
        residuals: How far each hinge is under its kink. A held one's is infinite.
        limits: How far each multiplier may lie from its middle before its hinge is freed.
    """

    def __init__(self, vertex: _Vertex) -> None:
        kinks, m, k = vertex.kinks, vertex.kinks.m, len(vertex.z)
        n_idle = min(SHORTLIST, len(vertex.strengths) - len(vertex.used))
        idle = np.argsort(-vertex.strengths)[:n_idle]
        self.m, self.listed = m, np.concatenate([vertex.used, idle])
        n_weights = len(self.listed)

        entering = kinks.features[idle]
        pushes = entering.take(vertex.held % m, axis=1) * kinks.sides[vertex.held]
        moves = np.concatenate([vertex.inverse, -pushes @ vertex.inverse])
        scores = moves @ vertex.columns
        scores[k:] += entering
        self.rates = np.zeros((k + n_idle, m + 1 + n_weights))
        np.multiply(scores, kinks.signs, out=self.rates[:, :m])
        self.rates[:, m : m + k - 1] = moves[:, 1:]
        np.fill_diagonal(self.rates[k:, m + k - 1 :], 1)

        self.middles = np.concatenate([kinks.middles, np.zeros(n_weights)])
        self.radii = np.concatenate([kinks.radii, np.full(n_weights, kinks.alpha)])
        self.limits = np.concatenate([kinks.radii + ROUNDING, np.full(n_weights, kinks.highest)])
        self.residuals = np.concatenate([vertex.residuals, -vertex.z[N_FREE:], np.zeros(n_idle)])
        self.held = np.concatenate([vertex.held, len(self.residuals) - n_idle + np.arange(n_idle)])
        self.residuals[self.held] = np.inf

    def descend(self, most_steps: int) -> int:
        """Follow steepest edges, each to its lowest point, and return how many led downhill."""
        m, rates, held, residuals, radii = self.m, self.rates, self.held, self.residuals, self.radii
        limits, free_radii = self.limits[held], radii.copy()
        free_radii[held] = 0
        on_rows, edge = rates[:, : m + 1], np.empty(len(radii))
        for step in range(most_steps):
            duals = self.middles + np.copysign(free_radii, residuals)
            # A ceiling's multiplier acts on h, and against its margin.
            duals[2 * m] += blas.dasum(duals, m)
            duals[m : 2 * m] -= duals[:m]
            pulls = rates.dot(duals[m:])
            lengths = np.sqrt(np.vecdot(on_rows, on_rows) + ROUNDING)
            steepness = (abs(pulls) - limits) / lengths
            best = steepness.argmax()
            if not steepness[best] > 0:
                return step
            freed, pull = held[best], pulls.item(best)
            np.multiply(rates[best], 1.0 if pull > 0 else -1.0, out=edge[m:])
            np.subtract(edge[2 * m], edge[m : 2 * m], out=edge[:m])
            kink = _lowest_kink(edge, residuals, radii, abs(pull) - radii.item(freed))

            edge /= edge[kink]
            residuals[freed] = 0
            blas.daxpy(edge, residuals, a=-residuals[kink])
            effects = rates[:, kink - m].copy() if kink >= m else rates[:, m] - rates[:, kink]
            blas.dger(-1.0, edge[m:], effects, a=rates.T, overwrite_a=True)
            rates[best] = edge[m:]
            held[best], limits[best], residuals[kink] = kink, self.limits[kink], np.inf
            free_radii[freed], free_radii[kink] = radii[freed], 0
        return most_steps

    def basis(self) -> tuple[Array, Array]:
        first_weight = 2 * self.m + 1
        is_used = self.residuals[first_weight:] != np.inf
        return self.listed[is_used], self.held[self.held < first_weight]


def _lowest_kink(edge: Array, residuals: Array, radii: Array, fall: float) -> int:
    """Pass kinks, the nearest first, until they have used up the objective's fall."""
    nearness = edge / residuals
    while True:
        kink = int(nearness.argmax())
        if not nearness.item(kink) > 0:
            raise np.linalg.LinAlgError("Rounding has hidden the end of an edge.")
        fall -= 2 * radii.item(kink) * abs(edge.item(kink))
        if fall <= 0:
            return kink
        nearness[kink] = 0


def _independent(matrix: Array, count: int | None = None) -> Array:
    """Return the most independent columns: `count` of them, or all that add something."""
    triangle, order = lapack.dgeqp3(matrix)[:2]
    if count is None:
        count = int((np.abs(triangle.diagonal()) > INDEPENDENT).sum())
    return np.asarray(order[:count] - 1)
