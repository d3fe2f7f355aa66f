"""The model file as a whole: its version, its steps, and writing and reading it."""

import json
import os
import warnings
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from leanmargin._data.files import atomic_path
from leanmargin._estimators.forecaster import MCMForecaster
from leanmargin._estimators.selector import MCMFeatureSelector
from leanmargin.storage._steps import from_record, to_record
from leanmargin.tables._encoder import TableEncoder

FORMAT = "leanmargin model"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Document:
    model: Any
    table: dict[str, Any] = field(default_factory=dict)
    """What the command line remembers of the training table, such as its target column."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that every later release can load.

    `model` is an estimator, or a Pipeline that ends in one. The steps before it may be
    StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, SimpleImputer and MCMFeatureSelector.
    Of a search, the best estimator is saved. An interrupted write leaves the earlier file intact.
    """
    write(Document(model), path)


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator or Pipeline in a model file, ready to predict. No code is run.

    Raises ValueError if the file is damaged or needs a newer release.
    """
    return read(path).model


def write(document: Document, path: str | os.PathLike[str]) -> None:
    content = to_bytes(document)
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def to_bytes(document: Document) -> bytes:
    model = getattr(document.model, "best_estimator_", document.model)
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"leanmargin {version('leanmargin')}",
        "table": document.table,
        "model": _pipeline_record(model) if isinstance(model, Pipeline) else to_record(model),
    }
    last = model[-1] if isinstance(model, Pipeline) else model
    if not hasattr(last, "predict") and not isinstance(last, MCMFeatureSelector):
        raise TypeError("There is no MCM to save. A Pipeline must end in one.")
    return json.dumps(content, allow_nan=False, separators=(",", ":")).encode() + b"\n"


def read(path: str | os.PathLike[str]) -> Document:
    remedy = "Copy it again from its source, or train the model again."
    try:
        content = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a model file, or is cut short. {remedy}") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{path} is not a model file. `save` and `leanmargin train` write them.")
    found = content.get("format_version")
    if isinstance(found, int) and found > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {found}, and this release reads up to {FORMAT_VERSION}. "
            f"Upgrade leanmargin to open it."
        )
    try:
        if found != FORMAT_VERSION:
            raise KeyError("format_version")
        record = content["model"]
        model = _pipeline(record) if record["type"] == "Pipeline" else from_record(record)
        _try_out(model)
        return Document(model, dict(content["table"]))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}. {remedy}") from error


def _pipeline_record(pipeline: Pipeline) -> dict[str, Any]:
    steps = [(name, step) for name, step in pipeline.steps if step not in (None, "passthrough")]
    return {"type": "Pipeline", "steps": [{"name": name} | to_record(s) for name, s in steps]}


def _pipeline(record: dict[str, Any]) -> Pipeline:
    pipeline = Pipeline([(str(step["name"]), from_record(step)) for step in record["steps"]])
    # A later step knows feature names only if the earlier ones handed it data frames.
    if any(hasattr(step, "feature_names_in_") for _, step in pipeline.steps[1:]):
        pipeline.set_output(transform="pandas")
    return pipeline


def _try_out(model: Any) -> None:
    """Predict one row, so that steps that do not fit together fail now and not in use."""
    if isinstance(model, MCMForecaster):
        model.predict(1)
        return
    first = model[0] if isinstance(model, Pipeline) else model
    first = getattr(first, "estimator_", first)
    row: Any = np.zeros((1, first.n_features_in_))
    if isinstance(first, TableEncoder):
        row = pd.DataFrame(row * np.nan, columns=first.feature_names_in_)
    with warnings.catch_warnings(action="ignore"):
        for method in ("transform", "predict", "predict_proba"):
            if hasattr(model, method):
                getattr(model, method)(row)
