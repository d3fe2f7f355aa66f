"""Parquet, with what pandas notes in it about indexes, categories and durations."""

import glob
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from leanmargin.tables._reading.layout import Batch, Source, batch_rows

CHUNK_ROWS = 2048  # DuckDB's own
_QUIET = "SET enable_progress_bar = false"  # it would be drawn into standard output
_EXACT_IN_DOUBLE = re.compile(r"DOUBLE|U?(INTEGER|SMALLINT|TINYINT)")
_OTHER_NUMBER = re.compile(r"FLOAT|DECIMAL\(.*\)|U?BIGINT")
_IN_A_SECOND = {f"timedelta64[{unit}]": 1000**i for i, unit in enumerate(["s", "ms", "us", "ns"])}


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    return connection.execute(_QUIET)


def read_parquet(path: Path, connection: duckdb.DuckDBPyConnection) -> Source:
    table, file = "read_parquet(?, hive_partitioning = false)", [glob.escape(str(path.resolve()))]
    described = connection.execute(f"DESCRIBE FROM {table}", file).fetchall()
    kinds = {name: kind for name, kind, *_ in described}
    [(n_rows,)] = connection.execute(f"SELECT count(*) FROM {table}", file).fetchall()
    index, notes = _pandas_notes(connection, file)

    def batches(verbatim: Collection[str]) -> Iterator[Batch]:
        fields, places = [], []
        for position, (name, kind) in enumerate(kinds.items(), start=1):
            is_number = _EXACT_IN_DOUBLE.fullmatch(kind) or _OTHER_NUMBER.fullmatch(kind)
            ticks = _IN_A_SECOND.get(notes.get(name, {}).get("numpy_type", ""), 1)
            fields.append(f"#{position}::{f'DOUBLE / {ticks}' if is_number else 'VARCHAR'}")
            places.append((name, False))
            if name in verbatim and _OTHER_NUMBER.fullmatch(kind) and ticks == 1:
                fields.append(f"#{position}::VARCHAR")
                places.append((name, True))
        result = connection.cursor().execute(_QUIET)  # of its own, since a survey may read ahead
        result.execute(f"SELECT {', '.join(fields)} FROM {table}", file)
        start = 1
        while len(frame := result.fetch_df_chunk(max(1, batch_rows(len(kinds)) // CHUNK_ROWS))):
            batch = Batch(range(start, start + len(frame)), {})
            for (name, is_typed), (_, column) in zip(places, frame.items(), strict=True):
                is_text = column.dtype != np.float64
                cells = column.to_numpy(object, na_value="") if is_text else column.to_numpy()
                (batch.typed if is_typed else batch.columns)[name] = cells
            yield batch
            start += len(frame)

    index = [name for name in kinds if name in index or name.startswith("__index_level_")]
    categorical = [n for n in kinds if notes.get(n, {}).get("pandas_type") == "categorical"]
    return Source(list(kinds), batches, categorical, index, n_rows=n_rows)


def _pandas_notes(
    connection: duckdb.DuckDBPyConnection, file: list[str]
) -> tuple[list[Any], dict[str, Any]]:
    """Return the index's columns, and a description of every column by its name."""
    entries = connection.execute("SELECT key, value FROM parquet_kv_metadata(?)", file).fetchall()
    notes = json.loads(dict(entries).get(b"pandas", "{}"))
    columns = {column.get("field_name"): column for column in notes.get("columns", [])}
    return notes.get("index_columns", []), columns
