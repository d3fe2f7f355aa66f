"""One training run for events: read the takes, fit, and describe the outcome."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from leanmargin._data.cells import quoted
from leanmargin._data.notices import counted
from leanmargin._estimators.events import EventClassifier
from leanmargin._evaluation.choices import Windowing
from leanmargin._evaluation.events.reading import LabelledTakes, label_files, read_takes
from leanmargin._evaluation.events.scores import EventScores
from leanmargin._evaluation.feedback import progress_bar, warn
from leanmargin._evaluation.form import OnDevice, describe_form, on_device
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import Roles
from leanmargin._evaluation.schedule import Schedule
from leanmargin._fit.events.pieces import ASSUMED_RATE, is_event
from leanmargin._model.events import BACKGROUND
from leanmargin.storage._document import Document, to_bytes
from leanmargin.streams._columns import Columns
from leanmargin.streams._cutting import WHOLE, Cutting
from leanmargin.streams._folder import Folder
from leanmargin.streams._reader import cutter_of, find_columns, open_recordings, training_part
from leanmargin.streams._sounds import SoundFolder
from leanmargin.tables._reading import Hints

MOST_CLIPS = 12  # of one event each, that are listed one by one


@dataclass(frozen=True)
class TrainedEvents:
    """`facts` say how the takes were read, for the model file."""

    model: EventClassifier
    takes: LabelledTakes
    facts: dict[str, Any]
    fit_seconds: float
    has_test_part: bool

    @cached_property
    def document(self) -> Document:
        return Document(self.model, self.facts)

    @cached_property
    def device(self) -> OnDevice | None:
        return on_device(self.model)

    @cached_property
    def scores(self) -> EventScores:
        return EventScores(self.model.held_out_.outcome, self.model.classes_.tolist())

    @property
    def method(self) -> str:
        held = "takes" if self.takes.groups is None else f"groups ({self.facts['group']!r})"
        if self.model.held_out_.is_cut:
            held += ", or parts of a class's only one,"
        return f"streams joined from {held} that were not trained on"

    @property
    def found(self) -> dict[str, int]:
        return dict(zip(self.takes.samples, self.model.n_events_.tolist(), strict=True))

    def takes_table(self) -> list[list[str]]:
        """Return a header and each take's count. Many clips, or much background, share a row."""
        cells = {
            name: BACKGROUND if isinstance(label, str) and not is_event(label) else f"{count:,}"
            for (name, count), label in zip(self.found.items(), self.takes.labels, strict=True)
        }
        sizes = Counter(cells.values())
        shared = [cell for cell in ("1", BACKGROUND) if sizes[cell] > MOST_CLIPS]
        rows = [[name, cell] for name, cell in cells.items() if cell not in shared]
        return [
            ["Take", "Events"],
            *rows,
            *([f"{sizes[cell]:,} takes, each", cell] for cell in shared),
        ]

    def describe(self) -> list[str]:
        model, window = self.model, self.model.predictor_.window
        channels, length, hop, rate = window.sampling
        per_second, rule = rate or ASSUMED_RATE, model.held_out_.rule
        classes = [label for label in model.classes_.tolist() if label != BACKGROUND]
        return [
            f"Found {counted(int(model.n_events_.sum()), 'event')} of {quoted(classes, 20)} in "
            f"{counted(len(model.n_events_), 'take')}.",
            f"Channels{f' at {rate:g} Hz' if rate else ''}: "
            f"{quoted([channel.name for channel in channels], 20)}. A window has {length:,} "
            f"samples ({length / per_second:.3g} s), and one ends every {hop}.",
            f"An event is answered after at least {counted(rule.n_agreeing, 'window')} of one "
            f"class, whose log odds over the background add up to {rule.threshold:g}. Then the "
            f"model is quiet for {model.predictor_.events.quiet * hop / per_second:.2g} s.",
        ]

    def describe_model(self) -> str:
        predictor = self.model.predictor_
        sizes = self.device.describe(predictor.deployment) if self.device else ""
        return f"{describe_form(predictor)}, {len(to_bytes(self.document)):,} bytes. {sizes}"

    def as_json(self) -> dict[str, Any]:
        _, length, hop, rate = self.model.predictor_.window.sampling
        return {
            "takes": [{"take": name, "events": count} for name, count in self.found.items()],
            "window": length,
            "hop": hop,
            "rate": rate,
            "rule": self.model.held_out_.rule._asdict(),
            "validation": self.method,
            **self.scores.as_json(),
            "vectors": self.model.n_vectors_,
            "bytes": len(to_bytes(self.document)),
            "device": self.device and self.device.figures(),
            "fit_seconds": self.fit_seconds,
        }


def train_events(
    path: Path,
    hints: Hints,
    roles: Roles,
    asked: Windowing,
    request: Request,
    false_events: float | None,
) -> TrainedEvents:
    with open_recordings(path, hints) as opened:
        table = training_part(opened)
        named = Columns((), asked.time, asked.recording, roles.group, roles.target)
        columns, files = find_columns(table, named, roles.drop), label_files(path, table)
        if isinstance(table, Folder) and not roles.target and not files:
            table.explain_labels()
        if isinstance(table, SoundFolder) and not roles.group:
            table.explain_speakers()
        cutter = cutter_of(table, columns, Cutting(WHOLE, None, asked.rate, asked.resample))
        columns, rate = cutter.columns, cutter.rate
        if rate is None and (files or false_events is not None):
            raise ValueError(
                "Label files and --false-events count in time, and nothing shows the sampling "
                "rate. Give it (--rate), or name the time column (--time)."
            )
        length = cutter.in_samples("window", asked.window, 2) if asked.window else None
        hop = cutter.in_samples("hop", asked.hop, 1) if asked.hop else None
        takes = read_takes(cutter.parts(), columns, files, rate or ASSUMED_RATE, path.name)
        facts = {role: getattr(columns, role) for role in ("target", "time", "recording", "group")}
        if isinstance(table, Folder):  # its files are its recordings, and no column
            del facts["recording"]
        facts["reading"] = table.settled()
    if rate is None:
        warn(
            f"Nothing shows the sampling rate, so every time is stated for {ASSUMED_RATE:g} Hz. "
            f"Give --rate, which also sets the lengths of the window and the hop."
        )
    model = EventClassifier(false_events, **request.estimator.get_params())
    model.set_params(window=length, hop=hop, rate=rate, channels=list(columns.channels))
    model.set_params(features=asked.features, input_scale=asked.input_scale, clock=request.clock)
    model.set_params(any_orientation=asked.any_orientation)
    start = time.perf_counter()
    with (
        progress_bar("Fitting", 1, model.verbose) as advance,
        Schedule(replace(request, estimator=model), advance, 1).fitting(1, is_final=True) as timed,
    ):
        model = timed.estimator.fit(takes.samples, takes.labels, takes.groups)
    facts = {name: fact for name, fact in facts.items() if fact}
    return TrainedEvents(model, takes, facts, time.perf_counter() - start, table is not opened)
