"""A board's printed lines as blocks of samples, and those as windows, without delay."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from leanmargin._data.cells import name_key, quoted
from leanmargin._data.notices import counted, note
from leanmargin._model.bank import MAX_LENGTH
from leanmargin._model.encoding import unnamed
from leanmargin._model.listener import SampleBlock
from leanmargin.streams._lines import find_layout, has_takes, undecorated
from leanmargin.streams._lines.layout import HEAD_LINES, NUMBER, LineLayout, NoSample
from leanmargin.streams._names import is_counter_name, is_time_name

SETTLING_LINES = 12


def live_blocks(
    arriving: Iterable[list[bytes]], channels: Sequence[str], are_takes_whole: bool
) -> Iterator[SampleBlock]:
    """Rows are the lines' numbers. A stretch's end is told at once, by an empty block of the next.

    It ends at an empty line or a message, and unless takes are whole, at a broken sample.
    """
    batches = (
        [undecorated(line.decode(errors="replace").strip("\0\r")) for line in lines]
        for lines in arriving
    )
    head, layout = _settled(batches)
    columns, pauses_end_takes = _columns(layout, head, channels), has_takes(layout, ["", *head])
    number = stretch = n_broken = 0

    def block(samples: list[list[float]], rows: list[int]) -> SampleBlock:
        return SampleBlock(np.reshape(samples, (-1, len(columns))).T, np.array(rows, int), stretch)

    try:
        for lines in chain([head], batches):
            samples: list[list[float]] = []
            rows: list[int] = []
            for line in lines:
                number, found = number + 1, _numbers(layout, line, columns)
                if not isinstance(found, NoSample):
                    samples += found
                    rows += [number] * len(found)
                    continue
                n_broken += found is NoSample.BROKEN and number > 1
                if (not are_takes_whole) if found is NoSample.BROKEN else pauses_end_takes:
                    yield block(samples, rows)
                    samples, rows, stretch = [], [], stretch + 1
            if lines:
                yield block(samples, rows)
    finally:
        if n_broken:
            note(f"Left out {counted(n_broken, 'garbled line')}. Check --baud, or print less.")


def _settled(batches: Iterator[list[str]]) -> tuple[list[str], LineLayout]:
    head: list[str] = []
    for lines in batches:
        head += lines
        n_samples = sum(bool(NUMBER.search(line)) for line in head)
        if n_samples >= SETTLING_LINES or len(head) >= HEAD_LINES:
            break
    layout = find_layout(["", *head[:HEAD_LINES]])  # in a file's first line, 0,1,2 would be names
    if layout is None:
        raise ValueError(
            "No sample came from the board. Check --baud, and that it prints a line of numbers "
            "for each sample."
        )
    return head, layout


def _columns(layout: LineLayout, head: list[str], channels: Sequence[str]) -> list[int]:
    """Find the model's channels by name, or else in their order after any clock."""
    keys, wanted = [*map(name_key, layout.names)], [*map(name_key, channels)]
    if layout.is_named and set(wanted) <= set(keys):
        return [keys.index(key) for key in wanted]
    is_clock = [is_time_name(name) or is_counter_name(name) for name in layout.names]
    if not layout.is_named and len(keys) == len(wanted) + 1:
        firsts = [float(found[0]) for line in head[1:] if (found := NUMBER.match(line.strip()))]
        is_clock[0] = bool((np.diff(firsts) > 0).all())
    columns = [position for position, own in enumerate(is_clock) if not own]
    has_own_names = layout.is_named and len(wanted) > 1 and list(channels) != unnamed(len(wanted))
    if has_own_names or len(columns) != len(wanted):
        printed = quoted(layout.names) if layout.is_named else counted(len(keys), "value")
        raise ValueError(
            f"The model reads {quoted(channels)}, and the board prints {printed}. Have it print "
            f"what it did for the recordings."
        )
    return columns


def _numbers(layout: LineLayout, line: str, columns: list[int]) -> list[list[float]] | NoSample:
    found = layout.read(line)
    if isinstance(found, NoSample):
        return found
    cells = [[sample[column].strip() for column in columns] for sample in found]
    if not all(map(NUMBER.fullmatch, chain(*cells))):
        return NoSample.BROKEN
    return [[*map(float, sample)] for sample in cells]


def live_windows(
    blocks: Iterable[SampleBlock], length: int | None, hop: int
) -> Iterator[SampleBlock]:
    """Yield each window as soon as it has ended. Without a length, each stretch is one."""
    held: SampleBlock | None = None
    to_skip = 0  # where windows lie apart
    for block in blocks:
        if held is None or held.stretch != block.stretch:
            if held is not None and length is None and len(held.rows):
                yield held
            held, to_skip = _part(block, slice(0)), 0
        samples, rows = np.hstack([held.samples, block.samples]), np.r_[held.rows, block.rows]
        held = SampleBlock(samples, rows, block.stretch)
        if length is None:
            held = _part(held, slice(MAX_LENGTH))
            continue
        starts = range(to_skip, len(rows) - length + 1, hop)
        yield from (_part(held, slice(start, start + length)) for start in starts)
        to_skip += len(starts) * hop
        held, to_skip = _part(held, slice(to_skip, None)), max(0, to_skip - len(rows))
    if held is not None and length is None and len(held.rows):
        yield held


def _part(block: SampleBlock, kept: slice) -> SampleBlock:
    return SampleBlock(block.samples[:, kept], block.rows[kept], block.stretch)
