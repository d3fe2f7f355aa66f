"""The scale of each raw column, for the estimators that take them raw."""

from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array, dense
from leanmargin._data.columns import MAX_MAGNITUDE
from leanmargin._fit.training import Training
from leanmargin._model.encoding import Encoding, Reading
from leanmargin._model.kernels import column_moments

LEAST_SHARING_COLUMNS = 30  # fewer can have like ranges by chance
ALIKE_RANGES = 0.6  # the share of columns, within a factor of 1.5 of the median range
SHARED_EXTREME = 0.5  # the share of columns that reach the same least or greatest value


def input_stages(encoding: Encoding | None, training: Training) -> list[Encoding]:
    """Return the stage that scales a training's raw rows. Sparse ones are taken as they are."""
    return [] if encoding is None else [standardised(encoding, training.sample.X, training.counts)]


def standardised(encoding: Encoding, rows: Array, weights: Array) -> Encoding:
    """Return the encoding with its numbers centred and scaled, and a gap filled by the median.

    Indicators keep their scale, which a rare category would blow up. Columns in one unit, such as
    pixels or a spectrum, share a scale, or the nearly constant ones would be mostly noise.
    """
    features = list(encoding.features)
    which = [i for i, feature in enumerate(features) if feature.reading is Reading.NUMBER]
    columns = [features[i].column for i in which]
    values = rows if columns == list(range(rows.shape[1])) else rows[:, columns]
    fills = np.full(len(which), np.nan)
    for j in np.flatnonzero(np.isnan(values.sum(axis=0))):
        known = ~np.isnan(values[:, j])
        fills[j] = _median(values[known, j], weights[known]) if known.any() else 0.0
    if not np.isnan(fills).all():
        values = np.where(np.isnan(values), fills, values)
    lows, highs = dense(values.min(axis=0)), dense(values.max(axis=0))
    if (largest := np.maximum(highs, -lows).max(initial=0)) > MAX_MAGNITUDE:
        raise ValueError(f"X holds {largest:g}, which is too large. If it marks a gap, use NaN.")
    means, variances = column_moments(values, weights)
    is_indicator = (lows == 0) & (highs == 1)
    is_indicator[is_indicator] = ~(values[:, is_indicator] % 1).any(axis=0)
    measured = ~is_indicator & (variances > 0)
    if _share_a_unit(lows[measured], highs[measured]):
        variances = np.full(len(variances), variances[measured].mean())
    factors = np.where(measured, variances, 1.0) ** -0.5
    centers, fills = np.where(is_indicator, 0.0, means), np.where(np.isnan(fills), means, fills)
    for i, center, factor, fill in zip(
        which, centers.tolist(), factors.tolist(), fills.tolist(), strict=True
    ):
        features[i] = replace(features[i], center=center, factor=factor, fill=fill, is_scaled=True)
    return replace(encoding, features=tuple(features))


def _median(values: Array, weights: Array) -> float:
    # Just off a half, so that rounding in the sums of weights cannot change the answer.
    return float(np.quantile(values, 0.50001, weights=weights, method="inverted_cdf"))


def _share_a_unit(lows: Array, highs: Array) -> bool:
    """Pixels reach the same limits, and neighbouring bands of a spectrum have like ranges."""
    if len(lows) < LEAST_SHARING_COLUMNS:
        return False
    ranges = np.log(highs - lows)
    alike = np.mean(np.abs(ranges - np.median(ranges)) < np.log(1.5)) >= ALIKE_RANGES
    limited = max(np.unique(ends, return_counts=True)[1].max() for ends in (lows, highs))
    smooth = np.abs(np.diff(ranges)).mean() < 0.2 * ranges.std()
    return bool((alike and limited >= SHARED_EXTREME * len(lows)) or smooth)
