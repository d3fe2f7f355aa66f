"""leanmargin demo"""

import timeit
from contextlib import chdir
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import typer
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from leanmargin import AutoMCMClassifier
from leanmargin._data.files import atomic_folder, atomic_path
from leanmargin._model.events import BACKGROUND
from leanmargin.cli.messages import say, say_table
from leanmargin.cli.options.commands import DemoOptions
from leanmargin.streams._gestures import GESTURE_RATE, GESTURES, performance
from leanmargin.streams._motor import RATE, STATES, motors
from leanmargin.streams._voices import SOUND_RATE, WORDS, clips

TIMED_ROWS = 20_000
SOUND_STEPS = (
    "train words --window 1s --max-bytes 12288 --max-ram 4096 --max-time 40 -o words.json "
    "--report words.html",
    "evaluate words.json new_words",
    "export words.json --format arduino -o Words",
)
EVENT_STEPS = (
    "train takes --events --max-bytes 6144 --max-ram 2048 -o gestures.json --report gestures.html",
    "predict gestures.json live.csv",
    "evaluate gestures.json live.csv",
    "export gestures.json --format arduino -o Gestures",
)
MOTOR_STEPS = (
    "train motors.csv --target state --recording take --group motor --window 128 --hop 64 "
    "--unknown 0.02 --smooth 3 --chip atmega328p --max-bytes 6144 --max-ram 512 -o motor.json",
    "predict motor.json new_motor.csv -o answers.csv",
    "export motor.json --format arduino -o Motor",
)


def run(options: DemoOptions) -> None:
    demos = {
        _write_motors: options.stream,
        _write_words: options.sound,
        _write_takes: options.events,
    }
    asked = [write_files for write_files, is_asked in demos.items() if is_asked]
    if len(asked) > 1:
        raise ValueError("--stream, --sound and --events are three demos. Give one at a time.")
    if not asked:
        _beside_svc()
        return
    output = options.output
    if output and output.exists():
        raise ValueError(f"{output} exists already. Name a new folder.")
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
    with atomic_folder(output) if output else TemporaryDirectory() as folder, chdir(folder):
        _run_steps(options.context.find_root().command, asked[0]())
    say(f"\nThe files are in {output}." if output else "\nTo keep the files, add -o FOLDER.")
    if options.sound:
        say("Next, your own sounds: leanmargin train FOLDER --window 1s -o words.json")
    else:
        say("Next, your own sensor: leanmargin record --sketch -o Logger")


def _write_words() -> tuple[str, ...]:
    import soundfile

    say(f"SYNTHETIC voices at {SOUND_RATE} Hz. Real ones are harder.")
    say("words/ has four words and silence from 12 speakers. new_words/ has 4 other speakers.")
    for seed, (folder, n_speakers) in enumerate([("words", 12), ("new_words", 4)]):
        for take, (word, speaker, counts) in enumerate(clips(list(WORDS), n_speakers, 4, seed)):
            path = Path(folder, word, f"speaker{speaker + 12 * seed}_{take % 4 + 1}.wav")
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, counts, SOUND_RATE)
    return SOUND_STEPS


def _write_takes() -> tuple[str, ...]:
    say(f"SIMULATED gestures, felt by an accelerometer at {GESTURE_RATE} Hz. Real ones are harder.")
    say("takes/ has three gestures and other movements, ten times each by six people.")
    say("live.csv is a seventh person, with a label on the samples of each gesture.")

    def write(path: Path, labels: list[str], person: int, seed: int) -> None:
        samples, marks = performance(labels, person, seed)
        frame = pd.DataFrame(samples.T, columns=["ax", "ay", "az"])
        frame.insert(0, "time", frame.index / GESTURE_RATE)
        if len(set(labels)) > 1:
            for start, end, label in marks:
                frame.loc[start : end - 1, "label"] = label
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(path, index=False)

    for seed, (label, person) in enumerate(product([*GESTURES, BACKGROUND], range(1, 7))):
        write(Path("takes", f"person{person}", label, "take.csv"), [label] * 10, person, seed)
    write(Path("live.csv"), [*GESTURES, BACKGROUND, "punch", "punch", BACKGROUND, "circle"], 7, 0)
    return EVENT_STEPS


def _write_motors() -> tuple[str, ...]:
    say(f"A SIMULATED motor, felt by an accelerometer at {RATE} Hz. Real ones are harder.")
    say("motors.csv has 40 motors in four states. new_motor.csv has another, which also stops.")
    with atomic_path("motors.csv") as draft:
        motors(STATES, 40, seconds=2, seed=0).to_csv(draft, index=False)
    with atomic_path("new_motor.csv") as draft:
        motors((*STATES, "stopped"), 1, seconds=20, seed=1).to_csv(draft, index=False)
    return MOTOR_STEPS


def _run_steps(program: Any, steps: tuple[str, ...]) -> None:
    for step in steps:
        say(f"\n$ leanmargin {step}")
        if status := program.main(step.split(), standalone_mode=False):
            raise typer.Exit(status)
        if step.endswith("answers.csv"):
            answers = pd.read_csv("answers.csv")
            counts = pd.crosstab(answers["take"], answers["prediction"])
            rows = ([take, *map(str, row)] for take, row in counts.iterrows())
            say_table(["Windows of", *counts.columns], rows)


def _beside_svc() -> None:
    X, y = load_breast_cancer(return_X_y=True)
    say(f"Breast cancer (Wisconsin): {len(X)} tumours, {X.shape[1]} measurements of each.")
    say("Both models have their default settings and the same 5 folds of cross-validation.\n")
    ours, svc = make_pipeline(AutoMCMClassifier()), make_pipeline(StandardScaler(), SVC())
    rows = [_measure("leanmargin", ours, X, y), _measure("SVC", svc, X, y)]
    say_table(["", "Accuracy", "Vectors", f"Time to predict {TIMED_ROWS:,} rows"], rows)
    say(f"\nAlways answering the commoner class scores {np.bincount(y).max() / len(y):.1%}.")
    say(
        "Next, your own table: leanmargin train TABLE --target COLUMN -o MODEL --report report.html"
    )


def _measure(name: str, pipeline: Pipeline, X: Any, y: Any) -> list[str]:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    result = cross_validate(pipeline, X, y, cv=folds, return_estimator=True, error_score="raise")
    many, models = np.resize(X, (TIMED_ROWS, X.shape[1])), result["estimator"]
    vectors = [len(last.support_) if name == "SVC" else last.n_vectors_ for *_, last in models]
    seconds = [timeit.timeit(partial(model.predict, many), number=1) for model in models]
    accuracy = result["test_score"].mean()
    return [
        name,
        f"{accuracy:.1%}",
        f"{np.mean(vectors):.1f}",
        f"{np.median(seconds) * 1e3:.1f} ms",
    ]
