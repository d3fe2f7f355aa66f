"""The first-order solver on large problems: time against PDLP, and memory on wide sparse data."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np
from joblib import cpu_count
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from benchmarks.harness import timed
from leanmargin import MCMClassifier
from leanmargin._lp import Settings, solve
from leanmargin._lp.problem import Problem
from tests.programs import overlapping

TARGET = 1e-4
PDLP_FORMS = ("primal", "dual")
PDLP_TOLERANCES = (3e-1, 1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6)
PDLP_SECONDS = 60
WIDE_ROWS, WIDE_COLUMNS, WORDS_PER_ROW = 20_000, 100_000, 60


@cache
def tall() -> tuple[Problem, float]:
    """Return the 16,000 x 50 problem and its optimum."""
    X, y = overlapping(np.random.default_rng(0), 16_000, 50)
    problem = Problem(X, y, np.ones(len(y)))
    return problem, solve(problem, Settings("ipm", tol=1e-8)).objective


def time_ours(method: str) -> dict:
    problem, optimum = tall()
    seconds, found = timed(lambda: solve(problem, Settings(method, tol=TARGET)))
    return {"seconds": seconds, "steps": found.steps, "error": found.objective / optimum - 1}


def loosest_pdlp_tolerance(form: str) -> float:
    """PDLP's own test is stricter than the target needs, so give it the loosest that will do."""
    for tolerance in PDLP_TOLERANCES:
        found = time_pdlp(form, tolerance)
        if found["error"] <= TARGET or found["seconds"] >= PDLP_SECONDS:
            break
    return tolerance


def time_pdlp(form: str, tolerance: float) -> dict:
    """Time the solve alone, and judge the classifier that it returns by its true objective."""
    from ortools.pdlp import solvers_pb2
    from ortools.pdlp.python import pdlp

    problem, optimum = tall()
    program = pdlp.QuadraticProgram()
    for name, value in _linear_program(problem, form).items():
        setattr(program, name, value)
    parameters = solvers_pb2.PrimalDualHybridGradientParams(num_threads=cpu_count())
    criteria = parameters.termination_criteria
    criteria.time_sec_limit = PDLP_SECONDS
    criteria.simple_optimality_criteria.eps_optimal_relative = tolerance
    criteria.simple_optimality_criteria.eps_optimal_absolute = tolerance
    seconds, result = timed(lambda: pdlp.primal_dual_hybrid_gradient(program, parameters))
    z = result.primal_solution if form == "primal" else -result.dual_solution
    n = problem.n_columns
    error = problem.objective(z[:n], z[n]) / optimum - 1
    return {"seconds": seconds, "steps": result.solve_log.iteration_count, "error": error}


def _linear_program(problem: Problem, form: str) -> dict:
    m, n = problem.features.shape
    signed = sparse.csr_array(problem.signs[:, None] * np.c_[problem.features, np.ones(m)])
    ones, zeros, endless = np.ones(m), np.zeros(m), np.full(m, np.inf)
    if form == "primal":  # in (w, b, h, q)
        rows = [[signed, None, sparse.eye_array(m)], [-signed, ones[:, None], None]]
        costs = np.r_[np.zeros(n + 1), 1, problem.costs]
        limits = np.r_[ones, zeros], np.r_[endless, endless]
        bounds = np.r_[np.full(n + 1, -np.inf), 1, zeros], np.full(len(costs), np.inf)
    else:  # in (u, v)
        rows = [[signed.T, -signed.T], [None, ones[None]]]
        costs = np.r_[-ones, ones]
        limits = np.r_[np.zeros(n + 1), -np.inf], np.r_[np.zeros(n + 1), 1]
        bounds = np.r_[zeros, zeros], np.r_[problem.costs, endless]
    return {
        "constraint_matrix": sparse.csc_matrix(sparse.block_array(rows)),
        "objective_vector": costs,
        "constraint_lower_bounds": limits[0],
        "constraint_upper_bounds": limits[1],
        "variable_lower_bounds": bounds[0],
        "variable_upper_bounds": bounds[1],
    }


def documents(n_rows: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Generate tf-idf rows with Zipf's word frequencies. A few hundred words decide the label."""
    rng = np.random.default_rng(0)
    frequencies = 1 / (np.arange(WIDE_COLUMNS) + 10)
    words = rng.choice(WIDE_COLUMNS, n_rows * WORDS_PER_ROW, p=frequencies / frequencies.sum())
    places = np.repeat(np.arange(n_rows), WORDS_PER_ROW), words
    counts = sparse.csr_matrix((np.ones(len(words)), places), shape=(n_rows, WIDE_COLUMNS))
    X = TfidfTransformer().fit_transform(counts)
    scores = X[:, rng.choice(2000, 300, replace=False)] @ rng.normal(size=300)
    scores += 0.2 * scores.std() * rng.normal(size=n_rows)
    return X, scores > np.median(scores)


def fit_wide(name: str) -> dict:
    """Fit in a new process, whose peak memory then counts the interpreter and the data too."""
    with ProcessPoolExecutor(1, mp_context=get_context("forkserver")) as pool:
        return pool.submit(_fit_wide, name).result()


def _fit_wide(name: str) -> dict:
    X, y = documents(WIDE_ROWS + 5000)
    ours = name == "leanmargin"
    model = MCMClassifier("linear", alpha=1.0) if ours else LinearSVC(penalty="l1", random_state=0)
    started = time.perf_counter()
    model.fit(X[:WIDE_ROWS], y[:WIDE_ROWS])
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "seconds": seconds,
        "megabytes": peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
        "gap": float(model.gap_[0]) if ours else None,
        "steps": int(model.n_iter_),
        "weights": int(np.count_nonzero(model.coef_)),
        "accuracy": model.score(X[WIDE_ROWS:], y[WIDE_ROWS:]),
    }
