"""What a fit tells its user: progress, and warnings that name a remedy."""

import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from leanmargin._data.arrays import Array
from leanmargin._fit.task import Fit, Task
from leanmargin._fit.training import Training
from leanmargin._lp import Status
from leanmargin._model.kernels import Radial

PROGRESS_SECONDS = 0.5  # between lines: about as fast as they can be read
SWAMPING = 1000
"""A column swamps the others when its variance is this many times that of all the rest."""

_REMEDIES = {
    Status.ITERATION_LIMIT: "The solver ran out of steps. Raise max_iter, or loosen tol.",
    Status.STALLED: "Rounding stalled the solver. Standardise X, lower C, or loosen tol.",
    Status.ILL_CONDITIONED: (
        "The kernel or the columns are too ill-conditioned to certify a solution without an L1 "
        "term. Set alpha above 0."
    ),
}


def progress_printer(verbose: bool) -> Callable[[str], None]:
    """Return a function that prints the first message, then at most two a second."""
    started, due = time.monotonic(), 0.0

    def report(message: str) -> None:
        nonlocal due
        elapsed = time.monotonic() - started
        if verbose and elapsed >= due:
            due = elapsed + PROGRESS_SECONDS
            print(f"[leanmargin {elapsed:5.1f} s] {message}", file=sys.stderr, flush=True)

    return report


def warn_if_unconverged(fit: Fit) -> None:
    if not fit.solutions:
        return
    worst = max(fit.solutions, key=lambda found: (found.status is not Status.OPTIMAL, found.gap))
    if worst.status is not Status.OPTIMAL:
        message = f"The fit stopped with a relative gap of {worst.gap:.2g} left. "
        warnings.warn(message + _REMEDIES[worst.status], ConvergenceWarning, stacklevel=3)


def warn_if_memorised(fit: Fit, task: Task) -> None:
    """With a full-rank kernel and no L1 term, any labels at all reach h = 1 without an error."""
    n_vectors, n_rows = fit.model.weights.shape[1], len(task.labels)
    if task.alpha == 0 and n_vectors >= 0.5 * n_rows and min(s.h for s in fit.solutions) < 1.01:
        warnings.warn(
            f"The model memorises the training rows: it keeps {n_vectors} of {n_rows} as vectors "
            "and reaches h = 1, as it would on random labels. Set alpha above 0.",
            stacklevel=3,
        )


def warn_if_masked(fit: Fit, classes: Array) -> None:
    """A hinge gives w = 0 to a class that outnumbers the rest in no half-space."""
    constant = ~fit.model.weights.any(axis=1)
    if constant.sum() > 1:
        warnings.warn(
            f"No hyperplane sets the classes {classes[constant].tolist()} apart from the rest, so "
            'their scores are constant and only one of them is ever predicted. Use kernel="rbf", '
            "or wrap the classifier in OneVsOneClassifier.",
            stacklevel=3,
        )


def warn_if_swamped(training: Training, names: Array | None) -> None:
    if not isinstance(training.kernel, Radial) or (variances := training.variances) is None:
        return
    widest = int(np.argmax(variances))
    rest = np.delete(variances, widest).sum()
    if rest > 0 and variances[widest] > SWAMPING * rest:
        warnings.warn(
            f"Column {widest if names is None else repr(str(names[widest]))} varies so much more "
            "than the others that the kernel sees little else. Put a StandardScaler first.",
            stacklevel=3,
        )
