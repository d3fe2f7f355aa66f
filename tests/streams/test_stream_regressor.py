"""A quantity from windows: in Python, on the command line and in C."""

import re

import numpy as np
import pandas as pd
import pytest
from toolchain import as_array, link, needs_chips, run

from leanmargin import load, save
from leanmargin._data.progress import listening
from leanmargin._estimators import diagnostics
from leanmargin._fit.tuning import TUNING
from leanmargin.export import runtime_header, to_bytes, to_c, to_onnx
from leanmargin.streams import StreamRegressor, windows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PENDING, FLASH, RAM = -1, 4000, 512


def pump(n_takes, seed):
    """It shakes harder as its load drifts up, and the other channel says nothing."""
    rng = np.random.default_rng(seed)
    load = (rng.uniform(1, 4, (n_takes, 1)) + np.linspace(0, 1, 512)).ravel()
    ax, ay = np.sin(np.arange(len(load)) / 2) * 200 * load, np.zeros(len(load))
    noise = rng.normal(0, 20, (2, len(load)))
    columns = {"ax": (ax + noise[0]).round(), "ay": (ay + noise[1]).round(), "load": load}
    return pd.DataFrame({"recording": np.arange(n_takes).repeat(512)} | columns)


@pytest.fixture(scope="module")
def model():
    X, y, groups = windows(pump(12, 0), 64, 32, target="load")
    return StreamRegressor(32, max_bytes=FLASH, max_ram=RAM).fit(X, y, groups=groups)


def test_a_window_has_its_last_samples_quantity():
    frame = pump(1, 0)
    np.testing.assert_array_equal(windows(frame, 64, 32, target="load")[1], frame["load"][63::32])


def test_it_predicts_new_takes_and_is_saved(model, tmp_path):
    X, y, _ = windows(pump(6, 1), 64, 32, target="load")
    assert model.score(X, y) > 0.97
    low, high = model.predict_interval(X)
    assert np.mean((low <= y) & (y <= high)) > 0.7
    save(model, tmp_path / "model.json")
    np.testing.assert_array_equal(load(tmp_path / "model.json").predict(X), model.predict(X))
    with pytest.raises(ValueError, match="vote among classes"):
        StreamRegressor(smooth=3).fit(X, y)


@needs_chips
def test_c_gives_its_predictions_within_the_budget(model):
    frame = pump(1, 2)
    samples, wanted = (
        frame[["ax", "ay"]].to_numpy(np.int32),
        model.predict(windows(frame, 64, 32, target="load")[0]),
    )
    header = f"{to_c(model, self_test=True)}\nmodel_state state; char begun;"
    call = """out[2] = begun ? 0 : (float)model_self_test(); if (!begun) model_init(&state);
        begun = 1; out[0] = (float)model_push_raw(&state, x);
        out[1] = (float)model_value(&state) * MODEL_SCORE_UNIT"""
    out = run(header, samples, "cortex-m4f", call=call, outputs=3, dtype="float32").out
    assert np.flatnonzero(out[:, 0] != PENDING).tolist() == list(range(63, 512, 32))
    assert not out[:63, 1].any()
    assert not out[:, 2].any()
    np.testing.assert_allclose(out[63::32, 1], wanted, atol=0.02)
    whole = "!x ? (model_init(&state), 0) : model_push_raw(&state, x) + model_value(&state)"
    assert link(header, "int32", call=whole)["flash"] <= FLASH

    source = (
        f"{runtime_header()}{as_array(to_bytes(model), 'bytes')}lm_model m; uint8_t arena[3000];"
    )
    call = """if (!m.scoring) lm_load(&m, bytes, sizeof bytes, arena, sizeof arena);
        out[0] = (float)lm_push_raw(&m, x); out[1] = (float)lm_value(&m) * lm_score_unit(&m, 0)"""
    loaded = run(source, samples, "cortex-m4f", call=call, outputs=2, dtype="float32").out
    np.testing.assert_allclose(loaded, out[:, :2], rtol=1e-5)


def ramps(count, seed):
    """The quantity is the share of each cycle spent rising, and the pace varies beside it."""
    rng = np.random.default_rng(seed)
    y = rng.uniform(0.15, 0.85, (count, 1))
    phases = (np.arange(64) / rng.uniform(10, 16, (count, 1)) + rng.random((count, 1))) % 1
    X = 600 * np.minimum(phases / y, (1 - phases) / (1 - y))
    return (X + rng.normal(0, 10, X.shape)).round()[:, None], 100 * y[:, 0]


@pytest.fixture(scope="module")
def filtered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TUNING, "sample_steps", (300, 300))
        patch.setattr(TUNING, "filter_trial_steps", (80, 80))
        return StreamRegressor(64, max_bytes=5000, max_ram=800).fit(*ramps(300, 0))


def test_filters_find_a_quantity_that_statistics_miss(filtered, tmp_path):
    X, y = ramps(300, 1)
    assert filtered.predictor_.window.filters
    assert filtered.converged_
    assert filtered.score(X, y) > 0.95
    assert StreamRegressor(features="statistics").fit(*ramps(300, 0)).score(X, y) < 0.7
    low, high = filtered.predict_interval(X)
    assert np.mean((low <= y) & (y <= high)) > 0.8
    assert np.mean(high - low) < y.std()
    save(filtered, tmp_path / "model.json")
    np.testing.assert_array_equal(load(tmp_path / "model.json").predict(X), filtered.predict(X))


@needs_chips
def test_c_gives_the_filters_predictions_within_the_budget(filtered):
    X, header = ramps(8, 2)[0], f"{to_c(filtered)}\nmodel_state state; char begun;"
    call = """if (!begun) model_init(&state); begun = 1; model_push_raw(&state, x);
        *out = (float)model_value(&state) * MODEL_SCORE_UNIT"""
    done = run(header, X.reshape(-1, 1).astype(np.int32), "cortex-m4f", call=call, dtype="float32")
    np.testing.assert_allclose(done.out[63::64, 0], filtered.predict(X), atol=0.2)
    whole = "!x ? (model_init(&state), 0) : model_push_raw(&state, x) + model_value(&state)"
    linked = link(header, "int32", call=whole)
    assert linked["flash"] <= 5000
    assert linked["ram"] + done.stack <= 800


def test_onnx_gives_the_filters_predictions(filtered):
    runtime, X = pytest.importorskip("onnxruntime"), ramps(20, 2)[0].astype(np.float32)
    session = runtime.InferenceSession(to_onnx(filtered).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[0].ravel(), filtered.predict(X), 1e-3)


def test_the_last_run_says_how_much_is_left(monkeypatch, capsys):
    for name in "sample_steps", "filter_trial_steps":
        monkeypatch.setattr(TUNING, name, (40, 40))
    monkeypatch.setattr(diagnostics, "PROGRESS_SECONDS", 0)
    shares = []
    with listening(shares.append):
        StreamRegressor(features="filters", verbose=True).fit(*ramps(60, 0))
    steps = re.findall(r"step (\d+) of 40; about \d+ s left", "".join(capsys.readouterr()))
    assert list(map(int, steps)) == list(range(4, 41, 4))
    assert shares[-1] > 0.9
