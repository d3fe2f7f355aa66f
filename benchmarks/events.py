"""Fills docs/results/events.md: python -m benchmarks.events DATA"""

import time
import warnings
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import lfilter
from sklearn.model_selection import GroupKFold

from benchmarks.event_streams import Clips, Stream, joined, wand, words
from benchmarks.harness import Results, arguments, publish, table
from leanmargin.export import to_c
from leanmargin.streams import EventClassifier, StreamClassifier
from tests.toolchain import link, run

SETS = {  # the clips, the folds used of five, the peers' window and hop, and the budget
    "magic_wand": (wand, 5, 96, 8, {}),
    "speech_commands": (words, 1, 8000, 1280, {"max_bytes": 12_288, "max_ram": 4096}),
}
OTHERS, NO_EVENT = ["background", "unknown"], ["background", "unknown", "silence"]
QUICK_PAUSES, EARLIEST_SECONDS, HANGOVER_SECONDS = (0.1, 0.3), 0.35, 0.3
TRIGGER_SHARES = (0.03, 0.1, 0.2, 0.35)  # of the usual event's peak
METHODS = {"ours": "leanmargin", "sliding": "sliding window", "trigger": "trigger on energy"}


def training_takes(clips: Clips, rows: np.ndarray) -> tuple[list, list, list]:
    """Words stay single clips. Gestures become a take for each person and class."""
    labels = np.where(np.isin(clips.labels, NO_EVENT), "background", clips.labels)
    if len(clips.channels) == 1:
        return [clips.samples[row] for row in rows], list(labels[rows]), list(clips.people[rows])
    rng, found = np.random.default_rng(1), []
    for (person, label), own in pd.Series(rows).groupby([clips.people[rows], labels[rows]]):
        found.append((joined(clips, own.to_numpy(), rng).samples, label, person))
    return tuple(map(list, zip(*found, strict=True)))


def centred(samples: np.ndarray, length: int) -> np.ndarray:
    padded = np.pad(samples, [(0,), (length,)], "edge")
    return padded[:, (padded.shape[1] - length) // 2 :][:, :length]


def energy(samples: np.ndarray, rate: float) -> np.ndarray:
    steps = np.diff(samples.astype(np.float32), prepend=samples[:, :1])
    return np.sqrt(uniform_filter1d(np.square(steps).sum(axis=0), max(3, int(rate / 20))).clip(0))


class Peers:
    """One classifier of cut clips, used in two ways. Both return answers' times and labels."""

    def __init__(self, clips: Clips, rows: np.ndarray, length: int, hop: int, budget: dict) -> None:
        self.rate, self.length, self.hop = clips.rate, length, hop
        X = np.array([centred(clips.samples[row], length) for row in rows])
        self.model = StreamClassifier(hop, clips.rate, clips.channels, **budget)
        self.model.fit(X, clips.labels[rows], groups=clips.people[rows])
        some = rows[:: len(rows) // 400 + 1]
        stream = joined(clips, some, np.random.default_rng(2))
        peak = np.median([energy(clips.samples[row], clips.rate).max() for row in some])

        def merit(level: float) -> float:
            counts = tally(stream, *self.trigger(stream.samples, level), clips.rate)
            return counts["found"] - counts["raised"] - counts["extra"]

        self.level = max((share * peak for share in TRIGGER_SHARES), key=merit)

    def sliding(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Answer whenever the windows turn to another class."""
        X = sliding_window_view(samples, self.length, axis=1)[:, :: self.hop].transpose(1, 0, 2)
        labels = self.model.predict(X)
        is_new = np.r_[True, labels[1:] != labels[:-1]] & ~np.isin(labels, NO_EVENT)
        return np.flatnonzero(is_new) * self.hop + self.length - 1, labels[is_new]

    def trigger(self, samples: np.ndarray, level: float | None = None) -> tuple:
        """Classify each burst of energy, once it has been over for a moment."""
        hangover = round(HANGOVER_SECONDS * self.rate)
        is_loud = energy(samples, self.rate) > (level or self.level)
        is_open = maximum_filter1d(is_loud, hangover, origin=(hangover - 1) // 2)
        bursts = np.flatnonzero(np.diff(is_open, prepend=0, append=0)).reshape(-1, 2)
        if not len(bursts):
            return np.zeros(0, int), np.zeros(0, str)
        X = [
            centred(samples[:, max(0, start - hangover) : end], self.length)
            for start, end in bursts
        ]
        labels = self.model.predict(np.array(X))
        return bursts[~np.isin(labels, NO_EVENT), 1], labels[~np.isin(labels, NO_EVENT)]


def tally(stream: Stream, times: np.ndarray, labels: np.ndarray, rate: float) -> dict:
    """An answer is for the latest clip that has been going for a moment. Only its first counts."""
    clips = stream.clips
    own = ((clips["start"].to_numpy() + EARLIEST_SECONDS * rate).searchsorted(times) - 1).clip(0)
    is_first, truth = np.diff(own, prepend=-1) > 0, clips["label"].to_numpy()[own]
    is_found = is_first & (truth == labels)
    return {
        "events": int((~clips["label"].isin(NO_EVENT)).sum()),
        "others": int(clips["label"].isin(OTHERS).sum()),
        "found": int(is_found.sum()),
        "raised": int((is_first & np.isin(truth, OTHERS)).sum()),
        "extra": int((~is_first | (truth == "silence")).sum()),
        "delays": ((times - clips["active_end"].to_numpy()[own])[is_found] / rate).tolist(),
    }


def steady_hour(clips: Clips) -> list[np.ndarray]:
    """Return three thirds of an hour: rest in three poses, or a hiss, white noise and a rumble."""
    rng, shape = np.random.default_rng(3), (len(clips.channels), round(1200 * clips.rate))
    if len(clips.channels) > 1:
        poses = [(0, 0, 1000), (-600, 400, 700), (900, -200, 400)]
        parts = [
            np.array(pose)[:, None] + rng.normal(0, noise, shape)
            for pose, noise in zip(poses, (2, 8, 30), strict=True)
        ]
    else:
        parts = [rng.normal(0, level, shape) for level in (10, 1000)]
        parts.append(lfilter([1], [1, -0.98], rng.normal(0, 300, shape)))
    return [part.round().astype(np.int16) for part in parts]


def on_chip(model: EventClassifier, samples: np.ndarray, rest: np.ndarray, chip: str) -> dict:
    """Return what the last stage adds, and a second's work among events and at rest."""
    plain, sampling = copy(model), model.predictor_.window.sampling
    plain.predictor_ = replace(model.predictor_, events=None)
    push = f"model_push_block(&state, (const int16_t *)x, {sampling.hop})"
    call = f"if (!begun) model_init(&state); begun = 1; *out = {push}"
    stream = np.hstack([samples, rest])
    blocks = stream[:, : stream.shape[1] // sampling.hop * sampling.hop].T
    blocks, sizes = blocks.reshape(-1, sampling.hop * len(stream)), []
    for one in plain, model:
        source = f"{to_c(one, chip=chip)}\nmodel_state state; char begun;"
        done = run(source, blocks, chip, call=call)
        linked = link(source, "int16", chip, call=f"!x ? (model_init(&state), 0) : {push}")
        sizes.append([linked["flash"], linked["ram"] + done.stack])
    wanted, answers = model.predict_events(stream), done.out[:, 0]
    assert model.classes_[answers[answers >= 0]].tolist() == wanted["prediction"].tolist()
    assert np.flatnonzero(answers >= 0).tolist() == (wanted["last_row"] // sampling.hop).tolist()
    per_second = sampling.rate / sampling.hop
    work = {"peak": done.work.max() * per_second, "rest": np.median(done.work[-5:]) * per_second}
    return {"sizes": sizes[1], "added": np.subtract(sizes[1], sizes[0]).tolist()} | work


def fold(folder: Path, name: str, number: int) -> dict:
    load, _, length, hop, budget = SETS[name]
    clips = load(folder)
    train, test = list(GroupKFold(5).split(clips.labels, groups=clips.people))[number]
    started = time.process_time()
    model = EventClassifier(rate=clips.rate, channels=clips.channels, **budget)
    model.fit(*training_takes(clips, train))
    found = {"seconds": time.process_time() - started, "counted": int(model.n_events_.sum())}
    found["recorded"] = int((~np.isin(clips.labels[train], NO_EVENT)).sum())
    peers = Peers(clips, train, length, hop, budget)
    events = test[~np.isin(clips.labels[test], NO_EVENT)]
    answers = peers.model.predict(np.array([centred(clips.samples[row], length) for row in events]))
    found["clips"] = int((answers == clips.labels[events]).sum())

    def ours(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = model.predict_events(samples)
        return rows["last_row"].to_numpy(), rows["prediction"].to_numpy()

    rng, hour = np.random.default_rng(number), steady_hour(clips)
    stream, quick = joined(clips, test, rng), joined(clips, test, rng, QUICK_PAUSES)
    for method, answer in zip(METHODS, (ours, peers.sliding, peers.trigger), strict=True):
        found[method] = tally(stream, *answer(stream.samples), clips.rate)
        found[method]["quick"] = tally(quick, *answer(quick.samples), clips.rate)["found"]
        found[method]["steady"] = sum(len(answer(part)[0]) for part in hour)
    if number == 0:
        some, rest = stream.samples[:, : stream.clips["end"][3]], hour[0][:, : 4 * length]
        found["chips"] = {
            chip: on_chip(model, some, rest, chip) for chip in ("cortex-m4f", "cortex-m0")
        }
    return found


def main() -> None:
    given, scores, costs = arguments(__doc__), [], []
    results = Results("events", given.again)
    warnings.simplefilter("ignore")
    for name, (_, n_folds, *_) in SETS.items():
        folds = [results.measure(f"{name} {k}", fold, given.data, name, k) for k in range(n_folds)]
        for method, title in METHODS.items():
            own = pd.DataFrame([one[method] for one in folds]).sum()
            on_clips = sum(one["clips"] for one in folds) / own["events"]
            shares = on_clips, own["found"] / own["events"], own["quick"] / own["events"]
            delays = "{:.2f} s, {:.2f} s".format(*np.quantile(own["delays"], [0.5, 0.9]))
            raised = f"{own['raised']} of {own['others']}"
            row = [name, title, *(f"{share:.1%}" for share in shares), raised, own["extra"]]
            scores.append([*row, f"{own['steady'] / n_folds:g}", delays])
        counts = (f"{sum(one[key] for one in folds):,}" for key in ("counted", "recorded"))
        fit = [" of ".join(counts), f"{np.mean([one['seconds'] for one in folds]):.0f} s"]
        for chip, own in folds[0]["chips"].items():
            sizes = ("{:,}, {:,}".format(*own[key]) for key in ("sizes", "added"))
            costs.append([name, chip, *sizes, f"{own['peak']:,.0f}", f"{own['rest']:,.0f}", *fit])
    header = (
        "data; method; cut clips; found; in quick succession; others that raise one; further false"
    )
    header += "; in a steady hour; delay: median, 90%"
    publish("results/events.md", "scores", table(header.split("; "), scores))
    header = (
        "data; chip; flash, RAM; added by events; work at the peak; at rest; events counted; a fit"
    )
    publish("results/events.md", "costs", table(header.split("; "), costs))


if __name__ == "__main__":
    main()
