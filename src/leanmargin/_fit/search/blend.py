"""The automatic regressor's space: a linear model, or softmax centres behind a projection."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from leanmargin._data.arrays import Array, dense
from leanmargin._fit.blend_stages import Front, among_rows, sensitivity, with_trends
from leanmargin._fit.clock import Clock
from leanmargin._fit.fitted import Fitted, HeldOut
from leanmargin._fit.programs.blend import solve_blend
from leanmargin._fit.pruning import Pruning
from leanmargin._fit.regression import tame_targets
from leanmargin._fit.search.context import Architecture, Context, sparse_layers
from leanmargin._fit.search.driver import Move, Search, Space, Trial
from leanmargin._fit.search.linear import LinearCandidate
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.blend import Blend
from leanmargin._learner.coordinates import Coordinates
from leanmargin._learner.learner import Learner
from leanmargin._learner.losses import SquaredError
from leanmargin._learner.network import Examples, Network, Parameters
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.scoring import Affine
from leanmargin._model.softmax_centres import SoftmaxCentres

MEASURING_ROWS = 2000


class BlendSpace(Space):
    """Its context comes from `programs.posed`, so the targets are standardised."""

    def __init__(self, context: Context, clock: Clock) -> None:
        super().__init__(context, clock)
        self.sample, config = context.sample, self.config
        self.n_rows, self.targets = len(self.sample.rows), self.sample.task.targets
        self.is_tame = tame_targets(self.targets.T)
        self.linear = LinearCandidate(context, self.is_tame)
        is_forced = config.most_vectors or config.projection or config.curves or config.noise
        if is_forced and config.n_vectors == 0:
            raise ValueError("With n_vectors=0 the model is linear. Leave its other parts unset.")
        self.may_be_linear = not is_forced
        self.steps = int(np.clip(self.n_rows / 20, *TUNING.blend_steps))
        self.tolerance = float(np.clip(0.4 / len(self.sample.held) ** 0.5, 0.005, 0.05))

    def starts(self) -> list[Architecture]:
        return [Architecture(0)]

    def moves(self) -> list[Move]:
        if self.config.n_vectors == 0:
            return []
        return [
            Move(self._first_blends, repeats=False),
            Move(self._other_decays),
            Move(self._other_sizes),
        ]

    def rank(self, trial: Trial) -> float:
        """Centres must earn their place, and so must curves, each doubling and an odd penalty."""
        architecture = trial.architecture
        if not architecture.size:
            return float(np.log(trial.loss)) if self.may_be_linear else np.inf
        usual = TUNING.usual_decay * self.error(trial)
        departure = abs(np.log(architecture.decay / usual)) / np.log(TUNING.decay_step)
        dues = architecture.curves + np.log2(1 + architecture.size / 8) + min(2, departure) / 2
        # The best of several trials beats a linear model on a few rows by chance alone.
        by_chance = TUNING.lucky_rows / len(self.sample.held)
        return float(np.log(trial.loss) + self.tolerance * dues + by_chance)

    def train(self, architecture: Architecture, search: Search) -> Trial:
        if not architecture.size:
            scores = self.linear.held_out_scores
            return Trial(architecture, scores, self.context.loss(scores))
        costs = self.sample.fold_costs
        learner = self.learner(architecture, self.coordinates(architecture, costs), costs)
        learner = learner.trained(architecture.steps, self.config.rng(), 1.0, self.trial_deadline)
        return self.scored(architecture, learner)

    def scored(self, architecture: Architecture, learner: Learner) -> Trial:
        scores = self.sample.held_out(learner.scores(self.sample.held))
        return Trial(architecture, scores, self.context.loss(scores), learner)

    def refit(self, trial: Trial | None, search: Search) -> Fitted:
        assert trial is not None
        front: Front
        if trial.learner is None and not self.may_be_linear:  # time ran out after the first trial
            trial = search.trial_of(self._first_blends(search)[0])
        if trial.learner is None:
            front, head = self.linear.on_all_rows(), None
        else:
            self.clock.report(0.7, f"training {trial.architecture} on all rows")
            front, head = self.on_all_rows(trial)
        self.clock.report(0.9, "solving the linear program")
        fitted = solve_blend(self.context.training, front, head, self.clock.solver_settings)
        return replace(
            fitted,
            size_curve=search.size_curve(self.context.loss),
            held_out=HeldOut.of(self.sample, self._held_out_scores(trial)),
            noise=trial.architecture.noise,
        )

    def on_all_rows(self, trial: Trial) -> tuple[Front, SoftmaxCentres]:
        assert trial.learner is not None
        architecture, costs = trial.architecture, self.sample.costs[None]
        coordinates = self.coordinates(architecture, costs)
        # Axes that have seen the targets differ between a fold and all rows.
        start = None if self.context.axes_see_targets else trial.learner.of_fold(0)
        learner = self._last_run(self.learner(architecture, coordinates, costs, start), trial)
        front, head = self.frozen(coordinates, learner)
        if isinstance(front, CurvedProjection):
            front = self.pruned(front, head, TUNING.knot_price * self.error(trial))
        return front, head

    def _last_run(self, learner: Learner, trial: Trial) -> Learner:
        """A precise target goes on gaining, where a noisy one would be learned by heart."""
        length = float(np.clip(2 * TUNING.precise_error / trial.loss, 0.5, 2))
        steps = int(np.clip(length * self.n_rows / 10, *TUNING.last_blend_steps))
        deadline = self.clock.deadline(TUNING.training_share)
        return learner.trained(steps, self.config.rng(), min(1, length) ** 2, deadline)

    def _held_out_scores(self, trial: Trial) -> Array:
        """Intervals come from these, so where it is cheap the folds get the last run too."""
        if trial.learner is None or self.n_rows > TUNING.small_rows:
            return trial.scores
        return self.scored(trial.architecture, self._last_run(trial.learner, trial)).scores

    def coordinates(self, architecture: Architecture, costs: Array) -> Coordinates:
        if self.context.is_rotated:
            return self.context.rotation(costs[0])
        return self.context.ramps(architecture.curves)

    def learner(
        self,
        architecture: Architecture,
        coordinates: Coordinates,
        costs: Array,
        parameters: Parameters | None = None,
    ) -> Learner:
        with_skip = replace(architecture, dimension=architecture.dimension + len(self.targets))
        layers = sparse_layers(with_skip, coordinates, TUNING.blend_deviation)
        head = Blend(architecture.size, TUNING.head_decay * architecture.decay)
        targets = np.where(self.is_tame, self.targets, 0).astype(np.float32)
        examples = Examples(coordinates.X, targets, (costs * self.is_tame).astype(np.float32))
        network = Network(layers, head, SquaredError())
        if parameters is None:
            return Learner.started(network, examples)
        return Learner(network, parameters, examples)

    def frozen(self, coordinates: Coordinates, learner: Learner) -> tuple[Front, SoftmaxCentres]:
        front, head = coordinates.undone(learner.stages())
        assert isinstance(front, Affine | CurvedProjection)
        assert isinstance(head, SoftmaxCentres)
        front, head = among_rows(front, head, front.apply(self.sample.X[:MEASURING_ROWS]))
        if isinstance(front, CurvedProjection):
            front = with_trends(front, head, self._measuring_rows)
        return front, head

    def pruned(
        self, front: CurvedProjection, head: SoftmaxCentres, price: float
    ) -> CurvedProjection:
        return self.pruning(front, head).at(price)

    def pruning(self, front: CurvedProjection, head: SoftmaxCentres) -> Pruning:
        X = self._measuring_rows
        return Pruning.of(front, X, sensitivity(head, front.apply(X)))

    @cached_property
    def _measuring_rows(self) -> Array:
        return dense(self.sample.X[:MEASURING_ROWS])

    def error(self, trial: Trial) -> float:
        """Return the mean squared error on the held-out rows."""
        held = self.sample.held
        squares = np.square(trial.scores - self.targets.T[held]).mean(axis=1)
        weights = self.sample.costs[held] * self.is_tame[held]
        return float(squares @ weights / (weights.sum() or 1.0)) + TUNING.least_error

    def _first_blends(self, search: Search) -> list[Architecture]:
        """The penalty follows the noise, which is guessed from the linear model's error."""
        config = self.config
        size, dimension = TUNING.first_blend
        start = Architecture(
            config.most_vectors or size,
            config.forced_dimension or dimension,
            noise=config.noise or 0.0,
            steps=self.steps,
            decay=TUNING.first_decay * self.error(search.trials[Architecture(0)]),
        )
        choices = self.context.ramp_choices()
        if self.n_rows > TUNING.curved_rows:
            choices = choices[:1]
        return [replace(start, curves=curves) for curves in choices]

    def _best_blend(self, search: Search) -> Trial | None:
        return min((t for t in search.trials.values() if t.learner), key=self.rank, default=None)

    def _other_decays(self, search: Search) -> list[Architecture]:
        """Go on for as long as it gains, first the way that the error suggests."""
        if (trial := self._best_blend(search)) is None:
            return []
        best = trial.architecture
        losses = {
            one.decay: other.loss
            for one, other in search.trials.items()
            if replace(one, decay=best.decay) == best
        }
        tried = list(losses)
        n_level = sum(loss < (1 + TUNING.flat_decays) * trial.loss for loss in losses.values())
        if len(tried) >= TUNING.most_decays or n_level > 1:
            return []
        decays = [best.decay / TUNING.decay_step, best.decay * TUNING.decay_step]
        if best.decay < TUNING.usual_decay * self.error(trial):
            decays.reverse()
        fresh = [decay for decay in decays if not np.isclose(decay, tried, atol=0).any()]
        return [replace(best, decay=decay) for decay in fresh[:1]]

    def _other_sizes(self, search: Search) -> list[Architecture]:
        if self.config.most_vectors or (trial := self._best_blend(search)) is None:
            return []
        best, first = trial.architecture, TUNING.first_blend[0]
        tried = {one.size for one in search.trials}
        sizes = []
        if best.size >= first and best.size * TUNING.rows_for_a_blend <= self.n_rows:
            sizes.append(2 * best.size)
        if best.size <= first:
            sizes.append(best.size // 2)
        fresh = [size for size in sizes if size not in tried and 2 <= size <= TUNING.most_blended]
        return [self.resized(best, size) for size in fresh[:1]]

    def resized(self, architecture: Architecture, size: int) -> Architecture:
        """More centres can tell more dimensions apart."""
        usual_size, usual_dimension = TUNING.first_blend
        dimension = round(usual_dimension * (size / usual_size) ** 0.5)
        return replace(architecture, size=size, dimension=self.config.forced_dimension or dimension)
