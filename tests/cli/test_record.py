"""`leanmargin record`, with a pseudo-terminal for a board."""

import errno
import itertools
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from leanmargin.cli import record
from leanmargin.streams import windows

serial = pytest.importorskip("serial")
pytest.importorskip("termios")


def samples(first, last):
    return b"".join(b"%d,%d,-0.5\r\n" % (20 * i, i) for i in range(first, last))


def test_ctrl_c_keeps_the_samples_and_garbled_lines_are_counted(run, board):
    names = b"time_ms,ax,ay\r\n"
    garbled = [b"\xff\xfe0,1\r\n", b"400,2\r\n", b"40,20,-0.5\r\n", b"1,ovf,3\r\n"]
    printed = garbled[0] + names + samples(0, 20) + b"".join(garbled[1:]) + names + samples(20, 50)
    port = board(printed + b"1000,5", KeyboardInterrupt())
    said = run("record", "--port", port, "--label", "walking", "-o", "kept").stdout
    assert "50 samples of time_ms, ax, ay" in said
    assert "4 garbled lines" in said
    X, labels, _ = windows("kept", "0.5s")
    assert X[:, 0].ravel().tolist() == list(range(50))
    assert labels.tolist() == ["walking"] * 2


def test_an_unplugged_board_adds_a_file_and_replaces_none(run, board):
    for number in (1, 2):
        port = board(b"1 2\n" * number, serial.SerialException())
        result = run("record", "--port", port, "--label", "idle", "-o", ".", "--channels", "a,b")
        assert "disconnected" in result.stderr
    assert Path("idle/idle_001.csv").read_text() == "a,b\n1,2\n"
    assert Path("idle/idle_002.csv").read_text() == "a,b\n1,2\n1,2\n"


def test_mistakes_are_named(run, board):
    rest = ("--label", "idle", "-o", "kept")
    port = board(b"\x80\xf8\x00x\n" * 3, KeyboardInterrupt())
    assert "3 garbled lines). Check --baud" in run.error("record", "--port", port, *rest)
    assert "Cannot open" in run.error("record", "--port", "absent", *rest)
    assert "may have letters" in run.error("record", "--port", port, "--label", "../up", "-o", ".")
    assert not Path("kept").exists()


def recorded(run, board, printed, *options, status=0):
    port = board(printed, KeyboardInterrupt())
    result = run("record", "--port", port, "--label", "wave", "-o", ".", *options, status=status)
    return result, [pd.read_csv(path) for path in sorted(Path("wave").glob("*.csv"))]


def test_a_restart_begins_a_new_file_and_the_plotters_names_are_read(run, board):
    printed = b"".join(b"millis:%d\tax:7\n" % time for time in [*range(10), *range(6)])
    first, second = recorded(run, board, printed)[1]
    assert (list(first), len(first)) == (["millis", "ax"], 10)
    assert second["millis"].tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        (b"ax:%d,ay:1\r\ngx:%d,gy:2\r\n", ["ax", "ay", "gx", "gy"]),
        (b"acc: %d 1\ngyro: %d 2\n", ["acc 1", "acc 2", "gyro 1", "gyro 2"]),
        (b"A,%d,1\nG,%d,2\n", ["A 1", "A 2", "G 1", "G 2"]),
    ],
)
@pytest.mark.parametrize("cut", [1, 6, 13])
def test_alternate_lines_are_channels_by_their_labels(run, board, lines, names, cut):
    printed = b"".join(lines % (i, -i) for i in range(300))
    [kept] = recorded(run, board, printed[cut:])[1]
    assert list(kept) == names
    assert kept[-298:].values.tolist() == [[i, 1, -i, 2] for i in range(2, 300)]


@pytest.mark.parametrize(
    "start",
    [
        b"23,7,8\r\n",
        b"Booting, please wait, ready\r\n",
        b"Hello, sensor, world\r\n",
        b"MPU6050 connection successful\r\n",
        b"\x00\xfe ets Jun  8 2016\r\nrst:0x1,boot:0x13\r\nload:0x3fff0030,len:1184\r\n",
    ],
)
@pytest.mark.parametrize("separator", [b",", b" "])
def test_a_boot_message_or_half_a_line_is_left_out(run, board, start, separator):
    printed = start + b"".join(b"%d,7,8\r\n" % (100 + i * i) for i in range(40))
    [kept] = recorded(run, board, printed.replace(b",", separator))[1]
    assert list(kept) == ["x0", "x1", "x2"]
    assert kept["x0"].tolist() == [100 + i * i for i in range(40)]


def test_an_empty_line_ends_a_gesture(run, board):
    recorded(run, board, b"aX,aY\r\n" + (b"1,2\r\n" * 30 + b"\r\n") * 3)
    assert [take.shape for take in windows(".", "recording")[0]] == [(2, 30)] * 3


def test_lost_samples_are_reported(run, board):
    names = b"time_ms,ax,ay\r\n"
    late = samples(0, 60).replace(b"\n400,", b"\n415,")
    assert "Lost" not in recorded(run, board, names + late)[0].stderr
    assert "Lost 7 samples" in recorded(run, board, names + late + samples(67, 99))[0].stderr
    halved = b"".join(samples(first, first + 5) for first in range(0, 200, 10))
    result, files = recorded(run, board, names + halved, status=1)
    assert "Lost 95 samples" in result.stderr
    assert len(files[-1]) == 100


def test_the_port_is_held_alone(run, board):
    port = board(b"", KeyboardInterrupt())
    with serial.Serial(port, exclusive=True):
        said = run.error("record", "--port", port, "--label", "idle", "-o", ".")
    assert "close any serial monitor" in said


def test_the_rate_and_the_subject_reach_train(run, board, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(record, "_arrival", lambda: next(ticks) / 25)
    for label, subject in itertools.product(("idle", "wave"), ("Ann", "Bo")):
        lines = (b"%d,%d\n" % (i % 7 * (1 + 9 * (label == "wave")), i % 3) for i in range(200))
        port = board(b"ax,ay\n" + b"".join(lines), KeyboardInterrupt())
        said = run("record", "--port", port, "--label", label, "--subject", subject, "-o", "kept")
        assert "at 25 Hz" in said.stdout
    quick = ("--least-squares", "--kernel", "linear", "-o", "model.json")
    said = run("train", "kept", "--window", "2s", *quick).stdout
    assert "Channels at 25 Hz: 'ax', 'ay'. A window has 50 samples" in said
    assert "keeping each subject on one side" in said
    assert windows("kept", "8s")[2].tolist() == ["Ann", "Bo"] * 2
    assert len(windows("kept/idle/idle_001.csv", "4s")[0]) == 2


def test_recording_imports_no_large_library():
    script = "import sys, leanmargin.cli.record; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "leanmargin.streams._lines" in loaded
    assert not {"sklearn", "pandas", "scipy", "duckdb"} & set(loaded.split())


def test_gestures_of_unlike_lengths_stay_apart(run, board):
    recorded(run, board, b"aX,aY\r\n" + b"1,2\r\n" * 30 + b"\r\n" + b"1,2\r\n" * 45)
    assert [take.shape[1] for take in windows(".", "recording")[0]] == [30, 45]


def test_a_sketch_that_cannot_be_written_leaves_no_folder(run, monkeypatch):
    def fail(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert "Logger.ino: No space" in run.error("record", "--sketch", "-o", "Logger")
    assert list(Path().iterdir()) == []
