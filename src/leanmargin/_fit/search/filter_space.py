"""The space of windows' features: statistics, learned filters or both, and their augmentation.

Short runs on held-out groups choose among them. The winner trains on with its filters in four
bits, and the linear program then weighs the head's vectors. A subclass supplies that head.
"""

import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from leanmargin._data.arrays import Array, dense
from leanmargin._data.blocks import stack_blocks
from leanmargin._data.distinct import row_hashes
from leanmargin._data.sources import Block
from leanmargin._fit.clock import Clock
from leanmargin._fit.config import Config
from leanmargin._fit.dataset import Dataset
from leanmargin._fit.fitted import Fitted, HeldOut
from leanmargin._fit.orientation import sensor_axes
from leanmargin._fit.preparation import prepare
from leanmargin._fit.search.context import Architecture, Context
from leanmargin._fit.search.driver import Move, Search, Space, Trial
from leanmargin._fit.search.filter_sizes import Filtered, FilterPlanner
from leanmargin._fit.training_set import TrainingSet
from leanmargin._fit.tuning import TUNING
from leanmargin._fit.windows import behind_window
from leanmargin._learner.augmentation import ANY_TURN, Augmentation, Variation
from leanmargin._learner.filter_training import trained_and_measured
from leanmargin._learner.filters import BatchNorm, Filters
from leanmargin._learner.learner import Learner
from leanmargin._learner.network import Examples, Network
from leanmargin._model.encoding import plain_encoding
from leanmargin._model.window import Window

REPORTS = 10  # of progress, in the last run
SOLVING_SHARE = 0.05  # of a fit's time, for all that follows that run


@dataclass(frozen=True)
class FilteredFit(Fitted):
    """A fit with the window that it reads, and that window's features as a training set."""

    window: Window = field(kw_only=True)
    features: TrainingSet = field(kw_only=True)


class FilterSpace(Space):
    """Its context's one column is a hash of each window, by which copies are known.

    Attributes:
        table: The dataset of the statistics that were chosen to stand alone.
        levels: The sample's windows, each as a row of samples x channels.
    """

    def __init__(self, X: Array, window: Window, table: Dataset, config: Config) -> None:
        assert isinstance(table.rows, Block)
        assert config.windows is not None
        self.X, self.window, self.table = X, window, table
        levels = stack_blocks(self._levels, len(X), np.size(X[0]))
        hashes = stack_blocks(lambda rows: row_hashes(dense(levels[rows])), *levels.shape)
        hashed = replace(
            table, rows=replace(table.rows, X=dense(hashes[:, None] >> 12)), encoding=None
        )
        training = self.posed(prepare(hashed, replace(config, membership=None)), config)
        context = Context(training, config)
        # Halves hold every group out, for the price of two runs. Sound's runs are long.
        halves = context.sample.task.folds(config.rng(), hashes[context.sample.task.positions], 2)
        context.sample = replace(context.sample, folds=halves.first(1 if config.spectrogram else 2))
        super().__init__(context, Clock(config))

        self.sample, self.levels = context.sample, levels[context.sample.task.positions]
        self.axes = sensor_axes(config.windows.channels, len(window.channels))
        self.is_forced = config.windows.features == "filters"
        each = TUNING.steps_a_clip if config.spectrogram else TUNING.steps_a_window
        limits = TUNING.band_steps if config.spectrogram else TUNING.sample_steps
        self.last_steps = int(np.clip(each * len(self.levels), *limits))
        steps = int(np.clip(self.last_steps / 5, *TUNING.filter_trial_steps))
        has_moments = not (self.is_forced or config.spectrogram)
        start = replace(self.usual_head(), steps=steps)
        self.planner = FilterPlanner(config, window, training.task.n_classes, start, has_moments)

    @cached_property
    def widest(self) -> Filtered | None:
        """The most filters that fit, summed over the whole window."""
        return self.planner.widest()

    def posed(self, training: TrainingSet, config: Config) -> TrainingSet:
        """Return the rows as the head's program takes them."""
        return training

    @abstractmethod
    def usual_head(self) -> Filtered: ...

    @abstractmethod
    def variations(self) -> list[tuple[Variation, int]]:
        """Return those to try, the usual one first, each with the parts that its filters sum."""

    @abstractmethod
    def statistics_handicap(self) -> float:
        """Return what a trial without filters is charged, in the logarithm of its loss."""

    @abstractmethod
    def head_network(self, architecture: Filtered) -> Network:
        """Return the network that reads the normalised features."""

    @abstractmethod
    def examples(self, costs: Array) -> Examples: ...

    @abstractmethod
    def finished(self, architecture: Filtered, learner: Learner, run: "LastRun") -> FilteredFit:
        """Train on with the rounding in the loop, and solve the program."""

    def starts(self) -> list[Architecture]:
        if self.is_forced:
            return self._usual()[:1]
        # Where no filters fit, varied statistics did no better than plain ones, and took longer.
        has_room = self.widest is not None or self.config.any_orientation
        return [self.planner.statistics_alone()] if has_room else []

    def moves(self) -> list[Move]:
        proposals = partial(self._usual_ones, 1), partial(self._usual_ones, None), self._neighbours
        return [Move(propose, repeats=False) for propose in proposals]

    def rank(self, trial: Trial) -> float:
        """A few held-out groups mislead, so whatever departs from the usual must earn its place."""
        architecture = trial.architecture
        assert isinstance(architecture, Filtered)
        dues = 0.0 if architecture.shapes else self.statistics_handicap()
        if architecture.variation != self._turned(self.variations()[0][0]):
            dues += TUNING.departure_price
        return float(np.log(trial.loss + TUNING.solved_loss) + dues)

    def train(self, architecture: Architecture, search: Search) -> Trial:
        """Fold models train one by one, so that no batch spends time on held-out rows."""
        assert isinstance(architecture, Filtered)
        sample, learners, scores = self.sample, [], []
        folds = sample.folds.held_by[sample.held]
        for fold, costs in enumerate(sample.fold_costs):
            learner = self._started(architecture, costs)
            learners.append(trained_and_measured(learner, architecture.steps, self.trial_deadline))
            scores.append(learners[-1].scores(sample.held[folds == fold])[0].T)
        in_order = dense(np.vstack(scores)[np.argsort(np.argsort(folds, kind="stable"))])
        return Trial(architecture, in_order, self.context.loss(in_order), learners[0])

    def refit(self, trial: Trial | None, search: Search) -> FilteredFit:
        assert trial is not None
        assert trial.learner is not None
        architecture = trial.architecture
        assert isinstance(architecture, Filtered)
        run = LastRun(self.clock, self.last_steps, f"training {architecture} on all rows")
        learner = replace(trial.learner, examples=self.examples(self.sample.costs))
        steps = int(TUNING.unrounded_filter_share * self.last_steps)
        halfway = self.clock.deadline((TUNING.searching_share + TUNING.training_share) / 2)
        learner = trained_and_measured(learner, steps, halfway, run.count_step)
        fitted = self.finished(architecture, learner, replace(run, n_done=steps))
        return replace(
            fitted,
            size_curve=search.size_curve(self.context.loss),
            held_out=self._held_out(trial, fitted.features),
            noise=architecture.noise,
        )

    def features_of(self, window: Window) -> tuple[TrainingSet, Config]:
        """Return all the windows' features, and the config of the model that reads them."""
        self.clock.report(1 - SOLVING_SHARE, "solving the linear program")
        assert isinstance(self.table.rows, Block)
        config, rows = behind_window(self.config, window), self.table.rows
        rows, encoding = replace(rows, X=window.apply(self.X)), plain_encoding(window.feature_names)
        return prepare(replace(self.table, rows=rows, encoding=encoding), config), config

    def _usual(self) -> list[Architecture]:
        found: list[Architecture] = []
        for variation, parts in self.variations():
            if filtered := self.planner.widest(parts):
                found.append(replace(filtered, variation=self._turned(variation)))
        return found

    def _usual_ones(self, count: int | None, search: Search) -> list[Architecture]:
        return [] if self._is_solved(search) else self._usual()[:count]

    def _neighbours(self, search: Search) -> list[Architecture]:
        """Try the best variation on the statistics alone, and the best filters over two parts."""
        if self.config.spectrogram or self._is_solved(search):
            return []
        ranked, near = search.ranked(), TUNING.near_loss * search.best.loss
        tried = [trial.architecture for trial in ranked if isinstance(trial.architecture, Filtered)]
        close = [one for one in tried if search.trials[one].loss < near]
        variations = [one.variation for one in tried if one.shapes][:1]
        usual = [self._turned(variation) for variation, parts in self.variations() if parts == 1]
        others = []
        if any(one.shapes and one.shapes[-1].parts > 1 for one in close):
            others.append(self.planner.widest(2))
        if self.planner.statistics_alone() in close:
            others.append(self.planner.fitting_statistics())
        return [
            replace(other, variation=variation)
            for other in filter(None, others)
            for variation in variations or usual
        ]

    def _is_solved(self, search: Search) -> bool:
        return self.context.loss.figure(search.best.scores)[0] >= TUNING.solved_accuracy

    def _turned(self, variation: Variation) -> Variation:
        if self.config.any_orientation:
            return replace(variation, turn=ANY_TURN)
        return variation if len(self.axes) else replace(variation, turn=0.0)

    def _levels(self, rows: slice) -> Array:
        block = dense(np.array(list(self.X[rows])))
        levels = [channel.levels(block[:, i]) for i, channel in enumerate(self.window.channels)]
        return np.stack(levels, axis=2).astype(np.int16).reshape(len(block), -1)

    def _started(self, architecture: Filtered, costs: Array) -> Learner:
        window = replace(self.window, features=architecture.statistics)
        network = self.head_network(architecture)
        layers = [
            Augmentation.of(architecture.variation, window, self.axes, self.levels),
            Filters(window, architecture.shapes, self.config.seed),
            BatchNorm(),
            *network.layers,
        ]
        network = replace(network, layers=layers, batch_rows=TUNING.filter_batch_rows)
        return Learner.started(network, self.examples(costs))

    def _held_out(self, trial: Trial, features: TrainingSet) -> HeldOut:
        """Return the trial's held-out scores, by their rows among the final features."""
        assert features.merged is not None
        _, scores, inclusion = HeldOut.of(self.sample, trial.scores)
        rows = features.merged[0].position[self.sample.task.positions[self.sample.held]]
        if scores.shape[1] == 2:
            scores = np.diff(scores)
        return HeldOut(rows[rows >= 0], scores[rows >= 0], inclusion[rows >= 0])


@dataclass
class LastRun:
    """The steps on all rows, which take most of a fit's time and so say how much is left."""

    clock: Clock
    n_steps: int
    message: str
    n_done: int = 0
    started: float = field(default_factory=lambda: time.monotonic())

    @property
    def rest(self) -> tuple[int, float, Callable[[], None]]:
        """The steps that are left, their deadline, and what to call after each."""
        deadline = self.clock.deadline(TUNING.training_share)
        return self.n_steps - self.n_done, deadline, self.count_step

    def count_step(self) -> None:
        self.n_done += 1
        if self.n_done % (self.n_steps // REPORTS or 1):
            return
        left = (time.monotonic() - self.started) * (self.n_steps / self.n_done - 1)
        done = (1 - SOLVING_SHARE) * self.clock.elapsed / (self.clock.elapsed + left)
        self.clock.report(done, f"{self.message}, step {self.n_done:,} of {self.n_steps:,}")
