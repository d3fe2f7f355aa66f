"""Fills docs/results/adapt.md: python -m benchmarks.adapt DATA"""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.harness import Results, arguments, publish, table
from benchmarks.wearers import SETS, Windows, fit, load
from leanmargin import adapt
from leanmargin._estimators.adapting import adapted
from leanmargin.export import to_c
from leanmargin.streams import StreamClassifier, StreamNoveltyDetector, windows
from tests.toolchain import BOARDS, link

COUNTS = (1, 2, 5, 10, 50)
ONE_TAKE = ("watch_exercises", "dsads")  # for each arm, or each activity
FEWEST_CLIPS = 10


def halves(name: str, data: Windows) -> Iterator[tuple[dict[int, np.ndarray], np.ndarray]]:
    """Yield each held-out person's rows to draw examples from, by class, and those to test on."""
    for person in np.unique(data.people[data.is_held]):
        pools, tests = {}, []
        for label in np.unique(data.y[data.people == person]):
            own = np.flatnonzero((data.people == person) & (data.y == label))
            takes = [own[data.takes[own] == take] for take in dict.fromkeys(data.takes[own])]
            if len(takes) == len(own) < FEWEST_CLIPS:
                continue
            if name in ONE_TAKE or len(takes) == 1:  # with a window between the halves
                pools[label] = np.concatenate([take[: len(take) // 2] for take in takes])
                tests += [take[len(take) // 2 + 1 :] for take in takes]
            else:
                pools[label] = np.concatenate(takes[: len(takes) // 2])
                tests += takes[len(takes) // 2 :]
        if pools:
            yield pools, np.concatenate(tests)


def spread(pools: dict[int, np.ndarray], count: int) -> dict[int, np.ndarray]:
    return {
        label: pool[np.linspace(0, len(pool) - 1, min(count, len(pool))).astype(int)]
        for label, pool in pools.items()
    }


class Pupil:
    """A model with every window's features, which are then worked out only once."""

    def __init__(self, model: StreamClassifier, data: Windows) -> None:
        self.model, self.y = model, data.y
        features = model.predictor_.window.apply(data.X[data.is_held])
        self.features = np.zeros((len(data.y), features.shape[1]))
        self.features[data.is_held] = features

    def hits(self, examples: dict[int, np.ndarray], tests: np.ndarray) -> np.ndarray:
        model = self.model
        if examples:
            labels = np.repeat([*examples], [*map(len, examples.values())])
            model = adapted(model, self.features[np.concatenate([*examples.values()])], labels)
        return model.predictor_.without_window().answers(self.features[tests]) == self.y[tests]


def classes(folder: Path, name: str) -> dict[str, float]:
    data, hits = load(folder, name), defaultdict(list)
    new = data.second_class
    whole, lacking = (Pupil(fit(name, data, without), data) for without in (-1, new))
    for pools, tests in halves(name, data):
        five, labels, before = spread(pools, 5), [*pools], whole.hits({}, tests)
        hits["0"].extend(before)
        for count in COUNTS:
            hits[str(count)].extend(whole.hits(spread(pools, count), tests))

        after = whole.hits({label: five[label] for label in labels[::2]}, tests)
        is_untaught = ~np.isin(data.y[tests], labels[::2])
        hits["half"].extend(after)
        hits["untaught"].extend((1.0 * after - before)[is_untaught])

        intruders = dict(zip(labels, np.roll(labels, -1), strict=True))
        wrong = {label: np.r_[five[label][:-1], five[intruders[label]][0]] for label in labels}
        hits["mislabelled"].extend(whole.hits(wrong, tests))

        if new in five:
            is_new, known = data.y[tests] == new, {k: v for k, v in five.items() if k != new}
            for key, others in ("alone", {}), ("among", known):
                after = lacking.hits(others | {new: five[new]}, tests)
                hits[f"new {key}"].extend(after[is_new])
                hits[f"others {key}"].extend((1.0 * after - lacking.hits(others, tests))[~is_new])
    return {key: 100 * np.mean(values) for key, values in hits.items()}


def walkers(folder: Path) -> Iterator[tuple]:
    """Walking is normal. The first of a person's three walks, a minute long, is the examples."""
    data = load(folder, "motionsense")
    is_walk = np.char.find(data.takes, "wlk") >= 0
    trained = is_walk & ~data.is_held
    model = _detector().fit(data.X[trained], groups=data.people[trained])
    for person in np.unique(data.people[data.is_held]):
        own = data.people == person
        is_first = data.takes == min(data.takes[own & is_walk])
        yield model, data.X[is_first], data.X[own & is_walk & ~is_first], data.X[own & ~is_walk]


def fans(folder: Path) -> Iterator[tuple]:
    """Each speed stands for another machine. A coin on a blade is the anomaly."""
    frame = pd.read_csv(folder / "streams" / "ceiling_fan.csv.gz")
    X, y, _ = windows(frame, 128, 64, target="target", group="recording")
    models = {speed: _detector().fit(X[y == speed]) for speed in ("low", "med", "high")}
    for ours, theirs in permutations(models, 2):
        yield models[ours], X[y == theirs][:120], X[y == theirs][120:], X[y == f"{theirs}_weight"]


def _detector() -> StreamNoveltyDetector:
    return StreamNoveltyDetector(64, max_bytes=4096, adaptable=0)


def detectors(folder: Path, cases) -> list:
    """Return the false alarms, the anomalies found and the AUC: before, adapted, and retrained."""
    found = []
    for model, examples, normal, anomalous in cases(folder):
        truth = np.repeat([0, 1], [len(normal), len(anomalous)])
        for one in model, adapt(model, examples), _detector().fit(examples):
            scores = -one.decision_function(np.concatenate([normal, anomalous]))
            flagged = [np.mean(scores[truth == kind] > 0) for kind in (0, 1)]
            found.append([*flagged, roc_auc_score(truth, scores)])
    return np.reshape(found, (-1, 3, 3)).mean(axis=0).tolist()


def costs(folder: Path) -> dict[str, list[int]]:
    """Return what learning adds to the linked flash and static RAM of two models of the watch."""
    data = load(folder, "watch_exercises")
    classifier = StreamClassifier(64, rate=50, features="statistics", adaptable=2, chip="uno")
    classifier.fit(data.X[::3], data.y[::3], groups=data.people[::3])
    detector = StreamNoveltyDetector(64, rate=50, adaptable=0, chip="uno").fit(data.X[data.y == 0])
    push = "model_push_raw(&s, x)"
    learn = f"x[9] ? {push} : x[8] ? model_learn(&s, (int)x[7]) : (model_forget(&s.memory), 0)"
    found = defaultdict(list)
    for model in classifier, detector:
        plain, own = deepcopy(model), model.predictor_
        plain.predictor_ = replace(own, adapter=None)
        for chip in BOARDS:
            less, more = (
                link(f"{to_c(one)}model_state s;", "int32", chip, call=call)
                for one, call in ((plain, push), (model, learn))
            )
            found[chip] += [more[key] - less[key] for key in ("flash", "ram")]
    return found


def class_table(found: dict[str, dict[str, float]], columns: dict[str, str]) -> str:
    def cells(figures: dict[str, float]) -> list[str]:
        is_change = {key: key.startswith(("untaught", "others")) for key in columns}
        return [format(figures[key], "+.1f" if is_change[key] else ".1f") for key in columns]

    rows = [[name, *cells(own)] for name, own in found.items()]
    means = {key: np.mean([own[key] for own in found.values()]) for key in columns}
    return table(["data", *columns.values()], [*rows, ["mean", *cells(means)]])


def main() -> None:
    given, page = arguments(__doc__), "results/adapt.md"
    results = Results("adapt", given.again)
    warnings.simplefilter("ignore")
    found = {name: results.measure(name, classes, given.data, name) for name in SETS}
    counts = {"0": "no examples"} | {str(count): str(count) for count in COUNTS}
    publish(page, "counts", class_table(found, counts | {"mislabelled": "5, one mislabelled"}))
    some = {"0": "before", "half": "after", "untaught": "change in the untaught"}
    publish(page, "half", class_table(found, some))
    new = {"new alone": "found, taught alone", "others alone": "change in the others"}
    new |= {"new among": "found, all taught", "others among": "change in the others"}
    publish(page, "new", class_table(found, new))

    rows = []
    for cases in walkers, fans:
        figures = results.measure(cases.__name__, detectors, given.data, cases)
        kinds = ("as trained", "adapted", "trained on that minute")
        for kind, (alarms, caught, auc) in zip(kinds, figures, strict=True):
            rows.append([cases.__name__, kind, f"{alarms:.1%}", f"{caught:.1%}", f"{auc:.3f}"])
    publish(page, "detectors", table(["data", "detector", "false alarms", "found", "AUC"], rows))
    added = results.measure("costs", costs, given.data)
    header = ["chip", "classifier's flash", "its RAM", "detector's flash", "its RAM"]
    rows = [[chip, *(f"{size:,}" for size in sizes)] for chip, sizes in added.items()]
    publish(page, "costs", table(header, rows))


if __name__ == "__main__":
    main()
