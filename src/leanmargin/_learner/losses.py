"""The smooth losses that vectors are placed by. Training needs only their gradients."""

from dataclasses import dataclass

import numpy as np

from leanmargin._data.arrays import Array

ROUNDING = 0.5  # the hinge is quadratic for margins within this of 1
HUBER_WIDTH = 2.0  # in units of the noise, which is a little over the median error
LEAST_NOISE = 0.02  # of the target's deviation, so that exact data cannot silence the penalties


@dataclass(frozen=True)
class CrossEntropy:
    """-log(floor + the probability of the row's class).

    Attributes:
        floor: The label-noise floor. A row whose class is far less likely has no gradient.
    """

    floor: float

    def gradient(self, output: Array, targets: Array) -> Array:
        is_own = np.arange(output.shape[1])[:, None] == targets
        return np.asarray(is_own / (-self.floor - output))


@dataclass(frozen=True)
class SmoothHinge:
    """The hinge on targets of 1 and -1, with its corner rounded.

    Attributes:
        emphasis: P x 2 factors on each problem's negative and positive rows, if they differ.
    """

    emphasis: Array | None = None

    def gradient(self, output: Array, targets: Array) -> Array:
        gradient: Array = targets * output
        gradient *= 0.5 / ROUNDING
        gradient -= 0.5 + 0.5 / ROUNDING
        gradient.clip(-1.0, 0.0, out=gradient)
        gradient *= targets
        if self.emphasis is not None:
            gradient *= np.where(targets > 0, self.emphasis[:, 1:], self.emphasis[:, :1])
        return gradient


@dataclass(frozen=True)
class LabelSmoothing:
    """The cross-entropy of a label of which `share` is spread evenly over all the classes."""

    loss: CrossEntropy
    share: float

    def gradient(self, output: Array, targets: Array) -> Array:
        spread = self.share / output.shape[1] / output
        return np.asarray((1 - self.share) * self.loss.gradient(output, targets) - spread)


@dataclass(frozen=True)
class RelativeHuber:
    """Huber's loss in units of the batch's noise, so that precise data outweigh the penalties."""

    def gradient(self, output: Array, targets: Array) -> Array:
        errors = output - targets
        middle = errors.shape[2] // 2
        noise = 1.2 * np.partition(np.abs(errors), middle)[:, :, middle, None] + LEAST_NOISE
        return np.asarray((errors / (HUBER_WIDTH * noise)).clip(-1, 1) / noise)


@dataclass(frozen=True)
class SquaredError:
    """Half the squared error, whose best prediction is the mean."""

    def gradient(self, output: Array, targets: Array) -> Array:
        return np.asarray(output - targets)
