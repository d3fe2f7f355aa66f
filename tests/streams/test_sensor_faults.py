"""A drifting zero is no anomaly, a dead channel is one, and an error code flattens nothing."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sklearn.pipeline import make_pipeline
from test_stream_c import on_host
from toolchain import BOARDS, link, needs, needs_chips

import leanmargin
from leanmargin import MCMNoveltyDetector
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export import to_c
from leanmargin.streams import WindowFeatures

GRAVITY = np.array([[0], [0], [1000]])


def motor(count, seed, shake=30):
    """Return windows of three axes in thousandths of gravity."""
    rng = np.random.default_rng(seed)
    turn = np.sin(np.arange(64) * 0.8 + rng.uniform(0, 7, (count, 3, 1)))
    return GRAVITY + shake * (turn + rng.normal(0, 0.4, turn.shape))


def tilted(X, degrees):
    return Rotation.from_euler("x", degrees, degrees=True).as_matrix() @ X


def stuck(X):
    return np.where(np.arange(3)[:, None] == 1, X[:, :, :1], X)


def detector_of(X):
    return make_pipeline(WindowFeatures(), MCMNoveltyDetector()).fit(X)


@pytest.mark.parametrize(("shake", "unit"), [(30, 1), (2, 1), (30, 0.00981)])
def test_a_drift_of_zero_is_normal_and_a_real_change_is_not(shake, unit):
    detector, X = detector_of(motor(400, 0, shake) * unit), motor(400, 1, shake)

    def alarms(windows):
        return (detector.predict(windows * unit) == -1).mean()

    for healthy in X, X + 5, X - 5, tilted(X, 0.25), tilted(X, -0.25) + 5:
        assert alarms(healthy) == pytest.approx(0.05, abs=0.03)
    for faulty in motor(400, 1, 1.5 * shake), tilted(X, 10), stuck(X), 0 * X:
        assert alarms(faulty) > 0.98


def test_a_mean_that_moves_by_itself_still_counts():
    rng = np.random.default_rng(0)
    levels = np.column_stack([rng.uniform(20, 80, 300), np.full(300, 50)])
    X = levels[:, :, None] + rng.normal(0, 0.5, (300, 2, 32))
    moving, steady = WindowFeatures().fit_transform(X)[:, :2].T
    assert np.corrcoef(moving, levels[:, 0])[0, 1] > 0.999
    assert not steady.any()


@needs("gcc")
@pytest.mark.parametrize("precision", ["float32", "fixed"])
def test_the_c_gives_pythons_answers(precision, tmp_path):
    leanmargin.save(detector_of(motor(300, 0).round()), tmp_path / "model.json")
    detector, X = leanmargin.load(tmp_path / "model.json"), motor(1, 1).round()
    cases = np.vstack([stuck(X), *(X + offset for offset in range(-60, 61))])
    body = """int32_t x[3]; FILE *counts = fopen("counts", "rb");
    while (fread(x, sizeof x, 1, counts)) {
        const int answer = model_push_raw(&state, x);
        if (answer != MODEL_PENDING) printf("%d ", answer);
    }"""
    found = on_host(to_c(detector, precision=precision), body, tmp_path, cases.transpose(0, 2, 1))
    assert 40 < (found == 0).sum() < 100
    np.testing.assert_array_equal(found, detector.predict(cases) - 1)


@needs_chips
@pytest.mark.parametrize("chip", BOARDS)
def test_the_stated_flash_covers_the_dead_zones(chip):
    detector = detector_of(motor(100, 0).round())
    source = to_c(detector, precision="fixed", chip=chip) + "model_state state;"
    linked = link(source, "int32", chip, call="model_push_raw(&state, x)")["flash"]
    assert linked <= footprint(to_program(to_predictor(detector), "fixed", chip)).flash


@pytest.mark.parametrize("share", [0.005, 0.3])
@pytest.mark.parametrize("codes", [[65535], [-9999], [-127, 85, 65535], [0]])
@pytest.mark.parametrize("digits", [1, 3])
def test_error_codes_leave_the_grid_as_it_is(codes, share, digits):
    rng = np.random.default_rng(0)
    clean = rng.normal(21, 0.1, (100, 1, 32)).round(digits)
    dirty = np.where(rng.random(clean.shape) < share, rng.choice(codes, clean.shape), clean)
    low, high = WindowFeatures(["mean"]).fit(dirty).window_.channels[0].bounds
    assert 19 < low < clean.min() < clean.max() < high < 23


def test_rare_impacts_are_no_error_codes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1, 32))
    X[:5] *= 200
    assert WindowFeatures(["mean"]).fit(X).window_.channels[0].bounds[1] > 400
