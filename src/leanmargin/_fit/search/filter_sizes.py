"""Architectures with filters: their usual shapes, and the widest that a budget has room for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from leanmargin._device.chips import chip_named
from leanmargin._device.window_layout import Layout
from leanmargin._fit.budget import SizeEstimator
from leanmargin._fit.config import Budget, Config
from leanmargin._fit.search.quantised_sizes import Planner, Quantised
from leanmargin._fit.tuning import TUNING
from leanmargin._fit.windows import DETECTOR_FLASH, DETECTOR_RAM, behind_window, work_in_a_hop
from leanmargin._learner.augmentation import Variation
from leanmargin._learner.quantisation import FARTHEST_CENTER, IntegerInputs
from leanmargin._model.bank import Kind, WindowFeature
from leanmargin._model.encoding import Encoding, plain_encoding, unnamed
from leanmargin._model.filters import MOST_POOL, FilterLayer, FilterShape, can_stream
from leanmargin._model.head import Head, Output
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine
from leanmargin._model.softmax_centres import SoftmaxCentres
from leanmargin._model.window import Window

Shapes: TypeAlias = tuple[FilterShape, ...]

MOMENTS = (Kind.MEAN, Kind.DEVIATION, Kind.DIFFERENCE)
WITH_MOMENTS = ((1, 3), (1, 2), (0.75, 3), (0.75, 2))
"""A share of the usual filters, and how many kinds of moments, in the order in which to try."""
SHARES = (1, 0.85, 0.7, 0.5, 0.35)  # of the usual filters, where they stand alone
DETECTOR_TABLES = 500  # bytes, for its most columns and a few vectors a class
SLACK = 64  # bytes, for offsets that come out wider than planned
SAFE_SHARE = 0.5  # of the processor, by the bound on work: the firmware has other things to do


@dataclass(frozen=True)
class Filtered(Quantised):
    """Statistics and filters in front of a projection, and how their windows are varied."""

    statistics: tuple[WindowFeature, ...] = ()
    shapes: Shapes = ()
    variation: Variation = Variation()  # noqa: RUF009 (it is frozen)

    def __str__(self) -> str:
        parts = [f"{len(self.statistics)} statistics"] if self.statistics else []
        if self.shapes:
            parts.append(" + ".join(str(shape.n_filters) for shape in self.shapes) + " filters")
            if self.shapes[-1].parts > 1:
                parts[-1] += f" over {self.shapes[-1].parts} parts"
        return f"{' and '.join(parts)}, varying {self.variation}"


@dataclass(frozen=True)
class FilterPlanner:
    """Sizes architectures without training them.

    Attributes:
        window: With the statistics that were chosen to stand alone.
        start: The head, and its steps.
    """

    config: Config
    window: Window
    n_classes: int
    start: Filtered
    has_moments: bool

    def statistics_alone(self) -> Filtered:
        return self._having(self.window.features, ())

    def fitting_statistics(self) -> Filtered | None:
        """Return them with a projection that fits. They were chosen for a model without one."""
        alone = self.statistics_alone()
        dimensions = [alone.dimension]
        if not self.config.forced_dimension:
            dimensions += range(alone.dimension - 1, alone.dimension // 2, -1)
        return next(filter(self.fits, (replace(alone, dimension=d) for d in dimensions)), None)

    def widest(self, parts: int = 1) -> Filtered | None:
        """Return the usual filters and moments, or as much of them as fits."""
        options = self._of_bands() if self.config.spectrogram else self._of_samples(parts)
        return next(filter(self.fits, options), None)

    def _of_samples(self, parts: int) -> Iterator[Filtered]:
        """Moments take much RAM for each channel. Where it is short, a third layer stands in."""
        channels = range(len(self.window.channels))
        for share, n_kinds in WITH_MOMENTS:
            kinds = MOMENTS[: n_kinds if self.has_moments else 0]
            moments = tuple(WindowFeature(kind, channel) for kind in kinds for channel in channels)
            if shapes := self._streaming(_for_samples(self.window, share, parts)):
                yield self._having(moments, shapes)
        for share in SHARES:
            if shapes := self._streaming(_for_samples(self.window, share, parts)):
                lean = self._having((), _lean(shapes, len(channels)))
                most = self.config.forced_dimension or round(share * TUNING.lean_dimension)
                yield replace(lean, dimension=min(lean.dimension, most))

    def _of_bands(self) -> Iterator[Filtered]:
        for share in SHARES:
            if shapes := self._streaming(_for_bands(share)):
                yield self._having((), shapes)
                yield self._having((), _separable(shapes))

    def _streaming(self, options: Iterator[Shapes]) -> Shapes | None:
        n_channels, length, hop = len(self.window.channels), self.window.length, self.window.hop
        return next((one for one in options if can_stream(one, n_channels, length or 0, hop)), None)

    def fits(self, architecture: Filtered) -> bool:
        layers, width = [], len(self.window.channels)
        for shape in architecture.shapes:
            weights, ones = np.ones(shape.weights_shape(width), int), np.ones(shape.n_filters, int)
            layers.append(FilterLayer(shape, weights, ones, 0, ones))
            width = shape.n_filters
        window = replace(self.window, features=architecture.statistics).with_filters(tuple(layers))
        config, chip = behind_window(self.config, window), chip_named(self.config.budget.chip)
        if Layout(window).work(chip) > SAFE_SHARE * work_in_a_hop(window, config):
            return False
        budget = config.budget
        if config.outlier_rate:
            detector = chip.pick(DETECTOR_FLASH) + DETECTOR_TABLES, DETECTOR_RAM
            budget = replace(budget, spent=tuple(np.add(budget.spent, detector).tolist()))
        if config.is_regression:
            return _left_by_centres(architecture, budget) >= SLACK
        return _left_by_prototypes(architecture, budget, config, self.n_classes) >= SLACK

    def _having(self, statistics: tuple[WindowFeature, ...], shapes: Shapes) -> Filtered:
        count = len(statistics) + sum(shape.n_filters * shape.parts for shape in shapes)
        dimension = min(count, self.start.dimension)
        return replace(
            self.start, statistics=statistics, shapes=shapes, n_columns=count, dimension=dimension
        )


def _left_by_prototypes(plan: Filtered, budget: Budget, config: Config, n_classes: int) -> float:
    """Return the bytes of flash that a head like any that training may give leaves over."""
    columns, head = np.arange(plan.n_columns), Head(classes=np.arange(n_classes))
    sizes = _estimator(plain_encoding(unnamed(plan.n_columns)), head, budget)
    origins = 2 * FARTHEST_CENTER * (columns % 8 - 4)
    inputs = IntegerInputs(columns, columns % 11 - 6, origins, columns < 0, 0 * columns)
    stand_in = Planner(config, n_classes, plan.n_columns, lambda _: inputs, sizes).stand_in(plan)
    return sizes.spare(stand_in) - (plan.size - len(stand_in.owners)) * plan.vector_bits_in_all / 8


def _left_by_centres(plan: Filtered, budget: Budget) -> float:
    rng, encoding = np.random.default_rng(0), plain_encoding(unnamed(plan.n_columns))
    features = (
        replace(feature, center=rng.uniform(0, 4000), factor=2 ** rng.uniform(-10, -2))
        for feature in encoding.features
    )
    encoding = replace(encoding, features=tuple(features))
    weights = rng.normal(size=(plan.dimension + 1, plan.n_columns))
    vectors = rng.normal(size=(plan.size, plan.dimension))
    stages = Affine(weights, weights[:, 0]), SoftmaxCentres(vectors, vectors[:, 0], vectors.T[:1])
    bits = None if budget.precision in (None, "float32") else 8
    return _estimator(encoding, Head(Output.VALUE), budget).spare(*stages, bits=bits)


def _estimator(encoding: Encoding, head: Head, budget: Budget) -> SizeEstimator:
    deployment = budget.deployment(budget.precision or "float32", None)
    return SizeEstimator(budget, Predictor((encoding,), head, deployment=deployment), None)


def _for_samples(window: Window, share: float, parts: int) -> Iterator[Shapes]:
    """Yield two layers, with ever less stride and pooling, which must divide the hop.

    The first finds rhythms, and its pooled outputs are their envelopes. The second finds patterns
    in those. Few channels leave room for long first filters, which tell frequencies apart.
    """
    assert window.length is not None
    first, second = (round(share * count) for count in TUNING.sample_filters)
    taps = int(np.clip(TUNING.first_weights // len(window.channels), 3, TUNING.most_taps))
    taps = min(taps, max(2, window.length // 8))
    if parts > 1:  # each filter then gives several features
        first, second = round(2 * first / 3), round(second / parts**0.3)
    period = 2 ** int(np.log2(np.clip(window.length / TUNING.envelope_length, 1, MOST_POOL)) + 0.5)
    while period:
        stride = min(2, period)
        second_taps = min(5, max(1, window.length // period // 4))
        yield (
            FilterShape(first, taps, stride, period // stride, parts=1),
            FilterShape(second, second_taps, parts=parts),
        )
        period //= 2


def _lean(shapes: Shapes, n_channels: int) -> Shapes:
    """Return three layers, of which only the last gives features.

    A feature takes about ten bytes of RAM, but an input of a layer with one tap only one byte.
    """
    first, last = shapes
    taps = min(first.taps, max(2, TUNING.lean_weights // n_channels))
    return (
        replace(first, taps=taps, parts=0),
        FilterShape(2 * first.n_filters, min(3, last.taps)),
        replace(last, taps=1),
    )


def _for_bands(share: float) -> Iterator[Shapes]:
    """Yield four layers that together span about half a second, and then fewer or slower ones."""
    first, *others = (round(share * count) for count in TUNING.band_filters)
    for pool, stride in (2, 2), (2, 1), (1, 1):
        for depth in range(len(others), 0, -1):
            shapes = [FilterShape(first, 3, pool=pool, parts=1), FilterShape(others[0], 3, stride)]
            shapes += [FilterShape(count, 3) for count in others[1:depth]]
            yield (*shapes[:-1], replace(shapes[-1], parts=1))


def _separable(shapes: Shapes) -> Shapes:
    """Split each later layer into a filter for each input and a mix: a third of the weights."""
    found = [shapes[0]]
    for before, shape in pairwise(shapes):
        along = FilterShape(before.n_filters, shape.taps, shape.stride, is_depthwise=True)
        found += [along, replace(shape, taps=1, stride=1)]
    return tuple(found)
