"""Which of a table's columns are a sensor's channels, and which say when and what it recorded."""

from collections.abc import Sequence
from dataclasses import dataclass

from leanmargin._data.cells import name_key, quoted
from leanmargin.streams._clock import is_time_name

RECORDING = "recording"


@dataclass(frozen=True)
class Columns:
    """The part that each column plays. A new recording starts where its name or group changes."""

    channels: Sequence[str] = ()
    time: str | None = None
    recording: str | None = None
    group: str | None = None
    target: str | None = None

    @classmethod
    def among(cls, names: Sequence[str], named: "Columns", drop: Sequence[str] = ()) -> "Columns":
        """Find the time and the recording by their usual names. The rest are the channels."""
        taken = {*drop, *named.names, named.time, *named.channels}
        free = [name for name in names if name not in taken]
        time = named.time or next(filter(is_time_name, free), None)
        recording = named.recording or next((n for n in free if name_key(n) == RECORDING), None)
        channels = named.channels or [n for n in free if n != recording and not is_time_name(n)]
        if not channels:
            raise ValueError(f"None of the columns {quoted(names)} is left to be a channel.")
        return cls(channels, time, recording, named.group, named.target)

    @property
    def numbers(self) -> list[str]:
        return [*self.channels, *filter(None, [self.time])]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.recording, self.group, self.target])))
