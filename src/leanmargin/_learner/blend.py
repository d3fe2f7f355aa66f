"""The head of a regressor: centres that carry values, beside a skip."""

from dataclasses import dataclass

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._learner.network import Examples, HeadLayer, Inputs, Parameters
from leanmargin._learner.prototypes import LEAST_LOGIT
from leanmargin._model.predictor import Stage
from leanmargin._model.softmax_centres import SoftmaxCentres

VECTOR_RATE, VALUE_RATE = 0.036, 0.03
FIRST_VALUE = 0.3  # the deviation of the values at the start


@dataclass(frozen=True)
class Blend(HeadLayer):
    """The output is "values" @ softmax("vectors" @ z + "biases") + skip.

    The input is z and then the skip, which has a number for each target. The parameters are
    F x P x B, F x B x d and F x B x 1.

    Attributes:
        decay: Twice the cost of a squared entry of the vectors or values. Without it they would
            grow while the projection shrinks, and so escape its penalty.
    """

    size: int
    decay: float

    batch_rows = 256

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        rng, n_targets = np.random.default_rng(1), len(examples.targets)
        dimension = inputs(slice(1)).shape[2] - n_targets
        values = FIRST_VALUE * rng.standard_normal((1, n_targets, self.size), np.float32)
        means = examples.costs @ examples.targets.T / examples.costs.sum(axis=1, keepdims=True)
        return {
            "vectors": rng.standard_normal((1, self.size, dimension), np.float32),
            "biases": np.zeros((1, self.size, 1), np.float32),
            "values": values - values.mean(axis=2, keepdims=True) + means[:, :, None],
        }

    def rates(self, parameters: Parameters, x: Array) -> Parameters:
        rates = {"vectors": VECTOR_RATE, "biases": VECTOR_RATE, "values": VALUE_RATE}
        return {name: np.array(rate) for name, rate in rates.items()}

    def forward(
        self, parameters: Parameters, x: Array, noise: Array | None
    ) -> tuple[Array, tuple[Array, ...]]:
        dimension = parameters["vectors"].shape[2]
        z, skip = x.mT[:, :dimension], x.mT[:, dimension:]
        shares = parameters["vectors"] @ z
        shares += parameters["biases"]
        shares -= shares.max(axis=1, keepdims=True)
        np.exp(shares.clip(LEAST_LOGIT, np.float32(0), out=shares), out=shares)
        shares /= shares.sum(axis=1, keepdims=True)
        blended = parameters["values"] @ shares
        return blended + skip, (z, shares, blended)

    def backward(
        self, parameters: Parameters, cache: tuple[Array, ...], grad_output: Array, to_input: bool
    ) -> tuple[Parameters, Array | None]:
        (z, shares, blended), values = cache, parameters["values"]
        if values.shape[1] == 1:  # NumPy's matmul is slow when the inner dimension is one
            grad_logits = (values.mT - blended) * grad_output
        else:
            grad_logits = values.mT @ grad_output
            grad_logits -= (blended * grad_output).sum(axis=1, keepdims=True)
        grad_logits *= shares
        found = {
            "vectors": grad_logits @ z.mT,
            "biases": grad_logits.sum(axis=2, keepdims=True),
            "values": grad_output @ shares.mT,
        }
        grad_z = parameters["vectors"].mT @ grad_logits
        return found, np.concatenate([grad_z, grad_output], axis=1).mT if to_input else None

    def penalty_gradients(self, parameters: Parameters) -> Parameters:
        return {name: self.decay * parameters[name] for name in ("vectors", "values")}

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        vectors = parameters["vectors"] / 2
        log_weights = parameters["biases"][:, 0] + np.square(vectors).sum(axis=1)
        return [SoftmaxCentres(vectors, log_weights, parameters["values"])]
