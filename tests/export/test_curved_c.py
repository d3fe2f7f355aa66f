"""Curved projections and softmax centres as C. test_loadable.py runs them from a file."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from synthetic import any_curved, call_of, curved_model, guarded, usual_curved
from toolchain import BOARDS, WHOLE_MATRIX, link, needs_chips, run, sampled

from leanmargin._device.footprint import footprint, table_bytes
from leanmargin._device.lowering import to_program
from leanmargin._device.prerounding import round_projected
from leanmargin._device.program import PRECISIONS
from leanmargin._model.encoding import Encoding, Feature, Input, Reading, plain_encoding, unnamed
from leanmargin._model.rescaling import Exponential
from leanmargin._model.scoring import Affine
from leanmargin.export._c_header import write_header

pytestmark = pytest.mark.filterwarnings("error")
WARNINGS = "-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wdouble-promotion -Werror"
SHAPES = {
    "tiny units": (6, [1e-6]),
    "two targets": (8, [1e9, 1e-3]),
    "no curves": (0, [1.0]),
    "classes": (6, []),
}
ROWS = np.random.default_rng(0).normal(size=(400, 10))
ROWS[:, -1] = np.arange(400) % 4
ROWS[np.random.default_rng(1).random(ROWS.shape) < 0.03] = np.nan


def model(shape):
    return usual_curved(np.random.default_rng(0), *SHAPES[shape])


def error(program, predictor, rows=ROWS):
    """Return the largest root mean square error of a score, against that score's deviation."""
    wanted = predictor.scores(rows)
    found = program.scores(program.inputs(rows)) * program.score_unit
    return (np.sqrt(np.mean((found - wanted) ** 2, axis=0)) / wanted.std(axis=0)).max()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("precision", "most"), [("float32", 1e-5), ("int8", 0.02), ("fixed", 0.02)]
)
def test_each_precision_is_close_in_any_units(shape, precision, most):
    assert error(to_program(model(shape), precision), model(shape)) < most


@pytest.mark.parametrize("shape", ["tiny units", "two targets", "no curves"])
def test_a_rounded_model_changes_no_more_and_is_sized_by_its_stand_in(shape):
    encoding, front, last = model(shape).stages
    fills = encoding.apply(np.full((1, 10), np.nan))[0, front.columns]
    # As where most of a column is zero, each curve starts at its column's fill value.
    knots = tuple(own - own[0] + fill for own, fill in zip(front.knots, fills, strict=True))
    predictor = replace(model(shape), stages=(encoding, replace(front, knots=knots), last))
    rounded = round_projected(predictor)
    for precision, most in ("int8", 1e-5), ("fixed", 3e-3):
        program = to_program(rounded, precision)
        assert "16 bits" not in program.stored
        assert error(program, rounded) < most
        assert error(program, predictor) < 0.04
        assert footprint(program).flash == footprint(to_program(predictor, precision, bits=8)).flash


@pytest.mark.parametrize("precision", ["int8", "fixed"])
def test_unscaled_columns_of_any_size_pass_through_a_plain_projection(precision):
    rng, encoding = np.random.default_rng(0), plain_encoding(unnamed(40))
    predictor, sizes = curved_model(rng, encoding, 0, 4, 12, [1e9]), 10 ** rng.uniform(-4, 4, 40)
    _, front, centres = predictor.stages
    front = replace(front.linear, weights=front.weights / sizes)
    predictor, rows = (
        replace(predictor, stages=(encoding, front, centres)),
        rng.normal(size=(200, 40)),
    )
    assert error(to_program(predictor, precision), predictor, rows * sizes) < 0.02
    rounded = round_projected(predictor)
    assert error(to_program(rounded, precision), rounded, rows * sizes) < 3e-3


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_trend_goes_on_beyond_the_knots_and_an_exponential_can_follow(precision):
    predictor = curved_model(np.random.default_rng(0), plain_encoding(unnamed(3)), 3, 2, 5, [0.1])
    rows = np.random.default_rng(1).uniform(-8, 8, (200, 3))
    assert error(to_program(predictor, precision), predictor, rows) < 0.02
    predictor = replace(predictor, stages=(*predictor.stages, Exponential(1.0)))
    assert error(to_program(predictor, precision), predictor, rows) < 0.02


@pytest.mark.parametrize("precision", ["int8", "fixed"])
def test_curves_and_lines_can_follow_a_pca(precision):
    rng = np.random.default_rng(0)
    predictor = curved_model(rng, plain_encoding(unnamed(10)), 6, 3, 8)
    encoding, *later = predictor.stages
    pca = Affine(rng.normal(size=(10, 10)) / 3, np.zeros(10))
    predictor = replace(predictor, stages=(encoding, pca, *later))
    assert error(to_program(predictor, precision), predictor, np.nan_to_num(ROWS)) < 0.02


def test_a_far_knot_does_not_crowd_the_others():
    predictor = curved_model(np.random.default_rng(0), plain_encoding(unnamed(10)), 6, 3, 8, [])
    encoding, front, last = predictor.stages
    knots = tuple(np.r_[own[:-1], 1e7] if len(own) > 3 else own for own in front.knots)
    predictor = replace(predictor, stages=(encoding, replace(front, knots=knots), last))
    program = to_program(predictor, "fixed", bits=8)
    assert error(program, predictor, np.nan_to_num(ROWS)) < 0.1


@pytest.mark.parametrize("flat", ["values", "vectors", "projection"])
def test_a_part_that_does_nothing_is_no_division_by_zero(flat):
    warnings.filterwarnings("ignore", "Rounding this model")  # without a spread, any error counts
    predictor = model("tiny units")
    encoding, front, centres = predictor.stages
    if flat == "projection":
        front = replace(front, weights=0 * front.weights, values=tuple(0 * v for v in front.values))
    else:
        centres = replace(centres, **{flat: np.full_like(getattr(centres, flat), 1e-6)})
    predictor = replace(predictor, stages=(encoding, front, centres))
    for precision in PRECISIONS:
        program = to_program(predictor, precision)
        found = program.scores(program.inputs(ROWS)) * program.score_unit
        np.testing.assert_allclose(found, predictor.scores(ROWS), atol=3e-8)


@pytest.mark.parametrize("precision", ["int8", "fixed"])
def test_a_category_costs_its_row_and_two_bytes_and_an_unused_one_nothing(precision):
    features = [Feature(j, center=0.5, fill=0.2) for j in range(4)]
    features += [Feature(4, Reading.CATEGORY, code) for code in range(240, 0, -1)]
    encoding = Encoding(tuple(map(Input, unnamed(5))), tuple(features))
    predictor, sizes = curved_model(np.random.default_rng(0), encoding, 4, 3, 8), []
    encoding, front, centres = predictor.stages
    for count in 40, 240:
        weights = np.where(
            np.arange(244) < 4 + count, front.weights + 0.1 * (front.weights != 0), 0
        )
        stages = encoding, replace(front, weights=weights), centres
        sizes.append(
            table_bytes(to_program(replace(predictor, stages=stages), precision, bits=8), False)
        )
    assert sizes[1] - sizes[0] == 200 * (4 + 2)


@needs_chips
@pytest.mark.parametrize(("chip", "precision", "shape"), sampled(BOARDS, PRECISIONS, list(SHAPES)))
@pytest.mark.slow
def test_a_chip_computes_what_numpy_does_within_the_stated_stack_and_work(chip, precision, shape):
    bits = 16 if chip in ("cortex-m0", "rv32imc") else 8
    program = to_program(model(shape), precision, chip, (0.01,), bits)
    rows = np.vstack([ROWS[:30], 1e4 * ROWS[30:36]])
    x, costs = program.counts(rows) if program.fixed else program.inputs(rows), footprint(program)
    header, call = write_header(program, "model"), f"model_scores{'_raw' * program.fixed}(x, out)"
    found = run(header, x, chip, call=call, outputs=program.last.width, dtype=program.last.dtype)
    wanted = program.scores(x, program.fixed)
    assert (np.abs(found.out - wanted) <= (0 if program.fixed else 2e-4) * wanted.std(axis=0)).all()
    assert found.stack <= costs.stack
    assert chip == "rv32imc" or 1 <= costs.work / found.work.max() < 2


@needs_chips
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("chip", BOARDS)
def test_flash_is_never_under_the_linkers(chip, precision):
    rng = np.random.default_rng([2, list(BOARDS).index(chip), len(precision)])
    for _ in range(12 if WHOLE_MATRIX else 1):
        predictor = any_curved(rng, has_categories=rng.random() < 0.5)
        if predictor.head.classes is not None:
            predictor = guarded(rng, predictor)
        elif rng.random() < 0.2:
            predictor = replace(predictor, stages=(*predictor.stages, Exponential(1.0)))
        program = to_program(predictor, precision, chip, bits=rng.choice([8, 8, 16]))
        header, raw = write_header(program, "model"), program.fixed
        flags = WARNINGS.split() if chip == "cortex-m4f" else []
        linked = link(
            header, "int32" if raw else "float32", chip, *flags, call=call_of(program, raw)
        )
        assert linked["flash"] <= footprint(program).flash
        assert linked["ram"] == 0
