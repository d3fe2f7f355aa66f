"""Work on a Dask cluster. Rows in Dask arrays stay there: only each pass's small result travels."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
from joblib.parallel import get_active_backend

from leanmargin._data.arrays import Array
from leanmargin._data.sources import Block, Part

Method = TypeVar("Method", bound=Callable[..., Any])
FAN_IN = 16  # results combined in one task: few tasks, and few results held at once


def is_dask(values: Any) -> bool:
    """Without importing Dask: if it is not loaded, nothing can be a Dask collection."""
    return "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(values))


class DaskRows:
    """`Rows` whose blocks are the row chunks of X."""

    def __init__(self, X: Any, y: Any, weights: Any, groups: Any) -> None:
        import dask.array

        as_dask: Any = dask.array.asarray

        X = whole_rows(X)
        if np.isnan(X.shape[0]):
            raise ValueError("X has chunks of unknown size. Call X.compute_chunk_sizes() first.")
        self.n_rows: int = X.shape[0]
        self.n_columns: int = X.shape[1]
        starts = np.cumsum((0, *X.chunks[0][:-1])).tolist()
        columns = [X.to_delayed().ravel()]
        for name, values in ("y", y), ("sample_weight", weights), ("groups", groups):
            if values is None:
                columns.append([None] * len(starts))
                continue
            values = values if is_dask(values) else np.asarray(values)
            if name == "sample_weight" and not values.shape:
                values = np.broadcast_to(values, self.n_rows)
            if values.shape != (self.n_rows,):
                raise ValueError(
                    f"With a Dask array, {name} must have one value for each of {self.n_rows:,} "
                    f"rows; its shape is {values.shape}."
                )
            columns.append(as_dask(values).rechunk((X.chunks[0],)).to_delayed())
        chunks = zip(*columns, starts, strict=True)
        self.chunks = [chunk for chunk, size in zip(chunks, X.chunks[0], strict=True) if size]

    def fold(
        self, task: Callable[[Block], Part], combine: Callable[[list[Part]], Part], width: int = 0
    ) -> Part:
        from dask.delayed import delayed

        # One shared node carries the task, which holds the weights, rather than a copy a chunk.
        work = delayed(_Work(task, combine, width), traverse=False)
        parts = [delayed(_Work.on_chunk)(work, *chunk) for chunk in self.chunks]
        while len(parts) > 1:
            batches = (parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN))
            parts = [delayed(_Work.on_parts)(work, *batch) for batch in batches]
        result: Part = parts[0].compute()
        return result


class _Work:
    def __init__(self, task: Callable[..., Any], combine: Callable[..., Any], width: int) -> None:
        self.task, self.combine, self.width = task, combine, width

    def on_chunk(self, X: Any, y: Array, weights: Any, groups: Any, start: int) -> Any:
        return Block(X, y, weights, groups, start).fold(self.task, self.combine, self.width)

    def on_parts(self, *parts: Any) -> Any:
        return self.combine(list(parts))


def whole_rows(X: Any) -> Any:
    """Return X with each row in one chunk."""
    if not hasattr(X, "rechunk") or X.ndim != 2 or not isinstance(X._meta, np.ndarray):
        raise ValueError(
            "X must be a dense, two-dimensional Dask array. Convert a Dask data frame with "
            "to_dask_array(lengths=True)."
        )
    if client := _default_client():
        _check_cluster(client)
    return X.rechunk({1: -1})


def _default_client() -> Any:
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):  # no client, so Dask computes in this process
        return None


def search_client() -> Any:
    """Return the client of `joblib.parallel_config(backend="dask")`, or None.

    A fit that is itself a task has none: it would hold its worker while it waits for others.
    """
    client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        return None
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return client
    return None


def on_workers(
    client: Any, task: Callable[[Any, Any], Part], shared: Any, items: Sequence[Any]
) -> list[Part]:
    """Return `task(shared, item)` for each item. What a lost worker takes with it is done here."""
    _check_cluster(client)
    [sent] = client.scatter([shared], hash=False)
    futures = [client.submit(task, sent, item, pure=False) for item in items]
    results = []
    for item, future in zip(items, futures, strict=True):
        try:
            results.append(future.result())
        except (CancelledError, sys.modules["distributed"].KilledWorker):
            results.append(task(shared, item))
    return results


def _check_cluster(client: Any) -> None:
    """The scheduler unpickles each task too, and without this package it fails obscurely."""

    def is_installed() -> bool:  # local, so that it travels as code and not by its name
        return importlib.util.find_spec("leanmargin") is not None

    found = {"the scheduler": client.run_on_scheduler(is_installed)}
    found |= {f"the worker {name}": has for name, has in client.run(is_installed).items()}
    if lacking := [name for name, has in found.items() if not has]:
        raise ValueError(
            f"leanmargin is not installed on {lacking[0]}. Install it on Dask's scheduler and on "
            "every worker."
        )


def lazy_on_dask(method: Method) -> Method:
    """Make a method from rows to answers return a Dask array, uncomputed, when given one."""

    @wraps(method)
    def maybe_lazy(self: Any, X: Any, *options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *options)
        X = whole_rows(X)
        # This also checks the fit and the width.
        empty = method(self, np.zeros((1, X.shape[1])), *options)[:0]
        return X.map_blocks(
            partial(_answers, self, method.__name__, options, empty),
            chunks=(X.chunks[0], *empty.shape[1:]),
            drop_axis=[1] if empty.ndim == 1 else [],
            meta=empty,
        )

    return maybe_lazy  # type: ignore[return-value]


def _answers(estimator: Any, method: str, options: Any, empty: Array, rows: Array) -> Array:
    return np.asarray(getattr(estimator, method)(rows, *options)) if len(rows) else empty
