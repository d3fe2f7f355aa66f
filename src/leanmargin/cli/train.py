"""leanmargin train"""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from leanmargin._evaluation.dataset import read_dataset
from leanmargin._evaluation.long_fit import spool_for
from leanmargin._evaluation.operating_point import Goal, Metric
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import Kind, Roles
from leanmargin._evaluation.training import train_model
from leanmargin.cli import options
from leanmargin.cli.budget import Budget
from leanmargin.cli.messages import say_json, warn, warnings_shown
from leanmargin.cli.model_options import ModelOptions
from leanmargin.cli.outcome import as_dictionary, print_outcome
from leanmargin.cli.recheck import write_recheck
from leanmargin.storage._document import write
from leanmargin.tables._reading import open_table


def _column(text: str, *flags: str) -> Any:
    panel = "Columns (by name, or by position: 1 is the first, -1 the last)"
    return typer.Option(*flags, metavar="COLUMN", help=text, rich_help_panel=panel)


def _point(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Operating point, for two classes", **settings)


def _flash(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="A budget of flash, for export to C", **settings)


def train(
    table: options.TablePath,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="The model file to write."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a one-page report.")
    ] = None,
    recheck: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="With --membership, list rows, most doubtful first."),
    ] = None,
    as_json: options.AsJson = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this running Dask cluster.")
    ] = None,
    max_time: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="End the whole command by then, with the best so far."
        ),
    ] = None,
    task: Annotated[
        Kind, typer.Option(help="What the target is; anomaly needs none.")
    ] = Kind.CLASSIFICATION,
    target: Annotated[
        str | None, _column("What to predict; for multilabel, a,b or FIRST..LAST or 'label_*'.")
    ] = None,
    drop: Annotated[list[str] | None, _column("Ignore it. Repeat, or list with commas.")] = None,
    categorical: Annotated[list[str] | None, _column("Its numbers are codes. Repeatable.")] = None,
    identifier: Annotated[str | None, _column("Names each row in every output.", "--id")] = None,
    weight: Annotated[str | None, _column("How much each row counts.")] = None,
    group: Annotated[str | None, _column("Rows that share it are never split up.")] = None,
    order_by: Annotated[str | None, _column("Time: test on later rows than trained on.")] = None,
    normal: options.Normal = None,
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
    *,
    settings: ModelOptions,
    reading: options.Reading,
) -> None:
    """Train a model on a table, and say how well it does on rows that it has not seen."""
    if max_time is not None and not max_time > 0:
        raise ValueError("--max-time must be a number of seconds above 0.")
    deadline = time.monotonic() + (max_time or math.inf)
    options.check_outputs([output, report, recheck], [table])
    if task is not Kind.CLASSIFICATION and (positive or metric or sensitivity):
        raise ValueError(
            f"--positive, --metric and --sensitivity are not for {task}. Leave them out."
        )
    if recheck and (settings.membership or "none").lower() == "none":
        raise ValueError("--recheck ranks the rows by their memberships. Add --membership auto.")
    if task is Kind.ANOMALY and weight:
        raise ValueError("--weight is not for anomaly. Leave it out.")
    if normal and not (task is Kind.ANOMALY and target):
        raise ValueError("--normal names a label of --target, for --task anomaly. Leave it out.")
    if settings.least_squares and max_bytes:
        raise ValueError("--least-squares classifies, with no budget. Leave it out.")
    goal = _goal(metric, sensitivity)
    if precision and not max_bytes:
        raise ValueError("--precision plans a budget. Add --max-bytes, or give it to `export`.")
    budget = Budget(max_bytes, precision and precision.value) if max_bytes else None
    estimator = settings.estimator(task)
    selector = settings.selector(task, estimator)
    roles = Roles(
        target,
        drop or (),
        categorical or (),
        weight,
        identifier,
        group,
        order_by,
        keep_case,
        task,
        normal=normal,
    )
    in_memory = {
        f"--task {task}": task in (Kind.MULTILABEL, Kind.ANOMALY),
        "--recheck": recheck,
        "--max-bytes": max_bytes,
        "--least-squares": settings.least_squares,
    }
    with spool_for(estimator, " and ".join(filter(in_memory.get, in_memory)), scheduler) as spool:
        with open_table(table, reading.hints()) as opened:
            data = replace(read_dataset(opened, roles, spool), selector=selector)
        trained = train_model(
            data, Request(estimator, settings.seed, budget, positive, goal, deadline)
        )
    if trained.holds_records:
        warn(
            "The model's vectors are training rows, so the model file and the report hold real "
            "records. Share them only as you would the table."
        )
    if output:
        write(trained.document, output)
    if recheck:
        write_recheck(data, trained.estimator.membership_, recheck)
    if report:
        from leanmargin._evaluation.report import write_report  # Matplotlib is slow to import

        name = "standard input" if str(table) == "-" else table.name
        write_report(trained, name, warnings_shown, report)
    if as_json:
        say_json(as_dictionary(trained))
    else:
        print_outcome(trained, output, {"Report": report, "Rows to re-check": recheck})


def _goal(metric: Metric | None, sensitivity: float | None) -> Goal | None:
    if sensitivity is None:
        return Goal(metric) if metric else None
    if metric:
        raise ValueError("--metric and --sensitivity each set the threshold. Give only one.")
    if not 0 < sensitivity <= 1:
        raise ValueError("--sensitivity is a share above 0 and up to 1, such as 0.9.")
    return Goal(sensitivity=sensitivity)
