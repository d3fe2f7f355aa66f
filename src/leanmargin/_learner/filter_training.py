"""Training a network that starts with augmentation, filters and batch normalisation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import dense
from leanmargin._learner.filters import ROUNDED_WEIGHT_RATE, BatchNorm, Filters
from leanmargin._learner.learner import Learner
from leanmargin._learner.network import Parameters
from leanmargin._learner.quantisation import SPREAD, IntegerInputs, Quantiser
from leanmargin._model.mixture import Mixture
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.window import Window

RATE_FACTOR = 2.0  # on the learning rates; twice this, or half, lost two points on words
MEASURED_ROWS, MEASURED_VALUES = 512, 2**21


def trained_and_measured(
    learner: Learner, n_steps: int, deadline: float, on_step: Callable[[], None] = lambda: None
) -> Learner:
    """Train one fold model, and then measure on varied windows what predictions normalise by."""
    augmentation, filters, norm = learner.network.layers[:3]
    assert isinstance(filters, Filters)
    assert isinstance(norm, BatchNorm)
    is_rounded = bool(learner.network.grids)

    def held_to_grids(parameters: Parameters, done: float) -> Parameters:
        on_step()
        return filters.respread(parameters) if is_rounded else parameters

    rng = np.random.default_rng([filters.seed, n_steps])
    learner = learner.trained(n_steps, rng, RATE_FACTOR, deadline, held_to_grids)
    X, costs = learner.examples.X, dense(learner.examples.costs[0])
    count = min(MEASURED_ROWS, MEASURED_VALUES // X.shape[1])
    rows = X[rng.choice(len(costs), count, p=costs / costs.sum())]
    x = augmentation.forward({}, rows, augmentation.draw_noise(rng, count))[0]
    parameters = learner.network.rounded(learner.parameters)
    measured = filters.measured(parameters, x)
    measured |= norm.measured(parameters, filters.forward(parameters | measured, x, None)[0])
    return replace(learner, parameters=learner.parameters | measured)


def with_rounded_filters(
    learner: Learner, n_steps: int, deadline: float, on_step: Callable[[], None]
) -> tuple[Window, Learner]:
    """Train on with the filters' rounding in the loop. Return them in their window too."""
    augmentation, filters, *others = learner.network.layers
    assert isinstance(filters, Filters)
    filters = replace(filters, weight_rate=ROUNDED_WEIGHT_RATE)
    grids = {**learner.network.grids, **filters.grids}
    network = replace(learner.network, layers=[augmentation, filters, *others], grids=grids)
    learner = Learner(network, filters.respread(learner.parameters), learner.examples)
    learner = trained_and_measured(learner, n_steps, deadline, on_step)
    parameters = {name: dense(values[0]) for name, values in learner.parameters.items()}
    [window] = filters.freeze(parameters, [])
    assert isinstance(window, Window)
    return window, learner


def in_few_bits(
    learner: Learner,
    weight_bits: int,
    vector_bits: int,
    n_steps: int,
    deadline: float,
    on_step: Callable[[], None],
) -> tuple[Window, QuantisedPrototypes, Mixture]:
    """Train on with the prototypes rounded too, and with features scaled by powers of two.

    Return the window with its filters, the stage without biases, and its vectors' exact weights.
    """
    (augmentation, filters, _, *others), parameters = learner.network.layers, learner.parameters
    means, scales = (dense(parameters[f"feature_{name}"][0, 0]) for name in ("means", "scales"))
    columns = np.arange(len(means))
    inputs = IntegerInputs.of(means[None], columns, scales, columns < 0)
    shifted_scales = SPREAD / 2.0**inputs.shifts
    matrix = parameters["matrix"] * (shifted_scales / scales).astype(np.float32)
    layers = [augmentation, filters, BatchNorm(shifted_scales), *others]
    learner = Learner(
        replace(learner.network, layers=layers), parameters | {"matrix": matrix}, learner.examples
    )
    quantiser = Quantiser.of(learner, weight_bits, vector_bits)
    window, learner = with_rounded_filters(quantiser.applied(learner), n_steps, deadline, on_step)
    means = dense(learner.parameters["feature_means"][0, 0]) * 2.0**inputs.shifts - inputs.origins
    return window, *quantiser.frozen(learner, 0, replace(inputs, means=means))
