"""`predict --port`, with a pseudo-terminal for a board, beside `predict` on a file of its lines."""

import io
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic_events import CHANNELS, gesture_model, live

import leanmargin
from leanmargin.streams import StreamClassifier, StreamNoveltyDetector, StreamRegressor

serial = pytest.importorskip("serial")
pytest.importorskip("termios")

LEVELS = np.arange(40) % 2
WINDOWS = np.random.default_rng(0).normal(0, 100, (40, 3, 16)) * (1 + 3 * LEVELS[:, None, None])
SETTINGS = {"channels": CHANNELS, "features": ["deviation"], "n_vectors": 2}
MODELS = {
    "votes": lambda: StreamClassifier(4, smooth=3, **SETTINGS).fit(WINDOWS, LEVELS),
    "windows apart": lambda: StreamRegressor(25, **SETTINGS).fit(WINDOWS, WINDOWS.std(axis=(1, 2))),
    "detector": lambda: StreamNoveltyDetector(16, **SETTINGS).fit(WINDOWS[::2]),
    "whole takes": lambda: StreamClassifier(**SETTINGS).fit(np.fromiter(WINDOWS, object), LEVELS),
}


def lines(samples, style="{},{},{}"):
    return [style.format(*sample, time=20 * i) for i, sample in enumerate(samples.T.astype(int))]


def printed(text):
    return "".join(f"{line}\r\n" for line in text).encode()


@pytest.mark.parametrize("name", MODELS)
def test_any_stream_model_answers_as_it_does_for_a_file(run, board, name):
    leanmargin.save(MODELS[name](), "model.json")
    text = ["ax,ay,az", *lines(np.hstack(WINDOWS[:12]))]
    text.insert(70, "5,-")
    for position in 150, 100, 50:
        text.insert(position, "")
    text.append("")
    Path("log.csv").write_bytes(printed(text))
    wanted = run("predict", "model.json", "log.csv").stdout
    result = run("predict", "model.json", "--port", board(printed(text), serial.SerialException()))
    pd.testing.assert_frame_equal(
        *(pd.read_csv(io.StringIO(one)) for one in (result.stdout, wanted))
    )
    assert wanted.count("\n") > 2
    assert "1 garbled line" in result.stderr


def test_channels_are_found_by_name_or_after_a_clock_and_ctrl_c_keeps_the_answers(run, board):
    leanmargin.save(MODELS["votes"](), "model.json")
    answers = []
    for style in "{} {} {}", "{time},{},{},{}", "az:{2},ay:{1},ax:{0},temp:21":
        port = board(printed(lines(np.hstack(WINDOWS[:6]), style)), KeyboardInterrupt())
        run("predict", "model.json", "--port", port, "-o", "answers.csv")
        answers.append(Path("answers.csv").read_text())
    assert answers[0].count("\n") == 22
    assert answers[0] == answers[1] == answers[2]


def test_mistakes_are_named(run, board):
    leanmargin.save(MODELS["votes"](), "model.json")
    leanmargin.save(leanmargin.MCMClassifier("linear").fit(WINDOWS[:, 0], LEVELS), "table.json")
    assert "either a TABLE" in run.error("predict", "model.json")
    assert "--window or --events" in run.error("predict", "table.json", "--port", "none")
    assert "Cannot open" in run.error("predict", "model.json", "--port", "none")
    port = board(printed(lines(np.hstack(WINDOWS[:2]), "{},{}")), KeyboardInterrupt())
    assert "the board prints 2 values" in run.error("predict", "model.json", "--port", port)


@pytest.mark.slow
def test_each_event_is_printed_before_the_next_samples_come(tmp_path):
    model, samples = gesture_model(), live()[0]
    leanmargin.save(model, tmp_path / "model.json")
    ours, theirs = os.openpty()
    command = ["predict", tmp_path / "model.json", "--port", os.ttyname(theirs)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(
        [Path(sys.executable).with_name("leanmargin"), *command], **pipes
    ) as process:
        try:
            assert process.stdout.readline() == b"first_row,last_row,prediction\n"
            done = 0
            for label, first, last in model.predict_events(samples).to_numpy():
                os.write(ours, printed(lines(samples[:, done : (done := last + 1)])))
                assert select.select([process.stdout], [], [], 30)[0]
                assert process.stdout.readline().decode() == f"{first + 1},{last + 1},{label}\n"
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    os.close(ours)
    os.close(theirs)
