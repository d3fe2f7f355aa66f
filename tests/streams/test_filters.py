"""Learned filters: their arithmetic in Python, C and ONNX, and the search that chooses them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from synthetic_sound import words
from synthetic_streams import any_stream, whole_call
from toolchain import BOARDS, as_array, link, needs_chips, run

from leanmargin import load, save
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._evaluation.filter_picture import filter_responses
from leanmargin._fit.orientation import sensor_axes
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.augmentation import ANY_TURN, Augmentation, Variation
from leanmargin._model.bank import Kind
from leanmargin._model.filters import FilterLayer, FilterShape
from leanmargin._model.window import Channel, Window
from leanmargin.export import runtime_header, to_c
from leanmargin.export._c_header import write_header
from leanmargin.export._loadable import arena_bytes, loadable_program, write_loadable
from leanmargin.streams import StreamClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PENDING, MISSING = -1, -(2**31)
FLASH, RAM = 4500, 800
MANY = 4  # the seed of layers so wide that a Cortex-M4 runs them in another loop


@pytest.fixture(scope="module", autouse=True)
def short_runs():
    with pytest.MonkeyPatch.context() as patch:
        for name, steps in {"sample": 200, "band": 200, "filter_trial": 60}.items():
            patch.setattr(TUNING, f"{name}_steps", (steps, steps))
        yield


def sawteeth(count, seed=0):
    """The classes are each other backwards in time, so every statistic is alike."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    X = 600 * ((np.arange(64) / rng.uniform(7, 12, (count, 1)) + rng.random((count, 1))) % 1)
    X = np.where(y[:, None], X[:, ::-1], X)[:, None]
    return (X + rng.normal(0, 30, X.shape)).round(), y


@pytest.fixture(scope="module")
def fitted(short_runs):
    return StreamClassifier(32, 100, max_bytes=FLASH, max_ram=RAM).fit(*sawteeth(200))


def test_a_layer_follows_its_formula():
    weights = np.array([[[1], [-2]], [[7], [7]]])
    layer = FilterLayer(FilterShape(2, 2, 2, 2), weights, np.array([3, 1]), 1, np.array([5, 0]))
    x = np.array([10, 1, 0, 20, 100, 100, 1, 0, 9])[None, :, None]
    # The first filter gives 17, 0, 0 and 6, and the second 38, 70, 255 and 3.
    assert layer.apply(x).tolist() == [[[9, 54], [3, 129]]]


def test_filters_are_chosen_where_statistics_fail(fitted):
    X, y = sawteeth(200, seed=1)
    assert fitted.score(X, y) > 0.95
    assert fitted.features_[fitted.feature_importances_.argmax()].startswith("filter")
    assert fitted.converged_
    assert StreamClassifier(features="statistics").fit(*sawteeth(200)).score(X, y) < 0.8


def test_filters_are_not_tried_where_statistics_do(capsys):
    X, y = sawteeth(100)
    model = StreamClassifier(verbose=True).fit(X * (1 + 3 * y[:, None, None]), y)
    said = "".join(capsys.readouterr())
    assert "statistics" in said
    assert "filters" not in said
    assert not model.predictor_.window.filters


def test_a_saved_model_keeps_its_answers_and_a_damaged_one_is_refused(fitted, tmp_path):
    X, path = sawteeth(50, seed=1)[0], tmp_path / "model.json"
    save(fitted, path)
    np.testing.assert_array_equal(load(path).predict_proba(X), fitted.predict_proba(X))
    text = json.dumps(json.loads(path.read_text()))
    for good, bad in ('"stride": 2', '"stride": 0'), ('"hop": 32', '"hop": 33'):
        path.write_text(text.replace(good, bad))
        with pytest.raises(ValueError, match="do not fit together"):
            load(path)


@needs_chips
def test_the_header_gives_predicts_answers_within_the_budget(fitted):
    samples = sawteeth(12, seed=2)[0].reshape(-1, 1).astype(np.int32)
    source = f"{to_c(fitted)}\nmodel_state state; char begun;"
    call = "if (!begun) model_init(&state); begun = 1; *out = model_push_raw(&state, x)"
    done = run(source, samples, "cortex-m4f", call=call)
    X = np.lib.stride_tricks.sliding_window_view(samples, 64, axis=0)[::32]
    assert done.out[63::32, 0].tolist() == fitted.predict(X).tolist()
    linked = link(source, "int32", call=whole_call(fitted.predictor_.window))
    assert linked["flash"] <= FLASH
    assert linked["ram"] + done.stack <= RAM


def made_up_stream(seed):
    """Return a predictor, and samples that reach both ends of the grids and have one missing."""
    rng = np.random.default_rng([3, seed])
    widths, n_channels = ((40, 48), 9) if seed == MANY else ((1, 12), 3)
    predictor = any_stream(rng, [48, 64, 600][seed % 3], ["mean", "x1 part"], widths, n_channels)
    window = predictor.window
    if seed % 4 == 3:  # samples are skipped between windows, and not a whole number of strides
        window = replace(window, hop=window.length + 3)
    zeros, steps = np.array([(one.zero, one.step) for one in window.channels]).T
    levels = rng.normal(0, 900, (21 + window.length + 2 * window.hop, len(zeros)))
    samples = np.round(zeros + steps * levels).astype(np.int32)
    samples[20, 0] = MISSING
    X = [samples[21 + k * window.hop :][: window.length].T for k in range(3)]
    return replace(predictor, stages=(window, *predictor.stages[1:])), samples, np.array(X)


@needs_chips
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_chips_give_pythons_features_within_the_bounds(seed):
    (predictor, samples, X), chip = made_up_stream(seed), list(BOARDS)[(seed + seed // 4) % 4]
    program, window = to_program(predictor, "fixed", chip), predictor.window
    source, count = f"{write_header(program, 'model')}\nmodel_state state;", len(window.features)
    call = f"""static char begun; if (!begun) model_init(&state); begun = 1;
        *out = model_push_raw(&state, x);
        for (int j = 0; *out != MODEL_PENDING && j < {count}; j++) out[j + 1] = state.x[j]"""
    done = run(source, samples, chip, call=call, outputs=count + 1)
    np.testing.assert_array_equal(done.out[done.out[:, 0] != PENDING, 1:], window.apply(X))
    strict = "-Wall", "-Wextra", "-Werror", "-pedantic"
    linked, bounds = (
        link(source, "int32", chip, *strict, call=whole_call(window)),
        footprint(program),
    )
    assert linked["flash"] <= bounds.flash
    assert linked["ram"] + done.stack <= bounds.ram
    assert done.work[-window.hop :].sum() <= bounds.work


@needs_chips
@pytest.mark.parametrize("seed", [0, 2, 7])
@pytest.mark.slow
def test_the_runtime_gives_pythons_features(seed):
    predictor, samples, X = made_up_stream(seed)
    program, count = loadable_program(predictor), len(predictor.window.features)
    source = f"{runtime_header()}{as_array(write_loadable(program), 'bytes')}"
    source += f"lm_model m; uint8_t arena[{arena_bytes(program)}];"
    call = f"""if (!m.scoring) lm_load(&m, bytes, sizeof bytes, arena, sizeof arena);
        *out = lm_push_raw(&m, x); for (int j = 0; j < {count}; j++) out[j + 1] = m.x[j]"""
    out = run(source, samples, "cortex-m0", call=call, outputs=count + 1).out
    np.testing.assert_array_equal(out[out[:, 0] != PENDING, 1:], predictor.window.apply(X))


@pytest.mark.parametrize("seed", range(8))
def test_onnx_gives_pythons_scores(seed):
    runtime = pytest.importorskip("onnxruntime")
    from leanmargin.export._onnx_model import write_model

    predictor, _, X = made_up_stream(seed)
    X = X.astype(np.float32)
    session = runtime.InferenceSession(write_model(predictor).SerializeToString())
    np.testing.assert_allclose(session.run(["scores"], {"X": X})[0], predictor.scores(X), 1e-5)


def test_sound_is_learned_by_filters_over_its_bands():
    X, y, speakers = words()
    is_held = speakers == speakers[0]
    model = StreamClassifier(rate=8000, features="filters", max_bytes=7000, max_ram=4096)
    window = model.fit(X[~is_held], y[~is_held], groups=speakers[~is_held]).predictor_.window
    assert window.spectrogram
    assert {feature.kind for feature in window.features} == {Kind.FILTER}
    assert model.score(X[is_held], y[is_held]) > 0.85


@pytest.mark.parametrize(
    ("settings", "length", "message"),
    [
        ({"max_ram": 230}, 64, "No filters fit"),
        ({}, 8, "at least 16 samples"),
        ({"projection": False}, 64, "need a projection"),
        ({"any_orientation": True}, 64, "three axes"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, length, message):
    X, y = sawteeth(40)
    with pytest.raises(ValueError, match=message):
        StreamClassifier(features="filters", **settings).fit(X[:, :, :length], y)


@pytest.mark.parametrize(
    ("names", "axes"),
    [
        ("ax ay az gz gx gy", [[0, 1, 2], [4, 5, 3]]),
        ("temp X_Flux Y_Flux z_flux", [[1, 2, 3]]),
        ("accX accY light", []),
        ("x0 x1 x2", []),
    ],
)
def test_names_show_the_axes(names, axes):
    assert sensor_axes(names.split(), len(names.split())).tolist() == axes


def test_a_turn_keeps_each_samples_length_across_unlike_grids():
    channels = Channel("x", origin=100), Channel("y", shift=1), Channel("z", shift=2, origin=-9)
    levels = np.random.default_rng(0).integers(-150, 150, (5, 20, 3))
    turning = Augmentation.of(
        Variation(turn=ANY_TURN), Window(channels, (), 20), np.arange(3)[None], levels
    )
    turned = turning.forward({}, levels.reshape(5, -1), np.array(0))[0].reshape(5, 3, 20).mT
    before, after = (turning.zeros + turning.steps * one for one in (levels, turned))
    np.testing.assert_allclose(*(np.linalg.norm(one, axis=2) for one in (before, after)), atol=3)
    assert np.abs(after - before).mean() > 100


def test_a_rooms_noise_fills_the_silence_and_leaves_the_sound():
    channels = Channel("low", origin=100), Channel("high", origin=60, shift=1)
    bands = np.zeros((200, 30, 2))
    bands[:, 10:20] = 200
    levels = np.stack([one.levels(bands[..., i]) for i, one in enumerate(channels)], axis=2)
    room = Augmentation.of(Variation(noise=80), Window(channels, (), 30), np.zeros((0, 3)), levels)
    varied = room.forward({}, levels.reshape(200, -1), np.array(0))[0].reshape(200, 2, 30).mT
    np.testing.assert_array_equal(varied[:, 10:20], levels[:, 10:20])
    depths = 200 - (room.zeros + room.steps * varied[:, :10]).mean(axis=(1, 2))
    assert 75 < depths.min() < 90
    assert 0.1 < np.mean(depths > 195) < 0.4


@needs_chips
def test_six_channels_get_filters_in_512_bytes():
    X, y = sawteeth(200)
    X = np.hstack([X, np.random.default_rng(0).normal(0, 50, (200, 5, 64)).round()])
    model = StreamClassifier(32, max_bytes=4096, max_ram=512).fit(X[:150], y[:150])
    assert model.predictor_.window.filters
    assert model.score(X[150:], y[150:]) > 0.9
    source = f"{to_c(model)}\nmodel_state state; char begun;"
    call = "if (!begun) model_init(&state); begun = 1; *out = model_push_raw(&state, x)"
    done = run(source, X[0].T.astype(np.int32), "cortex-m4f", call=call)
    linked = link(source, "int32", call=whole_call(model.predictor_.window))
    assert linked["flash"] <= 4096
    assert linked["ram"] + done.stack <= 512


def test_any_orientation_holds_when_the_sensor_is_turned():
    """One class shakes along gravity, and the other across it."""
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(0, 20, (400, 3, 32)) + np.array([[0], [0], [1000]])
    X[np.arange(400), 2 * y] += 300 * np.sin(np.arange(32) + rng.uniform(0, 7, (400, 1)))
    turned = np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]]) @ X[300:]
    told, untold = (
        StreamClassifier(channels=["ax", "ay", "az"], any_orientation=is_told).fit(X[:300], y[:300])
        for is_told in (True, False)
    )
    assert told.score(turned, y[300:]) > 0.9
    assert untold.score(turned, y[300:]) < 0.7


def test_the_reports_responses_peak_where_the_taps_resonate():
    taps = np.rint(7 * np.cos(2 * np.pi * np.outer([0.1, 0.3], np.arange(20))))[:, :, None]
    layer = FilterLayer(FilterShape(2, 20, parts=1), taps, np.ones(2), 0, np.zeros(2))
    frequencies, gains = filter_responses(
        Window((Channel("x"),), (), 64, rate=200, filters=(layer,))
    )
    np.testing.assert_allclose(frequencies[gains.argmax(axis=1)], [20, 60], atol=1.5)


def test_a_detector_and_room_to_adapt_keep_to_the_budget_too():
    (X, y), limits = sawteeth(200), {"max_bytes": 7500, "max_ram": 1100}
    model = StreamClassifier(unknown=0.02, adaptable=1, **limits).fit(X, y)
    taken = footprint(to_program(model.predictor_))
    assert model.predictor_.window.filters
    assert taken.flash <= limits["max_bytes"]
    assert taken.ram <= limits["max_ram"]
    assert model.score(*sawteeth(100, seed=1)) > 0.85
    assert (model.predict(0 * X[:5]) == -1).all()
