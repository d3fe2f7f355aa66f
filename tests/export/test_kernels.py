"""The hand-written C: its own tests, its faster loops, and how it folds into a model."""

import re
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from stages import FORMS
from synthetic import call_of, synthetic
from synthetic_packed import any_packed
from synthetic_streams import any_stream, whole_call
from toolchain import BOARDS, command, link, needs, needs_chips, run, sampled

from leanmargin._device.lowering import to_program
from leanmargin._device.program import PRECISIONS
from leanmargin._model.encoding import plain_encoding, unnamed
from leanmargin.export import runtime_header
from leanmargin.export._c_header import write_header
from leanmargin.export._kernels import declared_fields

RUNS = {"INTS", "FLAGS", "SHIFTS", "COUNTS_OF", "LONGS", "ANYS", "TABLES", "TABLES_16", "FIELDS"}
KERNELS = Path(str(files("leanmargin.export").joinpath("kernels")))


@needs("gcc")
def test_the_kernels_pass_their_own_tests(tmp_path):
    source, checks = Path(__file__).with_name("kernels_test.c"), "-fsanitize=address,undefined"
    options = "-std=c99", checks, "-fno-sanitize-recover=all", f"-I{KERNELS}"
    command("gcc", *options, source, "-lm", "-o", "main", folder=tmp_path)
    assert command(tmp_path / "main", folder=tmp_path) == ""


@needs("gcc")
def test_each_kernel_includes_what_it_needs(tmp_path):
    names = sorted(path.name for path in KERNELS.iterdir())
    for name in names:
        (tmp_path / f"{name}.c").write_text(f'#include "{name}"\n')
    options = "-std=c99", "-pedantic-errors", "-fsyntax-only", f"-I{KERNELS}"
    command("gcc", *options, *(f"{name}.c" for name in names), folder=tmp_path)


def test_the_loaders_schema_follows_each_structs_order():
    schemas = re.findall(r"#define LM_STRUCT lm_(\w+)(.*?)#undef", runtime_header(), re.DOTALL)
    assert len(schemas) > 10
    for name, text in schemas:
        if name == "model":
            continue
        declared, ruled = declared_fields(name), []
        names = [field for _, field in declared]
        for rule, first, last in re.findall(
            r"LM_(?!PART|PLACE|BITS)(\w+)\((\w+)(?:, (\w+))?", text
        ):
            end = last if rule in RUNS else first
            run = declared[names.index(first) : names.index(end) + 1]
            assert len({kind for kind, _ in run}) == 1
            ruled += run
        assert ruled == declared


def test_a_header_holds_the_kernels_as_they_are_written():
    header = write_header(to_program(FORMS["owned"], "fixed"), "model")
    assert KERNELS.joinpath("mixture.h").read_text().partition('"dot.h"\n')[2].strip() in header
    assert "lm_kernel_sum" not in header


@needs_chips
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("chip", "precision", "form"), sampled(BOARDS, PRECISIONS, [*FORMS]))
def test_no_descriptor_survives_linking(chip, precision, form):
    program = to_program(FORMS[form], precision, input_scale=(1e-5,))
    header, dtype = write_header(program, "model"), "int32" if program.fixed else "float32"
    linked = link(header, dtype, chip, call=call_of(program, program.fixed))
    descriptors = re.findall(r"static const lm_\w+ (model_\w+) =", header)
    assert descriptors
    assert not set(descriptors) & {name.partition(".")[0] for name in linked["symbols"]}
    assert not [name for name in linked["symbols"] if "half_power" in name and form == "owned"]
    assert linked["ram"] == 0


@needs_chips
@pytest.mark.parametrize("chip", ["cortex-m0", "atmega328p"])
def test_a_streams_descriptor_folds_too(chip):
    predictor = any_stream(np.random.default_rng(0), 64, "all")
    source = f"{write_header(to_program(predictor, 'fixed'), 'model')}model_state state;"
    symbols = link(source, "int32", chip, call=whole_call(predictor.window))["symbols"]
    assert not {"model_window", "model_counts", "model_linear"} & set(symbols)


def many_vectors(bits, dimension):
    predictor, rows = any_packed(np.random.default_rng(1))
    encoding, stage = predictor.stages
    rng, count = np.random.default_rng(bits), 1600 // dimension
    stage = replace(
        stage,
        weights=np.resize(stage.weights, (dimension, len(stage.columns))),
        offsets=np.resize(stage.offsets, dimension),
        vectors=rng.integers(2**bits, size=(count, dimension)) * min(255, 1000 >> bits),
        biases=rng.integers(30, size=count) * 900,
        owners=np.sort(np.arange(count) % 3),
    )
    head = replace(predictor.head, classes=np.arange(3), cut=0.0)
    return replace(predictor, stages=(encoding, stage), head=head), rows


def many_weights(bits, dimension):
    """Return a projection of 60 columns, with few vectors."""
    predictor, rows = many_vectors(3, dimension)
    stage = predictor.stages[-1]
    rng, zeros = np.random.default_rng(bits), np.zeros(60, int)
    stage = replace(
        stage,
        **{"columns": np.arange(60), "shifts": zeros, "origins": zeros, "curved": zeros > 0},
        weights=2 * rng.integers(2**bits, size=(dimension, 60)) - 2**bits + 1,
        drop=bits + 6,
        offsets=np.full(dimension, 100),
        **{key: getattr(stage, key)[::10] for key in ("vectors", "biases", "owners")},
    )
    rows = 300 * rng.normal(size=(8, 60))
    return replace(predictor, stages=(plain_encoding(unnamed(60)), stage)), rows


@needs_chips
@pytest.mark.parametrize(
    ("chip", "model", "bits", "dimension"),
    [
        *(("cortex-m4f", many_vectors, *shape) for shape in [(4, 7), (3, 12), (8, 5)]),
        *(("cortex-m4f", many_weights, *shape) for shape in [(3, 9), (7, 12)]),
        *(("atmega328p", many_vectors, bits, 5) for bits in (1, 3, 7, 8)),
        *(("atmega328p", many_weights, bits, 5) for bits in (3, 8)),
    ],
)
@pytest.mark.slow
def test_a_faster_loop_equals_the_portable_one(chip, model, bits, dimension):
    predictor, rows = model(bits, dimension)
    program = to_program(predictor, "int8")
    header, x = write_header(program, "model"), program.inputs(rows[:8] * np.arange(1, 9)[:, None])
    options = {"call": "model_scores(x, out)", "outputs": 3, "dtype": "float32"}
    fast, portable = (run(header, x, chip, *own, **options) for own in ([], ["-DLM_PORTABLE"]))
    np.testing.assert_array_equal(fast.out, portable.out)
    np.testing.assert_array_equal(fast.out, program.scores(x))
    assert len(np.unique(fast.out, axis=0)) > 1
    assert fast.work.sum() < 0.9 * portable.work.sum()


@needs_chips
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("chip", ["cortex-m4f", "atmega328p"])
def test_the_faster_loops_compile_without_warnings_at_other_levels(chip, level):
    header = write_header(to_program(many_weights(5, 9)[0], "int8"), "model")
    link(header, "float32", chip, level, "-Wall", "-Wextra", "-Wconversion", "-Werror")


@needs_chips
def test_paired_dot_products_equal_the_portable_ones():
    rng = np.random.default_rng(0)
    program = to_program(synthetic(rng, "mixture", 19, 30, 3), "fixed", bits=8)
    x = rng.integers(-32767, 32767, (20, 21)).astype(np.int16)
    header, options = write_header(program, "model"), {"call": "model_scores(x, out)", "outputs": 3}
    fast, portable = (run(header, x, "cortex-m4f", *f, **options) for f in ([], ["-DLM_PORTABLE"]))
    np.testing.assert_array_equal(fast.out, portable.out)
    np.testing.assert_array_equal(fast.out, program.scores(x))
    assert fast.work.sum() < 0.9 * portable.work.sum()


def test_the_docs_give_each_descriptors_fields_in_order():
    page = Path(__file__).parents[2].joinpath("docs", "loadable-format.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \|[\d, ]+\| (.*) \|$", page, re.MULTILINE)
    documented = {kernel: re.findall(r"`(\w+)", fields) for kernel, fields in rows}
    kernels = set(re.findall(r"#define LM_STRUCT lm_(\w+)", runtime_header())) - {"model"}
    assert documented == {name: [field for _, field in declared_fields(name)] for name in kernels}
