"""Work over blocks of rows, shared among the cores.

BLAS threads wait by spinning, which makes them several times slower than one thread on small
matrices or busy cores. So inside `shared_cores` BLAS is single-threaded and whole blocks go to
as many threads as BLAS was allowed. Blocks depend on the shape alone and are combined in order,
so a result does not depend on the number of threads.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, reduce
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from leanmargin._data.arrays import Array, Matrix, dense, row_width

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_VALUES = 2**17  # a megabyte of float64 stays in a core's cache
MIN_BLOCK_ROWS = 128  # on fewer, BLAS runs well below its speed
LEAST_SHARED_VALUES = 2**20  # on fewer, waking a thread costs more than it saves


class _Cores:
    """The BLAS limit is process-wide, so one thread at a time holds it, and with it the pool."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.threads = 1
        self.local = threading.local()


_cores = _Cores()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Cores.__init__(_cores))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _allowed_threads() -> int:
    """threadpoolctl does not see Apple's Accelerate, which takes its limit from the environment."""
    limits = [blas["num_threads"] for blas in _blas().info()]
    unseen = int(os.environ.get("VECLIB_MAXIMUM_THREADS") or os.cpu_count() or 1)
    return int(min(limits, default=max(1, unseen)))


@contextmanager
def shared_cores() -> Iterator[None]:
    """Move the threads that BLAS may use to `in_parallel`, unless they are already taken."""
    with ExitStack() as stack:
        if _cores.lock.acquire(blocking=False):
            stack.callback(_cores.lock.release)
            _cores.threads = _allowed_threads()
            stack.enter_context(_blas().limit(limits=1))
            if _cores.threads > 1:
                _cores.local.pool = stack.enter_context(ThreadPoolExecutor(_cores.threads - 1))
                stack.callback(delattr, _cores.local, "pool")
        yield


def in_parallel(task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `task` to each item. The caller works too, and a nested call stays on its thread."""
    queue, pool = list(items), getattr(_cores.local, "pool", None)
    if pool is None or len(queue) < 2 or getattr(_cores.local, "abandoned", None):
        return _in_turn(task, queue)
    results: dict[int, Result] = {}
    pending, abandoned = iter(range(len(queue))), threading.Event()

    def work() -> None:
        _cores.local.abandoned = abandoned
        try:
            _in_turn(lambda index: results.update({index: task(queue[index])}), pending)
        finally:
            _cores.local.abandoned = None

    helpers = [pool.submit(work) for _ in range(min(_cores.threads, len(queue)) - 1)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        abandoned.set()
    return [results[index] for index in range(len(queue))]


def _in_turn(task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Ctrl-C reaches only the main thread, so the others look for it before every block."""
    abandoned, results = getattr(_cores.local, "abandoned", None), []
    for item in items:
        if abandoned and abandoned.is_set():
            raise CancelledError
        results.append(task(item))
    return results


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Cut `n_rows` rows of `width` values into even, cache-sized blocks."""
    most = max(MIN_BLOCK_ROWS, BLOCK_VALUES // max(1, width))
    count = max(1, -(-n_rows // most))
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def _each(task: Callable[[slice], Result], blocks: list[slice], n_values: int) -> list[Result]:
    return (in_parallel if n_values > LEAST_SHARED_VALUES else _in_turn)(task, blocks)


def stack_blocks(task: Callable[[slice], Array], n_rows: int, width: int) -> Array:
    """Concatenate the results of `task` over the row blocks."""
    parts = _each(task, row_blocks(n_rows, width), n_rows * width)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def sum_blocks(task: Callable[[slice], Array], n_rows: int, width: int) -> Array:
    """Add up the results of `task` over the row blocks, holding only a few at a time."""
    blocks = row_blocks(n_rows, width)
    waves = (blocks[start : start + 16] for start in range(0, len(blocks), 16))
    return reduce(np.add, (part for wave in waves for part in _each(task, wave, n_rows * width)))


def fold_blocks(
    task: Callable[[slice], Result],
    combine: Callable[[list[Result]], Result],
    n_rows: int,
    width: int,
) -> Result:
    """Combine the results of `task` over the row blocks, holding only a few at a time.

    Such a task makes many NumPy calls, so its blocks are larger, to keep the interpreter's share
    of the time small.
    """
    blocks = row_blocks(n_rows, max(8, min(width, 128)) // 4)
    parts: list[Result] = []
    for start in range(0, len(blocks), 16):
        parts = [combine(parts + _each(task, blocks[start : start + 16], n_rows * width))]
    return parts[0]


def added(parts: list[list[Array]]) -> list[Array]:
    """Add up lists of arrays, term by term."""
    return [reduce(np.add, terms) for terms in zip(*parts, strict=True)]


def product(matrix: Matrix, right: Array) -> Array:
    """Return `matrix @ right`."""
    return stack_blocks(lambda rows: matrix[rows] @ right, matrix.shape[0], row_width(matrix))


def transposed_product(matrix: Matrix, left: Array) -> Array:
    """Return `matrix.T @ left`."""
    return sum_blocks(lambda rows: matrix[rows].T @ left[rows], matrix.shape[0], row_width(matrix))


def weighted_gram(matrix: Matrix, weights: Array) -> Array:
    """Return `matrix.T @ diag(weights) @ matrix` for non-negative weights."""
    roots = np.sqrt(weights)

    def gram(rows: slice) -> Array:
        scaled = dense(matrix[rows]) * roots[rows, None]
        return np.asarray(scaled.T @ scaled)  # NumPy sees the symmetry and calls syrk

    # Wide blocks are tall too, or adding up their results would cost more than making them.
    return sum_blocks(gram, matrix.shape[0], min(matrix.shape[1], 128))
