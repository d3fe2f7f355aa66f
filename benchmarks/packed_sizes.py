"""Rewrites the sizes of the few-bit template's pieces: python -m benchmarks.packed_sizes

Every spare byte here is lost to the smallest models, so the fit is tighter than in code_sizes.py,
and is checked on programs that it has not seen.
"""

import json
from collections.abc import Iterator
from importlib.resources import files

import numpy as np
from scipy.optimize import linprog

from benchmarks.code_sizes import measure
from leanmargin._device.chips import CHIPS
from leanmargin._device.program import Program, to_program
from tests.synthetic_packed import any_packed

MODELS, FOLDS = 330, 10
SPARE, MARGIN = 6, 0.04  # bytes, and a share of the code


def programs() -> Iterator[Program]:
    for seed in range(MODELS):
        rng = np.random.default_rng([2, seed])
        precision = "int8" if seed % 5 < 3 else "fixed"
        yield to_program(any_packed(rng)[0], precision, input_scale=(rng.choice([1, 0.013]),))


def envelope(counts: np.ndarray, linked: np.ndarray) -> np.ndarray:
    least = linprog(counts.mean(axis=0), -counts, -linked - SPARE, bounds=(2, None)).x
    return np.ceil(least * (1 + MARGIN)).astype(int)


def main() -> None:
    names, counts, sizes = measure(programs())
    folds = np.arange(len(counts)) % FOLDS == np.arange(FOLDS)[:, None]
    for chip, linked in zip(CHIPS, sizes.T, strict=True):
        over = [counts[own] @ envelope(counts[~own], linked[~own]) - linked[own] for own in folds]
        print(f"{chip}: over the linker by {min(map(min, over))} bytes at least")
    path = files("leanmargin._device").joinpath("code_sizes.json")
    found = np.transpose([envelope(counts, linked) for linked in sizes.T]).tolist()
    rows = json.loads(path.read_text()) | dict(zip(names, found, strict=True))
    text = ",\n".join(f"{json.dumps(name)}: {rows[name]}" for name in sorted(rows))
    path.write_text(f"{{\n{text}\n}}\n")


if __name__ == "__main__":
    main()
