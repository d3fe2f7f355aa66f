"""The final fit on a spooled table: encode every row to disk, then fit here or on a cluster."""

import gc
import tempfile
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.pipeline import Pipeline

from leanmargin._data import cells
from leanmargin._data.arrays import Array
from leanmargin._data.notices import counted, note
from leanmargin._estimators.parameters import config_of
from leanmargin._evaluation.dataset import LabelledData
from leanmargin._evaluation.feedback import progress_bar, warn
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import TaskKind, checked_weights, group_keys, read_times
from leanmargin._evaluation.splits import TIME_BLOCKS
from leanmargin._evaluation.spool import Spool
from leanmargin._evaluation.targets import has_label, read_quantities
from leanmargin._fit import passes
from leanmargin.tables import TableEncoder

ENCODED_VALUES = 2**22  # at a time: categories can make a batch far wider
CHUNK_BYTES = 2**26
ATTEMPTS = 3


@contextmanager
def cluster_at(scheduler: str | None) -> Iterator[Any]:
    """Yield the client, if there is a scheduler. Until the end, searches run on its workers."""
    if scheduler is None:
        yield None
        return
    with _connect(scheduler) as client, parallel_config(backend="dask"):
        yield client


@contextmanager
def spool_for(estimator: Any, is_in_memory: bool, cluster: Any) -> Iterator[Spool | None]:
    """Yield a spool, unless a flag or the estimator's settings need all rows in memory."""
    if is_in_memory or passes.remedy(config_of(estimator)):
        if cluster:
            note("With these settings the rows stay here, and only the search uses the cluster.")
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield Spool(Path(folder), cluster)
        except BaseException as error:
            # Its frames hold the mapped files, which Windows cannot delete until they are closed.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            gc.collect()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('--scheduler needs Dask. Install it with: pip install ".[dask]"') from None
    try:
        return Client(address, timeout=10)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise ValueError(
            f"No Dask scheduler answers at {address}. Start one, or leave out --scheduler."
        ) from error


def fit_spooled(request: Request, data: LabelledData, spool: Spool) -> Pipeline:
    """Fit an encoder on the sample, and a copy of the estimator on all the rows."""
    all_columns, data = list(data.features), data.narrowed(np.arange(len(data.labels)))
    encoder = request.encoder(data.encoder, data.features)
    encoder.set_params(flag_unseen=False)  # a sample cannot show what the table never holds
    encoder.fit(data.features, data.labels)
    fitted = request.estimator_for(all_columns, list(data.features))
    fit = fitted.fit
    if data.roles.task is TaskKind.CLASSIFICATION:
        fit = partial(fit, class_names=data.classes)
    columns = _encode_to_disk(encoder, data, spool)
    if spool.cluster is None:
        fit(**columns)
    else:
        _fit_on_cluster(fit, columns, spool.cluster)
    return Pipeline([("table", encoder), ("mcm", fitted)])


def _encode_to_disk(encoder: TableEncoder, data: LabelledData, spool: Spool) -> dict[str, Array]:
    """Return the arguments of `fit`, each mapped from a file."""
    files, forms = {}, {}
    with ExitStack() as stack, progress_bar("Encoding rows", spool.n_rows) as advance:
        for rows in _pieces(spool, data, ENCODED_VALUES // len(encoder.get_feature_names_out())):
            for name, values in _encoded(rows, encoder, data).items():
                if name not in files:
                    files[name] = stack.enter_context((spool.folder / name).open("wb"))
                files[name].write(values.tobytes())
                forms[name] = values.dtype, values.shape[1:]
            advance(len(rows))
    return {
        name: np.memmap(spool.folder / name, dtype, "r").reshape(-1, *shape)
        for name, (dtype, shape) in forms.items()
    }


def _pieces(spool: Spool, data: LabelledData, size: int) -> Iterator[pd.DataFrame]:
    target, blank = str(data.roles.target), 0
    for batch in spool.batches():
        rows = batch[has_label(batch[target], data.roles.not_missing)]
        blank += len(batch) - len(rows)
        yield from (rows[start : start + size + 1] for start in range(0, len(rows), size + 1))
    if blank:
        warn(f"Left out {counted(blank, 'row')} of the whole table with no {target!r}.")


def _encoded(rows: pd.DataFrame, encoder: TableEncoder, data: LabelledData) -> dict[str, Array]:
    roles = data.roles
    # Single precision would blur a raw column with a large offset, such as a time stamp.
    kind = np.float32 if encoder.standardize else np.float64
    columns: dict[str, Array] = {"X": encoder.transform(rows).astype(kind)}
    if roles.task is TaskKind.REGRESSION:
        columns["y"] = read_quantities(rows[roles.target])
    else:
        # Indices take two bytes a row, however long the labels are.
        spelling = not roles.keep_case, roles.not_missing
        known = pd.Index([cells.category_key(label, *spelling) for label in data.classes.tolist()])
        keys = cells.category_keys(rows[roles.target], *spelling)
        columns["y"] = known.get_indexer(keys).astype(np.int16)
    if roles.weight:
        columns["sample_weight"] = checked_weights(rows[roles.weight])
    if roles.group:
        columns["groups"] = pd.util.hash_array(group_keys(rows[roles.group]).astype(object))
    elif data.times is not None:
        edges = np.quantile(data.times, np.arange(1, TIME_BLOCKS) / TIME_BLOCKS)
        columns["groups"] = np.searchsorted(edges, read_times(rows[roles.order_by]))
    return columns


def _fit_on_cluster(fit: Callable[..., Any], columns: dict[str, Array], client: Any) -> None:
    """Rows sent from here cannot be recomputed, so if a worker is lost they are sent again."""
    import dask.array

    da: Any = dask.array
    step = max(1, CHUNK_BYTES // columns["X"][0].nbytes)
    step = min(step, -(-len(columns["X"]) // max(1, sum(client.nthreads().values()))))

    def sent(values: Array) -> Any:
        parts = (np.array(values[start : start + step]) for start in range(0, len(values), step))
        return da.concatenate(
            [da.from_delayed(client.scatter(p, hash=False), p.shape, p.dtype) for p in parts]
        )

    for _ in range(ATTEMPTS):
        try:
            fit(**{name: sent(values) for name, values in columns.items()})
        except CancelledError:
            note("A worker was lost with its rows. Sending them again.")
        else:
            return
    raise ValueError("The cluster keeps losing workers. Check that their memory holds the table.")
