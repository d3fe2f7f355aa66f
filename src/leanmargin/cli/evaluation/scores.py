"""Scores of held-out predictions, with intervals, and whether they beat guessing."""

from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
from sklearn.metrics import roc_auc_score

from leanmargin._data.arrays import Array

DRAWS = 1_000
MANY_ROWS = 50_000
RISK_OF_FALSE_PRAISE = 0.005
"""Folds share training rows, so scores vary more than resampling shows. This allows for it."""


@dataclass(frozen=True)
class Predictions:
    """One pass over held-out rows. Classes are indices."""

    truth: Array
    predicted: Array
    chances: Array  # rows x classes
    weights: Array
    units: Array  # rows of one unit, such as a patient, are not independent


@dataclass(frozen=True)
class Estimate:
    """A score and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class Scores:
    estimates: dict[str, Estimate]
    auc: float | None
    confusion: Array  # rows of each true class by predicted class, averaged over the rounds
    majority_rate: float
    chance: float  # the balanced accuracy of any guess
    beats_guessing: bool
    ranks_well: bool  # the probabilities order the rows better than chance, whatever the labels do


def score(rounds: list[Predictions], n_classes: int, positive: int | None) -> Scores:
    """Average over the rounds, which saw the same rows and so do not narrow the intervals."""
    rng = np.random.default_rng(0)
    totals = np.mean([_tallies(one, n_classes, one.weights) for one in rounds], axis=0)
    present = totals[0] > 0
    if not present.any():
        raise ValueError("Every row held out for testing has zero weight. Check --weight.")
    many_rows = len(rounds[0].truth) > MANY_ROWS
    n_draws = DRAWS // 5 if many_rows else DRAWS
    draws = np.array([_resampled(one, present, rng) for one in islice(cycle(rounds), n_draws)])
    values, spreads = _metrics(totals, positive), _metrics(draws.transpose(1, 0, 2), positive)
    estimates = {}
    for name, value in values.items():
        if np.isfinite(value):
            low, high = np.nanquantile(spreads[name], [0.025, 0.975])
            estimates[name] = Estimate(
                float(value), float(min(low, value)), float(max(high, value))
            )

    chance = 1 / int(present.sum())
    beats_guessing = np.quantile(spreads["balanced_accuracy"], RISK_OF_FALSE_PRAISE) > chance
    if beats_guessing and not many_rows:
        beats_guessing = values["balanced_accuracy"] > _best_by_luck(rounds, n_classes, rng)
    auc, ranks_well = _ranking(rounds, positive) if present.all() else (None, False)
    cells = np.concatenate([one.truth * n_classes + one.predicted for one in rounds])
    return Scores(
        estimates,
        auc,
        confusion=np.bincount(cells, minlength=n_classes**2).reshape(n_classes, -1) / len(rounds),
        majority_rate=float(totals[0].max() / totals[0].sum()),
        chance=chance,
        beats_guessing=bool(beats_guessing),
        ranks_well=ranks_well,
    )


def _tallies(one: Predictions, n_classes: int, weights: Array) -> Array:
    """Return the weight of each class's rows, then that of its rows that were predicted right."""
    cells = 2 * one.truth + (one.truth == one.predicted)
    wrong, right = np.bincount(cells, weights, 2 * n_classes).reshape(-1, 2).T
    return np.array([wrong + right, right])


def _resampled(one: Predictions, present: Array, rng: np.random.Generator) -> Array:
    """One draw of the Bayesian bootstrap over units, which never loses a rare class."""
    shares = rng.standard_exponential(one.units.max() + 1)[one.units]
    tallies = _tallies(one, len(present), shares * one.weights)
    # A weak prior keeps three right out of three from passing for certainty.
    unit_weight = one.weights.sum() / len(one.weights)
    wrong, right = rng.gamma(1 / len(present), unit_weight, (2, len(present))) * present
    return np.asarray(tallies + np.array([wrong + right, right]))


def _best_by_luck(rounds: list[Predictions], n_classes: int, rng: np.random.Generator) -> float:
    """Return the balanced accuracy that the same answers rarely pass when dealt out at random.

    The bootstrap alone is too kind to a model that rarely names a class and is lucky when it does.
    """
    dealt = []
    for one in islice(cycle(rounds), DRAWS):
        shuffled = replace(one, predicted=rng.permutation(one.predicted))
        dealt.append(_tallies(shuffled, n_classes, one.weights))
    accuracies = _metrics(np.transpose(dealt, (1, 0, 2)), None)["balanced_accuracy"]
    return float(np.quantile(accuracies, 1 - RISK_OF_FALSE_PRAISE))


def _metrics(tallies: Array, positive: int | None) -> dict[str, Array]:
    total, right = tallies
    with np.errstate(invalid="ignore"):
        recall = right / total
        metrics = {
            "accuracy": right.sum(axis=-1) / total.sum(axis=-1),
            "balanced_accuracy": np.nanmean(recall, axis=-1),
        }
        if positive is not None:
            hits, alarms = right[..., positive], (total - right)[..., 1 - positive]
            metrics["sensitivity"] = recall[..., positive]
            metrics["specificity"] = recall[..., 1 - positive]
            metrics["precision"] = hits / (hits + alarms)
            metrics["f1"] = 2 * hits / (hits + alarms + total[..., positive])
    return metrics


def _ranking(rounds: list[Predictions], positive: int | None) -> tuple[float | None, bool]:
    if positive is None:
        return None, False
    areas = [
        roc_auc_score(one.truth == positive, one.chances[:, positive], sample_weight=one.weights)
        for one in rounds
    ]
    first, second = (len(np.unique(rounds[0].units[rounds[0].truth == k])) for k in (0, 1))
    error_by_chance = np.sqrt((first + second + 1) / (12 * first * second))
    return float(np.mean(areas)), bool(np.mean(areas) > 0.5 + 3 * error_by_chance)
