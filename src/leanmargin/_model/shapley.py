"""Each column's share of the change in the scores from a baseline row to another row."""

from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
from scipy.special import comb

from leanmargin._data.arrays import Array, dense
from leanmargin._model.additive import Additive, additive
from leanmargin._model.predictor import Stage
from leanmargin._model.scoring import Affine

MOST_EXACT = 11  # columns that differ; their subsets are as many as the scores that sampling takes
FEWEST_ORDERS = 8


def shapley_values(stages: tuple[Stage, ...], rows: Array, baseline: Array) -> Array:
    """Return rows x columns x scores: what a column adds, averaged over the orders of change.

    A column that equals the baseline's adds nothing, and costs nothing.
    """
    form = additive(stages, len(baseline))
    origin = dense(form.features(baseline[None]))
    start = form.totals(origin)
    before = form.finish(start)
    shares = np.zeros((*rows.shape, before.shape[1]))
    is_linear = isinstance(stages[len(form.front)], Affine) and not form.back
    for block in _blocks(len(rows), origin.size * start.size):
        features = dense(form.features(rows[block]))
        owners, columns, steps = form.changes(np.broadcast_to(origin, features.shape), features)
        if is_linear:
            shares[block][owners, columns] = steps
            continue
        for first, end in pairwise([*np.unique(owners, return_index=True)[1], len(owners)]):
            share = _exact if end - first <= MOST_EXACT else _sampled
            shares[block][owners[first], columns[first:end]] = share(form, start, steps[first:end])
    return shares


def _blocks(n_rows: int, width: int) -> list[slice]:
    count = max(1, 2**20 // max(1, width))
    return [slice(first, first + count) for first in range(0, n_rows, count)]


def _exact(form: Additive, start: Array, steps: Array) -> Array:
    members, weights = _subsets(len(steps))
    return np.asarray(weights @ form.finish(start + members @ steps))


def _sampled(form: Additive, start: Array, steps: Array) -> Array:
    """Every order's shares add up to the whole change, and so does their mean."""
    orders, before = _orders(len(steps)), form.finish(start)
    shares = np.zeros((len(steps), before.shape[1]))
    for some in np.array_split(orders, min(len(orders), 1 + len(orders) * steps.size // 2**18)):
        totals = steps[some.T].cumsum(axis=0)
        totals += start
        scores = form.finish(totals.reshape(-1, start.size)).reshape(*some.T.shape, -1)
        gains = np.diff(scores, axis=0, prepend=np.broadcast_to(before, scores[:1].shape))
        shares += gains[some.argsort(axis=1).T, np.arange(len(some))].sum(axis=1)
    return shares / len(orders)


@cache
def _subsets(count: int) -> tuple[Array, Array]:
    """Return which columns each subset holds, and its score's weight in each column's share."""
    members = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    others = members.sum(axis=1)[:, None] - members
    return members * 1.0, ((2 * members - 1) / count / comb(count - 1, others)).T


@lru_cache(maxsize=64)
def _orders(count: int) -> Array:
    """Each order comes with its reverse, which makes the effects of pairs of columns exact."""
    pairs = max(FEWEST_ORDERS, 2**MOST_EXACT // count) // 2
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(count), (pairs, 1)), axis=1)
    return np.vstack([orders, orders[:, ::-1]])
