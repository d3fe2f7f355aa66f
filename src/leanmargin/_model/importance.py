"""Which columns a model's scores respond to."""

import numpy as np

from leanmargin._data.arrays import Array, Matrix, row_width
from leanmargin._data.blocks import row_blocks
from leanmargin._model.additive import additive
from leanmargin._model.kernels import column_moments
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine

FEWEST_PAIRS, MOST_PAIRS = 16, 1024  # the most leave an error of about 3% of an importance
PAIRS_FOR_A_ROW = 2  # with more, the error is that of the rows themselves
WORK = 4e6  # kernel values, which take some hundredths of a second


def importances(predictor: Predictor, X: Matrix, weights: Array) -> Array:
    """Return each column's share of how far scores move when it takes another row's value.

    X holds raw rows. The move is a root mean square. A column of categories moves as a whole, so
    it gains nothing from having many.
    """
    first, *others = predictor.stages
    if isinstance(first, Affine) and not others:  # the same measure, in closed form
        effects = np.sqrt(column_moments(X, weights)[1]) * np.abs(first.weights).sum(axis=0)
    else:
        effects = _sampled(predictor, X, weights)
    return np.asarray(effects / (effects.sum() or 1.0))


def _sampled(predictor: Predictor, X: Matrix, weights: Array) -> Array:
    form = additive(predictor.stages, X.shape[1])
    width = form.totals(form.features(X[:1])).shape[1]
    width = max(width, *(len(getattr(stage, "vectors", ())) for stage in predictor.stages))
    work = max(1, width * row_width(X))
    count = int(np.clip(min(WORK / work, PAIRS_FOR_A_ROW * len(weights)), FEWEST_PAIRS, MOST_PAIRS))
    pairs = np.random.default_rng(0).choice(len(weights), (2, count), p=weights / weights.sum())
    squares = np.zeros((X.shape[1], predictor.scores(X[:1]).shape[1]))
    for block in np.array_split(pairs, min(count, len(row_blocks(count * work, 1))), axis=1):
        own, other = (form.features(X[rows]) for rows in block)
        rows, columns, steps = form.changes(own, other)
        if len(rows):
            totals = form.totals(own)
            moves = form.finish(totals[rows] + steps) - form.finish(totals)[rows]
            np.add.at(squares, columns, np.square(moves))
    return np.asarray(np.sqrt(squares).sum(axis=1))
