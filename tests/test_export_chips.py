"""Headers on real chips: linked, sized and run. ALL_CHIPS=1 runs every combination."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris
from synthetic import KINDS, any_shape, call_of, guarded, synthetic
from toolchain import (
    BOARDS,
    WHOLE_MATRIX,
    command,
    link,
    needs,
    needs_chips,
    run,
    run_sketch,
    sampled,
)

from leanmargin import MCMClassifier
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._device.program import PRECISIONS
from leanmargin._model.head import Head, Output
from leanmargin.export import to_arduino, to_c
from leanmargin.export._c_header import write_header

pytestmark = needs_chips
UNO = "atmega328p"
FORMS = [("mixture", "curves projection"), ("rbf", ""), ("linear", "l2"), ("poly", "curves")]
WARNINGS = "-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wfloat-equal -Werror"


@pytest.fixture(scope="module")
def iris():
    X, y = load_iris(return_X_y=True)
    return MCMClassifier(n_vectors=4).fit(X, np.array(["setosa", "crème", "a\\b"])[y]), X


@pytest.mark.parametrize(("chip", "precision", "form"), sampled(BOARDS, PRECISIONS, FORMS))
def test_a_chip_computes_what_numpy_does_within_the_stated_stack_and_work(chip, precision, form):
    rng = np.random.default_rng(0)
    predictor = synthetic(rng, form[0], 8, 12, 3, [True] * 5, via=form[1])
    program, rows = to_program(predictor, precision, chip, (0.01,)), rng.normal(size=(60, 10))
    rows[rng.random(rows.shape) < 0.05] = np.nan
    rows[-10:] *= 1e4
    for raw in program.entries:
        x, costs = program.counts(rows) if raw else program.inputs(rows), footprint(program, raw)
        call = f"model_scores{'_raw' * raw}(x, out)"
        found = run(
            write_header(program, "model"), x, chip, call=call, outputs=3, dtype=program.score_dtype
        )
        tolerance = 0 if program.fixed else 2e-4
        np.testing.assert_allclose(found.out, program.scores(x, raw), tolerance, tolerance)
        assert found.stack <= costs.stack
        assert chip == "rv32imc" or 1 <= costs.work / found.work.max() < 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("chip", BOARDS)
@pytest.mark.slow
def test_flash_is_never_under_the_linkers(chip, precision):
    rng = np.random.default_rng([2, list(BOARDS).index(chip), len(precision)])
    for kind in KINDS * (5 if WHOLE_MATRIX else 1):
        predictor = any_shape(rng, kind)
        if predictor.head.output is Output.CLASS and rng.random() < 0.25:
            predictor = guarded(rng, predictor)
        program = to_program(predictor, precision, chip)
        for raw in program.entries:
            dtype = "int32" if raw else "int16" if program.fixed else "float32"
            linked = link(write_header(program, "model"), dtype, chip, call=call_of(program, raw))
            assert linked["flash"] <= footprint(program, raw).flash <= footprint(program).flash
            assert linked["ram"] == 0


@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++11 -Wold-style-cast"])
@pytest.mark.parametrize(("precision", "n_vectors"), [("float32", 16), ("fixed", 110)])
def test_an_uno_keeps_tables_and_labels_in_flash(language, precision, n_vectors):
    rng = np.random.default_rng(0)
    predictor = synthetic(rng, "rbf", 30, n_vectors, 3)
    labels = np.array(["a long label, which would fill the RAM " * 20, "", "crème"])
    program = to_program(replace(predictor, head=Head(classes=labels)), precision, UNO, bits=8)
    x = program.inputs(rng.normal(size=(20, 32)))
    header, call = (
        write_header(program, "model", True),
        "pgm_read_byte(model_label_P(model_predict(x)))",
    )
    flags = [*language.split(), *WARNINGS.split()]
    linked = link(header, x.dtype.name, UNO, *flags, call=call)
    assert linked["flash"] > (4096 if precision == "fixed" else 2048)
    assert linked["ram"] == 0
    call = f"out[0] = {call}; static int once; out[1] = !once++ && model_self_test()"
    firsts, failures = run(header, x[:4], UNO, *language.split()[:1], call=call, outputs=2).out.T
    assert firsts.tolist() == [b"a\0c"[index] for index in program.predict(x[:4])]
    assert not failures.any()


@pytest.mark.parametrize("chip", ["cortex-m0", UNO, "rv32imc"])
def test_raw_counts_link_no_floating_point(chip, iris):
    header = to_c(iris[0], precision="fixed", input_scale=0.1)
    floating = ("sf", "df", "aeabi_f", "aeabi_d", "__fp_")

    def routines(call):
        symbols = link(header, "int32", chip, call=call)["symbols"]
        return [name for name in symbols if any(part in name for part in floating)]

    assert not routines("model_predict_raw(x)")
    assert routines("x[0] * MODEL_SCALE_X0 + 0.3")


def test_two_models_of_one_name_do_not_compile(iris, tmp_path):
    for precision in "float32", "int8":
        (tmp_path / f"{precision}.h").write_text(to_c(iris[0], precision=precision))
    with pytest.raises(RuntimeError, match="Another model is named model"):
        command("gcc", "-E", "-include", "float32.h", "int8.h", folder=tmp_path)


@needs("g++")
def test_files_in_c_and_cpp_can_share_one_copy_of_the_tables(iris, tmp_path):
    (tmp_path / "model.h").write_text(to_c(iris[0], self_test=True))
    (tmp_path / "one.c").write_text(
        '#define MODEL_IMPLEMENTATION\n#include "model.h"\n'
        "int one(void) { return model_self_test(); }\n"
    )
    (tmp_path / "two.cpp").write_text(
        '#include "model.h"\nextern "C" int one(void);\n'
        "int main() { return one() + model_self_test(); }\n"
    )
    for flags, copies in ([], 2), (["-DMODEL_SHARED"], 1):
        command("gcc", *flags, "one.c", "two.cpp", "-o", "main", folder=tmp_path)
        command(tmp_path / "main", folder=tmp_path)
        assert command("nm", "main", folder=tmp_path).count("model_vector_table") == copies


@needs("arduino-builder")
@pytest.mark.parametrize("precision", PRECISIONS if WHOLE_MATRIX else ["fixed"])
def test_the_arduino_examples_run_on_an_uno(iris, precision, tmp_path):
    (model, X), library = iris, tmp_path / "Irises"
    to_arduino(model, library, "iris", precision, chip=UNO, input_scale=0.1)
    assert run_sketch(library, "SelfTest") == ["passed"]
    rows = np.round(10 * X[::50]).astype(int) if precision == "fixed" else X[::50]
    typed = "".join(", ".join(map(str, row)) + "\r\n" for row in rows) + "1,2\n"
    printed = run_sketch(library, "Predict", typed)
    assert printed == [*model.predict(X[::50]), "Send 4 values between commas."]


def test_a_library_replaces_only_an_earlier_export(iris, tmp_path):
    library = tmp_path / "Irises"
    to_arduino(iris[0], library)
    (library / "notes.txt").write_text("mine")
    to_arduino(iris[0], library, precision="fixed")
    assert "model_predict_raw" in (library / "src" / "Irises.h").read_text()
    assert (library / "notes.txt").read_text() == "mine"
    for taken in tmp_path, library / "notes.txt":
        with pytest.raises(FileExistsError, match="Name a new folder"):
            to_arduino(iris[0], taken)
    with pytest.raises(ValueError, match="C identifier"):
        to_arduino(iris[0], tmp_path / "Other", "my model")
    assert list(tmp_path.iterdir()) == [library]
