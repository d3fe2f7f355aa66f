"""Guards and detectors as C."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from synthetic import detector_of
from toolchain import Host, link, needs, needs_chips, run

from leanmargin import MCMNoveltyDetector
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._model.encoding import Encoding, Feature, Input, unnamed
from leanmargin._model.head import Head
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine
from leanmargin.export import to_c
from leanmargin.export._c_header import write_header

STRICT = (
    "-Wall",
    "-Wextra",
    "-Werror",
    "-fsanitize=undefined",
    "-fsanitize-undefined-trap-on-error",
)
X, Y = make_blobs(600, 6, centers=6, random_state=0)
COUNTS = np.rint((X + np.arange(6) % 2 * 16) * np.geomspace(1, 900, 6))
STRANGE = np.rint(
    COUNTS * np.random.default_rng(0).choice([0, 1, 1.1, 9], X.shape, p=[0.02, 0.8, 0.17, 0.01])
)


def guarded(**options):
    encoding = Encoding(tuple(map(Input, unnamed(6))), tuple(map(Feature, range(6))))
    guard = detector_of(COUNTS, Y, **options)
    return Predictor(
        (encoding, Affine(np.eye(1, 6), np.full(1, 0.5))), Head(classes=np.arange(2)), guard
    )


@needs("gcc")
@pytest.mark.parametrize("precision", ["float32", "int8", "fixed"])
def test_a_detector_gives_pythons_answers_and_columns(precision):
    detector = MCMNoveltyDetector().fit(COUNTS)
    header = to_c(detector, precision=precision)
    dtype = "int32" if precision == "fixed" else "float32"
    answers, expected = Host(header, dtype, *STRICT).predict(STRANGE), detector.predict(STRANGE)
    assert 0.2 < (expected == -1).mean() < 0.8
    assert (answers == expected - 1).mean() >= (1 if precision == "float32" else 0.985)

    renamed = header + "#define model_predict model_most_unusual\n"
    renamed += "#define model_predict_raw model_most_unusual_raw\n"
    columns = Host(renamed, dtype).predict(STRANGE)
    names = np.array(unnamed(6))[columns.astype(int)]
    assert (names == detector.most_unusual(STRANGE))[expected == -1].mean() > 0.97


@needs("gcc")
@pytest.mark.parametrize(("precision", "dtype"), [("fixed", "int32"), ("int8", "float32")])
def test_a_rounded_guard_is_exact_on_counts(precision, dtype):
    predictor = guarded(rounded=True, max_columns=5)
    header = write_header(to_program(predictor, precision), "model")
    rows = np.vstack([STRANGE, COUNTS, np.full((1, 6), 2e9), np.full((1, 6), -2e9)])
    unknown = Host(header, dtype, *STRICT).predict(rows) == -2
    np.testing.assert_array_equal(unknown, predictor.unknown(rows))


@needs_chips
def test_an_eight_bit_chip_agrees():
    predictor = guarded(rounded=True)
    header = write_header(to_program(predictor, "fixed"), "model")
    rows = STRANGE[:150].astype(np.int32)
    out = run(header, rows, "atmega328p", call="out[0] = model_predict_raw(x)").out[:, 0]
    np.testing.assert_array_equal(out == -2, predictor.unknown(rows))


@needs_chips
@pytest.mark.filterwarnings("ignore:The budget has room")
@pytest.mark.parametrize(
    ("chip", "limits"),
    [("cortex-m0", {"max_bytes": 1000}), ("atmega328p", {"max_ram": 128})],
)
def test_a_detector_keeps_to_its_budget_and_to_its_false_alarms(chip, limits):
    counts = np.rint(50 * make_blobs(2000, 30, centers=12, random_state=0)[0])
    detector = MCMNoveltyDetector(chip=chip, **limits).fit(counts[:1000])
    header, answers = to_c(detector), detector.predict(counts[1000:])
    assert (answers == -1).mean() == pytest.approx(0.05, abs=0.025)
    rows = counts[1000:1100].astype(np.int32)
    ran = run(header, rows, chip, call="out[0] = model_predict_raw(x)")
    np.testing.assert_array_equal(ran.out[:, 0], answers[:100] - 1)
    flash = link(header, "int32", chip, call="model_predict_raw(x)")["flash"]
    assert flash <= limits.get("max_bytes", 2048)
    assert ran.stack <= limits.get("max_ram", 512)


@pytest.mark.filterwarnings("ignore:The budget has room")
def test_too_small_a_budget_names_the_least_that_would_do():
    with pytest.raises(ValueError, match=r"Allow at least \d+") as refusal:
        MCMNoveltyDetector(max_bytes=40).fit(COUNTS)
    least = int(str(refusal.value).split()[-1].strip("."))
    detector = MCMNoveltyDetector(max_bytes=least).fit(COUNTS)
    assert footprint(to_program(detector.predictor_)).flash <= least


def test_a_budget_that_drops_features_says_so():
    rows = np.random.default_rng(0).normal(size=(100, 300))
    with pytest.warns(UserWarning, match=r"room for \d+ of 300 features"):
        MCMNoveltyDetector(max_bytes=1500).fit(rows)
