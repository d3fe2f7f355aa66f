"""From a microphone's counts to labels in C: on this machine, on emulated chips and in a sketch."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from stages import holding
from synthetic_sound import any_sound, hard_sounds, words
from synthetic_streams import whole_call
from toolchain import BOARDS, command, link, needs, needs_chips, run

from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin.export import to_arduino
from leanmargin.export._c_header import write_header
from leanmargin.streams._resampling import ratio_of, resampled

pytestmark = [needs("gcc"), pytest.mark.filterwarnings("ignore::UserWarning")]
STRICT = "-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror"
PENDING, MISSING = -1, -(2**31)


def cut(counts, window):
    _, length, hop, _ = window.sampling
    return np.lib.stride_tricks.sliding_window_view(counts, length)[::hop, None]


@needs_chips
@pytest.mark.parametrize("chip", BOARDS)
def test_chips_give_pythons_features_within_the_stated_costs(chip):
    """Each window is one frame, so its means are the bands themselves."""
    predictor = any_sound(np.random.default_rng(0), 8000, 320, 1, ["mean"])
    program, counts = to_program(predictor, "fixed", chip), hard_sounds(320).ravel()
    source = f"{write_header(program, 'model')}model_state state; char begun;"
    call = """if (!begun) model_init(&state);
        begun = 1;
        out[20] = model_push_block(&state, x, 80);
        for (int j = 0; j < 20; j++) out[j] = state.x[j]"""
    done, costs = (
        run(source, counts.reshape(-1, 80), chip, call=call, outputs=21),
        footprint(program),
    )
    features = predictor.window.apply(cut(counts, predictor.window))
    assert np.array_equal(done.out[3::2, :20], features)
    assert np.array_equal(done.out[3::2, 20], program.predict(program.counts(features), raw=True))
    assert (done.out[::2, 20] == PENDING).all()
    assert (done.work[2::2] + done.work[3::2]).max() <= costs.work
    assert done.stack <= costs.stack
    linked = link(source, "int32", chip, call=whole_call(predictor.window))
    assert 0.7 * costs.flash <= linked["flash"] <= costs.flash
    assert linked["ram"] <= costs.state
    assert not [name for name in linked["symbols"] if name.startswith(("mem", "__aeabi_f"))]


@pytest.mark.parametrize(
    ("rate", "length", "scale"), [(8000, 1000, 1), (4000, None, 0.01), (48000, 5000, 2**-15)]
)
def test_counts_and_floats_agree_and_a_gap_starts_afresh(rate, length, scale, tmp_path):
    predictor = any_sound(np.random.default_rng(0), rate, length, scale=scale)
    X = hard_sounds(length or 700)
    counts = X[:, 0] * np.where(np.isin(X[:, 0], [-32768, 32767]), 5, 1)  # the C must clip those
    np.column_stack([counts, np.full(len(X), MISSING)]).astype(np.int32).tofile(tmp_path / "counts")
    ending = "" if length else "model_finish(&raw); model_finish(&real);"
    (tmp_path / "main.c").write_text(
        f"""#include <stdio.h>\n#include <math.h>
        {write_header(to_program(predictor, "fixed"), "model", True)}
        int main(void) {{
            static model_state raw, real;
            FILE *counts = fopen("counts", "rb");
            model_init(&raw); model_init(&real);
            for (int32_t count; fread(&count, sizeof count, 1, counts);) {{
                const float value = count == INT32_MIN ? NAN : (float)(count * {scale!r});
                model_push_raw(&raw, &count); model_push(&real, &value);
                if (count != INT32_MIN) continue;
                {ending}
                for (int j = 0; j < MODEL_N_INPUTS; j++) printf("%d %d ", raw.x[j], real.x[j]);
            }}
            return model_self_test();
        }}"""
    )
    checks = "-fsanitize=undefined", "-fno-sanitize-recover=all"
    command("gcc", "-std=c99", *STRICT.split(), *checks, "main.c", "-o", "main", folder=tmp_path)
    found = np.array(command(tmp_path / "main", folder=tmp_path).split(), int).reshape(-1, 2)
    assert (found == predictor.window.apply(X * float(scale)).reshape(-1, 1)).all()


@needs("g++")
@pytest.mark.parametrize("rate", [8000, 16000])
def test_the_sketch_hears_what_training_would_from_a_file(rate, tmp_path):
    predictor = any_sound(np.random.default_rng(0), rate, rate // 4, 4, ["mean"])
    heard = resampled(words()[0][[0, 6], 0].ravel() * 1.0, ratio_of(8000, 16000)).round()
    heard += np.random.default_rng(0).normal(0, 20, len(heard)).round()
    heard += np.round(1000 * np.sin(np.arange(len(heard)) * 2.2))  # 5.6 kHz, which could alias
    heard.astype(np.int16).tofile(tmp_path / "microphone")
    predictor = replace(predictor, deployment=replace(predictor.deployment, precision="fixed"))
    to_arduino(holding(predictor), tmp_path / "Words")
    sketch, board = "Words/examples/Predict/Predict.ino", Path(__file__).with_name("pdm_board")
    sources = f"-include {board}/PDM.h -include {sketch} {board}/main.cpp"
    flags = f"-Wall -Wextra -Werror -fsanitize=undefined -IWords/src -I{board}"
    command("g++", *flags.split(), *sources.split(), "-o", "main", folder=tmp_path)
    lines = command(tmp_path / "main", folder=tmp_path).splitlines()

    if rate == 8000:  # its filter delays the sound by ten samples
        heard = resampled(np.r_[np.zeros(20), heard], ratio_of(16000, 8000)).round()
    features = predictor.window.apply(cut(heard, predictor.window))
    found = np.array([line.split()[1:] for line in lines], int)
    assert len(found) >= len(features) - 1 > 15
    assert np.abs(found - features[: len(found)]).max() <= 2 * (rate == 8000)  # eighths of a level
