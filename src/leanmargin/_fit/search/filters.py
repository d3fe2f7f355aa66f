"""Learning filters for classes and for a quantity: the head and the variations of each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from leanmargin._data.arrays import Array, dense
from leanmargin._data.sources import Block
from leanmargin._device.prerounding import round_projected
from leanmargin._fit.blend_stages import among_rows
from leanmargin._fit.budget import SizeEstimator
from leanmargin._fit.config import Config, Objective
from leanmargin._fit.dataset import Dataset
from leanmargin._fit.finish import Result, finish
from leanmargin._fit.programs import signed
from leanmargin._fit.programs.blend import solve_blend
from leanmargin._fit.programs.prototypes import solve_prototypes
from leanmargin._fit.regression import tame_targets
from leanmargin._fit.search.context import Architecture, dense_layers
from leanmargin._fit.search.driver import Move, Search
from leanmargin._fit.search.filter_sizes import Filtered
from leanmargin._fit.search.filter_space import FilteredFit, FilterSpace, LastRun
from leanmargin._fit.search.quantised import Places
from leanmargin._fit.search.quantised_columns import Units
from leanmargin._fit.training_set import TrainingSet
from leanmargin._fit.tuning import TUNING
from leanmargin._fit.windows import behind_window
from leanmargin._learner.augmentation import Variation
from leanmargin._learner.blend import Blend
from leanmargin._learner.filter_training import in_few_bits, with_rounded_filters
from leanmargin._learner.layers import GaussianNoise, Projection
from leanmargin._learner.learner import Learner
from leanmargin._learner.losses import CrossEntropy, LabelSmoothing, SquaredError
from leanmargin._learner.network import Examples, Network
from leanmargin._learner.prototypes import Prototypes, class_boosts
from leanmargin._learner.quantisation import with_biases
from leanmargin._model.mixture import Mixture
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Stage
from leanmargin._model.scoring import Affine
from leanmargin._model.softmax_centres import SoftmaxCentres
from leanmargin._model.window import Window

MOVEMENT = Variation(pace=0.12, shift=0.1, gain=0.2, offset=0.05, turn=0.25)
"""Another wearer moves at another pace and strength, and wears the sensor a little turned."""
STEADY = replace(MOVEMENT, pace=0.0, gain=0.15)
"""The frequencies of a machine or of a muscle's signal tell its state, and must stay."""
ALIGNED = replace(MOVEMENT, pace=0.08, shift=0.01, offset=0.5)
"""Windows that were cut at an event keep their place in time, on a baseline that wanders."""
VOICE = Variation(pace=0.14, shift=0.08, gain=0.07, pitch=0.05, colour=0.4)
"""Another speaker or source, nearer or farther, through another microphone."""
IN_A_ROOM = replace(VOICE, noise=80)
"""The same, over a hum or a hiss that lies 30 dB or more below it."""
FAITHFUL = Variation(shift=0.05)
"""A quantity may be the signal's very strength or pace, so those must stay."""
SHAPE_PARTS = 4


def learned_from_windows(
    dataset: Dataset, window: Window, table: Dataset, config: Config
) -> Iterator[Result]:
    """Yield the models that beat the `window`'s statistics as they stand in `table`, best first."""
    assert isinstance(dataset.rows, Block)
    assert config.windows is not None
    is_forced = config.windows.features == "filters"
    if obstacle := _obstacle(window, config, dataset.rows.y):
        if is_forced:
            raise ValueError(f'Filters need {obstacle}. Leave the features at "auto".')
        return
    if config.windows.features != "auto" and not (is_forced or config.has_events):
        return
    kind: type[FilterSpace] = QuantityFilterSpace if config.is_regression else ClassFilterSpace
    if config.has_events:
        kind = EventFilterSpace
    space = kind(dataset.rows.X, window, table, config)
    search = Search(space)
    if space.starts():
        search.run()
    for trial in search.ranked()[: TUNING.filter_refits]:
        if trial.architecture == space.planner.statistics_alone():
            return
        fitted = space.refit(trial, search)
        result = finish(fitted, fitted.features, behind_window(config, fitted.window))
        yield result.behind(replace(fitted.window, spectrogram=config.spectrogram))
    if is_forced:
        raise ValueError(
            "No filters fit in this budget, beside the model and the windows' sums. Allow more, "
            'let the windows overlap less, or leave the features at "auto".'
        )


def _obstacle(window: Window, config: Config, y: Array) -> str | None:
    """Return what filters need and this fit lacks."""
    length, most = window.length or 0, TUNING.most_filtered_values
    if config.objective not in (Objective.CLASSIFICATION, Objective.REGRESSION):
        return "classes or a quantity to learn from"
    if length < TUNING.shortest_filtered or length * len(window.channels) > most:
        return (
            f"windows of one length, with at least {TUNING.shortest_filtered} samples and at most "
            f"{most:,} values"
        )
    if config.projection is False or config.curves or config.n_vectors == 0:
        return "a projection without curves, and vectors behind it"
    if config.is_regression:
        return None
    if config.owned is False or (config.most_vectors or np.inf) < len(np.unique(y)):
        return "a vector that each class owns"
    return None


class ClassFilterSpace(FilterSpace):
    """Prototypes behind a projection, all in few bits."""

    def usual_head(self) -> Filtered:
        config, n_classes = self.config, self.sample.task.n_classes
        return Filtered(
            config.most_vectors or 2 * n_classes,
            config.forced_dimension or int(np.clip(n_classes + 4, 6, 16)),
            noise=TUNING.feature_noise if config.noise is None else config.noise,
            vector_bits=5,
            bias_bits=6,
            is_sum=True,
        )

    def variations(self) -> list[tuple[Variation, int]]:
        if self.config.spectrogram:
            return [(IN_A_ROOM, 1), (VOICE, 1)]
        return [(MOVEMENT, 1), (STEADY, 1), (ALIGNED, SHAPE_PARTS)]

    def statistics_handicap(self) -> float:
        if self.config.spectrogram:
            return TUNING.band_handicap
        usual = self.widest
        return TUNING.moments_handicap if usual and usual.statistics else TUNING.short_run_handicap

    def head_network(self, architecture: Filtered) -> Network:
        labels = self.sample.task.labels
        boosts = class_boosts(labels, self.sample.costs)
        head = Prototypes.of(architecture.size, np.bincount(labels), boosts, architecture.noise)
        floor = max(self.context.label_noise_floor, TUNING.filter_noise_floor)
        loss = LabelSmoothing(CrossEntropy(floor), TUNING.label_smoothing)
        return Network(dense_layers(architecture, architecture.n_columns), head, loss)

    def examples(self, costs: Array) -> Examples:
        labels = self.sample.task.labels
        costs = TUNING.augmented_cost * costs * class_boosts(labels, self.sample.costs)[labels]
        return Examples(self.levels, labels, costs[None].astype(np.float32))

    def finished(self, architecture: Filtered, learner: Learner, run: LastRun) -> FilteredFit:
        window, stage, mixture = in_few_bits(
            learner, architecture.weight_bits, architecture.vector_bits, *run.rest
        )
        features, config = self.features_of(window)
        units = Units.of(features)
        unscaled = units.undone(features)
        fitted = solve_prototypes(
            features.through(Places(stage, units)), mixture, self.clock.solver_settings
        )
        precision = config.budget.precision or "float32"
        return replace(
            FilteredFit(**vars(fitted), window=window, features=features),
            size_estimator=SizeEstimator.around(unscaled, config, precision),
            quantised=partial(_chip_stages, unscaled.stages, stage, architecture),
        )


def _chip_stages(
    encoding: tuple[Stage, ...],
    stage: QuantisedPrototypes,
    plan: Filtered,
    calibrated: tuple[Stage, ...],
) -> tuple[Stage, ...]:
    assert isinstance(calibrated[-1], Mixture)
    return (*encoding, with_biases(stage, calibrated[-1], plan.bias_bits, plan.is_sum))


class EventFilterSpace(ClassFilterSpace):
    """Windows that end just after an event. They are always varied, and are summed in parts.

    The windows of one event are alike, so a held-out half says little about which is best.
    """

    def variations(self) -> list[tuple[Variation, int]]:
        if self.config.spectrogram:
            return super().variations()[:1]
        return [(ALIGNED, SHAPE_PARTS), (ALIGNED, 2)]

    def starts(self) -> list[Architecture]:
        assert self.config.windows is not None
        found = self._usual()[:1] if self.config.windows.features in ("auto", "filters") else []
        if not (found or self.is_forced) and (statistics := self.planner.fitting_statistics()):
            return [replace(statistics, variation=self._turned(self.variations()[0][0]))]
        return found

    def moves(self) -> list[Move]:
        return []


class QuantityFilterSpace(FilterSpace):
    """Softmax centres and a skip behind a projection. A budget rounds those to 8 bits."""

    def posed(self, training: TrainingSet, config: Config) -> TrainingSet:
        return signed.posed(training, config)

    def usual_head(self) -> Filtered:
        config, (size, dimension) = self.config, TUNING.filter_blend
        noise = TUNING.quantity_noise if config.noise is None else config.noise
        return Filtered(
            config.most_vectors or size, config.forced_dimension or dimension, noise=noise
        )

    def variations(self) -> list[tuple[Variation, int]]:
        if self.config.spectrogram:
            return [(FAITHFUL, 1), (VOICE, 1)]
        return [(FAITHFUL, 1), (MOVEMENT, 1), (Variation(), SHAPE_PARTS)]

    def statistics_handicap(self) -> float:
        return TUNING.quantity_handicap - TUNING.lucky_rows / len(self.sample.held)

    def head_network(self, architecture: Filtered) -> Network:
        noise = GaussianNoise(architecture.noise, architecture.n_columns)
        head = Blend(architecture.size, TUNING.filter_blend_decay)
        return Network([noise, Projection(architecture.dimension + 1)], head, SquaredError())

    def examples(self, costs: Array) -> Examples:
        targets = self.sample.task.targets
        is_tame = tame_targets(targets.T)
        targets, costs = np.where(is_tame, targets, 0), (costs * is_tame)[None]
        return Examples(self.levels, targets.astype(np.float32), costs.astype(np.float32))

    def finished(self, architecture: Filtered, learner: Learner, run: LastRun) -> FilteredFit:
        window, learner = with_rounded_filters(learner, *run.rest)
        features, config = self.features_of(window)
        parameters = {name: dense(values[0]) for name, values in learner.parameters.items()}
        [head] = learner.network.head.freeze(parameters, [])
        assert isinstance(head, SoftmaxCentres)
        # The learner normalised the features in one way, and their encoding does in another.
        units, weights = Units.of(features), parameters["matrix"] / parameters["feature_scales"]
        offsets = units.centers - parameters["feature_means"][0]
        projection = Affine(weights / units.factors, weights @ offsets)
        front, head = among_rows(projection, head, projection.apply(features.task.X))
        fitted = solve_blend(self.posed(features, config), front, head, self.clock.solver_settings)
        fitted = FilteredFit(**vars(fitted), window=window, features=features)
        if not config.budget.is_limited:
            return fitted
        sizes = SizeEstimator.around(features, config, config.budget.small_precision)
        return replace(fitted, size_estimator=sizes, quantised=partial(_in_bytes, sizes))


def _in_bytes(sizes: SizeEstimator, stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    if sizes.rest.deployment.precision == "float32":
        return stages
    return (*stages[:-2], *round_projected(sizes.holding(*stages[-2:])).stages[-2:])
