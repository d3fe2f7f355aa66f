"""A network, its parameters and its examples, and the loop that trains them."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.blocks import row_blocks
from leanmargin._learner.network import Examples, Network, Parameters
from leanmargin._learner.step import Adam, step
from leanmargin._model.predictor import Stage

WARM_UP_STEPS = 8  # Adam's first steps are all full-sized, and would shake a warm start
SCALING_ROWS = 256  # enough to measure the spread that a learning rate follows
EPOCHS = 8  # drawn ahead of a run, which then takes its batches from them in turn


@dataclass(frozen=True)
class Learner:
    """F fold models of one network. They differ in the rows that their costs leave out."""

    network: Network
    parameters: Parameters
    examples: Examples

    @classmethod
    def started(cls, network: Network, examples: Examples) -> Self:
        """Initialise each layer on the output of those before it."""
        learner = cls(network, {}, examples)
        for depth, part in enumerate(network.parts):
            for name, values in part.init(partial(learner.inputs, depth=depth), examples).items():
                shape = (learner.n_folds, *values.shape[1:])
                learner.parameters[name] = np.broadcast_to(values, shape).astype(values.dtype)
        return learner

    @property
    def n_folds(self) -> int:
        return len(self.examples.costs)

    def inputs(self, rows: Array | slice, depth: int | None = None) -> Matrix:
        """Return what a layer reads of these rows: by default, the head."""
        depth = len(self.network.layers) if depth is None else depth
        return self.network.inputs_of(depth, self.parameters, self.examples.rows(rows))

    def scores(self, rows: Array) -> Array:
        """Return the F x P x rows scores."""
        head, width = self.network.head, max(self.parameters["vectors"].shape[1:])
        outputs = [
            head.forward(self.parameters, self.inputs(rows[block]), None)[0]
            for block in row_blocks(len(rows), self.n_folds * width)
        ]
        return head.scores(np.concatenate(outputs, axis=2))

    def of_fold(self, fold: int) -> Parameters:
        return {name: values[fold : fold + 1] for name, values in self.parameters.items()}

    def stages(self, fold: int = 0) -> list[Stage]:
        """Return a fold's model as stages, which read what the examples hold."""
        parameters = {name: dense(values[fold]) for name, values in self.parameters.items()}
        stages: list[Stage] = []
        for part in reversed(self.network.parts):
            stages = part.freeze(parameters, stages)
        return stages

    def with_frozen_layers(self) -> Self:
        """Return a learner that trains the head alone, on each fold's own inputs to it."""
        examples = replace(self.examples, X=self.inputs(slice(None)))
        return replace(self, network=replace(self.network, layers=()), examples=examples)

    def trained(
        self,
        n_steps: int,
        rng: np.random.Generator,
        rate_factor: float = 1.0,
        deadline: float = math.inf,
        after_step: Callable[[Parameters, float], Parameters] | None = None,
    ) -> Self:
        """Run Adam with a rate that ramps up and then falls to zero, so that it ends at rest.

        If the steps would pass the deadline, which is by `time.monotonic`, the schedule follows
        the clock instead. `after_step` may change the parameters, given the share that is done.
        """
        network, parameters, parts = self.network, self.parameters, self.network.parts
        rates: Parameters = {}
        for depth, part in enumerate(parts):
            rates |= part.rates(parameters, self.inputs(slice(SCALING_ROWS), depth))
        adam, started = Adam.start(parameters, rates), time.monotonic()
        for count, batch in enumerate(self._batches(n_steps, rng)):
            now = time.monotonic()
            if now >= deadline:
                break
            done = max(count / n_steps, (now - started) / (deadline - started))
            schedule = min(1, (count + 1) / WARM_UP_STEPS, 2 * (1 - done))
            noises = [part.draw_noise(rng, batch.costs.shape[1]) for part in parts]
            parameters, adam = step(
                network, parameters, adam, batch, noises, rate_factor * schedule
            )
            if after_step is not None:
                parameters = after_step(parameters, done)
        return replace(self, parameters=parameters)

    def _batches(self, n_steps: int, rng: np.random.Generator) -> Iterator[Examples]:
        """Draw rows in proportion to their costs, and weigh them to stand for all the rows."""
        examples, size = self.examples, self.network.batch_rows or self.network.head.batch_rows
        if examples.costs.shape[1] <= size:
            yield from (examples for _ in range(n_steps))
            return
        probabilities = examples.costs.max(axis=0).astype(np.float64)
        probabilities /= probabilities.sum()
        # Evenly spaced draws, shuffled, take each row as often as it is due, give or take one.
        epoch_rows, bounds = (
            max(size, int(np.count_nonzero(probabilities))),
            np.cumsum(probabilities)[:-1],
        )
        epochs = []
        for _ in range(min(EPOCHS, 1 + n_steps * size // epoch_rows)):
            marks = (np.arange(epoch_rows) + rng.random()) / epoch_rows
            epochs.append(rng.permutation(np.searchsorted(bounds, marks)))
        drawn = np.concatenate(epochs)[: n_steps * (size + 1)]
        costs = examples.costs.take(drawn, axis=1) / (size * probabilities[drawn]).astype(
            np.float32
        )
        targets = examples.targets.take(drawn, axis=-1)
        for count in range(n_steps):
            start = count * (size + 1) % (len(drawn) - size + 1)
            some = slice(start, start + size)
            yield Examples(examples.rows(drawn[some]), targets[..., some], costs[:, some])
