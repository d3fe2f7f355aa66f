"""Every block of the walk-through runs as printed, through the installed command."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

WALKTHROUGH = Path(__file__).parents[2] / "docs" / "walkthrough.md"
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "MPLBACKEND": "agg",
}


def test_the_walkthrough_runs(tmp_path):
    text = WALKTHROUGH.read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        interpreter = {"python": [sys.executable, "-c"], "sh": ["bash", "-ec"]}[language]
        subprocess.run([*interpreter, code], cwd=tmp_path, env=ENVIRONMENT, check=True)

    assert "is better than guessing" in (tmp_path / "report.html").read_text(encoding="utf-8")
    truth = pd.read_csv(tmp_path / "new.csv", sep=";", skiprows=2)
    answers = pd.read_csv(tmp_path / "predictions.csv")
    assert answers["biopsy"].tolist() == truth["biopsy"].tolist()
    assert (answers["prediction"] == truth["diagnosis"]).mean() > 0.75
    assert (tmp_path / "plots-moons.png").exists()
