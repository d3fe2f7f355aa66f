"""Seeded random programs, and an independent solution of each. Benchmarks use them too."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from sklearn.metrics.pairwise import rbf_kernel

from leanmargin._lp.problem import Problem

FAMILIES = ("plain", "weighted", "fuzzy", "l1", "kernel", "degenerate", "unscaled", "wide", "tall")


def overlapping(rng, m, n, noise=0.7):
    X = rng.normal(size=(m, n))
    score = X @ rng.normal(size=n) / np.sqrt(n) + noise * rng.normal(size=m)
    return X, np.where(score > np.quantile(score, rng.uniform(0.3, 0.6)), 1.0, -1.0)


def random_problem(family, seed):
    rng = np.random.default_rng([FAMILIES.index(family), seed])
    m, n = rng.integers(30, 200), rng.integers(2, 12)
    if family == "wide":
        m, n = rng.integers(15, 50), rng.integers(60, 400)
    if family == "tall":
        m = rng.integers(1200, 2000)
    X, y = overlapping(rng, m, n)
    costs = np.full(m, 10 ** rng.uniform(-1.5, 2))
    alpha = 0.0 if family == "plain" or seed % 2 else 10 ** rng.uniform(-2, 0.5)
    if family == "weighted":
        costs *= 10 ** rng.uniform(-2, 2, m)
    elif family == "fuzzy":
        distances = np.linalg.norm(X, axis=1)
        costs *= 1 - distances / (1.01 * distances.max())
    elif family == "l1":
        alpha = 10 ** rng.uniform(-2, 1)
    elif family == "kernel":
        X = rbf_kernel(X, gamma=1 / n) if alpha else rbf_kernel(X, X[:8], gamma=1 / n)
    elif family == "degenerate":
        X = np.round(X)
        X = np.column_stack([X, X[:, 0], X[:, 0] - 2 * X[:, 1], np.full(m, 3.7), np.zeros(m)])
        X[-10:], y[-10:] = X[:10], y[:10] * np.repeat([1, -1], 5)
    elif family == "unscaled":
        X = (X + rng.normal(size=n) * 10) * 10 ** rng.uniform(-3, 4, n)
    return Problem(X, y, costs, alpha)


def literal_program(problem):
    """The papers' equations 6 to 9 in (w+, w-, b, h, q), as arguments for `linprog`."""
    m, n = problem.features.shape
    signed = sparse.csr_array(problem.signs[:, None] * problem.features)
    free = problem.alpha == 0
    parts = [signed] if free else [signed, -signed]
    margins = sparse.hstack([*parts, problem.signs[:, None]])
    q = sparse.eye_array(m)
    hard = np.isinf(problem.costs[0])
    return {
        "c": np.r_[
            [problem.alpha] * (n * len(parts)), 0, 1, np.nan_to_num(problem.costs, posinf=0)
        ],
        "A_ub": sparse.block_array([[margins, -np.ones((m, 1)), q], [-margins, None, -q]]),
        "b_ub": np.r_[np.zeros(m), -np.ones(m)],
        "bounds": [(None if free else 0, None)] * (n * len(parts))
        + [(None, None)] * 2
        + [(0, 0 if hard else None)] * m,
    }


def reference_objective(problem):
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    result = linprog(**literal_program(problem), options=tight)
    assert result.success, result.message
    return result.fun
