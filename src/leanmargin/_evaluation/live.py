"""Running a saved stream model on a board's samples, as they arrive."""

from collections.abc import Generator, Iterable, Iterator

import pandas as pd

from leanmargin._evaluation.applying import Answers, answer
from leanmargin._evaluation.ranges import SaturationCheck
from leanmargin._evaluation.raw_samples import Voter, event_rows
from leanmargin._model.listener import SampleBlock, events_in_stream
from leanmargin._model.predictor import Predictor
from leanmargin.streams._live import live_blocks, live_windows


def live_answers(
    predictor: Predictor, arriving: Iterable[list[bytes]]
) -> Generator[Answers, None, None]:
    """Yield the answer for each window or event. Its rows are the numbers of the board's lines."""
    assert predictor.window is not None
    channels, length, hop, _ = predictor.window.sampling
    saturation = SaturationCheck(channels)

    def checked(blocks: Iterable[SampleBlock]) -> Iterator[SampleBlock]:
        for block in blocks:
            if len(block.rows):
                saturation.add([block.samples])
            yield block

    blocks = checked(live_blocks(arriving, [one.name for one in channels], length is None))
    try:
        if predictor.events:
            for found in events_in_stream(predictor, blocks):
                if len(found.times):
                    yield answer(predictor, found.features, event_rows(found))
            return
        voter = Voter(predictor.window.smooth)
        for samples, rows, stretch in live_windows(blocks, length, hop):
            place = {"first_row": rows[:1], "last_row": rows[-1:], "stretch": stretch}
            yield answer(predictor, predictor.window.apply([samples]), pd.DataFrame(place), voter)
    finally:  # Ctrl-C is the usual end
        saturation.warn()
