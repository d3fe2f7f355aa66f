"""leanmargin train"""

from pathlib import Path
from typing import Annotated, Any

import typer

from leanmargin import MCMClassifier
from leanmargin.cli import options
from leanmargin.cli.budget import Budget
from leanmargin.cli.dataset import Roles, read_dataset
from leanmargin.cli.evaluation.operating_point import Goal, Metric
from leanmargin.cli.evaluation.wording import score_table, scores_json, verdict
from leanmargin.cli.messages import counted, say, say_json, say_table, warn, warnings_shown
from leanmargin.cli.reading import open_table
from leanmargin.cli.training import Trained, train_model
from leanmargin.estimators.inputs import check_parameters
from leanmargin.storage.document import write


def _column(text: str, *flags: str) -> Any:
    panel = "Columns (by name, or by position: 1 is the first, -1 the last)"
    return typer.Option(*flags, metavar="COLUMN", help=text, rich_help_panel=panel)


def _point(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Operating point, for two classes", **settings)


def _flash(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="A budget of flash, for export to C", **settings)


def _setting(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Model (as in MCMClassifier)")


def train(
    table: options.TablePath,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="The model file to write."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a one-page report.")
    ] = None,
    as_json: options.AsJson = False,
    target: Annotated[str | None, _column("The labels to predict.")] = None,
    drop: Annotated[list[str] | None, _column("Ignore it. Repeat, or list with commas.")] = None,
    categorical: Annotated[list[str] | None, _column("Its numbers are codes. Repeatable.")] = None,
    identifier: Annotated[str | None, _column("Names each row in every output.", "--id")] = None,
    weight: Annotated[str | None, _column("How much each row counts.")] = None,
    group: Annotated[str | None, _column("Rows that share it are never split up.")] = None,
    order_by: Annotated[str | None, _column("Time: test on later rows than trained on.")] = None,
    keep_case: Annotated[
        bool, typer.Option("--keep-case", help="Take 'Aa' and 'aa' as different categories.")
    ] = False,
    positive: Annotated[
        str | None, _point("The class to detect; else yes, 1 or the rarer.")
    ] = None,
    metric: Annotated[Metric | None, _point("Choose the threshold that is best by this.")] = None,
    sensitivity: Annotated[
        float | None, _point("Choose the threshold that finds this share, such as 0.9.")
    ] = None,
    max_bytes: Annotated[
        int | None, _flash("Find the best model whose code and constants fit in this.", min=1)
    ] = None,
    precision: Annotated[
        options.Precision | None, _flash("Plan for this; fixed suits chips without floats.")
    ] = None,
    kernel: Annotated[str | None, _setting("rbf (default), linear, poly or laplacian.")] = None,
    n_vectors: Annotated[
        str | None, _setting("The most vectors, auto (default), or none for the papers' form.")
    ] = None,
    cost: Annotated[float | None, _setting("Cost of errors; inf is the hard margin.", "-C")] = None,
    alpha: Annotated[str | None, _setting("The L1 weight, or auto (default).")] = None,
    gamma: Annotated[str | None, _setting("A width, scale or learn (default).")] = None,
    degree: Annotated[int | None, _setting("Of the poly kernel.")] = None,
    coef0: Annotated[float | None, _setting("Of the poly kernel.")] = None,
    membership: Annotated[str | None, _setting("Fuzzy memberships, such as center.")] = None,
    class_weight: Annotated[str | None, _setting("balanced: every class counts alike.")] = None,
    solver: Annotated[str | None, _setting("auto (default), ipm, highs or dynamics.")] = None,
    tol: Annotated[float | None, _setting("The relative gap to reach.")] = None,
    max_iter: Annotated[int | None, _setting("The most steps in a run of the solver.")] = None,
    seed: Annotated[int, _setting("Seeds the splits and the fit.")] = 0,
    verbose: Annotated[bool, _setting("Show the solver's progress.", "--verbose")] = False,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    sheet: options.Sheet = None,
) -> None:
    """Train a model on a table, and say how well it does on rows that it has not seen."""
    options.check_outputs([output, report], [table])
    goal = _goal(metric, sensitivity)
    if precision and not max_bytes:
        raise ValueError("--precision plans a budget. Add --max-bytes, or give it to `export`.")
    budget = Budget(max_bytes, precision and precision.value) if max_bytes else None
    classifier = _classifier(
        kernel=kernel,
        n_vectors=n_vectors,
        C=cost,
        alpha=alpha,
        gamma=gamma,
        degree=degree,
        coef0=coef0,
        membership=membership,
        class_weight=class_weight,
        solver=solver,
        tol=tol,
        max_iter=max_iter,
        random_state=seed,
        verbose=verbose,
    )
    roles = Roles(
        target, drop or (), categorical or (), weight, identifier, group, order_by, keep_case
    )
    hints = options.hints_from(separator, encoding, header_row, decimal, dates, sheet)
    with open_table(table, hints) as opened:
        data = read_dataset(opened, roles)

    trained = train_model(data, classifier, positive, goal, seed, budget)
    if trained.holds_records:
        warn(
            "The model's vectors are training rows, so the model file and the report hold real "
            "records. Share them only as you would the table."
        )
    if output:
        write(trained.document, output)
    if report:
        from leanmargin.cli.report import write_report  # Matplotlib is slow to import

        write_report(trained, "standard input" if str(table) == "-" else table.name, report)
    if as_json:
        say_json(_as_json(trained))
    else:
        _print(trained, output, report)


def _goal(metric: Metric | None, sensitivity: float | None) -> Goal | None:
    if sensitivity is None:
        return Goal(metric) if metric else None
    if metric:
        raise ValueError("--metric and --sensitivity each set the threshold. Give only one.")
    if not 0 < sensitivity <= 1:
        raise ValueError("--sensitivity is a share above 0 and up to 1, such as 0.9.")
    return Goal(sensitivity=sensitivity)


def _classifier(**settings: Any) -> MCMClassifier:
    """Leave what was not given to the estimator's own defaults."""
    given = {name: _setting_value(value) for name, value in settings.items() if value is not None}
    if given.get("kernel") == "precomputed":
        raise ValueError("A table holds rows, not a precomputed kernel. Choose another --kernel.")
    if given["random_state"] not in range(2**31):
        raise ValueError("--seed must be a whole number from 0 to 2147483647.")
    classifier = MCMClassifier(**given)
    check_parameters(classifier.get_params())
    return classifier


def _setting_value(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return int(value) if value.isdecimal() else float(value)
    except ValueError:
        return None if value.lower() == "none" else value.lower()


def _print(trained: Trained, output: Path | None, report: Path | None) -> None:
    validation = trained.validation
    header, *rows = score_table(validation.scores, validation.linear_scores)
    say(trained.describe_data())
    say(f"Scores are from {validation.method}.")
    if trained.positive is not None:
        say(trained.describe_operating_point())
    say()
    say_table(header, rows)
    say()
    say(verdict(validation.scores))
    say(f"Model: {trained.describe_model()}, fitted on all rows in {trained.fit_seconds:.2f} s.")
    if export := trained.document.table.get("export"):
        say(
            f"As C in {export['precision']}: {counted(export['features'], 'feature')}, at most "
            f"{export['flash_bytes']:,} of the {export['max_bytes']:,} bytes of flash allowed."
        )
    say(f"Saved to {output}." if output else "Not saved: to keep it, add -o MODEL.")
    if report:
        say(f"Report: {report}")


def _as_json(trained: Trained) -> dict[str, Any]:
    validation = trained.validation
    return {
        "rows": len(trained.data.labels),
        "target": trained.data.roles.target,
        "classes": trained.classifier.classes_.tolist(),
        "columns": {column.name: column.kind for column in trained.encoder.columns_},
        "positive": trained.positive,
        "threshold": validation.threshold,
        "validation": validation.method,
        "scores": scores_json(validation.scores),
        "linear_scores": scores_json(validation.linear_scores),
        "vectors": trained.classifier.n_vectors_,
        "vectors_are_training_rows": trained.holds_records,
        "bytes": trained.n_bytes,
        "export": trained.document.table.get("export"),
        "fit_seconds": trained.fit_seconds,
        "warnings": warnings_shown,
    }
