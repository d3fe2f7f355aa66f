"""Text: its encoding, its separator and its quotes."""

import codecs
import csv
import glob
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import charset_normalizer

from leanmargin._data.notices import note
from leanmargin.tables._reading.header import Row
from leanmargin.tables._reading.hints import Hints
from leanmargin.tables._reading.layout import Source, find_table
from leanmargin.tables._reading.parquet import connect

SAMPLE_BYTES = 1 << 20
MAX_CELL_LENGTH = 10_000_000

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf_32",
    codecs.BOM_UTF32_BE: "utf_32",
    codecs.BOM_UTF16_LE: "utf_16",
    codecs.BOM_UTF16_BE: "utf_16",
}
# What spreadsheets write. With every known encoding to choose from, a short file gets an odd one.
_ENCODINGS = [
    *("ascii", "utf_8", "utf_16_le", "utf_16_be"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp932", "cp949", "gb18030", "big5"),
]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_SEPARATORS = ",;\t|"
_IN_DOUBLE_QUOTES = re.compile(r'"[^"]*"')
_IN_SINGLE_QUOTES = re.compile(r"(?<![^\s,;|])'(?:[^'\\\n]|\\.|'')*'(?![^\s,;|])")


def find_encoding(stream: BinaryIO) -> str:
    sample = stream.read(SAMPLE_BYTES)
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if sample.startswith(mark):
            return encoding
    if b"\0" not in sample:  # in UTF-16 a line ends between two bytes of one character
        sample += stream.readline(SAMPLE_BYTES)
        with suppress(UnicodeDecodeError):  # other encodings hardly ever make valid UTF-8
            codecs.getincrementaldecoder("utf-8")().decode(sample, len(sample) < SAMPLE_BYTES)
            return "utf_8"
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=0.5)
    wide = "utf_16_be" if sample[::2].count(0) > sample[1::2].count(0) else "utf_16_le"
    likeliest = wide if sample.count(0) > len(sample) / 4 else "utf_8"
    match = min(
        matches,
        key=lambda m: (m.encoding != likeliest, m.chaos, "cp1252" not in m.could_be_from_charset),
        default=None,
    )
    if match is None:
        raise ValueError(
            "The file is not text, a workbook or Parquet. If it is text, give its --encoding."
        )
    encoding = "utf_8" if match.encoding == "ascii" else match.encoding
    if not encoding.startswith("utf"):
        note(f"Read the text as {encoding}. If letters look wrong, give its --encoding.")
    return encoding


def decoded(stream: BinaryIO, encoding: str) -> TextIO:
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        return io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from None


def read_delimited(
    open_text: Callable[[], TextIO], sample: str, hints: Hints, scratch: Path
) -> Source:
    separator = hints.separator or _sniff_separator(sample, scratch)
    separator = _SEPARATOR_NAMES.get(separator, separator)
    if len(separator) != 1:
        raise ValueError("--separator takes one character, or the word tab or space.")
    quoting = _quoting(sample, separator)
    csv.field_size_limit(MAX_CELL_LENGTH)

    def grid() -> Iterator[Row]:
        lines: Iterable[str] = open_text()
        if separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, **quoting)
        number = 0
        try:
            for number, cells in enumerate(rows, start=1):
                yield number, cells
        except csv.Error as error:
            raise ValueError(
                f"Row {number + 1} has a quotation mark that is not closed at the end of its "
                f"cell. Correct or delete it."
            ) from error

    source = find_table(grid, hints, delimited=True)
    source.semicolons = separator == ";"
    return source


def _quoting(sample: str, separator: str) -> dict[str, Any]:
    """Weka and SQL put text in single quotes. Weka and R put a backslash before one inside."""
    start = rf"(?:^|{re.escape(separator)}) *"
    rest, n_single = _IN_SINGLE_QUOTES.subn("_", sample)
    opened = len(re.findall(f"{start}'", sample, re.MULTILINE))
    is_single = n_single and opened and not re.search(f"{start}['\"]", rest, re.MULTILINE)
    quote = "'" if is_single else '"'
    is_escaped = re.search(rf"\\{quote}[^{quote}\n{re.escape(separator)}]", sample)
    return {"quotechar": quote, "escapechar": "\\" if is_escaped else None}


def _sniff_separator(sample: str, scratch: Path) -> str:
    """Ask DuckDB if there is a choice. Spaces are what is left if the answer is rare."""
    bare = _IN_SINGLE_QUOTES.sub("_", _IN_DOUBLE_QUOTES.sub("_", sample))
    lines = [line for line in bare.split("\n") if line.strip()]
    separator, *others = [mark for mark in _SEPARATORS if mark in bare] or [" "]
    if others:
        (scratch / "sample.csv").write_text("\n".join(lines), encoding="utf-8")
        with connect() as connection:
            [(separator,)] = connection.execute(
                """SELECT Delimiter FROM sniff_csv(?, header = false, all_varchar = true,
                   quote = '', comment = '', null_padding = true, ignore_errors = true)""",
                [glob.escape(str(scratch / "sample.csv"))],
            ).fetchall()
    return separator if 2 * sum(separator in line for line in lines) >= len(lines) else " "
