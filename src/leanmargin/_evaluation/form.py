"""A model's form and size in a few words."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from leanmargin._data.notices import counted
from leanmargin._device.chips import chip_named
from leanmargin._device.footprint import RealTime, footprint, overruns, real_time
from leanmargin._device.lowering import to_program
from leanmargin._estimators.pipelines import exportable
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.curves import Curves
from leanmargin._model.deployment import Deployment
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine, KernelSum
from leanmargin._model.softmax_centres import SoftmaxCentres


class OnDevice(NamedTuple):
    """What a model takes as C."""

    chip: str
    precision: str
    features: int
    flash_bytes: int
    ram_bytes: int
    timing: RealTime | None
    overruns: list[str]

    def figures(self) -> dict[str, Any]:
        found = {
            key: value for key, value in self._asdict().items() if isinstance(value, str | int)
        }
        return found | (self.timing._asdict() if self.timing else {})

    def describe(self, asked: Deployment) -> str:
        def spent(count: int, limit: int | None) -> str:
            return f"{count:,} of the {limit:,} bytes" if limit else f"{count:,} bytes"

        chip = chip_named(self.chip)
        sizes = (
            f"As C in {self.precision} on {chip.title}: "
            f"{counted(self.features, 'feature')}, at most "
            f"{spent(self.flash_bytes, asked.max_bytes)} of flash and "
            f"{spent(self.ram_bytes, asked.max_ram)} of RAM."
        )
        return " ".join(filter(None, [sizes, self.timing and self.timing.describe(), chip.caveat]))


def on_device(model: Any) -> OnDevice | None:
    """Return None for a model that C cannot hold. `export` says why, and gives any warning."""
    try:
        with warnings.catch_warnings(action="ignore"):
            program = to_program(exportable(model))
    except (TypeError, ValueError):
        return None
    cost, chip = footprint(program), program.predictor.deployment.chip
    read = {(f.column, f.reading, f.code) for f in program.features}  # a guard reads some again
    return OnDevice(
        chip,
        program.precision,
        len(read),
        cost.flash,
        cost.ram,
        real_time(program),
        overruns(program),
    )


def form_of(predictor: Predictor) -> dict[str, int]:
    """Count the parts. `numbers` are those of the vectors, weights, curves and projection."""
    *before, last = predictor.stages
    curved = [stage for stage in before if isinstance(stage, Curves | CurvedProjection)]
    knots = [knots for stage in curved for knots in stage.knots]
    projections = [len(s.weights) for s in before if isinstance(s, Affine | CurvedProjection)]
    if isinstance(last, SoftmaxCentres):
        projections.append(last.dimension)
    learned = [stage for stage in predictor.stages if isinstance(stage, Affine) or stage is last]
    fields = [*(value for stage in learned for value in vars(stage).values())]
    fields += [last.kernel.gamma] if isinstance(last, KernelSum) else []
    numbers = sum(value.size for value in fields if isinstance(value, np.ndarray))
    for stage in curved:
        numbers += sum(table.size for table in (*stage.knots, *stage.values))
        if isinstance(stage, CurvedProjection):
            numbers += int(np.count_nonzero(stage.weights)) + len(stage.intercept)
    return {
        "curves": len(knots),
        "knots": sum(map(len, knots)),
        "projection": projections[-1] if projections else 0,
        "numbers": numbers,
    }


def describe_form(predictor: Predictor) -> str:
    last, form = predictor.stages[-1], form_of(predictor)
    parts = []
    if form["curves"]:
        parts.append(f"{counted(form['curves'], 'curve')} of {form['knots']:,} knots in all")
    if form["projection"]:
        parts.append(f"a projection to {counted(form['projection'], 'dimension')}")
    if isinstance(last, Affine):
        parts.append(f"linear, {counted(int(last.weights.any(axis=0).sum()), 'feature')} used")
    else:
        parts += [f"{last.kernel.name} kernel"] if isinstance(last, KernelSum) else []
        parts.append(counted(len(vars(last)["vectors"]), "vector"))
    return ", ".join(parts)
