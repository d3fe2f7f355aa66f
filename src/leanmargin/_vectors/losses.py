"""The smooth losses that vectors are placed by, each as its downward slope in the scores.

Scores are F x P x rows and targets P x rows.
"""

from collections.abc import Callable

import numpy as np

from leanmargin._data.arrays import Array

Loss = Callable[[Array, Array], Array]

ROUNDING = 0.5  # the hinge is quadratic for margins within this of 1
HUBER_WIDTH = 2.0  # in units of the noise, which is a little over the median error
LEAST_NOISE = 0.02  # of the target's deviation, so that exact data cannot silence the priors


def rounded_hinge(scores: Array, signs: Array) -> Array:
    slopes = signs * scores
    slopes *= -0.5 / ROUNDING
    slopes += 0.5 + 0.5 / ROUNDING
    slopes.clip(0, 1, out=slopes)
    slopes *= signs
    return np.asarray(slopes)


def emphasised_hinge(emphasis: Array, scores: Array, signs: Array) -> Array:
    """The rounded hinge, with P x 2 factors on each problem's negative and positive rows."""
    slopes = rounded_hinge(scores, signs)
    slopes *= np.where(signs > 0, emphasis[:, 1:], emphasis[:, :1])
    return slopes


def relative_huber(scores: Array, targets: Array) -> Array:
    """Errors count in units of the noise, so that precise data outweigh the priors sooner."""
    errors = targets - scores
    middle = errors.shape[2] // 2
    noise = 1.2 * np.partition(np.abs(errors), middle)[:, :, middle, None] + LEAST_NOISE
    return np.asarray((errors / (HUBER_WIDTH * noise)).clip(-1, 1) / noise)
