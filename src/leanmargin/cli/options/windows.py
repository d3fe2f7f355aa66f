"""The options for raw samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from leanmargin._evaluation.choices import Windowing


def _option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Raw samples and sound")


@dataclass(frozen=True)
class SampleOptions:
    recording: Annotated[str | None, _option("Tells the recordings apart.", "COLUMN")] = None
    time: Annotated[str | None, _option("The time, if its name is unusual.", "COLUMN")] = None
    rate: Annotated[float | None, _option("Samples a second, if no column shows it.", "HZ")] = None


@dataclass(frozen=True)
class WindowOptions(SampleOptions):
    window: Annotated[
        str | None, _option("Samples such as 128, a time such as 2.5s, or recording.", "LENGTH")
    ] = None
    hop: Annotated[
        str | None, _option("From one window to the next; by default, its length.", "LENGTH")
    ] = None
    features: Annotated[
        str | None, _option("auto, statistics, filters, all, or a list: mean,'ax part'.", "LIST")
    ] = None
    events: Annotated[
        bool,
        typer.Option(
            "--events",
            help="Answer once for each gesture or word. It needs no --window.",
            rich_help_panel="Raw samples and sound",
        ),
    ] = False
    false_events: Annotated[
        float | None, _option("With --events: at most this many an hour.", "COUNT")
    ] = None
    resample: Annotated[
        float | None, _option("The model's rate; for sound files, 8000 by default.", "HZ")
    ] = None
    smooth: Annotated[int | None, _option("This many recent windows vote.", "COUNT")] = None
    any_orientation: Annotated[
        bool,
        typer.Option(
            "--any-orientation",
            help="The sensor may be mounted any way round.",
            rich_help_panel="Raw samples and sound",
        ),
    ] = False

    def windowing(self, input_scale: Sequence[float] | None = None) -> Windowing | None:
        if self.false_events is not None and not (self.events and self.false_events > 0):
            raise ValueError("--false-events is a number above 0, and needs --events.")
        if self.window is None and not self.events:
            if given := [
                name.replace("_", "-")
                for name, value in vars(self).items()
                if value is not None and value is not False
            ]:
                raise ValueError(f"--{given[0]} is for raw samples. Add --window, or leave it out.")
            return None
        names = [name.strip() for name in (self.features or "auto").split(",")]
        return Windowing(
            (self.window or "").lower(),
            self.hop,
            self.rate,
            self.time,
            self.recording,
            names[0] if len(names) == 1 else names,
            1 if self.smooth is None else self.smooth,
            input_scale,
            self.resample,
            self.any_orientation,
        )
