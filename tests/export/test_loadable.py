"""Models as bytes, and the runtime that loads them."""

import ctypes
import tempfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import synthetic_wearers
from stages import FORMS, ROWS, holding
from synthetic import synthetic
from synthetic_packed import any_packed
from synthetic_sound import any_sound, hard_sounds
from synthetic_streams import any_stream
from toolchain import BOARDS, as_array, command, link, needs, needs_chips, run

from leanmargin import AutoMCMClassifier, adapt
from leanmargin._model.head import Output
from leanmargin._model.window import vote
from leanmargin.export import runtime_header, to_bytes
from leanmargin.export._c_header import write_header
from leanmargin.export._loadable import arena_bytes, loadable_program, write_loadable
from leanmargin.streams import StreamClassifier, windows
from leanmargin.streams._motor import STATES, motors

pytestmark = [pytest.mark.slow, needs("gcc"), pytest.mark.filterwarnings("ignore::UserWarning")]
STRICT = "-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wdouble-promotion -Wcast-qual -Werror"
PENDING, UNKNOWN, WRONG_CALL = -1, -2, -3
TRIALS = 400
SCALES = (2.0**-10, 0.01, 1e-5, 0.25, 0.001)  # of the columns of ROWS


@cache
def library():
    """Return the runtime for this machine, with each of its functions under its own name."""
    source = runtime_header().replace("static inline ", "")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "runtime.c").write_text(source)
        checks = "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"
        command("gcc", *checks, "-shared", "-fPIC", "runtime.c", "-o", "runtime.so", folder=folder)
        found = ctypes.CDLL(f"{folder}/runtime.so")
    for name in "status_name", "label", "input_name":
        getattr(found, f"lm_{name}").restype = ctypes.c_char_p
    for name in "score_unit", "anomaly_unit", "input_scale", "sample_rate":
        getattr(found, f"lm_{name}").restype = ctypes.c_float
    return found


class Loaded:
    """An `lm_model`, whose methods are the runtime's functions."""

    def __init__(self, content, arena=None, offset=0):
        self.m, self.memory = np.zeros(100, np.int64), np.zeros(len(content) // 8 + 2, np.int64)
        self.bytes = self.memory.view(np.uint8)[offset:][: len(content)]
        self.bytes[:], size = np.frombuffer(content, np.uint8), ctypes.c_size_t(len(content))
        self.needed = library().lm_arena_size(self.bytes.ctypes, size)
        self.arena = np.zeros(1 + (self.needed if arena is None else arena), np.uint8)[1:]
        status = self.load(self.bytes, size, self.arena, ctypes.c_size_t(len(self.arena)))
        self.status = library().lm_status_name(status).decode()

    def __getattr__(self, name):
        def call(*arguments):
            given = (getattr(one, "ctypes", one) for one in arguments)
            return getattr(library(), f"lm_{name}")(self.m.ctypes, *given)

        return call

    def each(self, name, rows):
        return np.array([getattr(self, name)(row) for row in np.ascontiguousarray(rows)])


def signed(content):
    return content[:-4] + zlib.crc32(content[:-4]).to_bytes(4, "little")


def with_word(content, position, word):
    return content[: 4 * position] + word.to_bytes(4, "little") + content[4 * position + 4 :]


@cache
def form(name):
    program = loadable_program(FORMS[name], input_scale=SCALES)
    return program, write_loadable(program)


@cache
def motor(unknown=0.02):
    X, y, groups = windows(
        motors(STATES, 3, 6, 0).drop(columns="take"),
        *(48, 24),
        target="state",
        recording="state",
        group="motor",
    )
    model = StreamClassifier(24, 200, ["ax", "ay", "az"], smooth=3, unknown=unknown, max_bytes=4000)
    model.set_params(features="statistics")
    samples = motors((*STATES, "stopped"), 1, 2, 1)[["ax", "ay", "az"]]
    return model.fit(X, y, groups=groups), samples


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_its_twins_scores_exactly(name):
    program, content = form(name)
    m, rows = Loaded(content), np.where(ROWS % 1 < 0.03, np.nan, ROWS)
    counts, output = program.counts(rows), program.predictor.head.output
    scores = np.zeros((len(counts), m.n_scores()), np.int32)
    assert m.status == "LM_OK"
    assert not any(map(m.scores_raw, counts, scores))
    np.testing.assert_array_equal(scores, program.scores(counts, raw=True))
    wanted = program.predict(counts, raw=True).reshape(len(rows), -1)[:, 0]
    np.testing.assert_array_equal(m.each("predict_raw", counts), wanted)
    assert m.self_test() == 0

    values = (counts * np.array(SCALES)).astype(np.float32)
    values[np.isnan(rows)] = np.nan
    np.testing.assert_array_equal(m.each("predict", values), wanted)
    units = [m.score_unit(p) for p in range(m.n_scores())]
    exact = FORMS[name].scores(rows) * (-1 if output is Output.NOVELTY else 1)
    assert np.median(np.abs(scores * units - exact)) < 0.03 * exact.std()


def test_labels_are_set_and_other_calls_are_refused():
    predictor = synthetic(np.random.default_rng(0), "rbf", 4, 9, 3, output=Output.LABELS)
    m, rows = Loaded(to_bytes(holding(predictor), input_scale=0.001)), ROWS[:, [0] * 6].astype("f4")
    labels = np.zeros((len(rows), 3), np.uint8)
    assert not any(map(m.predict_labels, np.ascontiguousarray(rows), labels))
    assert np.mean(labels == predictor.answers(rows)) > 0.99
    assert m.predict(rows[0]) == m.push(rows[0]) == m.latest_confidence() == WRONG_CALL


def test_a_table_describes_its_columns_and_gives_confidence_and_anomaly_scores():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"größe": rng.normal(size=400), "site": rng.choice(["n", "s", "w"], 400)})
    y = np.where(
        table["größe"] + (table["site"] == "s") + rng.normal(size=400) > 0.5, "hot", "cold"
    )
    model = AutoMCMClassifier(4, owned=True, curves=False, projection=False, unknown=0.1)
    m = Loaded(to_bytes(model.fit(table, y)))
    assert [m.input_name(j).decode() for j in range(-1, 3)] == ["", "größe", "site", ""]
    assert [m.input_position(name) for name in (b"site", b"sit", b"hot")] == [1, -1, -1]
    assert m.category(1, b"east") == m.category(0, b"s") == -1
    assert m.n_channels() == 0

    codes = [m.category(1, site.encode()) for site in table["site"]]
    x = np.column_stack([table["größe"], codes]).astype(np.float32)
    labels = [m.label(int(answer)).decode() for answer in m.each("predict", x)]
    assert np.mean(labels == model.predict(table)) > 0.97
    assert "unknown" in labels
    confidence = m.each("row_confidence", x) / 255
    np.testing.assert_allclose(confidence, model.predict_proba(table).max(axis=1), atol=0.02)
    wanted = model.predictor_.detector.scores(x.astype(float))[:, 0]
    assert np.corrcoef(m.each("row_anomaly_score", x), wanted)[0, 1] > 0.98
    assert np.mean(m.each("row_anomaly_score", x) * m.anomaly_unit()) == pytest.approx(
        wanted.mean(), rel=0.1
    )


def test_a_stream_gives_pythons_answers_from_counts_floats_and_blocks():
    model, samples = motor()
    m, counts = Loaded(to_bytes(model)), np.ascontiguousarray(samples, np.int32)
    assert (m.n_channels(), m.sample_rate(), m.sample_microseconds()) == (3, 200, 5000)
    assert (m.input_position(b"az"), m.window_length(), m.latest_confidence()) == (2, 48, 0)
    X, _, stretches = windows(samples, 48, 24)
    indices = pd.Index(model.classes_).get_indexer(model.predict(X))
    wanted = vote(np.where(indices < 0, UNKNOWN, indices), stretches, 3)
    assert len(set(wanted)) == 5

    answers = m.each("push_raw", counts)
    assert answers[47::24].tolist() == wanted.tolist() == answers[answers != PENDING].tolist()
    m.reset()
    assert (m.each("push", counts.astype(np.float32)) == answers).all()
    assert m.self_test() == 0
    probabilities, block = model.predict_proba(X), counts.astype(np.int16)
    assert m.push_block(block, ctypes.c_size_t(33)) == PENDING
    for k in range(len(wanted) - 1):  # each block runs five samples past its window's end
        assert m.push_block(block[33 + 24 * k :], ctypes.c_size_t(24)) == wanted[k]
        own = probabilities[k].max() if wanted[k] < 0 else probabilities[k, wanted[k]]
        assert m.latest_confidence() / 255 == pytest.approx(own, abs=0.02)
        assert (m.latest_anomaly_score() > 0) == (indices[k] < 0)
        assert m.most_unusual_channel() in range(3)


@pytest.mark.parametrize("length", [64, 600, None])
def test_every_window_feature_passes_the_self_test(length):
    predictor = any_stream(np.random.default_rng(0), length, features="all")
    content = write_loadable(loadable_program(predictor))
    assert Loaded(content).self_test() == 0
    hash_word = 3 + 13
    assert Loaded(signed(with_word(content, hash_word, 7))).self_test() == 1


@pytest.mark.parametrize("length", [1000, None])
def test_sound_gives_pythons_answers_from_counts_floats_and_blocks(length):
    predictor, X = any_sound(np.random.default_rng(1), length=length), hard_sounds(1000)
    program = loadable_program(predictor)
    m = Loaded(write_loadable(program))
    assert (m.n_channels(), m.sample_rate(), m.window_length()) == (1, 8000, length or 0)
    assert m.self_test() == 0
    assert m.needed <= 2 * arena_bytes(program)  # this machine's pointers are wider
    wanted = program.predict(program.counts(predictor.window.apply(X)), raw=True)
    assert len(set(wanted)) > 1
    for counts, answer in zip(X[:, 0], wanted, strict=True):
        for push in (
            lambda x: m.push_block(x, ctypes.c_size_t(len(x))),
            lambda x: m.each("push_raw", x[:, None].astype(np.int32))[-1],
            lambda x: m.each("push", x[:, None].astype(np.float32))[-1],
        ):
            found = push(counts)
            assert (found if length else m.finish()) == answer
            m.push_raw(np.array([-(2**31)], np.int32))


def test_each_fault_has_its_status():
    content = form("guarded")[1]
    needed, flipped = Loaded(content).needed, bytearray(content)
    flipped[len(content) // 2] ^= 4
    assert Loaded(content + b"\xff" * 100).status == "LM_OK"
    for size in 0, 15, 16, len(content) - 1:
        assert Loaded(content[:size]).status == "LM_TRUNCATED"
    assert Loaded(b"{" + content[1:]).status == "LM_NOT_A_MODEL"
    assert Loaded(content, offset=2).status == "LM_MISALIGNED"
    assert Loaded(with_word(content, 1, 2)).status == "LM_TOO_NEW"
    assert Loaded(bytes(flipped)).status == "LM_BAD_CHECKSUM"
    assert Loaded(signed(with_word(content, 4, 9))).status == "LM_INVALID"
    assert Loaded(bytes(flipped)).needed == 0
    for arena in 0, 5, needed - 8:
        m = Loaded(content, arena)
        assert m.status == "LM_ARENA_TOO_SMALL"
        assert m.predict_raw(np.zeros(5, np.int32)) == m.self_test() == WRONG_CALL


def test_a_file_of_the_first_format_keeps_its_answers():
    for path in (Path(__file__).parents[1] / "model_files" / "loadable-1").glob("*.bin"):
        assert Loaded(path.read_bytes()).self_test() == 0, path.name
    assert path.name


def test_no_damaged_file_leaves_its_bounds(tmp_path):
    rng = np.random.default_rng(0)
    contents = [form(name)[1] for name in FORMS]
    made_up = [any_packed(np.random.default_rng(seed))[0] for seed in (5, 8, 11, 23, 30)]
    made_up += [any_stream(rng, length, features="all") for length in (40, 600, None)]
    made_up += [any_sound(rng, 4000, length, features=["x0 mean"]) for length in (300, None)]
    made_up += [any_stream(rng, length, filters=(1, 12)) for length in (48, 600)]
    made_up.append(synthetic(rng, "mixture", 4, 9, 3, [True] * 5, via="curves projection"))
    contents += [write_loadable(loadable_program(predictor)) for predictor in made_up]
    contents.append((Path(__file__).parents[1] / "model_files/loadable-1/events.bin").read_bytes())
    examples = synthetic_wearers.rows(20, 4)
    contents.append(to_bytes(adapt(synthetic_wearers.classifier(adaptable=1), *examples)))
    contents.append(to_bytes(adapt(synthetic_wearers.detector(adaptable=0), examples[0])))
    names = [f"{number}.bin" for number in range(len(contents))]
    for name, content in zip(names, contents, strict=True):
        (tmp_path / name).write_bytes(content)
    (tmp_path / "leanmargin.h").write_text(runtime_header())
    checks = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    source = Path(__file__).with_name("fuzz.c")
    command("gcc", "-g", *checks, "-I.", source, "-o", "fuzz", folder=tmp_path)
    lines = command(tmp_path / "fuzz", TRIALS, *names, folder=tmp_path).splitlines()
    counts = {status: int(count) for status, count in map(str.split, lines)}
    assert min(counts["LM_OK"], counts["LM_INVALID"]) > TRIALS * len(names) / 5
    assert counts["LM_UNSUPPORTED"] > 0 < counts["LM_ARENA_TOO_SMALL"]


@needs("g++")
@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -std=c++11 -Wold-style-cast -xc++"])
def test_the_runtime_and_an_inline_header_share_a_file_without_warnings(compiler, tmp_path):
    program, content = form("guarded")
    (tmp_path / "main.c").write_text(
        f"{runtime_header()}{write_header(program, 'model')}{as_array(content, 'bytes')}"
        "static lm_model m; static uint8_t arena[3000];"
        "static int32_t counts[5]; static float x[5];\n"
        "int main(void) { return lm_load(&m, bytes, sizeof bytes, arena, sizeof arena) ||\n"
        "  lm_predict_raw(&m, counts) != model_predict_raw(counts) ||\n"
        "  lm_confidence(&m) != model_confidence_raw(counts) ||\n"
        "  lm_anomaly_score(&m, x) != model_anomaly_score_raw(counts); }\n"
    )
    command(*compiler.split(), *STRICT.split(), "main.c", "-o", "main", folder=tmp_path)
    command(tmp_path / "main", folder=tmp_path)


@needs_chips
@pytest.mark.parametrize("chip", BOARDS)
def test_one_firmware_image_runs_a_table_and_then_a_stream(chip):
    """Each row names its model."""
    model, samples = motor(None) if chip == "atmega328p" else motor()  # for want of RAM
    program, content = form("packed")
    stream = loadable_program(model.predictor_)
    x = np.zeros((120, 6), np.int32)
    x[:20, 1:], x[20:, 0], x[20:, 1:4] = program.counts(ROWS[:20]), 1, samples[:100]
    arena = max(map(arena_bytes, (program, stream)))
    source = f"{runtime_header()}{as_array(content, 'first')}{as_array(to_bytes(model), 'second')}"
    source += f"static lm_model m; static uint8_t arena[{arena}]; static int32_t loaded;"
    call = """const uint8_t *bytes = x[0] ? second : first;
        const size_t size = x[0] ? sizeof second : sizeof first;
        if (loaded != x[0] + 1) out[1] = lm_load(&m, bytes, size, arena, sizeof arena);
        loaded = x[0] + 1;
        out[0] = x[0] ? lm_push_raw(&m, x + 1) : lm_predict_raw(&m, x + 1)"""
    answers, statuses = run(source, x, chip, call=call, outputs=2).out.T
    assert not statuses.any()
    assert answers[:20].tolist() == program.predict(x[:20, 1:], raw=True).tolist()
    assert answers[20 + 47] == model.classes_.tolist().index(
        model.predict(windows(samples, 48)[0][:1])[0]
    )


@needs_chips
def test_the_runtime_for_tables_keeps_to_its_flash_on_a_cortex_m0():
    call = "x[0] ? lm_load(&m, x, (size_t)x[1], arena, sizeof arena) : lm_predict_raw(&m, x)"
    for macro, most in ("", 7 * 1024), ("#define LM_FEW_BITS_ONLY\n", 3 * 1024):
        source = f"{macro}{runtime_header()}lm_model m; uint8_t arena[512];"
        linked = link(source, "int32", "cortex-m0", *STRICT.split(), call=call)
        assert linked["flash"] <= most
        assert not [name for name in linked["symbols"] if name.startswith(("mem", "__aeabi_f"))]


@needs_chips
@pytest.mark.parametrize("name", FORMS)
def test_a_loaded_model_takes_at_most_twice_the_instructions_and_2500(name):
    program, content = form(name)
    counts = program.counts(ROWS[:10])
    call = (
        "out[0] = model_predict_raw(x)"
        if program.predictor.head.classes is not None
        else "model_scores_raw(x, out)"
    )
    inline = run(write_header(program, "model"), counts, "cortex-m0", call=call, outputs=3)
    source = f"{runtime_header()}{as_array(content, 'bytes')}"
    source += f"lm_model m; uint8_t arena[{arena_bytes(program)}];"
    call = "if (!m.scoring) lm_load(&m, bytes, sizeof bytes, arena, sizeof arena);"
    call += "*out = lm_predict_raw(&m, x)"
    loaded = run(source, counts, "cortex-m0", call=call)
    assert (loaded.out[:, 0] != WRONG_CALL).all()
    assert (loaded.work <= 2 * inline.work + 2500)[1:].all()


def test_the_few_bit_runtime_refuses_other_models(tmp_path):
    predictor, rows = any_packed(np.random.default_rng(0))
    program = loadable_program(predictor)
    counts = program.counts(rows[:1])
    (tmp_path / "main.c").write_text(
        f"#define LM_FEW_BITS_ONLY\n{runtime_header()}"
        f"{as_array(write_loadable(program), 'few')}{as_array(form('owned')[1], 'other')}"
        f"static const int32_t counts[] = {{{', '.join(map(str, counts[0]))}}};"
        "static lm_model m; static uint8_t arena[9000]; int main(void) {"
        "return lm_load(&m, other, sizeof other, arena, sizeof arena) != LM_UNSUPPORTED ||"
        "lm_load(&m, few, sizeof few, arena, sizeof arena) || lm_self_test(&m) ||"
        f"lm_predict_raw(&m, counts) != {program.predict(counts, raw=True)[0]}; }}"
    )
    command("gcc", "main.c", "-o", "main", folder=tmp_path)
    command(tmp_path / "main", folder=tmp_path)


def test_a_model_too_wide_for_the_format_is_refused():
    predictor = synthetic(np.random.default_rng(0), "linear", 33_000, 1, 1)
    with pytest.raises(ValueError, match="at most 32,767"):
        write_loadable(loadable_program(predictor))
