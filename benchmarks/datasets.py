"""The public tables, with leaking columns dropped, and their preparation for every method."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

STARRED = (  # the eleven sets of the neurodynamical paper, in the order of its Table 1
    *("hayes_roth", "hepatitis", "ta_evaluation", "promoters", "voting", "australian"),
    *("bands", "fertility", "spect", "haberman", "planning_relax"),
)
UNSTARRED = (
    *("balance_scale", "glass", "heart_statlog", "horse_colic", "ionosphere"),
    *("mammographic_masses", "pima", "seeds", "transfusion"),
)
SMALL = (*UNSTARRED, *STARRED)
LARGE = ("banana", "magic", "adult", "shuttle", "spambase", "phoneme", "letter", "covertype_15k")
MANY = ("usps", "pendigits", "isolet", "dna", "gas_drift", "fashion_mnist", "mnist")
TABLES = ("adult", "magic", "spambase", "phoneme")
THRICE = (*TABLES, "banana")
PIXELS = ("usps", "fashion_mnist", "mnist")
DEVELOPMENT = (*UNSTARRED, "banana", "phoneme", "letter", "adult", "usps", "pendigits", "dna")
"""Defaults were chosen on these sets. The others are run only to report."""

LEAKS = {
    "bands": ["timestamp", "cylinder_number", "customer", "job_number"],
    "horse_colic": ["outcome", "surgery"],
    "gas_drift": ["batch"],
    "mammographic_masses": ["bi_rads"],
}


class Split(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def find(folder: Path, name: str) -> Path:
    # anomaly/ reuses the names of sets that it was made from.
    for path in sorted(Path(folder).glob(f"*/{name}.csv*"), key=lambda p: "anomaly" in p.parts):
        return path
    raise SystemExit(f"No {name}.csv under {folder}. docs/benchmarks.md gives the folder's layout.")


def load(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the raw features, and the classes numbered from zero."""
    table = pd.read_csv(find(folder, name)).drop(columns=LEAKS.get(name, []))
    return table.drop(columns="target"), np.unique(table["target"], return_inverse=True)[1]


def preparation():
    """Numbers are imputed and standardised; text becomes indicator columns."""
    return make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )


def prepared(table: pd.DataFrame, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Split:
    """Fit the preparation on the training rows alone."""
    steps = preparation().fit(table.iloc[train])
    X = np.ascontiguousarray(steps.transform(table))
    return Split(X[train], y[train], X[test], y[test])


def folds(folder: Path, name: str, seed: int = 0) -> Iterator[Split]:
    """Five stratified, shuffled folds."""
    table, y = load(folder, name)
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(table, y):
        yield prepared(table, y, train, test)


class Division(NamedTuple):
    """One split of a table: raw, for the methods that take it so, and prepared for the rest."""

    raw: Split
    pixels: bool

    def prepared(self) -> Split:
        """Pixels share one scale, which suits SVC better than a scale for each."""
        train, y_train, test, y_test = self.raw
        if self.pixels:
            mean, scale = train.mean(), np.sqrt(train.var(ddof=0).mean())
            X, X_test = (((table - mean) / scale).to_numpy() for table in (train, test))
        else:
            X, X_test = map(preparation().fit(train).transform, (train, test))
        return Split(np.ascontiguousarray(X), y_train, np.ascontiguousarray(X_test), y_test)


@lru_cache(maxsize=1)
def divisions(folder: Path, name: str) -> list[Division]:
    """Small sets get five folds, a set with a customary split that one, and others 70/30."""
    table, y = load(folder, name)
    rows = np.arange(len(y))
    if "split" in table:
        first = (table.pop("split") == "train").to_numpy()
        pairs = [(rows[first], rows[~first])]
    elif name in SMALL:
        pairs = list(StratifiedKFold(5, shuffle=True, random_state=0).split(rows, y))
    else:
        seeds = range(3 if name in THRICE else 1)
        pairs = [train_test_split(rows, test_size=0.3, stratify=y, random_state=s) for s in seeds]
    splits = [Split(table.iloc[a], y[a], table.iloc[b], y[b]) for a, b in pairs]
    return [Division(split, name in PIXELS) for split in splits]


def holdout(folder: Path, name: str, seed: int = 0) -> Split:
    """One stratified 70/30 split."""
    table, y = load(folder, name)
    train, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed)
    return prepared(table, y, train, test)
