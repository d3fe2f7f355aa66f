"""Rewrites _device/code_sizes.json: python -m benchmarks.code_sizes [MODELS]

Run it after changing a C template. It links made-up models for each chip, and a linear program
finds the bytes for each piece of the templates whose sums are least, yet never under the linker's.
"""

import json
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from unittest import mock

import numpy as np
from scipy.optimize import linprog, nnls

from leanmargin._device import chips
from leanmargin._device.footprint import footprint
from leanmargin._device.program import PRECISIONS, Program, to_program
from leanmargin.export._c_header import write_header
from tests.synthetic import KINDS, any_shape, call_of, guarded
from tests.toolchain import link

BASE = 2**20  # each piece is sized as one digit, so that a footprint spells out its pieces
# Slack for models unlike those linked here. With it, cross-validation finds none over its figure.
MARGIN = 0.06  # of the code
RARITY = 2  # usual programs, shared among all those that hold a piece
UNROLLING = 0.05  # of a usual program, for each short loop


def programs(count: int) -> Iterator[Program]:
    """Yield `count` models, then a fifth as many with a guard, half of them as the guard alone."""
    for seed in range(count + count // 5):
        rng = np.random.default_rng([1, seed])
        predictor = any_shape(rng, KINDS[seed % 5], plain=seed % 4 == 0 or seed >= count)
        if seed >= count:
            predictor = guarded(rng, predictor).detector if seed % 2 else guarded(rng, predictor)
        yield to_program(predictor, PRECISIONS[seed % 3], input_scale=(rng.choice([1, 1e-5]),))


def measure(lowered: Iterator[Program]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the pieces, how often each program holds them, and its own code on each chip."""
    digits = defaultdict(lambda: [BASE ** (len(digits) + 1)] * len(chips.CHIPS))
    totals, sizes = [], []
    with mock.patch.object(chips, "CODE_SIZES", digits), warnings.catch_warnings(action="ignore"):
        for program in lowered:
            header = write_header(program, "model")
            for raw in program.entries:
                dtype = "int32" if raw else "int16" if program.fixed else "float32"
                for chip in chips.CHIPS:
                    deployment = replace(program.predictor.deployment, chip=chip)
                    moved = replace(program.predictor, deployment=deployment)
                    known = footprint(replace(program, predictor=moved), raw).flash
                    flash = link(header, dtype, chip, call=call_of(program, raw))["flash"]
                    sizes.append(flash - known % BASE)
                totals.append(known)
    counts = [[total // BASE ** (k + 1) % BASE for k in range(len(digits))] for total in totals]
    return list(digits), np.array(counts), np.reshape(sizes, (len(totals), -1))


def least_sizes(
    names: list[str], counts: np.ndarray, sizes: np.ndarray, file: str = "code_sizes.json"
) -> None:
    """Write the sizes of these pieces into a file, and keep its others."""
    found = []
    is_short = np.char.endswith(names, "short")
    for chip, linked in zip(chips.CHIPS, sizes.T, strict=True):
        # No piece is priced under its average, or the others would carry it only where they met.
        usual = np.maximum(2, nnls(counts[linked > 0], linked[linked > 0])[0])
        bounds = [(least, None) for least in usual]
        bytes_each = np.ceil(linprog(counts.mean(axis=0), -counts, -linked, bounds=bounds).x)
        doubt = np.median(linked) * (RARITY / counts.sum(axis=0) + UNROLLING * is_short)
        found.append(np.ceil(bytes_each * (1 + MARGIN) + doubt).astype(int))
        over = counts @ found[-1] - linked
        print(f"{chip}: over the linker by {np.median(over):.0f} bytes, {over.max()} at most")
    path = files("leanmargin._device").joinpath(file)
    rows = json.loads(path.read_text()) if path.is_file() else {}
    rows |= zip(names, np.transpose(found).tolist(), strict=True)
    text = ",\n".join(f"{json.dumps(name)}: {rows[name]}" for name in sorted(rows))
    path.write_text(f"{{\n{text}\n}}\n")


if __name__ == "__main__":
    least_sizes(*measure(programs(int(sys.argv[1]) if sys.argv[1:] else 600)))
