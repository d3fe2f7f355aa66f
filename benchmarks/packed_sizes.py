"""Rewrites the sizes of the few-bit template's pieces: python -m benchmarks.packed_sizes"""

from collections.abc import Iterator

import numpy as np

from benchmarks.code_sizes import least_sizes, measure
from leanmargin._device.program import Program, to_program
from tests.synthetic_packed import any_packed

SPARE = 6  # trained models use every field in full, and lie near the top of the made-up ones


def programs(count: int = 330) -> Iterator[Program]:
    for seed in range(count):
        rng = np.random.default_rng([2, seed])
        precision = "int8" if seed % 5 < 3 else "fixed"
        yield to_program(any_packed(rng)[0], precision, input_scale=(rng.choice([1, 0.013]),))


if __name__ == "__main__":
    names, counts, sizes = measure(programs())
    least_sizes(names, counts, sizes + SPARE)
