"""The columns that a quantised model may read, in their own units."""

from dataclasses import dataclass, replace

import numpy as np

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.blocks import stack_blocks
from leanmargin._fit.outliers import most_separating
from leanmargin._fit.sample import Sample
from leanmargin._fit.training_set import TrainingSet
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.quantisation import IntegerInputs
from leanmargin._model.encoding import Feature, Reading
from leanmargin._model.kernels import column_moments

MOST_COLUMNS = 1024  # the first projection takes the cube of this
DESCRIBING_ROWS = 4000
SKEW = 1.0  # that of an exponential distribution is 2
ALIKE = 3.0  # spreads within this ratio share a scale, which saves storing one for each


@dataclass(frozen=True)
class Units:
    """The way back from a task's features, which are (value - center) * factor."""

    centers: Array
    factors: Array

    @classmethod
    def of(cls, training: TrainingSet) -> "Units":
        if training.encoding is None:
            return cls(np.zeros(training.task.X.shape[1]), np.ones(training.task.X.shape[1]))
        return cls(training.encoding.arrays["center"], training.encoding.arrays["factor"])

    def undone(self, training: TrainingSet) -> TrainingSet:
        """Return the training set with an encoding that neither scales nor clips."""
        if (encoding := training.encoding) is None:
            return training
        features = tuple(
            replace(feature, center=0.0, factor=1.0, low=-np.inf, high=np.inf)
            for feature in encoding.features
        )
        if not training.has_gaps:
            features = tuple(map(_with_coarse_fill, features, self.factors))
        encoding = replace(encoding, features=features)
        training = replace(training, stages=(encoding,), table=None)
        return training.changed(X=encoding.apply(training.raw_rows))

    def values(self, X: Matrix, columns: Array | slice) -> Array:
        factors = self.factors[columns]
        values = dense(X[:, columns]) / factors + self.centers[columns]
        # Rounding must not turn a zero into a small number, which a curve would take for its knee.
        values[(-1e-5 / factors < values) & (values < 1e-5 / factors)] = 0
        return np.asarray(values)


def _with_coarse_fill(feature: Feature, factor: float) -> Feature:
    """Where no row had a gap, a fill need only be typical, and a round one takes fewer bits."""
    if feature.reading is not Reading.NUMBER or feature.fill is None:
        return feature
    step = float(2.0 ** np.round(-np.log2(abs(factor))))
    return replace(feature, fill=round(feature.fill / step) * step)


class CandidateColumns:
    """A sample's candidate columns.

    Attributes:
        inputs: How they are read without curves, and with.
        skewed: Which of them a curve would bend.
        share_a_unit: Whether one scale serves for all.
    """

    def __init__(self, sample: Sample, units: Units, needs_curves: bool) -> None:
        self.X, self.units, positions = sample.X, units, _candidates(sample)
        values = units.values(sample.X[:DESCRIBING_ROWS], positions)
        scales = 1 / units.factors[positions]
        self.count, self.share_a_unit = len(positions), scales.max() <= ALIKE * scales.min()
        if self.share_a_unit:
            scales[:] = np.sqrt(values.var(axis=0).mean()) or 1
        centred = values - values.mean(axis=0)
        is_skewed = (centred**2 * centred).mean(axis=0) > SKEW * centred.std(axis=0) ** 3
        is_graded = ((values > 0) & (values < 0.99 * values.max(axis=0))).any(axis=0)
        self.skewed = is_skewed & is_graded & (values.min(axis=0) >= 0)
        if needs_curves and not self.skewed.any():
            self.skewed = is_graded
        if needs_curves and not self.skewed.any():
            raise ValueError(
                "Under a budget, curves are logarithms, and no column has several values above "
                'zero. Leave curves at "auto".'
            )
        self.inputs = [
            IntegerInputs.of(values, positions, scales, self.skewed & c) for c in (False, True)
        ]
        self._centred: dict[bool, Array] = {}

    def centred(self, curves: bool) -> Array:
        inputs = self.inputs[curves]

        def block(rows: slice) -> Array:
            return inputs.centred(self.units.values(self.X[rows], inputs.columns))

        if curves not in self._centred:
            self._centred[curves] = stack_blocks(block, self.X.shape[0], self.count)
        return self._centred[curves]


def _candidates(sample: Sample) -> Array:
    """Return the columns that vary or, of very many, those that best separate the classes."""
    varying = np.flatnonzero(column_moments(sample.X, sample.costs)[1])
    most = min(MOST_COLUMNS, TUNING.automatic_sample_values // len(sample.rows))
    if len(varying) > most:
        return most_separating(sample.X, sample.task.labels, sample.costs, most)
    return varying if len(varying) else np.arange(1)
