"""A model's form and size in a few words."""

import numpy as np

from leanmargin._data.notices import counted
from leanmargin._model.curves import Curves
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine, KernelSum


def form_of(predictor: Predictor) -> dict[str, int]:
    """Count the parts. `numbers` are those of the vectors, weights, curves and projection."""
    *before, last = predictor.stages
    knots = [knots for stage in before if isinstance(stage, Curves) for knots in stage.knots]
    projections = [stage.weights for stage in before if isinstance(stage, Affine)]
    learned = [stage for stage in predictor.stages if isinstance(stage, Affine) or stage is last]
    fields = [*(value for stage in learned for value in vars(stage).values())]
    fields += [last.kernel.gamma] if isinstance(last, KernelSum) else []
    numbers = sum(value.size for value in fields if isinstance(value, np.ndarray))
    return {
        "curves": len(knots),
        "knots": sum(map(len, knots)),
        "projection": len(projections[-1]) if projections else 0,
        "numbers": numbers + 2 * sum(map(len, knots)),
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
