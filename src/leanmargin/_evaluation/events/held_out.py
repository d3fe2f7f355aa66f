"""Scoring a saved model of events on labelled takes."""

from dataclasses import replace
from pathlib import Path

from leanmargin._data.cells import quoted
from leanmargin._estimators.events import checked_takes
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._evaluation.applying import class_names
from leanmargin._evaluation.events.reading import LabelledTakes, label_files, read_takes
from leanmargin._evaluation.events.scores import EventScores
from leanmargin._evaluation.feedback import warn
from leanmargin._evaluation.raw_samples import Stream
from leanmargin._fit.events.hearing import hear
from leanmargin._fit.events.pieces import ASSUMED_RATE
from leanmargin._model.events import BACKGROUND
from leanmargin.storage._document import Document
from leanmargin.streams._columns import LABEL


def takes_for(
    document: Document, path: Path, stream: Stream, target: str | None, group: str | None = None
) -> LabelledTakes:
    """Read the takes as the model needs them. The labels are in `target`, or as in training."""
    table, known = stream.table, (document.table.get("target"), LABEL)
    target = target or next((name for name in known if name and table.has(name)), None)
    stream.columns = replace(
        stream.columns,
        target=target and table.find(target),
        group=table.find(group) if group else stream.columns.group,
    )
    rate = stream.stage.sampling.rate or ASSUMED_RATE
    return read_takes(stream.parts(), stream.columns, label_files(path, table), rate, path.name)


def evaluate_events(document: Document, labelled: LabelledTakes) -> EventScores:
    predictor, takes = (
        to_predictor(document.model),
        checked_takes(labelled.samples, labelled.labels),
    )
    outcome, classes, _ = hear(predictor, takes, labelled.groups)
    if others := classes[len(class_names(predictor.head)) :]:
        warn(
            f"The model has no class {quoted(others)}, so those events cannot be found. If they "
            f"must not trigger, label them {BACKGROUND!r}."
        )
    return EventScores(outcome, classes)
