"""Long streams for the benchmark of events, joined from people's clips.

The joining is on purpose not the product's own, which it trains on.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import sounds

WAND_RATE, WAND_NOISE = 25, 8  # Hz; milli-g, as in the clips' own still moments
OTHER_SECONDS = 3  # long negative recordings are cut into movements of this length


class Clips(NamedTuple):
    samples: list[np.ndarray]
    labels: np.ndarray  # "background" for what must not trigger
    people: np.ndarray
    rate: float
    channels: list[str]


class Stream(NamedTuple):
    samples: np.ndarray
    clips: pd.DataFrame  # each one's label, start and end, and the end of its movement or sound


@cache
def wand(folder: Path) -> Clips:
    frame, channels = pd.read_csv(folder / "streams" / "magic_wand.csv.gz"), ["ax", "ay", "az"]
    found = []
    for name, take in frame.groupby("recording", sort=False):
        samples, label = take[channels].to_numpy(float).T, take["target"].iloc[0]
        if (person := take["subject"].iloc[0]) == "unknown":
            parts = np.array_split(samples, len(take) // (OTHER_SECONDS * WAND_RATE), axis=1)
            found += [(part, "background", name) for part in parts]
        else:
            found.append((samples, label.replace("negative", "background"), person))
    samples, labels, people = zip(*found, strict=True)
    return Clips(list(samples), np.array(labels), np.array(people), WAND_RATE, channels)


@cache
def words(folder: Path) -> Clips:
    X, _, people, _ = sounds.load(folder, "speech_commands")
    labels = pd.read_csv(folder / "audio" / "speech_commands.index.csv")["target"].to_numpy(str)
    return Clips(list(X), labels, people, sounds.RATE, ["sound"])


def joined(clips: Clips, rows: np.ndarray, rng: np.random.Generator, pauses=(1, 3)) -> Stream:
    """Join each person's clips in random order, with pauses of so many seconds."""
    rows = rng.permutation(rows)
    rows = rows[np.argsort(clips.people[rows], kind="stable")]
    parts, found, position = [], [], 0
    before = clips.samples[rows[0]][:, :1]
    for row in rows:
        clip = clips.samples[row]
        seconds = rng.uniform(*pauses) + (5 if position == 0 else 0)
        parts += [_pause(before, clip, round(seconds * clips.rate), clips.rate, rng), clip]
        start = position + parts[-2].shape[1]
        position, before = start + clip.shape[1], clip
        found.append([clips.labels[row], start, position, start + _last_activity(clip, clips.rate)])
    parts.append(_pause(before, before[:, -1:], round(3 * clips.rate), clips.rate, rng))
    table = pd.DataFrame(found, columns=["label", "start", "end", "active_end"])
    return Stream(np.hstack(parts).round().astype(np.int16), table)


def _pause(before, after, length: int, rate: float, rng: np.random.Generator) -> np.ndarray:
    if rate == WAND_RATE:  # the hand drifts from one pose to the next
        drift = np.linspace(before[:, -1], after[:, 0], length, axis=1)
        return drift + rng.normal(0, WAND_NOISE, drift.shape)
    return rng.normal(0, 10, (1, length))


def _last_activity(clip: np.ndarray, rate: float) -> int:
    """Return where 98% of a word's energy, or 95% of a gesture's squared steps, has passed."""
    if rate == WAND_RATE:
        smooth = pd.DataFrame(clip.T).rolling(3, center=True, min_periods=1).mean().to_numpy()
        energy, share = np.square(np.diff(smooth, axis=0)).sum(axis=1), 0.95
    else:
        energy, share = np.square(clip[0] - clip[0].mean()), 0.98
    return int(np.searchsorted(energy.cumsum(), share * energy.sum())) + 1
