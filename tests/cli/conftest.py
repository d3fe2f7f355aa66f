import json
import os
import threading

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from leanmargin._evaluation import splits
from leanmargin.cli import app


class Command:
    """Runs the command line in this process."""

    def __call__(self, *arguments, stdin=None, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    def json(self, *arguments, stdin=None):
        return json.loads(self(*arguments, "--json", stdin=stdin).stdout)

    def error(self, *arguments, stdin=None):
        result = self(*arguments, stdin=stdin, status=1)
        assert result.stdout == ""
        return result.stderr.splitlines()[-1]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(splits, "REPEATS", 1)
    return Command()


@pytest.fixture
def board(monkeypatch):
    """Return a function that connects a board. When all it printed is read, `then` happens."""
    serial = pytest.importorskip("serial")
    ours, theirs = os.openpty()
    read = serial.Serial.read

    def connect(printed, then):
        unread = [len(printed)]

        def reading(port, size):
            if not unread[0]:
                raise then
            if unread[0] == len(printed) and not writer.ident:  # opening a port empties it
                writer.start()
            arrived = read(port, size)
            unread[0] -= len(arrived)
            return arrived

        writer = threading.Thread(target=os.write, args=(ours, printed))
        monkeypatch.setattr(serial.Serial, "read", reading)
        return os.ttyname(theirs)

    yield connect
    os.close(ours)
    os.close(theirs)


@pytest.fixture
def clinic():
    """120 visits, where a high dose and one site make the rarer outcome likely."""
    rng = np.random.default_rng(0)
    dose = rng.normal(5, 2, 120).round(2)
    site = rng.choice(["Nord", "Süd", "New York"], 120)
    risk = dose + 2 * (site == "Süd") + rng.normal(0, 0.7, 120)
    return pd.DataFrame(
        {
            "record": [f"{number:04}" for number in range(120)],
            "visit": pd.date_range("2024-01-03", periods=120, freq="5D"),
            "dose": np.where(np.arange(120) % 17 == 3, np.nan, dose),
            "income": rng.integers(900, 90_000, 120),
            "site": site,
            "outcome": np.where(risk > 7, "ill", "well"),
        }
    )
