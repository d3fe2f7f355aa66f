"""A model with a budget of vectors."""

import numpy as np

from leanmargin.kernels import Kernel
from leanmargin.solvers import Settings
from leanmargin.task import Fit, Task
from leanmargin.vectors.seeding import pick_columns


def fit_learned(
    task: Task,
    kernel: Kernel,
    budget: int | None,
    learn_widths: bool,
    rng: np.random.Generator,
    settings: Settings,
) -> Fit:
    """Pick the vectors greedily among the training rows, and solve for their weights."""
    sample = rng.permutation(len(task.labels))[:2000]
    candidates = kernel(task.X[sample], task.X[sample[:200]]).T
    residuals = task.signs[:, sample] * task.weights[sample]
    rows = sample[pick_columns(candidates[:0], candidates, residuals, budget or 16)]
    solutions = task.solve_on(kernel(task.X, task.X[rows]), settings)
    return Fit.on_vectors(solutions, kernel, task.X[rows], rows)
