"""The C header, compiled and run."""

from functools import cache

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, make_blobs, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic import KERNELS, KINDS, synthetic
from toolchain import BOARDS, Host, command, link, needs, needs_chips, run, sampled

from leanmargin import MCMClassifier
from leanmargin._device.footprint import footprint
from leanmargin._device.kernel_sum import to_vectors
from leanmargin._device.lowering import to_program
from leanmargin._device.program import PRECISIONS
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._model.head import Output
from leanmargin.export import to_c
from leanmargin.export._c_header import write_header

pytestmark = needs("gcc", "g++")
LEAST_AGREEMENT = {"float32": 0.999, "int8": 0.99, "fixed": 0.99}
STRICT = (
    "-Wall -Wextra -Wpedantic -Wconversion -Wdouble-promotion -Wshadow -Wfloat-equal -Werror -O2"
)


@cache
def fitted(kernel, n_classes):
    """Return a model of overlapping classes in very different units, and rows that it never saw."""
    X, y = make_blobs(3600, 6, centers=n_classes, cluster_std=6, random_state=1)
    X = X * [1e-3, 1, 1e4, 7, 0.2, 50] + [0, 0, 1e5, -300, 0, 0]
    model = make_pipeline(StandardScaler(), MCMClassifier(kernel, n_vectors=12))
    return model.fit(X[:600], y[:600]), X[600:]


def program_of(model, precision):
    return to_program(to_predictor(model), precision)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_c_gives_pythons_labels_and_scores(precision, kernel, n_classes):
    model, X = fitted(kernel, n_classes)
    program = program_of(model, precision)
    x, wanted = program.inputs(X), model.decision_function(X).reshape(len(X), -1)
    host = Host(to_c(model, precision=precision), x.dtype.name)
    assert len(set(model.predict(X))) == n_classes
    assert np.mean(host.predict(x) == model.predict(X)) >= LEAST_AGREEMENT[precision]
    scores = host.scores(x, wanted.shape[1])
    errors = np.abs(scores * program.score_unit - wanted)
    assert errors.max() < 2e-3 if precision == "float32" else errors.mean() < 0.05
    # `leanmargin export` reports agreement from this copy of the arithmetic.
    assert np.abs(scores - program.scores(x)).max() <= (0 if precision == "fixed" else 2e-3)


@needs_chips
@pytest.mark.parametrize(
    ("chip", "precision", "case"),
    sampled(BOARDS, PRECISIONS, [("linear", 2), ("rbf", 2), ("rbf", 4)]),
)
@pytest.mark.slow
def test_firmware_gives_pythons_labels(chip, precision, case):
    model, X = fitted(*case)
    X = X[: 400 if chip == "atmega328p" else 1500]
    answers = run(to_c(model, precision=precision), program_of(model, precision).inputs(X), chip)
    assert np.mean(answers.out[:, 0] == model.predict(X)) >= LEAST_AGREEMENT[precision]


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("kernel", KERNELS)
def test_fixed_point_links_no_floating_point(kernel):
    model, _ = fitted(kernel, 4)

    def helpers(precision, dtype):
        symbols = link(to_c(model, precision=precision), dtype, "cortex-m0")["symbols"]
        return {name for name in symbols if name.startswith(("__aeabi_", "mem", "exp"))}

    assert helpers("fixed", "int16") <= {"__aeabi_lmul"}
    assert "__aeabi_fmul" in helpers("int8", "float32")


@needs("arm-none-eabi-gcc")
@pytest.mark.filterwarnings("ignore:Rounding this model")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.slow
def test_estimates_are_never_under_the_linked_sizes(precision, kernel):
    rng = np.random.default_rng([len(precision), len(kernel)])
    for _ in range(5):
        shape = [int(rng.choice(s)) for s in ([1, 3, 5, 16, 70], [2, 5, 9, 90], [1, 1, 3, 26])]
        extras = rng.random(5) < 0.25
        predictor = synthetic(rng, kernel, *shape, extras)
        program = to_program(predictor, precision)
        linked = link(
            write_header(program, "model"), "int16" if precision == "fixed" else "float32"
        )
        estimate = footprint(program, raw=False)
        assert linked["flash"] <= estimate.flash
        if min(shape[:2]) > 4 and not extras.any():
            assert estimate.flash <= linked["flash"] + 160
        assert linked["stack"] <= estimate.ram


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -std=c++11 -Wold-style-cast -x c++"])
def test_many_models_share_a_program_without_warnings_or_libm(compiler, tmp_path):
    rng, names = np.random.default_rng(0), []
    outputs = [Output.CLASS, Output.LABELS, Output.VALUE]
    for kernel, via in zip(KINDS, ["", "l2", "", "curves exp", "curves projection"], strict=True):
        for precision, output in zip(PRECISIONS, rng.permutation(outputs), strict=True):
            output = Output.VALUE if "exp" in via else Output(output)
            output = Output.CLASS if kernel == "mixture" else output
            n_scores = 1 if output == "value" and not via else 3
            predictor = synthetic(rng, kernel, 4, 5, n_scores, [True] * 5, output, via)
            rows = np.where(rng.random((9, 6)) < 0.2, np.nan, rng.integers(-2, 3, (9, 6)))
            names.append(f"{kernel}_{precision}")
            header = write_header(to_program(predictor, precision), names[-1], rows)
            (tmp_path / f"{names[-1]}.h").write_text(header)
    includes = "".join(f'#include "{name}.h"\n' for name in names * 2)
    calls = " + ".join(f"{name}_self_test()" for name in names)
    (tmp_path / "main.c").write_text(f"{includes}int main(void) {{ return {calls}; }}\n")
    command(*compiler.split(), *STRICT.split(), "main.c", "-o", "main", folder=tmp_path)
    command(tmp_path / "main", folder=tmp_path)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_self_test_notices_a_damaged_header(precision):
    header = to_c(fitted("rbf", 4)[0], precision=precision, self_test=True)
    dtype, call = (
        "int16" if precision == "fixed" else "float32",
        "int run(void) { return model_self_test(); }",
    )
    assert Host(header + call, dtype).library.run() == 0
    assert Host(header.replace("i < layer->n_vectors", "i < 1") + call, dtype).library.run() > 0


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_input_overflows_fixed_point(kernel):
    program = program_of(fitted(kernel, 4)[0], "fixed")
    x = np.random.default_rng(0).choice([-32768, -32767, 0, 32767], (500, 6)).astype(np.int16)
    checks = ["-fsanitize=signed-integer-overflow,shift", "-fsanitize-undefined-trap-on-error"]
    host = Host(write_header(program, "model"), "int16", *checks)
    np.testing.assert_array_equal(host.scores(x, 4), program.scores(x))  # the latter in 64 bits


def test_fixed_point_header_states_its_scaling():
    model, X = fitted("rbf", 2)
    scaled = ", ".join(
        f"(int16_t)__builtin_lround((v[{j}] - MODEL_ORIGIN_X{j}) * MODEL_SCALE_X{j})"
        for j in range(6)
    )
    source = to_c(model, precision="fixed") + (
        f"static int from_raw(const float *v)\n"
        f"{{ int16_t x[] = {{{scaled}}}; return model_predict(x); }}"
        "\n#define model_predict from_raw\n#undef MODEL_N_SCORES\n"
    )
    assert np.mean(Host(source).predict(X) == model.predict(X)) >= 0.99


def test_solving_the_weights_again_beats_plain_rounding():
    X, y = make_moons(600, noise=0.25, random_state=0)
    *before, stage = to_predictor(MCMClassifier(n_vectors=24, alpha=0.02).fit(X, y)).stages
    network = to_vectors(stage, tuple(before))
    t = (X - network.origins) * network.stretches
    rounded = network.rounded(network.probes(), 8, 8)
    scale = np.abs(network.weights).max() / 127
    plain = rounded.units(t) @ (np.round(network.weights / scale) * scale).T
    exact = network.scores(t)
    assert np.std(rounded.scores(t) - exact) < 0.6 * np.std(plain - exact)


def test_int8_shrinks_the_constants():
    X, y = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), MCMClassifier(n_vectors=40, alpha=0.1)).fit(X, y)
    small, large = (footprint(program_of(model, p)).constants for p in ("int8", "float32"))
    assert small < large / 2.5


def test_ten_classes_and_a_thousand_vectors_export_and_compile():
    rng = np.random.default_rng(0)
    predictor = synthetic(rng, "rbf", 64, 1000, 10)
    X = rng.normal(size=(200, 66))
    features = X[:, :64] - [feature.center for feature in predictor.encoding.features]
    wanted = predictor.stages[-1].apply(features).argmax(axis=1)
    for precision in ("float32", "int8"):
        host = Host(write_header(to_program(predictor, precision), "model"))
        assert np.mean(host.predict(X) == wanted) >= LEAST_AGREEMENT[precision]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_value_is_returned_as_a_number(precision):
    predictor = synthetic(np.random.default_rng(0), "rbf", 4, 9, 1, output=Output.VALUE)
    X = np.random.default_rng(1).normal(size=(200, 6))
    wanted = predictor.stages[-1].apply(X[:, :4] - [f.center for f in predictor.encoding.features])
    program = to_program(predictor, precision)
    x = program.inputs(X)
    values = Host(write_header(program, "model"), x.dtype.name).predict(x)
    assert np.std(values * program.score_unit - wanted[:, 0]) < 0.02 * wanted.std()
