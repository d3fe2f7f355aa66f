"""A default fit's time against a release's. Fills part of docs/results/speed.md.

    mkdir release && git archive 1c69194 src | tar -x -C release
    python -m benchmarks.fit_time DATA release/src

Each version fits in a process of its own, and they take turns.
"""

import argparse
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import leanmargin
from benchmarks import tables
from benchmarks.datasets import SMALL, divisions
from benchmarks.harness import publish, table

PAGE = "results/speed.md"
WORKER = """
import pickle, sys, time, warnings, leanmargin
warnings.simplefilter("ignore")
while sys.stdin.buffer.peek():
    kind, X, y = pickle.load(sys.stdin.buffer)
    model, clock = getattr(leanmargin, kind)(), getattr(time, sys.argv[1])
    started = clock()
    model.fit(X, y)
    print(clock() - started, flush=True)
"""


@contextmanager
def timer(source: Path, clock: str) -> Iterator[Callable[..., float]]:
    """Yield a function that times a fit by the package in this folder."""
    if not (source / "leanmargin").is_dir():
        raise SystemExit(f"{source} holds no leanmargin/. Name the release's src/ folder.")
    command = [sys.executable, "-c", WORKER, clock]
    environment = os.environ | {"PYTHONPATH": str(source.resolve())}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as worker:

        def seconds(X, y, kind: str = "AutoMCMClassifier") -> float:
            pickle.dump((kind, X, y), worker.stdin)
            worker.stdin.flush()
            return float(worker.stdout.readline())

        seconds(np.random.default_rng(0).random((40, 2)), np.arange(40) % 2)  # for late imports
        yield seconds


def fits(folder: Path) -> Iterator[tuple[str, tuple]]:
    for name in SMALL:
        yield f"{len(SMALL)} small sets", divisions(folder, name)[0].raw[:2]
    for name in tables.CLASSIFICATION:
        yield "6 classification tables", tables.split(folder, name)[::2]
    for name in tables.REGRESSION:
        yield "5 regression tables", (*tables.split(folder, name)[::2], "AutoMCMRegressor")


def against_release(folder: Path, ours: Callable, theirs: Callable, repeats: int) -> str:
    times: dict[str, list] = {}
    for group, given in fits(folder):
        runs = [(ours(*given), theirs(*given)) for _ in range(repeats)]
        times.setdefault(group, []).append(np.min(runs, axis=0))
    times["**all 31**"] = [pair for own in times.values() for pair in own]
    rows = []
    for group, own in times.items():
        now, before = np.exp(np.log(own).mean(axis=0))
        rows.append([group, f"{now:.2f}", f"{before:.2f}", f"{before / now:.2f}"])
    return table(["geometric mean over", "our fit, s", "the release's, s", "times as fast"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds paper/ and tables/")
    parser.add_argument("release", type=Path, help="the src/ folder of the release")
    parser.add_argument("--repeats", type=int, default=2, help="the least time counts")
    parser.add_argument(
        "--cpu", action="store_true", help="on a busy machine: print CPU times, and publish nothing"
    )
    given = parser.parse_args()
    clock = "process_time" if given.cpu else "perf_counter"
    source = Path(leanmargin.__file__).parent.parent
    with timer(source, clock) as ours, timer(given.release, clock) as theirs:
        text = against_release(given.data, ours, theirs, given.repeats)
    if given.cpu:
        print(text)
    else:
        publish(PAGE, "release", text)


if __name__ == "__main__":
    main()
