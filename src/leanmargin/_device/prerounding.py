"""Rounding a model during its fit, so that the model saved is the one that a chip runs."""

from dataclasses import replace

from leanmargin._data.arrays import Array
from leanmargin._device.centres import CentreTables
from leanmargin._device.curved_projection import round_projection
from leanmargin._device.kernel_sum import to_vectors
from leanmargin._device.linear import to_linear
from leanmargin._device.rounding import WeightedSum
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine, KernelSum
from leanmargin._model.softmax_centres import SoftmaxCentres


def round_last_stage(predictor: Predictor, features: Array, bits: int = 8) -> Predictor:
    """Round a linear or kernel model while the rows that its last stage reads are at hand.

    An export in int8 or fixed point then changes nothing more.
    """
    *before, stage = predictor.stages
    assert isinstance(stage, Affine | KernelSum)
    if not stage.weights.any():
        return predictor
    earlier = tuple(before)
    exact: WeightedSum
    if isinstance(stage, Affine):
        exact = to_linear(stage, earlier, predictor.deployment)
    else:
        exact = to_vectors(stage, earlier)
    t = (features[:, exact.positions] - exact.origins) * exact.stretches
    return replace(predictor, stages=(*before, exact.rounded(t, bits, bits).restored(stage)))


def round_projected(predictor: Predictor, bits: int = 8) -> Predictor:
    """Round softmax centres, and the projection that feeds them.

    An export in int8 or fixed point then changes nothing more.
    """
    *before, front, last = predictor.stages
    assert isinstance(front, Affine | CurvedProjection)
    assert isinstance(last, SoftmaxCentres)
    if isinstance(front, Affine):
        front = round_projection(CurvedProjection.straight(front), tuple(before), bits).linear
    else:
        front = round_projection(front, tuple(before), bits)
    return replace(predictor, stages=(*before, front, CentreTables.of(last, bits).restored()))
