"""The eight sets on which benchmarks.adapt teaches a model a person whom it has not met."""

import io
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile

from leanmargin.streams import StreamClassifier

SETS = {  # window, hop
    "watch_exercises": (128, 64),
    "magic_wand": (None, None),
    "hapt": (128, 64),
    "motionsense": (128, 64),
    "dsads": (125, 125),
    "mitbih_beats": (None, None),
    "myo_emg": (128, 64),
    "fsdd": (8000, None),
}
MOST_WINDOWS, FLASH, SOUND_FLASH = 3000, 5120, 12288


class Windows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    people: np.ndarray
    takes: np.ndarray

    @property
    def is_held(self) -> np.ndarray:
        """Every third person, in the order of their names."""
        return np.unique(self.people, return_inverse=True)[1] % 3 == 1

    @property
    def second_class(self) -> int:
        """The second commonest, which a model is left to learn from examples alone."""
        return int(np.argsort(-np.bincount(self.y), kind="stable")[1])


def load(folder: Path, name: str) -> Windows:
    found = _digits(folder) if name == "fsdd" else _cut(folder, name)
    cuts, labels, people, takes = zip(*found, strict=True)
    X = np.array(cuts) if len({cut.shape for cut in cuts}) == 1 else np.fromiter(cuts, object)
    return Windows(X, np.unique(labels, return_inverse=True)[1], np.array(people), np.array(takes))


def _cut(folder: Path, name: str) -> list[tuple]:
    frame = pd.read_csv(folder / "streams" / f"{name}.csv.gz", dtype={"subject": str})
    channels = frame.columns.difference(["recording", "subject", "time", "target"], sort=False)
    samples, people, labels = (frame[key].to_numpy() for key in (channels, "subject", "target"))
    (length, hop), found = SETS[name], []
    for take, rows in frame.groupby("recording", sort=False).indices.items():
        starts = range(0, len(rows) - length + 1, hop) if length else [0]
        for cut in (rows[start:][:length] for start in starts):
            found.append((samples[cut].T.astype("f4"), labels[cut[0]], people[cut[0]], take))
    return found


def _digits(folder: Path) -> list[tuple]:
    """Each clip is centred in a second of silence."""
    found = []
    with tarfile.open(folder / "audio" / "fsdd.tar.gz") as archive:
        for member in (member for member in archive if member.name.endswith(".wav")):
            data = io.BytesIO(archive.extractfile(member).read())
            clip = soundfile.read(data, 8000, dtype="int16")[0]
            clip = np.pad(clip, ((8000 - len(clip)) // 2, (8001 - len(clip)) // 2))
            digit, speaker, _ = Path(member.name).stem.split("_")
            found.append((clip[None], digit, speaker, member.name))
    return sorted(found, key=lambda clip: clip[3])


def fit(name: str, data: Windows, without: int = -1) -> StreamClassifier:
    """Fit the other people's windows, evenly thinned, less any of the class `without`."""
    rows = np.flatnonzero(~data.is_held & (data.y != without))
    rows = rows[:: -(-len(rows) // MOST_WINDOWS)]
    if name == "fsdd":
        model = StreamClassifier(rate=8000, max_bytes=SOUND_FLASH)
    else:
        model = StreamClassifier(SETS[name][1], max_bytes=FLASH)
    model.set_params(adaptable=1)
    return model.fit(data.X[rows], data.y[rows], groups=data.people[rows])
