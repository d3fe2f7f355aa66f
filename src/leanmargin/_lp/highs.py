"""The reference: the same program, handed to HiGHS through SciPy."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from scipy import sparse
from scipy.optimize import OptimizeResult, linprog

from leanmargin._data.blocks import in_parallel
from leanmargin._lp.problem import Problem
from leanmargin._lp.solution import Iterate, Settings

AT_A_LIMIT = 1  # linprog's status when steps or time run out
DEAF_SECONDS = 0.7
"""HiGHS does not hear Ctrl-C. A longer solve starts again in a process that can be killed."""
QUICK_ENTRIES = 10**6  # it reads no more than these in that time, and has no limit while it does
CHILD = """
import pickle, sys
sys.path[:], arguments = pickle.load(sys.stdin.buffer)
from scipy.optimize import linprog
pickle.dump(linprog(**pickle.loads(arguments)), sys.stdout.buffer)
"""


def highs(problem: Problem, settings: Settings) -> Iterate:
    """Solve a soft-margin problem in the variables (w+, w-, b, h, q)."""
    m, n = problem.n_rows, problem.n_columns
    signed = sparse.diags_array(problem.signs) @ sparse.csr_array(problem.features)
    margins = sparse.hstack([signed, -signed, problem.signs[:, None]])
    constraints = sparse.block_array(
        [[-margins, None, -sparse.eye_array(m)], [margins, -np.ones((m, 1)), None]]
    )
    settings.progress(f"HiGHS: {m} rows, {n} columns")
    options = {
        "maxiter": settings.max_iter,
        "primal_feasibility_tolerance": 1e-9,
        "dual_feasibility_tolerance": 1e-9,
    }
    program = {
        "c": np.concatenate([problem.penalties, problem.penalties, [0, 1], problem.costs]),
        "A_ub": constraints,
        "b_ub": np.repeat([-1.0, 0.0], m),
        "bounds": [(0, None)] * (2 * n) + [(None, None), (1, None)] + [(0, None)] * m,
    }
    result = None
    if constraints.nnz < QUICK_ENTRIES:
        result = linprog(**program, options=options | {"time_limit": DEAF_SECONDS})
    if result is None or (result.status == AT_A_LIMIT and result.nit != settings.max_iter):
        result = _in_a_process(pickle.dumps(program | {"options": options}))
    if not result.success:
        # HiGHS keeps no point when it gives up. The gap of this one tells the caller so.
        nothing = np.zeros(m)
        return Iterate(np.zeros(n), 0.0, nothing, nothing, result.nit, result.status == AT_A_LIMIT)
    duals = -result.ineqlin.marginals
    weights = result.x[:n] - result.x[n : 2 * n]
    return Iterate(weights, result.x[2 * n], duals[:m], duals[m:], result.nit)


def _in_a_process(arguments: bytes) -> OptimizeResult:
    pipe, command = subprocess.PIPE, [sys.executable, "-c", CHILD]
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as child,
        ThreadPoolExecutor(1) as reader,
    ):
        try:
            answer = reader.submit(child.communicate, pickle.dumps((sys.path, arguments)))
            while not answer.done():
                # Off the main thread, this is where a Ctrl-C is noticed.
                in_parallel(lambda seconds: wait([answer], seconds), [0.1])
        finally:
            child.kill()
    output, complaints = answer.result()
    if not output:
        raise RuntimeError(f"HiGHS gave no answer. {complaints.decode(errors='replace')}")
    return pickle.loads(output)
