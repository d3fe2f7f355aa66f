"""What a model takes on its chip, against the budget."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leanmargin._device.chips import chip_named
from leanmargin._device.footprint import Footprint, footprint, overruns
from leanmargin._device.lowering import to_program
from leanmargin._fit.config import Budget, Config, Objective
from leanmargin._fit.outliers import classifier_detector
from leanmargin._fit.task import MultilabelTask
from leanmargin._fit.training_set import TrainingSet
from leanmargin._model.baseline import Baseline
from leanmargin._model.deployment import Deployment
from leanmargin._model.encoding import Encoding, Feature, plain_encoding, unnamed
from leanmargin._model.head import Head, Output
from leanmargin._model.predictor import Predictor, Stage

DETECTOR_COLUMNS = (16, 8, 4)  # the first was as good as all of them, on a watch's movements
DETECTOR_SHARE = 0.4  # of the flash; an outlier detector that takes more reads fewer columns


def uncalibrated_head(training: TrainingSet, config: Config) -> Head:
    if config.objective is Objective.REGRESSION:
        return Head(Output.VALUE)
    if config.objective is Objective.NOVELTY:
        return Head(Output.NOVELTY)
    is_multilabel = isinstance(training.task, MultilabelTask)
    return Head(Output.LABELS if is_multilabel else Output.CLASS, training.classes)


@dataclass(frozen=True)
class SizeEstimator:
    """Sizes the stages that a search is choosing, with everything else that their C needs.

    Attributes:
        rest: The predictor without those stages. Its one stage is an `Encoding`.
        upstream: What a Pipeline does before that.
    """

    budget: Budget
    rest: Predictor
    upstream: Encoding | None

    @classmethod
    def around(cls, training: TrainingSet, config: Config, precision: str) -> "SizeEstimator":
        """Return the estimator for a model of these features, with any outlier detector fitted."""
        budget, plain = config.budget, plain_encoding(unnamed(training.task.X.shape[1]))
        head = uncalibrated_head(training, config)
        deployment = budget.deployment(precision, training.raw_rows)
        rest = Predictor((training.encoding or plain,), head, deployment=deployment)
        if config.outlier_rate and head.output is Output.NOVELTY and budget.adaptable is not None:
            rest = replace(rest, adapter=Baseline(config.outlier_rate, room=0))
        if not config.outlier_rate or head.output is Output.NOVELTY:
            return cls(budget, rest, training.upstream)
        alone = cls(replace(budget, spent=(0, 0)), replace(rest, head=Head(Output.NOVELTY)), None)
        for most in DETECTOR_COLUMNS:
            detector = classifier_detector(training, config.outlier_rate, most, rounded=True)
            if alone.taken(detector)[0] <= DETECTOR_SHARE * (budget.limits[0] - budget.spent[0]):
                break
        return cls(budget, replace(rest, guard=detector), training.upstream)

    def holding(self, *stages: Stage) -> Predictor:
        return replace(self.rest, stages=(*self.rest.stages, *stages), guard_at=-len(stages))

    def taken(self, *stages: Stage, bits: int | None = None) -> tuple[int, int]:
        """Return the flash and RAM of the header. With `bits`, the stages are only stand-ins."""
        taken = self._footprint(stages, bits)
        return taken.flash + self.budget.spent[0], taken.ram + self.budget.spent[1]

    def spare(self, *stages: Stage, bits: int | None = None) -> int:
        """Return the bytes of flash left over. It is negative if any limit is broken.

        Work grows with the tables, so what the clock leaves counts as bytes of those.
        """
        taken, budget = self._footprint(stages, bits), self.budget
        max_bytes, max_ram = np.subtract(budget.limits, budget.spent).tolist()
        in_time = (budget.max_work / taken.work - 1) * max(1, taken.constants)
        return math.floor(min(max_bytes - taken.flash, in_time)) if taken.ram <= max_ram else -1

    def _footprint(self, stages: tuple[Stage, ...], bits: int | None) -> Footprint:
        predictor, upstream = self.holding(*stages), self.upstream
        if upstream is not None:
            own = predictor.encoding.features
            features = tuple(_after(upstream.features[feature.column], feature) for feature in own)
            stages = (replace(upstream, features=features), *stages)
            predictor = replace(predictor, stages=stages, deployment=self._upstream_deployment)
        with warnings.catch_warnings(action="ignore"):  # an export gives them
            return footprint(to_program(predictor, bits=bits))

    @cached_property
    def _upstream_deployment(self) -> Deployment:
        assert self.upstream is not None
        return self.rest.deployment.behind(self.upstream)

    def require(self, flash: int, ram: int) -> None:
        """Refuse a budget that is under what the smallest useful model takes."""
        kinds = zip(("flash", "RAM"), (flash, ram), self.budget.limits, strict=True)
        short = [(name, least, limit) for name, least, limit in kinds if least > limit]
        if short:
            given = " and ".join(f"{limit:,} bytes of {name}" for name, _, limit in short)
            raise ValueError(
                f"No useful model of this table, with these settings, fits in {given} on "
                f"{chip_named(self.budget.chip).title}. "
                f"Allow at least {' and '.join(f'{least:,}' for _, least, _ in short)}."
            )


def exceeds_chip(predictor: Predictor, budget: Budget) -> bool:
    """Say whether a model's C may pass the flash, RAM or clock of a chip that was asked for."""
    if not budget.names_a_chip:
        return False
    if not isinstance(predictor.stages[0], Encoding) and not predictor.window:
        if not predictor.deployment.columns:
            return False  # its rows are sparse, or too wide for a chip
        plain = plain_encoding(unnamed(len(predictor.deployment.columns)))
        predictor = replace(predictor, stages=(plain, *predictor.stages))
    unbudgeted = replace(predictor.deployment, max_bytes=None, max_ram=None)
    with warnings.catch_warnings(action="ignore"):
        return bool(overruns(to_program(replace(predictor, deployment=unbudgeted), bits=8)))


def _after(first: Feature, second: Feature) -> Feature:
    low, high = first.reading_at(second.low), first.reading_at(second.high)
    return replace(first.rescaled(second.center, second.factor), low=low, high=high)
