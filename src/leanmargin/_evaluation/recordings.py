"""From recordings to training data: a row for each window, and splits that share no sample."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from leanmargin._data.arrays import Array
from leanmargin._data.cells import category_keys, quoted
from leanmargin._data.notices import counted, note
from leanmargin._estimators.auto import AutoMCMClassifier, AutoMCMRegressor
from leanmargin._estimators.novelty import MCMNoveltyDetector
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._estimators.streams import StreamClassifier, StreamNoveltyDetector, StreamRegressor
from leanmargin._estimators.window_features import WindowFeatures, window_settings
from leanmargin._evaluation.anomalies import NORMAL, read_anomalies
from leanmargin._evaluation.changes import SetAside, warn_of_pauses
from leanmargin._evaluation.choices import Windowing
from leanmargin._evaluation.dataset import LabelledData, Picture, read_target
from leanmargin._evaluation.feedback import warn
from leanmargin._evaluation.ranges import SaturationCheck
from leanmargin._evaluation.recording_picture import recording_picture
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import Roles, TaskKind, read_groups, read_weights
from leanmargin._evaluation.sound_windows import describe_front_end, mapped_windows
from leanmargin._evaluation.spectrogram_picture import spectrogram_picture
from leanmargin._evaluation.splits import Plan, Split, Ties, cross_validation
from leanmargin._evaluation.targets import read_labels
from leanmargin._fit.window_grids import fit_grids
from leanmargin._model.predictor import Predictor
from leanmargin._model.window import Window, vote
from leanmargin.streams._columns import Columns
from leanmargin.streams._cutting import WHOLE, Cutter, Cutting, Windows
from leanmargin.streams._folder import Folder
from leanmargin.streams._reader import (
    cutter_of,
    find_columns,
    open_recordings,
    training_part,
)
from leanmargin.streams._sounds import ClipCutter, SoundFolder
from leanmargin.tables import TableEncoder
from leanmargin.tables._reading import Hints

_STREAM_TYPES = {
    AutoMCMClassifier: StreamClassifier,
    AutoMCMRegressor: StreamRegressor,
    MCMNoveltyDetector: StreamNoveltyDetector,
}
FEATURES_OF_A_CHANNEL = 25  # about as many as a fit works out
KEPT_VALUES = 2**25  # 256 MB: far more windows than a model for a chip can profit from


@dataclass(frozen=True, kw_only=True)
class Recordings(LabelledData):
    """Windows. Their `features` have no columns, since each fit chooses its own.

    Attributes:
        settings: Not fitted.
        length: Of a window, unless each is a whole recording.
        n_takes, n_samples: All that were read.
        is_sound: Whether they came from sound files.
        any_orientation: Whether their sensors may be mounted any way round.
    """

    columns: Columns
    windows: Windows
    settings: WindowFeatures
    length: int | None
    n_takes: int
    n_samples: int
    has_test_part: bool
    is_sound: bool
    any_orientation: bool
    set_aside: SetAside

    noun: ClassVar[str] = "window"

    def plan(self, seed: int, needs_folds: bool) -> Plan:
        # Windows that come within half a window of each other count as overlapping.
        overlap = (3 * self.length // 2 - 1) // (self.settings.hop or 1) if self.length else 0
        copies = pd.factorize(
            np.array([hash(window.tobytes()) for window in self.windows.samples])
        )[0]
        ties = Ties(
            copies, self.groups, self.roles.group or "recording", overlap, not self.roles.group
        )
        rows = replace(
            self.labelled_rows(), n_columns=FEATURES_OF_A_CHANNEL * len(self.columns.channels)
        )
        return cross_validation(rows, ties, seed, needs_folds)

    def pipeline(self, request: Request, estimator: Any) -> Pipeline:
        settings = vars(window_settings(self.settings)) | {"any_orientation": self.any_orientation}
        if stream_type := _STREAM_TYPES.get(type(estimator)):
            settings = settings | {"clock": request.clock}
            return Pipeline([("mcm", stream_type(**estimator.get_params() | settings))])
        if self.any_orientation:
            raise ValueError(
                "--any-orientation chooses the model. Leave out --kernel and the like."
            )
        features = clone(self.settings).set_output(transform="pandas")
        return Pipeline([("window", features), ("table", TableEncoder()), ("mcm", estimator)])

    def inputs(self, rows: Array) -> Any:
        samples = [self.windows.samples[row] for row in rows]
        return samples if self.length else np.fromiter(samples, object, len(samples))

    @property
    def share_across_changes(self) -> float:
        return self.set_aside.share

    def hits_across_changes(self, model: Pipeline, split: Split) -> dict[int, bool]:
        if self.roles.task is not TaskKind.CLASSIFICATION or not self.length:
            return {}
        return self.set_aside.hits(model, self.windows, split, self.settings.smooth)

    def encoded(self, model: Pipeline, rows: Array) -> Array:
        if len(model) > 1:
            return super().encoded(model, rows)
        return _window_of(to_predictor(model)).apply(self.inputs(rows))

    def columns_of(self, predictor: Predictor) -> pd.DataFrame:
        window = _window_of(predictor)
        return pd.DataFrame(window.apply(self.windows.samples), columns=window.feature_names)

    def smoothed(self, rows: Array, predicted: Array) -> Array:
        return vote(
            predicted, self.windows.places["stretch"].to_numpy()[rows], self.settings.smooth
        )

    def recording_names(self) -> Array | None:
        name = self.columns.recording
        return self.windows.takes(name) if name else None

    def facts(self) -> dict[str, Any]:
        return {role: getattr(self.columns, role) for role in ("time", "recording", "group")}

    def describe(self, predictor: Predictor) -> list[str]:
        stage = _window_of(predictor)
        chosen, window = stage.features, stage.sampling
        kinds = (f"{kind} ({count})" for kind, count in Counter(f.kind for f in chosen).items())
        span = "Each window is a whole recording"
        if window.length:
            seconds = f" ({window.length / window.rate:.3g} s)" if window.rate else ""
            span = f"A window has {window.length:,} samples{seconds}"
            span += f", and one starts every {window.hop}"
        rate = f" at {window.rate:g} Hz" if window.rate else ""
        votes = f" The latest {stage.smooth} vote on each answer." if stage.smooth > 1 else ""
        read = f"{counted(self.n_samples, 'sample')} in {counted(self.n_takes, 'recording')}"
        if self.group_names is not None:
            read += f", with {len(self.group_names):,} values of {self.columns.group!r}"
        return [
            f"Read {read}.",
            f"Channels{rate}: {quoted(self.columns.channels, 20)}. {span}.{votes}",
            *describe_front_end(stage.spectrogram, self.is_sound),
            f"Features, {len(chosen)} in all: {', '.join(kinds)}.",
        ]

    def pictures(
        self, predictor: Predictor, rows: Array, truth: Array, predicted: Array
    ) -> list[Picture]:
        stage = _window_of(predictor)
        if stage.spectrogram:
            return [spectrogram_picture(stage.spectrogram, self.windows, rows, truth)]
        return [recording_picture(stage, self.windows, rows, truth, predicted)]


def read_windows(path: Path, hints: Hints, roles: Roles, asked: Windowing) -> Recordings:
    if roles.task is TaskKind.MULTILABEL:
        raise ValueError("--window is for classes, quantities and anomalies, not for multilabel.")
    is_quantity = roles.task is TaskKind.REGRESSION
    if is_quantity and asked.smooth > 1:
        raise ValueError("--smooth is a vote among classes, so it is not for regression.")
    if roles.identifier or roles.order_by or roles.categorical:
        raise ValueError(
            "--id, --order-by and --categorical are for rows. With --window, use --recording, "
            "--time and --drop."
        )
    with open_recordings(path, hints) as opened:
        table = training_part(opened)
        weight = [table.find(roles.weight)] if roles.weight else []
        named = Columns((), asked.time, asked.recording, roles.group, roles.target)
        columns = find_columns(table, named, [*roles.drop, *weight])
        if columns.target is None and roles.task is not TaskKind.ANOMALY:
            raise ValueError(
                f"Name the column of labels with --target. The columns are "
                f"{quoted(table.names, 20)}."
            )
        if isinstance(table, Folder) and not roles.target and roles.task is TaskKind.CLASSIFICATION:
            table.explain_labels()
        if isinstance(table, SoundFolder) and not roles.group:
            table.explain_speakers()
        cutting = Cutting(
            asked.window, asked.hop, asked.rate, asked.resample, is_quantity=is_quantity
        )
        cutter = cutter_of(table, columns, cutting, weight)
        set_aside = SetAside()
        if isinstance(cutter, ClipCutter):
            windows = mapped_windows(cutter, asked)
        else:
            windows = _evenly_sampled(cutter, set_aside)
        columns, reading = cutter.columns, table.settled()
    if asked.window == WHOLE and cutter.n_takes == 1:
        raise ValueError(
            "--window recording found only one recording. Name the column that tells them apart "
            "(--recording), or give a folder of files."
        )

    settings = WindowFeatures(
        asked.features,
        channels=columns.channels,
        hop=cutter.hop if cutter.length else None,
        rate=cutter.rate,
        smooth=asked.smooth,
        input_scale=asked.input_scale,
    )
    labels = _labels(windows.rows, columns.target, roles)
    if roles.task is TaskKind.CLASSIFICATION and cutter.length:
        warn_of_pauses(set_aside.n_unlabelled, set_aside.n_spanning + set_aside.n_labelled)
    if not isinstance(cutter, ClipCutter):
        learned = windows.samples
        if roles.task is TaskKind.ANOMALY and NORMAL in labels:
            learned = list(compress(windows.samples, labels == NORMAL))
        grids = fit_grids(learned, columns.channels, asked.input_scale, allow_drift=False)[0]
        saturation = SaturationCheck(grids)  # error codes lie beyond them
        saturation.add(learned)
        saturation.warn()
        _check_channels(columns, windows)
    group, strata = columns.group, np.zeros(len(labels)) if is_quantity else labels
    if group and not roles.group and not _can_hold_out(windows.rows[group], strata):
        note(f"Some class has only one {group!r}, so the scores are not of new subjects.")
        group = None
    groups, group_names = (
        pd.factorize(windows.takes(columns.recording), use_na_sentinel=False)[0],
        None,
    )
    if group:
        groups, group_names = read_groups(windows.rows[group])
    return Recordings(
        pd.DataFrame(index=windows.rows.index),
        labels,
        TableEncoder(standardize=False),
        replace(roles, target=columns.target, group=group),
        weights=read_weights(windows.rows[weight[0]]) if weight else None,
        groups=groups,
        group_names=group_names,
        reading=reading,
        columns=columns,
        windows=windows,
        settings=settings,
        length=cutter.length,
        n_takes=cutter.n_takes,
        n_samples=cutter.n_samples,
        has_test_part=table is not opened,
        is_sound=isinstance(cutter, ClipCutter),
        any_orientation=asked.any_orientation,
        set_aside=set_aside,
    )


def _labels(rows: pd.DataFrame, target: str | None, roles: Roles) -> Array:
    if roles.task is TaskKind.CLASSIFICATION:
        return read_labels(rows[target], roles.keep_case)
    if roles.task is TaskKind.REGRESSION:
        return read_target(rows, replace(roles, target=target))[1]
    # A folder's names mark anomalies only if they are meant to.
    if target and (roles.target or roles.normal or NORMAL in category_keys(rows[target])):
        return read_anomalies(rows[target], roles.normal)
    return np.full(len(rows), NORMAL)


def _evenly_sampled(cutter: Cutter, set_aside: SetAside) -> Windows:
    """Keep every window, or every second, fourth and so on, as memory allows."""
    parts: list[Windows] = []
    seen, stride, n_values = 0, 1, 0
    for part in cutter.labelled(set_aside.add):
        numbers = seen + np.arange(len(part.samples))
        seen += len(numbers)
        parts.append(replace(part, places=part.places.set_axis(numbers)))
        n_values += sum(window.size for window in part.samples) // stride
        while n_values > KEPT_VALUES:
            stride, n_values = 2 * stride, n_values // 2
            parts = [kept.only(kept.places.index % stride == 0) for kept in parts]
        last = parts[-1].only(parts[-1].places.index % stride == 0)
        parts[-1] = replace(last, samples=[window.copy() for window in last.samples])
    set_aside.n_labelled = seen
    if stride > 1:
        note(f"Of {counted(seen, 'window')}, one in {stride} is used, evenly spread.")
    return Windows.joined(parts)


def _check_channels(columns: Columns, windows: Windows) -> None:
    """Warn of columns that say when or whose a sample is: a model would learn those by heart."""
    steps = np.hstack(
        [np.diff(window) for window in windows.samples[:: len(windows.rows) // 500 + 1]]
    )
    for name, own in zip(columns.channels, steps, strict=True):
        if len(own) and (own > 0).all():
            warn(f"{name!r} rises with every sample, like a clock. If it is one, name it --time.")
        elif len(own) and not own.any() and windows.rows[name].nunique() > 1:
            warn(
                f"{name!r} changes only between windows, yet is taken as a channel. If it is no "
                f"sensor, name it as --group or --recording, or --drop it."
            )


def _can_hold_out(subjects: pd.Series, labels: Array) -> bool:
    keys = pd.Series(category_keys(subjects))
    return bool((keys != "").all() and keys.groupby(labels).nunique().min() > 1)


def _window_of(predictor: Predictor) -> Window:
    assert predictor.window is not None
    return predictor.window
