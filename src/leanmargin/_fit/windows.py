"""From windows of samples to the features that earn their cost on a chip."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import name_key, quoted
from leanmargin._data.sources import Block
from leanmargin._data.weights import as_counts, class_weights, sample_weights
from leanmargin._device.chips import PerCore, chip_named
from leanmargin._device.footprint import STACK_FRAME
from leanmargin._device.window_layout import Layout
from leanmargin._fit.clock import Clock
from leanmargin._fit.config import Budget, Config, Objective, WindowSettings
from leanmargin._fit.dataset import Dataset
from leanmargin._fit.feature_choice import choose
from leanmargin._fit.tuning import TUNING
from leanmargin._fit.window_grids import fit_grids
from leanmargin._model.bank import BANDS, MAX_LENGTH, PARTS, ZONE_STEP, Kind, WindowFeature
from leanmargin._model.encoding import plain_encoding
from leanmargin._model.window import Window

MODEL_FLASH = PerCore(1100, 1000, 1600, 1200)  # its code, and tables for a few vectors a class
DETECTOR_FLASH = PerCore(600, 600, 800, 650)
FEATURE_RAM, DETECTOR_RAM = 2, 36  # of stack: the model holds each feature again, a detector 16
FEATURE_WORK = 0.75  # of the processor, which leaves the rest to the model
MAX_VOTERS = 255
MOST_RANGES, ROWS_OF_A_RANGE = 12, 20  # of a quantity, which its features must tell apart
PAIRED_CHANNELS = 16  # with more, their pairs would swamp the bank
SMALL_CHIP = {"flash": 4096, "ram": 512, "work": 5.5e6}
"""What prices a feature: its share of these bytes, and of these instructions for an answer."""
MODEL_BYTES = 12  # of flash, that the model spends on each feature
DRIFT = 0.1  # of a signal's deviation: a sensor's zero can move this far between recordings
ACTIVITY = (Kind.DEVIATION, Kind.DIFFERENCE)  # one comes first, so that a dead sensor stands out
FIRST_FEATURE = WindowFeature(Kind.DIFFERENCE, 0)  # the cheapest of those
WITHOUT_LABELS = (Kind.DEVIATION, Kind.MEAN, Kind.DIFFERENCE, Kind.CORRELATION, Kind.BAND)
"""The kinds that describe normal running, in the order in which they are afforded."""
CHOSEN = ("auto", "statistics", "filters")  # the settings that leave the statistics to be chosen


def with_features(dataset: Dataset, config: Config) -> tuple[Window, Dataset, Config]:
    """Choose the windows' features. Return their stage, their rows, and the config of the rest."""
    rows, settings, budget = dataset.rows, config.windows, config.budget
    assert isinstance(rows, Block)
    assert settings is not None
    is_detector = config.objective is Objective.NOVELTY
    y = _ranges_of(rows.y) if config.is_regression else rows.y
    classes, labels = np.unique(y, return_inverse=True)
    bank = all_features(settings, rows.X, is_detector, labels)
    if config.spectrogram:  # a band's own bands would be two fifths of the work, and seldom chosen
        bank = replace(bank, features=tuple(f for f in bank.features if f.kind is not Kind.BAND))
    values, weights = bank.apply(rows.X), sample_weights(rows.weights, rows.n_rows)
    weights = weights * class_weights(config.class_weight, classes, labels, weights)[labels]
    if budget.is_binding:
        config = replace(
            config, budget=(budget := replace(budget, max_work=work_in_a_hop(bank, config)))
        )
    own_budget, model_ram = Budget(chip=budget.chip), 0
    is_chosen = settings.features in CHOSEN
    if budget.is_limited and is_chosen:
        own_budget, model_ram = _left_by_the_model(bank, config), FEATURE_RAM
    deadline = Clock(config).deadline(TUNING.preparing_share)
    window = chosen_from(bank, settings, values, labels, weights, own_budget, model_ram, deadline)

    if budget.is_limited:
        config = behind_window(config, window)
        if is_chosen and config.objective is Objective.CLASSIFICATION:
            config = _suited(config, len(classes))
    if is_detector:
        config = replace(config, least_changes=tuple(map(_least_change, window.features)))
    X = values[:, [bank.features.index(feature) for feature in window.features]]
    encoding = plain_encoding(window.feature_names)
    overlap = ((window.length or 1) - 1) // window.hop
    return (
        window,
        replace(dataset, rows=replace(rows, X=X), encoding=encoding, overlap=overlap),
        config,
    )


def _least_change(feature: WindowFeature) -> int:
    """Features are whole numbers. A mean in its dead zone is constant only by construction."""
    return ZONE_STEP // 2 if feature.kind is Kind.MEAN and feature.detail else 1


def _ranges_of(quantities: Array) -> Array:
    """Return which of a few equally common ranges each lies in. Those stand in for classes."""
    count = int(np.clip(len(quantities) // ROWS_OF_A_RANGE, 2, MOST_RANGES))
    edges = np.quantile(quantities, np.arange(1, count) / count)
    return np.asarray(edges.searchsorted(quantities) + edges.searchsorted(quantities, "right"))


def behind_window(config: Config, window: Window) -> Config:
    """Return the config of a model that reads this window's features, and shares its budget."""
    budget = config.budget
    if budget.is_limited:
        budget = replace(budget, precision=budget.precision or "fixed")
    if budget.is_binding:
        work = Layout(window).work(chip_named(budget.chip))
        budget = replace(budget, max_work=work_in_a_hop(window, config) - work)
    return replace(config, budget=replace(budget, spent=_taken(window, budget)))


def with_runs(dataset: Dataset, config: Config) -> Dataset:
    """Without groups, make one of each run of windows that share samples with the next."""
    rows, hop = dataset.rows, config.windows and config.windows.hop
    assert isinstance(rows, Block)
    if rows.groups is not None or not isinstance(hop, int | np.integer):
        return dataset
    continues = [
        0 < hop < np.shape(one)[1] and np.array_equal(one[:, hop:], other[:, :-hop])
        for one, other in pairwise(map(np.asarray, rows.X))
    ]
    if not any(continues):
        return dataset
    return replace(dataset, rows=replace(rows, groups=np.cumsum(~np.array([False, *continues]))))


def work_in_a_hop(bank: Window, config: Config) -> float:
    """Return what the chip's clock allows from one answer to the next."""
    chip = chip_named(config.budget.chip)
    if not bank.rate:
        return math.inf
    return (config.budget.clock or chip.clock) / chip.cycles(1) * Layout(bank).hop / bank.rate


def _taken(window: Window, budget: Budget) -> tuple[int, int]:
    floats = budget.precision not in (None, "fixed")
    flash, ram = Layout(window).takes(chip_named(budget.chip), floats=floats)
    return flash + budget.spent[0], ram + budget.spent[1]


def _left_by_the_model(bank: Window, config: Config) -> Budget:
    """Return the features' budget. If even one is too much, the model's search will refuse."""
    budget, chip = config.budget, chip_named(config.budget.chip)
    flash, ram = chip.pick(MODEL_FLASH), chip.pick(STACK_FRAME) + 2 * FEATURE_RAM
    if config.outlier_rate and config.objective is not Objective.NOVELTY:
        flash, ram = flash + chip.pick(DETECTOR_FLASH), ram + DETECTOR_RAM
    least = replace(bank, features=(FIRST_FEATURE,))
    spare = np.maximum(0, np.subtract(budget.limits, _taken(least, budget)) - (flash, ram))
    max_bytes, max_ram = (Layout(least).takes(chip) + spare).tolist()
    return Budget(
        max_bytes, max_ram + FEATURE_RAM, budget.chip, max_work=FEATURE_WORK * budget.max_work
    )


def _suited(config: Config, n_classes: int) -> Config:
    """Settle what the user left open. Chosen features are few, and logarithms already."""
    most = max(TUNING.least_stream_vectors, TUNING.stream_vectors_a_class * n_classes)
    return replace(
        config,
        n_vectors=config.most_vectors or most,
        projection=config.projection or False,
        curves=config.curves or False,
        noise=TUNING.stream_noise if config.noise is None else config.noise,
    )


def check_windows(X: Any) -> None:
    if isinstance(X, pd.DataFrame) or not len(X) or np.ndim(X[0]) != 2:
        raise ValueError(
            "X must be windows x channels x samples. Cut a table into those with "
            "leanmargin.streams.windows."
        )


def all_features(
    settings: WindowSettings,
    X: Array | Sequence[Array],
    for_detector: bool = False,
    labels: Array | None = None,
) -> Window:
    """Return the stage with a grid for each channel, and every feature that may be chosen.

    For a detector, X holds normal windows, and the default features ignore a drift of zero.
    """
    check_windows(X)
    lengths = [np.shape(window)[1] for window in X]
    is_cut = settings.hop is not None or getattr(X, "ndim", 1) == 3
    length = lengths[0] if is_cut else None
    hop = (length or 1) if settings.hop is None else settings.hop
    for name, value, most in (("hop", hop, MAX_LENGTH), ("smooth", settings.smooth, MAX_VOTERS)):
        if not isinstance(value, int | np.integer) or not 1 <= value <= most:
            raise ValueError(f"{name} must be a whole number from 1 to {most:,}; got {value!r}.")
    if settings.smooth > 1 and not is_cut:
        raise ValueError("A whole recording has one window, so there is nothing to smooth.")
    allow_drift = for_detector and settings.features in CHOSEN
    channels, zones = fit_grids(X, settings.channels, settings.input_scale, allow_drift, labels)
    features = _features(zones, float(np.quantile(lengths, 0.05)))
    bank = Window(channels, features, length, int(hop), settings.rate, int(settings.smooth))
    return bank if settings.features in (*CHOSEN, "all") else _named(bank, settings.features)


def chosen_from(
    bank: Window,
    settings: WindowSettings,
    values: Array,
    labels: Array,
    weights: Array,
    budget: Budget,
    model_ram: int = 0,
    deadline: float = math.inf,
) -> Window:
    """Return the stage with the features that the settings want, given the `bank`'s `values`.

    `labels` are class indices. The model takes `model_ram` bytes of the budget for each feature.
    """
    chip, kinds = chip_named(budget.chip), np.array([f.kind for f in bank.features])

    def having(columns: list[int]) -> Window:
        return replace(bank, features=tuple(bank.features[j] for j in sorted(columns)))

    def price(columns: list[int]) -> float:
        layout = Layout(having(columns))
        flash, ram = layout.takes(chip)
        ram += model_ram * len(columns)
        if flash > (budget.max_bytes or flash) or ram > (budget.max_ram or ram):
            return np.inf
        if layout.work(chip) > budget.max_work:
            return np.inf
        work = layout.work(chip_named("cortex-m0"))
        spent = {"flash": flash + MODEL_BYTES * len(columns), "ram": ram, "work": work}
        return sum(spent[name] / whole for name, whole in SMALL_CHIP.items())

    is_named = settings.features not in CHOSEN
    needed = list(range(len(kinds))) if is_named else [bank.features.index(FIRST_FEATURE)]
    if price(needed) == np.inf:
        flash, ram = Layout(having(needed)).takes(chip)
        raise ValueError(
            f"{'The features named need' if is_named else 'Even one feature needs'} {flash:,} "
            f"bytes of flash and {ram:,} of RAM on {chip.title}, before the model. Allow more, "
            f"{'name fewer, ' if is_named else ''}or let the windows overlap less."
        )
    if is_named:
        return bank
    if np.ptp(labels[weights > 0]):
        least = MODEL_BYTES / SMALL_CHIP["flash"] + 4 / SMALL_CHIP["ram"]
        values, labels, weights = (part[weights > 0] for part in (values, labels, weights))
        values[:, _are_offsets(bank, values)] = 0
        first = np.isin(kinds, ACTIVITY)
        return having(choose(values, labels, as_counts(weights), price, least, first, deadline))
    columns: list[int] = []
    for column in np.concatenate([np.flatnonzero(kinds == kind) for kind in WITHOUT_LABELS]):
        if price([*columns, column]) < np.inf:
            columns.append(column)
    return having(columns)


def _are_offsets(bank: Window, values: Array) -> Array:
    """Mark the means that hardly move beside their signal: they tell recordings, not classes."""
    marks = np.zeros(len(bank.features), bool)
    for column, feature in enumerate(bank.features):
        if feature.kind is Kind.MEAN:
            deviation = WindowFeature(Kind.DEVIATION, feature.channel)
            logarithms = values[:, bank.features.index(deviation)]
            marks[column] = values[:, column].std() < DRIFT * 2 ** (np.median(logarithms) / 256)
    return marks


def _features(zones: list[int], length: float) -> tuple[WindowFeature, ...]:
    n_channels = len(zones)

    def details(kind: Kind, channel: int) -> Sequence[int]:
        if kind is Kind.MEAN:
            return [zones[channel]]
        if kind is Kind.CORRELATION:
            return range(channel + 1, n_channels if n_channels <= PAIRED_CHANNELS else 0)
        if kind is Kind.PART:
            return range(PARTS if length >= PARTS else 0)
        if kind is Kind.BAND:
            return [place for place, (_, block) in enumerate(BANDS) if block <= length]
        return [0]

    kinds = [kind for kind in Kind if kind is not Kind.FILTER]
    pairs = ((kind, channel) for kind in kinds for channel in range(n_channels))
    return tuple(WindowFeature(*pair, detail) for pair in pairs for detail in details(*pair))


def _named(bank: Window, names: str | Sequence[str]) -> Window:
    """Keep the features that a kind, a channel and a kind, or a full name stands for."""
    wanted = {name_key(name) for name in ([names] if isinstance(names, str) else names)}
    in_cycles = replace(bank, rate=None).feature_names
    spellings = [
        set(map(name_key, (f.kind, f"{bank.channels[f.channel].name} {f.kind}", *names)))
        for f, *names in zip(bank.features, bank.feature_names, in_cycles, strict=True)
    ]
    if (unknown := wanted.difference(*spellings)) or not wanted:
        raise ValueError(
            f"These windows have no feature {quoted(sorted(unknown))}. Name kinds "
            f"({', '.join(dict.fromkeys(f.kind for f in bank.features))}), or single features "
            f"such as {bank.feature_names[0]!r} and {bank.feature_names[-1]!r}."
        )
    pairs = zip(bank.features, spellings, strict=True)
    return replace(bank, features=tuple(feature for feature, own in pairs if own & wanted))
