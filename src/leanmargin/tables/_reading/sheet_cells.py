"""A sheet's cells, with what calamine leaves out: some durations, and some formats' merges."""

import io
import posixpath
import re
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook

Grid: TypeAlias = list[list[Any]]
Merge: TypeAlias = tuple[int, int, int]
"""The first and last row of merged cells, and their first column, counted from 0."""

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?")
_XLS_FORMATS = re.compile(rb"(?:\xe0\x00\x14\x00.{20}){16,}", re.DOTALL)  # the run of XF records
_XLSB_MERGES = re.compile(rb"\xb1\x01\x04.{4}((?:\xb0\x01\x10.{16})+)\xb2\x01\x00", re.DOTALL)


def read_cells(
    book: CalamineWorkbook, name: str, path: Path, archive: zipfile.ZipFile | None
) -> Grid:
    members = [] if archive is None else archive.namelist()
    is_ods, is_xlsb = "content.xml" in members, "xl/workbook.bin" in members
    sheet = book.get_sheet_by_name(name, load_merged_cells=not (is_ods or is_xlsb))
    grid: Grid = sheet.to_python(skip_empty_area=False)
    if archive is not None and is_ods:
        grid = [[_from_ods(cell) for cell in row] for row in grid]
        merges = list(_ods_merges(archive, name))
    elif archive is not None and is_xlsb:
        _restore_durations(grid, name, path, archive)
        merges = list(_xlsb_merges(archive, name))
    else:  # calamine knows the merged cells of only these formats, xls and xlsx
        _restore_durations(grid, name, path, archive)
        ranges = sheet.merged_cell_ranges or []
        merges = [(top, bottom, left) for (top, left), (bottom, _) in ranges]
    for top, bottom, left in merges:
        # Only downwards: a title that is merged across the table must not become its header.
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def sheet_parts(archive: zipfile.ZipFile, workbook: str) -> dict[str, str]:
    """Return the members that workbook.xml or workbook.bin links to, by the link's id."""
    links = ElementTree.fromstring(archive.read(f"xl/_rels/{workbook}.rels"))
    targets = {link.get("Id", ""): posixpath.join("/xl", link.get("Target", "")) for link in links}
    return {key: posixpath.normpath(target)[1:] for key, target in targets.items()}


def _restore_durations(grid: Grid, name: str, path: Path, archive: zipfile.ZipFile | None) -> None:
    """Formatted as h:mm, -1.5 hours arrive as 22:30, and 26 hours as one of the first dates."""
    positions = [i for i, column in enumerate(zip(*grid, strict=True)) if _holds_times(column)]
    if not positions:
        return
    sheet = _without_formats(path, archive).get_sheet_by_name(name, load_merged_cells=False)
    unformatted: Grid = sheet.to_python(skip_empty_area=False)
    for row, numbers in zip(grid, unformatted, strict=True):
        for i in positions:
            days = numbers[i]
            is_number = isinstance(days, int | float)
            if is_number and isinstance(row[i], date | time) and not 0 <= days < 1:
                row[i] = timedelta(milliseconds=round(days * 86_400_000))


def _holds_times(column: tuple[Any, ...]) -> bool:
    moments = [cell for cell in column if isinstance(cell, date | time)]
    return bool(moments) and all(isinstance(m, time) or m.year in (1900, 1904) for m in moments)


def _without_formats(path: Path, archive: zipfile.ZipFile | None) -> CalamineWorkbook:
    """Open a copy of the workbook in which dates and times are plain numbers of days."""
    if archive is None:
        content = bytearray(path.read_bytes())
        for start, end in [run.span() for run in _XLS_FORMATS.finditer(content)]:
            for record in range(start, end, 24):
                content[record + 6 : record + 8] = b"\0\0"  # the number format General
        return CalamineWorkbook.from_filelike(io.BytesIO(content))
    with tempfile.TemporaryFile() as stream:
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
            for member in set(archive.namelist()) - {"xl/styles.xml", "xl/styles.bin"}:
                with archive.open(member) as source, copy.open(member, "w") as target:
                    shutil.copyfileobj(source, target)
        stream.seek(0)
        return CalamineWorkbook.from_filelike(stream)


def _from_ods(cell: Any) -> Any:
    """A duration that is no time of day arrives as the file spells it, such as PT26H00M00S."""
    if not (isinstance(cell, str) and (match := _ODS_DURATION.fullmatch(cell))):
        return cell
    days, hours, minutes, seconds = map(float, match.groups("0")[1:])
    duration = timedelta(days, seconds, minutes=minutes, hours=hours)
    return -duration if match[1] else duration


def _ods_merges(archive: zipfile.ZipFile, name: str) -> Iterator[Merge]:
    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{what}", 1))

    merges: list[Merge] = []
    top = 0
    with archive.open("content.xml") as xml:
        for _, element in ElementTree.iterparse(xml):
            if element.tag == f"{_ODS_TABLE}table-row":
                left = 0
                for cell in element:
                    if (height := count(cell, "rows-spanned")) > 1:
                        merges.append((top, top + height - 1, left))
                    left += count(cell, "columns-repeated")
                top += count(element, "rows-repeated")
                element.clear()
            elif element.tag == f"{_ODS_TABLE}table":
                if element.get(f"{_ODS_TABLE}name") == name:
                    yield from merges
                merges, top = [], 0


def _xlsb_merges(archive: zipfile.ZipFile, name: str) -> Iterator[Merge]:
    def wide(text: str) -> bytes:
        encoded = text.encode("utf-16-le")
        return struct.pack("<I", len(encoded) // 2) + encoded

    book = archive.read("xl/workbook.bin")
    for link, part in sheet_parts(archive, "workbook.bin").items():
        if wide(link) + wide(name) in book:  # the end of the sheet's BrtBundleSh record
            for records in _XLSB_MERGES.findall(archive.read(part)):
                yield from struct.iter_unpack("<3x3I4x", records)
