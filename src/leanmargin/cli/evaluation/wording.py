"""Scores in words, tables and JSON, the same for the terminal and the report."""

from dataclasses import asdict
from typing import Any

from leanmargin.cli.evaluation.scores import Scores

TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
}


def verdict(scores: Scores) -> str:
    if scores.chance == 1:
        return "The tested rows are all of one class, so they cannot show how good the model is."
    balanced = scores.estimates["balanced_accuracy"].value
    evidence = f"Its balanced accuracy is {balanced:.1%}, and any guess gets {scores.chance:.1%}"
    if scores.beats_guessing:
        return f"The model is better than guessing. {evidence}."
    luck = ": on so few rows, that gap could be luck" if balanced > scores.chance else ""
    remedy = (
        "Its probabilities do rank the rows, so train with --metric balanced-accuracy."
        if scores.ranks_well
        else "Do not rely on it."
    )
    return f"On this evidence the model is no better than guessing. {evidence}{luck}. {remedy}"


def score_table(scores: Scores, linear: Scores | None = None) -> list[list[str]]:
    """Return a header, then a row for each score."""
    models = [scores] if linear is None else [scores, linear]
    guess = {"accuracy": scores.majority_rate, "balanced_accuracy": scores.chance}
    rows = [
        ["", "MCM (95% interval)", *["Logistic regression"] * (len(models) - 1), "Majority class"]
    ]
    for name, title in TITLES.items():
        if name in scores.estimates:
            cells = [str(model.estimates.get(name, "")) for model in models]
            rows.append([title, *cells, f"{guess[name]:.1%}" if name in guess else ""])
    if scores.auc is not None:
        rows.append(["Area under ROC", *(f"{model.auc:.3f}" for model in models), "0.500"])
    return rows


def scores_json(scores: Scores) -> dict[str, Any]:
    return {
        **{name: asdict(estimate) for name, estimate in scores.estimates.items()},
        "auc": scores.auc,
        "majority_rate": scores.majority_rate,
        "better_than_guessing": scores.beats_guessing,
        "confusion": scores.confusion.tolist(),
    }
