"""What `train` says when it is done, in words or as JSON."""

from pathlib import Path
from typing import Any

from leanmargin._data.cells import quoted
from leanmargin._data.notices import counted
from leanmargin.cli.evaluation.other_tasks import figure_table, figures_json
from leanmargin.cli.evaluation.wording import score_table, scores_json, verdict
from leanmargin.cli.messages import say, say_table, warnings_shown
from leanmargin.cli.training import Compared, Trained

MOST_NAMED = 40


def print_outcome(
    trained: Trained | Compared, output: Path | None, files: dict[str, Path | None]
) -> None:
    say(trained.describe_data())
    if trained.data.selector:
        say(f"Selected: {quoted(trained.data.features.columns, MOST_NAMED)}.")
    if isinstance(trained, Trained):
        validation = trained.validation
        header, *rows = score_table(validation.scores, validation.linear_scores)
        say(f"Scores are from {validation.method}.")
        if trained.positive is not None:
            say(trained.describe_operating_point())
    else:
        found = trained.comparison
        header, *rows = figure_table(
            found.scores, linear=found.linear_scores, constant=found.constant_scores
        )
        say(f"Scores are from {found.method}.")
    say()
    say_table(header, rows)
    say()
    if isinstance(trained, Trained):
        say(verdict(trained.validation.scores))
    say(f"Model: {trained.describe_model()}, fitted on all rows in {trained.fit_seconds:.2f} s.")
    if export := trained.document.table.get("export"):
        say(
            f"As C in {export['precision']}: {counted(export['features'], 'feature')}, at most "
            f"{export['flash_bytes']:,} of the {export['max_bytes']:,} bytes of flash allowed."
        )
    say(f"Saved to {output}." if output else "Not saved: to keep it, add -o MODEL.")
    for title, path in files.items():
        if path:
            say(f"{title}: {path}")


def _scores(trained: Trained | Compared) -> dict[str, Any]:
    if isinstance(trained, Compared):
        found = trained.comparison
        return {
            "validation": found.method,
            "scores": figures_json(found.scores),
            "linear_scores": figures_json(found.linear_scores),
            "constant_scores": figures_json(found.constant_scores),
        }
    validation = trained.validation
    return {
        "classes": trained.estimator.classes_.tolist(),
        "positive": trained.positive,
        "threshold": validation.threshold,
        "validation": validation.method,
        "scores": scores_json(validation.scores),
        "linear_scores": scores_json(validation.linear_scores),
    }


def as_dictionary(trained: Trained | Compared) -> dict[str, Any]:
    return {
        "rows": trained.data.n_rows,
        "target": trained.data.roles.label_columns or trained.data.roles.target,
        "columns": {column.name: column.kind for column in trained.encoder.columns_},
        **_scores(trained),
        "vectors": trained.estimator.n_vectors_,
        "vectors_are_training_rows": trained.holds_records,
        "bytes": trained.n_bytes,
        "export": trained.document.table.get("export"),
        "fit_seconds": trained.fit_seconds,
        "warnings": warnings_shown,
    }
