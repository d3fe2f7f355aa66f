"""Choosing training rows as new vectors, greedily, by what the model still gets wrong."""

import numpy as np

from leanmargin._data.arrays import Array


def pick_columns(held: Array, candidates: Array, residuals: Array, count: int) -> Array:
    """Return up to `count` candidates that best explain the residuals, beyond what is held.

    All three arrays have one row for each vector, candidate or problem, and one column for each
    training row. This is orthogonal least squares, run on the candidates' Gram matrix.
    """
    candidates = candidates.astype(np.float64)
    held = np.vstack([np.ones((1, held.shape[1])), held])
    gram = held @ held.T
    gram[np.diag_indices_from(gram)] *= 1 + 1e-8
    gram[np.diag_indices_from(gram)] += 1e-12
    lengths = np.einsum("ij,ij->i", candidates, candidates)
    fresh = candidates - np.linalg.solve(gram, held @ candidates.T).T @ held
    overlaps, pulls = fresh @ fresh.T, fresh @ residuals.T
    left = overlaps.diagonal().copy()
    # A column that is nearly spanned already would need a large weight, which the L1 term forbids.
    damping = 1e-3 * lengths.mean() + 1e-30
    factors = np.zeros((count, len(candidates)))
    chosen: list[int] = []
    while len(chosen) < count:
        gains = np.einsum("ij,ij->i", pulls, pulls) / (np.abs(left) + damping)
        gains[chosen] = -1
        best = int(np.argmax(gains))
        if gains[best] < 0:
            break
        done, length = factors[: len(chosen)], np.sqrt(abs(left[best]) + 1e-6 * damping)
        factor = factors[len(chosen)] = (overlaps[best] - done[:, best] @ done) / length
        pulls = pulls - np.outer(factor, pulls[best] / length)
        left -= factor**2
        chosen.append(best)
    return np.array(chosen, dtype=np.intp)
