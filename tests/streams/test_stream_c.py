"""From raw samples to labels in C, on this machine and on emulated chips."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from synthetic_streams import any_stream, whole_call
from toolchain import BOARDS, WHOLE_MATRIX, command, link, needs, needs_chips, run, run_sketch

from leanmargin import AutoMCMClassifier, MCMNoveltyDetector
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._model.bank import MAX_LENGTH
from leanmargin._model.window import vote
from leanmargin.export import to_arduino, to_c
from leanmargin.export._c_header import write_header
from leanmargin.streams import WindowFeatures, windows
from leanmargin.streams._motor import STATES, motors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PENDING, UNKNOWN, MISSING = -1, -2, -(2**31)
AXES = ["ax", "ay", "az"]
STRICT = "-Wall -Wextra -Werror -pedantic"


def on_host(header, body, folder, counts=None, flags="-O1 -fsanitize=undefined"):
    """Run the body of a main function that may read `counts`, and return the numbers it prints."""
    start = "int main(void) { static model_state state; model_init(&state);"
    (folder / "main.c").write_text(f"#include <stdio.h>\n{header}\n{start} {body} return 0; }}")
    if counts is not None:
        np.ascontiguousarray(counts, np.int32).tofile(folder / "counts")
    options = f"-std=c99 {STRICT} {flags} -fno-sanitize-recover=all".split()
    command("gcc", *options, "main.c", "-o", "main", folder=folder)
    return np.array(command(folder / "main", folder=folder).split(), int)


def hostile(window, rng, length):
    """Return windows of counts: ordinary, stuck at either end, and swinging between the ends."""
    middle = [round(channel.origin * 2.0**channel.shift) for channel in window.channels]
    reach = [max(2, 2000 * 2.0**channel.shift) for channel in window.channels]
    shape, top = (length, len(middle)), 2**31 - 1
    ordinary = middle + np.round(reach * rng.uniform(-1, 1, shape) * rng.random())
    swings = [np.where(np.arange(length)[:, None] // k % 2, top, -top) for k in (1, 8, 128)]
    extremes = [np.full(shape, top), np.full(shape, -top), rng.choice([-top, top], shape)]
    return [ordinary, *extremes, *(np.broadcast_to(swing, shape) for swing in swings)]


@needs("gcc")
@pytest.mark.parametrize("length", [512, 100, 2100, None])
@pytest.mark.slow
def test_every_feature_is_pythons_even_at_full_scale(length, tmp_path):
    rng = np.random.default_rng(0)
    predictor = any_stream(rng, length, features="all")
    window = predictor.window
    lengths = [length] if length else [1, 2, 7, 15, 16, 17, 33, 100, 999]
    cases = [counts for n in lengths for counts in hostile(window, rng, n)]
    cases += [] if length else [np.resize([[2**30] * 3, [-(2**30)] * 3], (MAX_LENGTH, 3))]
    body = f"""
    const long lengths[] = {{{", ".join(str(len(case)) for case in cases)}}};
    int32_t sample[MODEL_N_CHANNELS];
    FILE *counts = fopen("counts", "rb");
    for (int k = 0; k < {len(cases)}; k++, model_init(&state)) {{
        for (long i = 0; i < lengths[k] && fread(sample, sizeof sample, 1, counts); i++) {{
            model_push_raw(&state, sample);
        }}
        {"" if length else "model_finish(&state);"}
        for (int j = 0; j < MODEL_N_INPUTS; j++) printf("%d ", (int)state.x[j]);
    }}
    printf("%d", model_self_test());"""
    header = write_header(to_program(predictor, "fixed"), "model", True)
    *found, failures = on_host(header, body, tmp_path, np.vstack(cases))
    scales = np.array([channel.scale for channel in window.channels])
    assert np.array_equal(found, window.apply([(case * scales).T for case in cases]).ravel())
    assert failures == 0


@pytest.fixture(scope="module")
def motor():
    """A model in integers, with "unknown" and votes, and a new motor's samples with one missing."""
    X, y, groups = windows(motors(STATES, 3, 6, 0).drop(columns="take"), 48, 20, **MOTOR)
    features = WindowFeatures(channels=AXES, hop=20, smooth=3, max_ram=500)
    classifier = AutoMCMClassifier(8, projection=False, curves=False, noise=0.2, unknown=0.02)
    classifier.set_params(max_bytes=2000, precision="fixed")
    classifier.fit(features.fit_transform(X, y), y, groups=groups)
    model = make_pipeline(features, classifier)
    samples = motors((*STATES, "stopped"), 1, 2, 1)[AXES].astype(float)
    samples.loc[555, "ay"] = np.nan
    return model, samples


MOTOR = {"target": "state", "recording": "state", "group": "motor"}


def expected_answers(model, samples):
    """Return what each push must give, by way of Python's windows and `predict`."""
    with warnings.catch_warnings(action="ignore"):
        X, _, stretches = windows(samples, 48, 20)
        numbered = samples.assign(row=samples.index)
        rows = windows(numbered, 48, 20, channels=list(numbered))[0][:, -1, -1].astype(int)
    indices = pd.Index(model.classes_).get_indexer(model.predict(X))
    answers = np.full(len(samples), PENDING)
    answers[rows] = vote(np.where(indices < 0, UNKNOWN, indices), stretches, 3)
    assert set(answers) == {PENDING, UNKNOWN, 0, 1, 2, 3}
    return answers


@needs_chips
@pytest.mark.parametrize("chip", ["cortex-m0", "cortex-m4f"])
@pytest.mark.parametrize("length", [None, 64, 600])
def test_every_statistic_at_once_keeps_to_the_stated_stack(chip, length):
    rng = np.random.default_rng(0)
    program = to_program(any_stream(rng, length, "all"), "fixed", chip)
    source = f"{write_header(program, 'model')}\nmodel_state state; int n;"
    call = "if (!n++) model_init(&state); *out = model_push_raw(&state, x);"
    if length is None:
        call += "if (n == 60) *out = model_finish(&state)"
    done = run(source, rng.integers(-3000, 3000, (length or 60, 3), np.int32), chip, call=call)
    assert done.out[-1, 0] >= 0
    assert done.stack <= footprint(program).stack


@needs_chips
@pytest.mark.parametrize("chip", BOARDS if WHOLE_MATRIX else ["cortex-m0", "atmega328p"])
@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.slow
def test_chips_give_predicts_labels(motor, chip, raw):
    model, samples = motor
    program = to_program(to_predictor(model), "fixed" if raw else "float32", chip)
    source = f"{to_c(model, precision=program.precision)}\nmodel_state state; char begun;"
    x = samples.fillna(MISSING).to_numpy(np.int32) if raw else samples.to_numpy(np.float32)
    push = f"model_push{'_raw' * raw}(&state, x)"
    done = run(source, x, chip, call=f"if (!begun) model_init(&state); begun = 1; *out = {push}")
    assert np.array_equal(done.out[:, 0], expected_answers(model, samples))
    linked = link(source, x.dtype.name, chip, call=f"(x ? {push} : (model_init(&state), 0))")
    assert linked["flash"] <= footprint(program).flash
    assert linked["ram"] + done.stack <= footprint(program).ram
    assert not raw or not [name for name in linked["symbols"] if "sf3" in name or "_fadd" in name]


@needs("gcc")
def test_answers_do_not_drift(motor, tmp_path):
    """The same samples give the same state, however long it has been running."""
    repeats = 420_000 if WHOLE_MATRIX else 5_000  # the first is 10**8 samples
    body = f"""
    static int32_t samples[240][3]; model_state early = state; long differences = 0;
    if (!fread(samples, sizeof samples, 1, fopen("counts", "rb"))) return 1;
    for (long k = 0; k < {repeats}; k++) {{
        for (int i = 0; i < 240; i++) model_push_raw(&state, samples[i]);
        if (k == 1) early = state;
        if (k > 1) differences += __builtin_memcmp(&early, &state, sizeof state) != 0;
    }}
    printf("%ld %d", differences, state.x[0] != 0);"""
    header = to_c(motor[0], precision="fixed")
    assert on_host(header, body, tmp_path, motor[1][:240], "-O2").tolist() == [0, 1]


@needs_chips
def test_finish_ends_a_gesture():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 3
    shapes = [
        np.sin(np.linspace([2 * c, c], [2 * c + 6, c + 6], rng.integers(20, 90))).T for c in y
    ]
    X = [np.round(300 * shape + rng.normal(0, 40, shape.shape)) for shape in shapes]
    classifier = AutoMCMClassifier(
        3, max_bytes=1400, chip="atmega328p", projection=False, noise=0.2
    )
    model = make_pipeline(WindowFeatures(["x0 part", "deviation"]), classifier).fit(X, y)
    ended = np.vstack([np.vstack([x.T, [MISSING, 0], [9999, 0]]) for x in X[:12]])
    call = "*out = x[0] == 9999 ? model_finish(&state) : model_push_raw(&state, x)"
    source = f"{to_c(model, precision='fixed')}\nmodel_state state;"
    out = run(source, ended.astype(np.int32), "atmega328p", call=call).out[:, 0]
    assert out[ended[:, 0] == 9999].tolist() == model.predict(X[:12]).tolist() == y[:12].tolist()
    assert (out[ended[:, 0] != 9999] == PENDING).all()


@needs("arduino-builder")
@pytest.mark.slow
def test_the_sketches_go_from_samples_to_a_label(motor, tmp_path):
    to_arduino(motor[0], tmp_path / "Motor")
    assert "passed" in run_sketch(tmp_path / "Motor", "SelfTest", cycles=4_000_000)
    # The emulated pins read zero, as a dead sensor would.
    assert "unknown" in run_sketch(tmp_path / "Motor", "Predict", cycles=20_000_000)


@needs("gcc")
def test_an_anomaly_names_its_channel(tmp_path):
    samples = motors(("healthy",), 1, 30, 0)[AXES]
    detector = MCMNoveltyDetector(0.01, n_vectors=2)
    model = make_pipeline(WindowFeatures(["deviation"]), detector).fit(windows(samples, 50)[0])
    counts = samples[:100].to_numpy().copy()
    counts[50:, 2] = 1000
    body = """int32_t x[3]; FILE *counts = fopen("counts", "rb");
    while (fread(x, sizeof x, 1, counts)) printf("%d ", model_push_raw(&state, x));
    printf("%d", model_most_unusual_channel(&state));"""
    out = on_host(to_c(model, precision="fixed"), body, tmp_path, counts)
    assert out[[49, 99, 100]].tolist() == [0, UNKNOWN, 2]


@needs("arm-none-eabi-gcc")
def test_only_the_chosen_features_have_code():
    predictor = any_stream(np.random.default_rng(0), 64, ["maximum"])
    source = f"{write_header(to_program(predictor, 'fixed'), 'model')}\nmodel_state state;"
    symbols = link(source, "int32", "cortex-m0", call=whole_call(predictor.window))["symbols"]
    unwanted = "ratio", "logarithm", "sine", "model_window", "model_counts", "softmax"
    assert not [name for name in symbols if any(word in name for word in unwanted)]


@needs_chips
@pytest.mark.parametrize("seed", range(40 if WHOLE_MATRIX else 3))
@pytest.mark.slow
def test_sizes_are_never_under_the_linkers(seed):
    rng = np.random.default_rng([2, seed])
    predictor = any_stream(rng, [64, None, 1000][seed % 3])
    for chip in BOARDS:
        program = to_program(predictor, "fixed", chip)
        source = f"{write_header(program, 'model')}\nmodel_state state;"
        linked = link(source, "int32", chip, *STRICT.split(), call=whole_call(predictor.window))
        assert linked["flash"] <= footprint(program).flash
        assert linked["ram"] <= footprint(program).state
