"""The space of class prototypes: input maps at a middling size, then the size of the best."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.stats import entropy
from sklearn.metrics import pairwise_distances_argmin_min

from leanmargin._data.arrays import Array
from leanmargin._fit.clock import Clock
from leanmargin._fit.fitted import Fitted, HeldOut
from leanmargin._fit.programs.prototypes import solve_prototypes
from leanmargin._fit.pruning import Pruning
from leanmargin._fit.search.context import Architecture, Context
from leanmargin._fit.search.driver import Move, Search, Space, Trial
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.learner import Learner
from leanmargin._learner.losses import CrossEntropy
from leanmargin._learner.network import Examples, Layer, Network, Parameters
from leanmargin._learner.prototypes import Prototypes, class_boosts
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.mixture import Mixture
from leanmargin._model.predictor import Stage

SPACING_ROWS = 3000


class OwnedSpace(Space):
    """What the spaces of prototypes share, be they in floats or in few bits.

    Attributes:
        tolerance: The share of the loss that a part must earn. Few rows cannot tell small gains
            from chance, so theirs is larger.
        steps: Of a short run.
    """

    def __init__(self, context: Context, clock: Clock) -> None:
        super().__init__(context, clock)
        self.sample, self.n_classes = context.sample, context.training.task.n_classes
        self.n_rows = len(self.sample.rows)
        held_out = self.sample.independent_rows * len(self.sample.held) / self.n_rows
        self.tolerance = float(np.clip(0.25 / held_out**0.5, 0.012, 0.05))
        self.length_factor = max(1, self.n_rows / TUNING.many_rows) ** 0.5
        self.steps = int(np.clip(self.n_rows / 8, 100, 300) * self.length_factor)

    def learner(
        self,
        architecture: Architecture,
        X: Array,
        layers: list[Layer],
        costs: Array,
        parameters: Parameters | None = None,
    ) -> Learner:
        """Return a learner of prototypes behind these layers, fresh unless it gets parameters."""
        labels = self.sample.task.labels
        boosts = class_boosts(labels, self.sample.costs)
        head = Prototypes.of(architecture.size, np.bincount(labels), boosts, architecture.noise)
        if architecture.decay:
            head = replace(head, weight_decay=TUNING.sparse_weight_decay)
        network = Network(layers, head, CrossEntropy(self.context.label_noise_floor))
        examples = Examples(X, labels, (costs * boosts[labels]).astype(np.float32))
        if parameters is None:
            return Learner.started(network, examples)
        return Learner(network, parameters, examples)

    def solved(self, front: list[Stage], mixture: Mixture, trial: Trial, search: Search) -> Fitted:
        """Solve the program for these vectors, behind these stages."""
        self.clock.report(0.9, "solving the linear program")
        training = self.context.training.through(*front)
        fitted = solve_prototypes(training, mixture, self.clock.solver_settings)
        scores = np.diff(trial.scores) if self.n_classes == 2 else trial.scores
        return replace(
            fitted,
            size_curve=search.size_curve(self.context.loss),
            held_out=HeldOut.of(self.sample, scores),
        )


class PrototypeSpace(OwnedSpace):
    def __init__(self, context: Context, clock: Clock) -> None:
        super().__init__(context, clock)
        self.priors = np.bincount(self.sample.task.labels, self.sample.costs) / self.n_rows
        self.price = TUNING.prototype_price * min(1, 2 * float(entropy(self.priors)))
        self.doubling_share = self.tolerance / 2
        if self.n_classes == 2:  # many doublings then gain less than two runs differ by
            self.doubling_share = max(self.doubling_share, TUNING.run_spread)
        most = min(TUNING.most_prototypes, self.n_rows // TUNING.rows_for_a_prototype)
        doublings = [self.n_classes * 2**k for k in range(10)]
        self.sizes = [size for size in doublings if size <= max(most, 2 * self.n_classes)]
        if self.config.most_vectors:
            self.sizes = [self.config.most_vectors]
        middling = np.clip(self.n_rows**0.5 / 3, 2 * self.n_classes, max(16, 6 * self.n_classes))
        self.first_size = min(self.sizes, key=lambda size: abs(np.log(size / middling)))
        self.first_decay = TUNING.prototype_decay * min(1, self.n_rows / TUNING.many_rows) ** 0.5
        self.sparse_parts = TUNING.sparse_parts
        is_few = self.n_rows <= TUNING.small_rows or self.sample.independent_rows < TUNING.rare_rows
        if is_few or self.n_classes > 2:
            self.sparse_parts = TUNING.rivalled_sparse_parts
        share = TUNING.trial_share * (self.n_classes / 2) ** 0.25  # more classes settle later
        self.trial_steps = int(min(1, share) * self.steps)

    @cached_property
    def first_noise(self) -> float:
        """It follows the usual distance to a row's nearest neighbour, for each feature."""
        points = self.sample.X[:SPACING_ROWS]
        if sparse.issparse(points):
            points = sparse.csr_matrix((points.data, points.indices, points.indptr), points.shape)
        count = max(1, min(200, points.shape[0] // 4))
        distances = pairwise_distances_argmin_min(points[:count], points[count:])[1]
        share = TUNING.wide_spacing_share if self.context.is_wide else TUNING.spacing_share
        noise = TUNING.first_noise + share * np.median(distances) / points.shape[1] ** 0.5
        return min(TUNING.noise_range[1], float(noise))

    def starts(self) -> list[Architecture]:
        noise = self.first_noise if self.config.noise is None else self.config.noise
        start = Architecture(self.first_size, noise=noise, steps=self.trial_steps)
        dimension = int(np.clip(3 * self.n_classes, 8, 32))
        sparse_starts = self._sparse_starts(replace(start, dimension=dimension))
        if sparse_starts and self.config.curves and self.config.projection:
            return sparse_starts
        maps = self.context.input_maps(start, dimension)
        # Plain widths wait for `_simpler`, and the sparse projection stands for both parts at once.
        single = [one for one in maps if one.n_parts == 1]
        return (single or maps) + sparse_starts

    def _sparse_starts(self, start: Architecture) -> list[Architecture]:
        """A sparse projection gives curves in every dimension, or finds a few of many features."""
        context, config = self.context, self.config
        if config.projection is False or context.is_rotated:
            return []
        curves = context.ramp_choices()[0]
        has_idle_features = context.is_wide and (
            context.n_measured <= TUNING.wide_columns or self.n_rows <= TUNING.small_rows
        )
        if not curves and not has_idle_features:
            return []
        dimension = config.forced_dimension or min(start.dimension, 2 * self.n_classes + 1)
        dimension, noise = min(dimension, context.n_features), config.noise or 0.0
        decay = self.first_decay
        return [replace(start, dimension=dimension, curves=curves, noise=noise, decay=decay)]

    def moves(self) -> list[Move]:
        return [
            Move(self._smaller, repeats=False),
            Move(self._larger),
            Move(self._between, repeats=False),
            Move(self._simpler, repeats=False),
            Move(self._stronger_decay),
            Move(self._less_noise),
        ]

    def rank(self, trial: Trial) -> float:
        return self._rank_of(trial.architecture, trial.loss)

    def _rank_of(self, architecture: Architecture, loss: float) -> float:
        """Each part must earn its place, and so must each doubling and any other noise."""
        departure = np.log2(max(architecture.noise, TUNING.noise_range[0]) / self.first_noise)
        dues = self.tolerance * (architecture.n_parts + 0.75 * abs(departure))
        doublings = np.log2(architecture.size)
        if architecture.decay:  # beside its curves, the vectors take few bytes
            departure = np.log(architecture.decay / self.first_decay) / np.log(TUNING.decay_step)
            dues = self.tolerance * (self.sparse_parts + 0.25 * abs(departure))
            doublings = (doublings + 2 * np.log2(self.first_size)) / 3
        dues += self.doubling_share * doublings
        length = architecture.dimension / TUNING.priced_dimension / self.length_factor
        return float(np.log(loss + self.price * architecture.size * max(1, length)) + dues)

    def train(self, architecture: Architecture, search: Search) -> Trial:
        coordinates, layers = self.context.front(architecture, self.sample.fold_costs)
        learner = self.learner(architecture, coordinates.X, layers, self.sample.fold_costs)
        if self.n_rows <= TUNING.small_rows and self.n_classes <= TUNING.signed_classes:
            network = replace(learner.network, batch_rows=TUNING.trial_batch_rows)
            learner = replace(learner, network=network)
        # All runs draw the same batches, so that architectures differ less by chance.
        rate = TUNING.sparse_trial_rate if architecture.decay else TUNING.trial_rate
        growth = max(1, architecture.size / self.first_size) ** TUNING.size_power
        steps = round(growth * architecture.steps)
        learner = learner.trained(steps, self.config.rng(), rate, self.trial_deadline)
        scores = self.sample.held_out(learner.scores(self.sample.held))
        return Trial(architecture, scores, self.context.loss(scores), learner)

    def refit(self, trial: Trial | None, search: Search) -> Fitted:
        assert trial is not None
        assert trial.learner is not None
        architecture = self._for_all_rows(trial.architecture)
        seconds = trial.seconds * architecture.steps / trial.architecture.steps
        seconds = min(seconds, self.clock.until(TUNING.training_share))
        done = 0.8 * self.clock.elapsed / (self.clock.elapsed + max(0, seconds))
        self.clock.report(done, f"training {architecture} on all rows")

        if seconds < trial.seconds / 2:  # so short a run would shake the model more than mend it
            coordinates = self.context.front(architecture, self.sample.fold_costs)[0]
            learner = trial.learner
        else:
            costs = self.sample.costs[None]
            coordinates, layers = self.context.front(architecture, costs)
            # Axes that have seen the targets differ between a fold and all rows.
            start = None if self.context.is_flat else trial.learner.of_fold(0)
            learner = self.learner(architecture, coordinates.X, layers, costs, start).trained(
                architecture.steps,
                self.config.rng(),
                1.0,
                self.clock.deadline(TUNING.training_share),
            )
        *front, mixture = coordinates.undone(learner.stages())
        assert isinstance(mixture, Mixture)
        if front and isinstance(front[0], CurvedProjection):
            rows, metric = self.sample.X[:SPACING_ROWS], np.diag(mixture.gamma**0.5)
            front = [Pruning.of(front[0], rows, metric).at(TUNING.logit_knot_price)]
        fitted = self.solved(front, mixture, trial, search)
        return replace(fitted, noise=architecture.noise)

    def _for_all_rows(self, chosen: Architecture) -> Architecture:
        is_few = self.n_rows <= TUNING.long_run_rows or self._has_few_rare_rows()
        if is_few and not chosen.decay:
            return replace(chosen, steps=self.steps)
        # A large model is still gaining when a small one has settled.
        factor = TUNING.long_run * np.clip((chosen.size / 64) ** 0.25, 1, 1.4)
        if self._has_sure_curves(chosen) and self.n_rows <= TUNING.many_rows:
            factor *= TUNING.sure_run
        steps = round(self.steps * factor * self.length_factor)
        return replace(chosen, steps=steps, noise=self._long_run_noise(chosen))

    def _has_few_rare_rows(self) -> bool:
        """Whether all but the commonest class are rare, and so few that a long run overfits."""
        n_others = self.n_rows - np.bincount(self.sample.task.labels).max()
        return bool(1 - self.priors.max() < TUNING.rare_share and n_others <= TUNING.long_run_rows)

    def _long_run_noise(self, chosen: Architecture) -> float:
        """A long run would learn by heart what has few rows for each vector or curve."""
        if self.config.noise is not None:
            return chosen.noise
        if not chosen.decay:
            is_crowded = self.n_rows < TUNING.ample_rows * chosen.size
            return TUNING.long_run_noise * chosen.noise if is_crowded else chosen.noise
        if self.n_rows <= TUNING.small_rows or self._has_sure_curves(chosen):
            return 0.0
        return self.first_noise - TUNING.first_noise

    def _has_sure_curves(self, architecture: Architecture) -> bool:
        """Whether a sparse projection has so many rows that a long run can only gain."""
        wanted = max(
            TUNING.small_rows,
            TUNING.ample_rows * architecture.size,
            TUNING.rows_for_sure_curves * self.context.n_features,
        )
        return bool(architecture.decay) and self.n_rows >= wanted

    def _larger(self, search: Search) -> list[Architecture]:
        """Grow the best dense and the best sparse model, while either can hope to lead.

        Ramps lead while vectors are few, and a dense map may overtake them later. It grows first,
        since it is the cheaper way to learn whether more vectors help at all.
        """
        has_shrunk = search.best.architecture.size < self.first_size
        if has_shrunk and self.context.n_features > TUNING.patterned_features:
            return []
        gain = TUNING.first_gain
        hopes: dict[Architecture, float] = {}
        for is_sparse in False, True:
            family = (one for one in search.ranked() if bool(one.architecture.decay) == is_sparse)
            if (trial := next(family, None)) is None:
                continue
            gains = _gains_by_doubling(_losses_by_size(search, trial))
            if not is_sparse and max(gains, default=0) > TUNING.rivalling_gain:
                self.sparse_parts = TUNING.rivalled_sparse_parts
            hoped = self._hoped(trial, TUNING.kept_gain * gains[-1] if gains else gain, search)
            if hoped and not is_sparse and trial.architecture.size == self.first_size:
                return list(hoped)
            hopes |= hoped
            gain = max(gains, default=gain)
        return sorted(hopes, key=hopes.__getitem__)[:1]

    def _hoped(self, trial: Trial, gain: float, search: Search) -> dict[Architecture, float]:
        """Return a larger model and its rank, if it would lead at this gain for each doubling."""
        own = trial.architecture
        if own.size < max(_losses_by_size(search, trial)):
            return {}
        is_steep = own.size == self.first_size or gain > TUNING.steep_gain
        for doublings in (2, 1) if is_steep else (1,):
            larger = replace(own, size=own.size << doublings)
            loss = trial.loss * np.exp(-gain * doublings)
            if self._may_lead(larger, loss, search):
                return {larger: self._rank_of(larger, loss)}
        return {}

    def _between(self, search: Search) -> list[Architecture]:
        """Of two doublings, the first gains most. Try its size if that would be enough."""
        best, losses = search.best.architecture, _losses_by_size(search, search.best)
        for size in best.size // 2, 2 * best.size:
            if size // 2 in losses and 2 * size in losses:
                gain = losses[size // 2] - losses[2 * size]
                hoped = losses[size // 2] - TUNING.first_doubling_share * gain
                if self._may_lead(replace(best, size=size), hoped, search):
                    return [replace(best, size=size)]
        return []

    def _may_lead(self, architecture: Architecture, loss: float, search: Search) -> bool:
        if architecture.size not in self.sizes:
            return False
        return self._rank_of(architecture, loss) < self.rank(search.best)

    def _smaller(self, search: Search) -> list[Architecture]:
        """A trial is too short to show all that vectors gain where rows are plenty."""
        best = search.best.architecture
        if self._has_few_rare_rows():  # a vector for each class is then often the best
            return [replace(best, size=size) for size in self.sizes[:2] if size < best.size]
        least = best.size // (2 if self._has_sure_curves(best) else 4)
        sizes = [size for size in self.sizes if least <= size < best.size]
        return [replace(best, size=size) for size in sizes[:1]]

    def _simpler(self, search: Search) -> list[Architecture]:
        """If curves and a projection did about equally well, neither may be needed."""
        best, config = search.best.architecture, self.config
        losses = [
            trial.loss
            for one, trial in search.trials.items()
            if one.size == self.first_size and not one.decay
        ]
        if best.decay or config.curves or config.projection or len(losses) < 2:
            return []
        if np.ptp(np.log(losses)) > TUNING.like_losses * self.tolerance:
            return []
        return [replace(best, dimension=0, curves=False)]

    def _stronger_decay(self, search: Search) -> list[Architecture]:
        best = search.best.architecture
        if not best.decay or self.n_rows > TUNING.rows_for_a_sure_feature * self.context.n_features:
            return []
        stronger = replace(best, decay=TUNING.decay_step * best.decay)
        most = TUNING.decay_step ** (TUNING.most_decays - 1) * self.first_decay
        return [stronger] if stronger.decay < most else []

    def _less_noise(self, search: Search) -> list[Architecture]:
        """Where rows lie close together, even the least first noise can blur their classes."""
        best = search.best.architecture
        is_close = self.first_noise < TUNING.close_noise
        if self.config.noise is not None or not is_close or best.noise < 2 * TUNING.noise_range[0]:
            return []
        return [replace(best, noise=best.noise / 2)]


def _gains_by_doubling(losses: dict[int, float]) -> list[float]:
    """Return the fall in the loss's logarithm for each doubling, from each size to the next."""
    sizes = sorted(losses)
    return list(-np.diff(np.log([losses[size] for size in sizes])) / np.diff(np.log2(sizes)))


def _losses_by_size(search: Search, trial: Trial) -> dict[int, float]:
    """Return the losses of the trials that differ from this one in size alone."""
    own = trial.architecture
    alike = [other for other in search.trials if replace(other, size=own.size) == own]
    return {other.size: search.trials[other].loss for other in alike}
