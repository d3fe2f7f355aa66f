"""The packed stage, and its C, which must repeat Python's arithmetic bit for bit."""

import numpy as np
import pytest
from synthetic_packed import any_packed
from toolchain import BOARDS, WHOLE_MATRIX, Host, link, needs, needs_chips, run

from leanmargin._device.bit_stream import BitStream
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._model.packed import logarithm
from leanmargin.export._c_header import write_header

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
TRAPS = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
ENTRIES = [("int8", False), ("fixed", False), ("fixed", True)]


def case(seed, precision, raw, **settings):
    """Return a program, what its C takes, and the values that this stands for."""
    predictor, rows = any_packed(np.random.default_rng(seed))
    scale = [1.0, 2.0**-7, 0.013][seed // 3 % 3] if raw else 1.0
    scales = (scale,) * (rows.shape[1] - 1) + (1.0,)
    program = to_program(predictor, precision, input_scale=scales, **settings)
    if raw:  # float32, in which Python reads a value, holds 24 bits
        counts = program.counts(np.clip(rows / scales, -(2**22), 2**22) * scales)
        return program, counts, np.where(np.isnan(rows), np.nan, counts * np.array(scales))
    rows = rows.astype(np.float32).astype(np.float64)
    return program, program.inputs(rows), rows


def test_fields_take_the_bits_that_their_values_need():
    stream = BitStream()
    section = stream.add(odd=np.array([-3, 3, 1]), same=np.full(3, 9), pair=np.eye(3, 2) * 40)
    assert [(f.base, f.step, f.bits) for f in section.fields.values()] == [
        (-3, 2, 2),
        (9, 1, 0),
        (0, 40, 1),
    ]
    assert stream.to_bytes().tolist() == [0b1011_0100, 0b0010, 0]


def test_the_curve_follows_a_logarithm_from_its_knee_on():
    t = np.arange(-100, 32768)
    bent = logarithm(t)
    assert (bent[t < 64] == t[t < 64]).all()
    assert (np.diff(bent) >= 0).all()
    assert np.abs(bent - 64 - 32 * np.log2(t.clip(64) / 64))[t >= 64].max() < 4


def test_the_integer_sum_is_close_to_the_mixtures():
    predictor, rows = next(
        (predictor, rows)
        for predictor, rows in (any_packed(np.random.default_rng(seed)) for seed in range(99))
        if predictor.stages[-1].n_classes == 2 and len(predictor.stages[-1].owners) == 12
    )
    encoding, stage = predictor.stages
    t = stage.inputs(encoding.apply(rows)[:, stage.columns])
    unit = 3 / np.median(stage.distances(t))
    summed, nearest = (
        type(stage)(**vars(stage) | {"unit": unit, "softness": softness})
        for softness in (round(2.5 / unit), 0)
    )
    exact = summed.unpacked()[1].apply(stage.places(t))
    errors = [np.abs(one.leads(t) * unit - exact).mean() for one in (summed, nearest)]
    assert errors[0] < 0.08 < errors[1]


@needs("gcc")
@pytest.mark.parametrize("seed", range(120 if WHOLE_MATRIX else 18))
def test_c_gives_pythons_scores_exactly(seed):
    precision, raw = ENTRIES[seed % 3]
    program, x, rows = case(seed, precision, raw)
    predictor, unit = program.predictor, program.predictor.stages[-1].unit
    host = Host(write_header(program, "model"), x.dtype.name, *TRAPS)
    wanted = predictor.scores(rows)
    scores = host.scores(x, wanted.shape[1])
    assert (host.predict(x) == predictor.answers(rows)).all()
    assert np.allclose(scores * program.score_unit / unit, wanted / unit, rtol=1e-6, atol=0)

    extremes = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    wild = np.random.default_rng(0).choice([extremes.min, extremes.max, 0, -1], x.shape)
    wild = wild.astype(x.dtype)
    assert (host.scores(wild, wanted.shape[1]) == program.scores(wild, raw)).all()
    assert (host.predict(wild) == program.predict(wild, raw)).all()


@needs("gcc")
@pytest.mark.parametrize("precision", ["int8", "fixed"])
def test_a_scaler_in_front_changes_few_answers(precision):
    predictor, rows = any_packed(np.random.default_rng(4), scaled=True)
    program = to_program(predictor, precision)
    x, wanted = program.inputs(rows), predictor.answers(rows)
    assert not program.last.reads_row
    assert len(set(wanted)) > 1
    assert np.mean(Host(write_header(program, "model"), x.dtype.name).predict(x) == wanted) > 0.97


@needs_chips
@pytest.mark.parametrize("seed", range(200, 296 if WHOLE_MATRIX else 212))
@pytest.mark.slow
def test_chips_agree_within_the_stated_flash_and_stack(seed):
    chip, (precision, raw) = list(BOARDS)[seed % 4], ENTRIES[seed % 3]
    program, x, rows = case(seed, precision, raw, chip=chip)
    header, call = write_header(program, "model"), f"model_predict{'_raw' * raw}(x)"
    linked = link(header, x.dtype.name, chip, call=call)
    stated = footprint(program, raw)
    assert linked["flash"] <= stated.flash
    assert linked["ram"] == 0
    assert not [name for name in linked["symbols"] if name.endswith(("sf3", "sfsi", "_fmul"))]
    if stated.flash < 28_000:
        ran = run(header, x[:12], chip, call=f"out[0] = {call}")
        assert (ran.out[:, 0] == program.predictor.answers(rows[:12])).all()
        assert ran.stack <= stated.stack
