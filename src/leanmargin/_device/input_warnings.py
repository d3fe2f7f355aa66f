"""Warnings that the type of a C function's row is too coarse for its model."""

import warnings

import numpy as np

from leanmargin._device.input_scale import count_values
from leanmargin._device.program import Program
from leanmargin._device.rounding import FLOAT32_TOLERANCE, score_scale
from leanmargin._model.encoding import Reading, gathered
from leanmargin._model.head import Output

MOST_CHANGED = 0.1  # of the answers, by rounding to counts


def warn_if_counts_are_coarse(program: Program) -> None:
    """Warn if rounding to counts, by a scale that was given or saved, would change the answers."""
    encoding, deployment = program.predictor.encoding, program.predictor.deployment
    if not program.fixed or program.front_end:
        return
    rows, scales = program.made_up_rows(), count_values(encoding, deployment)
    for j, column in enumerate(deployment.summaries(len(scales))):
        if column and column.is_on_grid(scales[j]):
            rows[:, j] = np.round(rows[:, j] / scales[j]) * scales[j]
    exact, rounded = (
        program.predict(program.inputs(rows)),
        program.predict(program.counts(rows), True),
    )
    tolerance = 0.1 * exact.std(axis=0) if program.predictor.head.output is Output.VALUE else 0
    changed = np.mean(np.abs(1.0 * rounded - exact) > tolerance)
    if changed > MOST_CHANGED:
        warnings.warn(
            f"Rounding to raw counts changes {changed:.0%} of the answers on made-up rows. Unless "
            f"the columns hold whole counts, set a finer input scale, such as "
            f"{scales.min() / 1000:g}.",
            stacklevel=4,
        )


def warn_if_inputs_need_more_digits(program: Program) -> None:
    predictor, features = program.predictor, program.features
    numbers = [feature for feature in features if feature.reading is Reading.NUMBER]
    if not numbers or program.last.descriptor.kernel == "prototypes":
        return
    rows = program.made_up_rows()
    moved, columns = rows.copy(), gathered(numbers, "column")
    signs = np.random.default_rng(0).choice([-1, 1], (len(rows), len(numbers)))
    moved[:, columns] += 2.0**-24 * gathered(numbers, "center") * signs
    scores = predictor.own_scores(rows)
    error = np.abs(predictor.own_scores(moved) - scores).max()
    if error > FLOAT32_TOLERANCE * score_scale(predictor.head, scores):
        farthest = max(numbers, key=lambda feature: abs(feature.center * feature.factor))
        warnings.warn(
            f"Column {predictor.encoding.inputs[farthest.column].name!r} lies far from zero for "
            f"how little it varies, so float32 inputs can move a score by about {error:.2g}. "
            f"Export in fixed point, whose raw counts are exact.",
            stacklevel=4,
        )
