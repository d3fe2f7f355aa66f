"""Every block of the walk-through runs as printed, through the installed command."""

import os
import re
import signal
import subprocess
import sys
import time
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


def test_ctrl_c_leaves_no_partial_file_and_no_traceback(tmp_path):
    model = Path(__file__).parents[1] / "model_files" / "format-1" / "linear.json"
    (tmp_path / "rows.csv").write_text("a,b,c,d\n" + "5.1,3.5,1.4,0.2\n" * 1_000_000)
    command = ["leanmargin", "predict", str(model), "rows.csv", "-o", "answers.csv"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(f.stat().st_size for f in tmp_path.glob(".*")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert [file.name for file in tmp_path.iterdir()] == ["rows.csv"]
