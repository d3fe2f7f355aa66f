"""One step of training, as a pure function of the parameters, a batch and its noise."""

from typing import NamedTuple

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._learner.network import Examples, Network, Parameters

MOMENTUM, MEMORY = 0.9, 0.99  # runs last a hundred steps or so, too few for the usual 0.999
LEAST_SQUARES = np.float32(1e-10)  # a parameter without a gradient stays where it is
PENALTY_STEPS = 4
"""The penalties' gradient serves this many steps. On few rows it costs a third of a step, and
momentum averages over ten steps anyway."""


class Adam(NamedTuple):
    """The optimiser's state, for the parameters in `names` laid end to end.

    Attributes:
        total: The decaying sum of the gradients.
        squares: That of their squares.
        penalty: The latest gradient of the penalties.
    """

    names: tuple[str, ...]
    rates: Array
    total: Array
    squares: Array
    penalty: Array
    n_steps: int = 0

    @classmethod
    def start(cls, parameters: Parameters, rates: Parameters) -> "Adam":
        flat = _joined([np.full(parameters[name].shape, rates[name]) for name in rates])
        zeros = np.zeros_like(flat)
        return cls(tuple(rates), flat, zeros, zeros, zeros)


def loss_gradients(
    network: Network, parameters: Parameters, batch: Examples, noises: list[Array | None]
) -> Parameters:
    """Return the gradient of the batch's weighted loss."""
    x, visited, has_learned = batch.X, [], False
    for part, noise in zip(network.parts, noises, strict=True):
        x, cache = part.forward(parameters, x, noise)
        visited.append((part, cache, has_learned))
        # A layer with nothing to learn has no cache, and needs no gradient for its own sake.
        has_learned = has_learned or cache is not None
    grad_x = network.loss.gradient(x, batch.targets)
    grad_x *= batch.costs[:, None]

    found: Parameters = {}
    for part, cache, to_input in reversed(visited):
        own, grad_input = part.backward(parameters, cache, grad_x, to_input)
        found |= own
        if grad_input is None:
            break
        grad_x = grad_input
    return found


def penalty_gradients(network: Network, parameters: Parameters) -> Parameters:
    """Return the gradient of all the penalties, by the parameters that have any."""
    found: Parameters = {}
    for part in network.parts:
        for name, gradient in part.penalty_gradients(parameters).items():
            found[name] = found[name] + gradient if name in found else gradient
    return found


def step(
    network: Network,
    parameters: Parameters,
    adam: Adam,
    batch: Examples,
    noises: list[Array | None],
    rate_factor: float,
) -> tuple[Parameters, Adam]:
    """Return the parameters and the optimiser's state after one step of Adam.

    Gradients pass straight through any rounding.
    """
    rounded, penalty, n_steps = network.rounded(parameters), adam.penalty, adam.n_steps + 1
    found = loss_gradients(network, rounded, batch, noises)
    if adam.n_steps % PENALTY_STEPS == 0:
        own = penalty_gradients(network, rounded)
        penalty = _joined([own.get(name, np.zeros(found[name].size)) for name in adam.names])
    gradient = _joined([found[name] for name in adam.names])
    gradient += penalty

    total, squares = MOMENTUM * adam.total, MEMORY * adam.squares
    total += gradient
    squares += gradient * gradient
    update = adam.rates * total
    update /= np.sqrt(squares + LEAST_SQUARES)
    to_mean = (1 - MOMENTUM) / (1 - MOMENTUM**n_steps)
    to_mean_square = (1 - MEMORY) / (1 - MEMORY**n_steps)
    update *= float(rate_factor) * to_mean / to_mean_square**0.5

    moved, start = dict(parameters), 0
    for name in adam.names:
        values = parameters[name]
        moved[name] = values - update[start : start + values.size].reshape(values.shape)
        start += values.size
    for name, grid in network.grids.items():
        moved[name] = grid.clipped(moved[name])
    return moved, Adam(adam.names, adam.rates, total, squares, penalty, n_steps)


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate(arrays, axis=None, dtype=np.float32)
