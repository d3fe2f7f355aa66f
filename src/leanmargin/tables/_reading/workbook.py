"""Spreadsheets: xlsx, xls, xlsb and ods."""

import re
import zipfile
from functools import reduce
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from leanmargin._data.cells import name_key, quoted
from leanmargin._data.hints import Hints
from leanmargin._data.notices import note
from leanmargin.tables._reading.layout import Source, find_table
from leanmargin.tables._reading.sheet_cells import read_cells, sheet_parts

MAX_EMPTY_CELLS = 20_000_000
"""The reader takes 32 bytes for each cell between a sheet's corners, and aborts if it cannot."""

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


class _Extent(NamedTuple):
    filled: int
    area: int = 0
    farthest: str = ""


def read_workbook(path: Path, archive: zipfile.ZipFile | None, hints: Hints) -> Source:
    with path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if hints.sheet is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [sheet.name for sheet in sheets if name_key(sheet.name) == name_key(hints.sheet)]
    if not names:
        known = quoted([sheet.name for sheet in sheets], 20)
        raise ValueError(f"No such sheet of cells. Give --sheet one of {known}.")
    extents = {name: _extent(book, archive, name) for name in names}
    name = max(names, key=lambda name: extents[name].filled)
    if extents[name].area - extents[name].filled > MAX_EMPTY_CELLS:
        raise ValueError(
            f"Sheet {name!r} has a stray cell at {extents[name].farthest}, far from its table. "
            f"Delete it, or save the table as CSV."
        )
    if len(names) > 1:
        note(f"Read the largest sheet, {name!r}. To read another, use --sheet.")
    grid = read_cells(book, name, path, archive)
    return find_table(lambda: enumerate(grid, start=1), hints)


def _extent(book: CalamineWorkbook, archive: zipfile.ZipFile | None, name: str) -> _Extent:
    """Measure an xlsx sheet in its XML, since loading it is what could fail."""
    part = None if archive is None else _part_of(archive, name)
    if archive is None or part is None:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        return _Extent(sheet.height * sheet.width)
    filled, lowest, widest = 0, (0, b"A"), (0, b"A", b"0")
    with archive.open(part) as xml:
        while text := xml.read(1 << 22) + xml.readline(1 << 10):
            if cells := _FILLED_CELL.findall(text):
                filled += len(cells)
                lowest = max(lowest, (int(cells[-1][1]), cells[-1][0]))
                widest = max(widest, *((len(c), c, row) for c, row in dict(cells).items()))
    width = reduce(lambda total, letter: 26 * total + letter - 64, widest[1], 0)
    is_wide = width * 64 > lowest[0]  # a sheet has 64 times as many rows as columns
    farthest = b"%s%s" % widest[1:] if is_wide else b"%s%d" % lowest[::-1]
    return _Extent(filled, width * lowest[0], farthest.decode())


def _part_of(archive: zipfile.ZipFile, name: str) -> str | None:
    try:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        parts = sheet_parts(archive, "workbook.xml")
    except KeyError:
        return None
    [sheet] = [sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name]
    return next(parts[link] for key, link in sheet.items() if key.endswith("}id"))
