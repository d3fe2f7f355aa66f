"""predict --explain: each column's share of a row's score, and the row's nearest vector."""

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._model.landmarks import typical_row, vector_distances, vector_rows
from leanmargin._model.predictor import Predictor
from leanmargin._model.shapley import shapley_values

SHARES_AT_ONCE = 4_000_000
MOST_NAMED = 20


class Reasons:
    """Explains one score of each row: the only one, or else the highest."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor = predictor.without_window()
        self._start = typical_row(predictor)
        self._levels = predictor.scores(self._start[None])[0]
        self._vectors = predictor.encoding.to_frame(vector_rows(predictor))

    def describe_baseline(self) -> str:
        row = self._predictor.encoding.to_frame(self._start[None]).iloc[0]
        cells = [f"{n} = {f'{v:.4g}' if isinstance(v, float) else v}" for n, v in row.items()]
        listed = ", ".join(cells[:MOST_NAMED]) + " and so on" * (len(cells) > MOST_NAMED)
        return f"The baseline is the score of a typical row: {listed}."

    def columns(self, X: Array) -> dict[str, Array]:
        predictor, scores = self._predictor, self._predictor.scores(X)
        top, classes = scores.argmax(axis=1), predictor.head.classes
        step, shares = max(1, SHARES_AT_ONCE // (X.shape[1] * scores.shape[1])), np.empty(X.shape)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            every = shapley_values(predictor.stages, X[rows], self._start)
            shares[rows] = every[np.arange(len(every)), :, top[rows]]

        columns = {}
        if classes is not None:  # the one score of two classes is the second's
            columns["score_of"] = classes[top + (len(self._levels) < len(classes))]
        elif len(self._levels) > 1:
            columns["score_of"] = top + 1
        columns |= {"score": scores.max(axis=1), "baseline": self._levels[top]}
        for entry, own in zip(predictor.encoding.inputs, shares.T, strict=True):
            columns[f"share_{entry.name}"] = own
        if len(self._vectors):
            nearest = vector_distances(predictor, X).argmin(axis=1)
            columns["nearest_vector"] = nearest
            for name, values in self._vectors.items():
                cells = values.astype(object).where(values.notna(), None)
                columns[f"vector_{name}"] = cells.to_numpy()[nearest]
        return columns
