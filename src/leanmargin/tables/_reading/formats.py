"""File formats. Each goes to the library that knows it, and comes back as batches of columns."""

import codecs
import csv
import glob
import gzip
import io
import itertools
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

import arff
import charset_normalizer
import duckdb
import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
from sklearn.datasets import load_svmlight_file

from leanmargin._data.cells import name_key, quoted
from leanmargin._data.notices import note
from leanmargin.tables._reading.hints import Hints
from leanmargin.tables._reading.layout import (
    BATCH_CELLS,
    Batch,
    Row,
    Source,
    find_table,
    in_batches,
)

SAMPLE_BYTES = 1 << 20
MAX_CELL_LENGTH = 10_000_000
MAX_SPARSE_COLUMNS = 100_000

_QUOTED = re.compile(r'"[^"]*"')
_ARFF_START = re.compile(r"(\s*%.*\n)*\s*@relation\b", re.IGNORECASE)
_KEEL_LINE = re.compile(
    r"^@(inputs |outputs? |attribute .*(integer|real) *\[)", re.IGNORECASE | re.MULTILINE
)
_LIBSVM_START = re.compile(r"(#.*\n|[-+\d.]*[ \t]*\n)*[-+\d.]+([ \t]+\d+:[-+\d.eE]+)+\s*(#|\n|$)")
# What spreadsheets write. With every known encoding to choose from, a short file gets an odd one.
_ENCODINGS = [
    *("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp932", "cp949", "gb18030", "big5"),
]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_NUMBER_TYPE = re.compile(r"DOUBLE|FLOAT|DECIMAL\(.*\)|U?(INTEGER|SMALLINT|TINYINT)")
_UNREADABLE = (
    CalamineError,
    EOFError,
    arff.ArffException,
    duckdb.Error,
    gzip.BadGzipFile,
    zlib.error,
)


@contextmanager
def open_source(path: Path, hints: Hints) -> Iterator[Source]:
    """Open a file, or standard input for "-". Its content tells the format, not its name."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            yield _open(_rereadable(path, scratch), hints, stack, scratch)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"Not all of {name} is {error.encoding} text. Name its encoding, as in "
            f"--encoding cp1252, or save it as UTF-8."
        ) from error
    except _UNREADABLE as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(
            f"Cannot read {name}: {cause}. If it is damaged or cut short, save it again."
        ) from error


def _rereadable(path: Path, scratch: Path) -> Path:
    """Copy a pipe to disk, since a file's start is read twice."""
    if str(path) != "-" and path.is_file():
        return path
    with ExitStack() as stack:
        pipe = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        shutil.copyfileobj(pipe, stack.enter_context((scratch / "piped").open("wb")))
    return scratch / "piped"


def _open(path: Path, hints: Hints, stack: ExitStack, scratch: Path) -> Source:
    stream: Any = stack.enter_context(path.open("rb"))
    signature = stream.peek(4)[:4]
    if signature == b"PAR1":
        return _parquet(path, stack.enter_context(_duckdb()))
    if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return _workbook(stream, hints)
    if signature.startswith(b"\x1f\x8b"):
        stream = stack.enter_context(gzip.GzipFile(fileobj=stream))

    text = stack.enter_context(_decoded(stream, hints.encoding))
    sample = text.read(SAMPLE_BYTES // 16) + text.readline()
    text.seek(0)
    if _ARFF_START.match(sample):
        return _arff(text, sample)
    if hints.separator is None and _LIBSVM_START.match(sample):
        return _libsvm(text)
    return _delimited(text, hints.separator or _sniff_separator(sample, scratch), hints)


def _decoded(stream: Any, encoding: str | None) -> io.TextIOWrapper:
    if encoding is None:
        sample = stream.read(SAMPLE_BYTES) + stream.readline()
        if stream.peek(1).startswith(b"\0"):
            sample += b"\0"  # the other half of a line end in UTF-16
        stream.seek(0)
        matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=0.5)
        match = min(
            matches,
            key=lambda m: (m.encoding != "utf_8", m.chaos, "cp1252" not in m.could_be_from_charset),
            default=None,
        )
        if match is None:
            raise ValueError(
                "The file is not text, a workbook or Parquet. If it is text, give its --encoding."
            )
        encoding = "utf_8" if match.encoding == "ascii" else match.encoding
        if not encoding.startswith("utf"):
            note(f"Read the text as {encoding}. If letters look wrong, give its --encoding.")
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        return io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from None


def _duckdb() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})


def _sniff_separator(sample: str, scratch: Path) -> str:
    """Ask DuckDB. It does not try spaces, which are what is left if its answer is rare."""
    lines = [line for line in _QUOTED.sub("_", sample).split("\n") if line.strip()]
    (scratch / "sample.csv").write_text("\n".join(lines), encoding="utf-8")
    with _duckdb() as connection:
        [(separator,)] = connection.execute(
            """SELECT Delimiter FROM sniff_csv(?, header = false, all_varchar = true, quote = '',
               comment = '', null_padding = true, ignore_errors = true)""",
            [glob.escape(str(scratch / "sample.csv"))],
        ).fetchall()
    return str(separator) if 2 * sum(separator in line for line in lines) >= len(lines) else " "


def _delimited(lines: Iterable[str], separator: str, hints: Hints) -> Source:
    separator = _SEPARATOR_NAMES.get(separator, separator)
    if len(separator) != 1:
        raise ValueError("--separator takes one character, or the word tab or space.")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    csv.field_size_limit(MAX_CELL_LENGTH)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    fault = "has a quotation mark that is not closed at the end of its cell"
    source = find_table(_numbered(reader, fault), hints, delimited=True)
    source.semicolons = separator == ";"
    return source


def _numbered(rows: Iterable[list[Any]], fault: str) -> Iterator[Row]:
    number = 0
    try:
        for number, cells in enumerate(rows, start=1):
            yield number, cells
    except (csv.Error, arff.ArffException) as error:
        raise ValueError(f"Row {number + 1} {fault}. Correct or delete it.") from error


def _workbook(stream: Any, hints: Hints) -> Source:
    book = CalamineWorkbook.from_filelike(stream)
    if hints.sheet is None:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    else:
        names = [name for name in book.sheet_names if name_key(name) == name_key(hints.sheet)]
    if not names:
        raise ValueError(f"No such sheet. Give --sheet one of {quoted(book.sheet_names, 20)}.")
    sheet = max(map(book.get_sheet_by_name, names), key=lambda sheet: sheet.height * sheet.width)
    if len(names) > 1:
        note(f"Read the largest sheet, {sheet.name!r}. To read another, use --sheet.")
    return find_table(enumerate(sheet.to_python(skip_empty_area=False), start=1), hints)


def _parquet(path: Path, connection: duckdb.DuckDBPyConnection) -> Source:
    query, file = (
        "FROM read_parquet(?, hive_partitioning = false)",
        [glob.escape(str(path.resolve()))],
    )
    described = connection.execute(f"DESCRIBE {query}", file).fetchall()
    names = [name for name, *_ in described]
    # The rest, such as dates and identifiers too long for a float, go on as text, as from CSV.
    fields = [
        f"#{position}::{'DOUBLE' if _NUMBER_TYPE.fullmatch(kind) else 'VARCHAR'}"
        for position, (_, kind, *_) in enumerate(described, start=1)
    ]
    result = connection.execute(f"{query} SELECT {', '.join(fields)}", file)

    def batches() -> Iterator[Batch]:
        start = 1
        while len(frame := result.fetch_df_chunk(max(1, BATCH_CELLS // len(names) // 2048))):
            columns = [column.to_numpy() for _, column in frame.items()]
            yield Batch(range(start, start + len(frame)), dict(zip(names, columns, strict=True)))
            start += len(frame)

    return Source(names, batches())


def _arff(lines: Iterable[str], sample: str) -> Source:
    if _KEEL_LINE.search(sample):
        raise ValueError(
            "This is a KEEL file, which only looks like ARFF. Delete its lines that start with @; "
            "the rest is a table without a header."
        )
    content = arff.load(lines, return_type=arff.DENSE_GEN)
    names = [name for name, _ in content["attributes"]]
    rows = _numbered(content["data"], "of the data does not match the @attribute lines")
    source = Source(names, in_batches(rows, names))
    source.categorical = [name for name, kind in content["attributes"] if isinstance(kind, list)]
    return source


def _libsvm(text: TextIO) -> Source:
    def blocks(n_rows: int) -> Iterator[tuple[Any, Any]]:
        text.seek(0)
        while lines := "".join(itertools.islice(text, n_rows)):
            # Indices are kept as written: a guess at where they start could shift a whole file.
            yield load_svmlight_file(io.BytesIO(lines.encode()), zero_based=True)

    used = sorted({index for rows, _ in blocks(10_000) for index in np.unique(rows.indices)})
    if len(used) > MAX_SPARSE_COLUMNS:
        raise ValueError(
            f"The file has {len(used):,} features, and the limit is {MAX_SPARSE_COLUMNS:,}. "
            f"In Python, MCMClassifier takes a sparse matrix of any width."
        )
    names = ["label", *(f"x{index}" for index in used)]

    def batches() -> Iterator[Batch]:
        start = 1
        for rows, labels in blocks(max(1, 10 * BATCH_CELLS // len(names))):
            rows.resize(len(labels), used[-1] + 1)
            columns = dict(zip(names, [labels, *rows[:, used].toarray().T], strict=True))
            yield Batch(range(start, start + len(labels)), columns)
            start += len(labels)

    return Source(list(names), batches(), sparse=True)
