"""The reference: the same program, handed to HiGHS through SciPy."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from leanmargin._lp.problem import Problem
from leanmargin._lp.solution import Iterate, Settings

OUT_OF_STEPS = 1


def highs(problem: Problem, settings: Settings) -> Iterate:
    """Solve a soft-margin problem in the variables (w+, w-, b, h, q)."""
    m, n = problem.n_rows, problem.n_columns
    signed = sparse.diags_array(problem.signs) @ sparse.csr_array(problem.features)
    margins = sparse.hstack([signed, -signed, problem.signs[:, None]])
    constraints = sparse.block_array(
        [[-margins, None, -sparse.eye_array(m)], [margins, -np.ones((m, 1)), None]]
    )
    settings.progress(f"HiGHS: {m} rows, {n} columns")
    result = linprog(
        np.concatenate([problem.penalties, problem.penalties, [0, 1], problem.costs]),
        A_ub=constraints,
        b_ub=np.repeat([-1.0, 0.0], m),
        bounds=[(0, None)] * (2 * n) + [(None, None), (1, None)] + [(0, None)] * m,
        options={
            "maxiter": settings.max_iter,
            "primal_feasibility_tolerance": 1e-9,
            "dual_feasibility_tolerance": 1e-9,
        },
    )
    if not result.success:
        # HiGHS keeps no point when it gives up. The gap of this one tells the caller so.
        nothing = np.zeros(m)
        return Iterate(
            np.zeros(n), 0.0, nothing, nothing, result.nit, result.status == OUT_OF_STEPS
        )
    duals = -result.ineqlin.marginals
    weights = result.x[:n] - result.x[n : 2 * n]
    return Iterate(weights, result.x[2 * n], duals[:m], duals[m:], result.nit)
