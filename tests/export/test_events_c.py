"""The C of a model of events, inline and loaded, beside Python."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from synthetic_events import gesture_model, live, talk, word_model
from toolchain import BOARDS, link, needs_chips, run

import leanmargin
from leanmargin._device.footprint import footprint, work_at_rest
from leanmargin._device.lowering import to_program
from leanmargin.export import runtime_header, to_bytes, to_c

pytestmark = [pytest.mark.slow, needs_chips]

MISSING = -(2**31)
STATE = "\nmodel_state state; char begun;"
BEGIN = "if (!begun) model_init(&state); begun = 1;"
PUSH = f"{BEGIN} *out = model_push_raw(&state, x)"
LINKED = "!x ? (model_init(&state), 0) : model_push_raw(&state, x)"
LOAD = "if (!m.scoring) lm_load(&m, bytes, sizeof bytes, arena, sizeof arena);"
MODELS = {
    "statistics": {
        "features": "statistics",
        "max_bytes": 6000,
        "max_ram": 1200,
        "chip": "atmega328p",
    },
    "filters": {},
    "one gesture": {"labels": ("shake",), "max_ram": 900, "unknown": 0.01},
}


def loaded(model):
    content = ",".join(map(str, to_bytes(model)))
    array = f"static const uint8_t bytes[] LM_FLASH __attribute__((aligned(4))) = {{{content}}};"
    return f"{runtime_header()}{array} static lm_model m; static uint8_t arena[6000];"


def stream():
    """Return samples with long rests, and one missing, for Python and as counts."""
    samples = live(pauses=(0.3, 5))[0].astype(float)
    samples[1, 400] = np.nan
    return samples, np.nan_to_num(samples.T, nan=MISSING).astype(np.int32)


def assert_same(model, samples, answers, block=1):
    events, places = model.predict_events(samples), np.flatnonzero(answers != -1)
    assert len(events) > 1
    assert places.tolist() == (events["last_row"] // block).tolist()
    assert model.classes_[answers[places]].tolist() == events["prediction"].tolist()


@pytest.mark.parametrize(
    ("name", "chip"),
    [
        *(("statistics", chip) for chip in BOARDS),
        ("filters", "cortex-m4f"),
        ("one gesture", "cortex-m0"),
    ],
)
def test_the_header_gives_pythons_events_within_its_bounds(name, chip):
    model, (samples, counts) = gesture_model(**MODELS[name]), stream()
    source, program = to_c(model, chip=chip) + STATE, to_program(model.predictor_, chip=chip)
    done, linked = run(source, counts, chip, call=PUSH), link(source, "int32", chip, call=LINKED)
    assert_same(model, samples, done.out[:, 0])
    bounds, hop = footprint(program), model.predictor_.window.hop
    assert linked["flash"] <= bounds.flash
    assert linked["ram"] + done.stack <= bounds.ram
    assert done.work[1:].max() <= bounds.longest_call
    if chip == model.chip:
        assert bounds.flash <= (model.max_bytes or np.inf)
        assert bounds.ram <= (model.max_ram or np.inf)
    assert hop * done.work[-1] <= work_at_rest(program) < bounds.work / 4


@pytest.mark.parametrize("chip", ["cortex-m4f", "cortex-m0", "atmega328p"])
def test_events_add_little_flash_and_ram(chip):
    model = gesture_model(**MODELS["statistics"])
    plain, sizes = copy(model), []
    plain.predictor_ = replace(model.predictor_, events=None)
    for one in plain, model:
        source = to_c(one, chip=chip) + STATE
        linked, done = (
            link(source, "int32", chip, call=LINKED),
            run(source, stream()[1][:300], chip, call=PUSH),
        )
        sizes.append([linked["flash"], linked["ram"] + done.stack])
    assert (np.diff(sizes, axis=0) <= [400, 64]).all()


@pytest.mark.parametrize("name", MODELS)
def test_the_runtime_gives_pythons_events(name):
    model, (samples, counts) = gesture_model(**MODELS[name]), stream()
    call = f"{LOAD} out[1] = x[0] == 12345 ? lm_self_test(&m) : 0; out[0] = lm_push_raw(&m, x)"
    done = run(
        loaded(model),
        np.r_[counts, [[12345, 0, 0]]].astype(np.int32),
        "cortex-m4f",
        call=call,
        outputs=2,
    )
    assert_same(model, samples, done.out[:-1, 0])
    assert done.out[-1, 1] == 0


def test_floats_give_the_same_events_and_the_self_test_passes():
    model, samples = gesture_model(**MODELS["statistics"]), stream()[0]
    source = to_c(model, precision="float32", chip="cortex-m4f", self_test=True) + STATE
    call = f"out[1] = begun ? 0 : model_self_test(); {BEGIN} out[0] = model_push(&state, x)"
    done = run(source, samples.T.astype(np.float32), "cortex-m4f", call=call, outputs=2)
    assert_same(model, samples, done.out[:, 0])
    assert not done.out[:, 1].any()


def test_sound_in_blocks_gives_pythons_events():
    model, samples = word_model(), talk()[0]
    inline = to_c(model) + STATE, f"{BEGIN} *out = model_push_block(&state, x, 100)"
    for source, call in inline, (loaded(model), f"{LOAD} *out = lm_push_block(&m, x, 100)"):
        done = run(source, samples.reshape(-1, 100), "cortex-m4f", call=call)
        assert_same(model, samples, done.out[:, 0], block=100)


def test_the_chip_learns_the_latest_event_long_after_it():
    model, (once, [(_, end, _)]) = (
        gesture_model(adaptable=1, features="statistics"),
        live(["punch"]),
    )
    period = 12 * model.predictor_.window.hop  # every punch then ends the same window
    samples = np.hstack([once[:, :100], np.tile(once[:, end + 50 - period : end + 50], 5)])
    rows = np.c_[samples.T, np.zeros(samples.shape[1])].astype(np.int32)
    rows[[0, 100 + 2 * period], 3] = 1  # a button: too early, and after the second punch
    inline = (
        f"{BEGIN} out[0] = model_push_raw(&state, x); out[1] = x[3] ? model_learn(&state, 4) : 9"
    )
    twin = f"{LOAD} out[0] = lm_push_raw(&m, x); out[1] = x[3] ? lm_learn(&m, 4) : 9"
    source = to_c(model) + STATE
    first, second = (
        run(code, rows, "cortex-m4f", call=call, outputs=2).out
        for code, call in ((source, inline), (loaded(model), twin))
    )
    assert np.array_equal(first, second)
    assert first[rows[:, 3] > 0, 1].tolist() == [-1, 0]
    assert first[first[:, 0] >= 0, 0].tolist() == [2, 2, 4, 4, 4]
    linked = link(source, "int32", call=f"x && x[3] ? model_learn(&state, x[4]) : {LINKED}")
    assert linked["flash"] <= footprint(to_program(model.predictor_)).flash

    adapted = leanmargin.adapt(model, [samples], ["jab"])
    assert_same(
        adapted,
        stream()[0],
        run(to_c(adapted) + STATE, stream()[1], "cortex-m4f", call=PUSH).out[:, 0],
    )
