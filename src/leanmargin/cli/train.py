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
from leanmargin._evaluation.raw_samples import hint_at_windows
from leanmargin._evaluation.recordings import read_windows
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import Kind
from leanmargin._evaluation.training import train_model
from leanmargin.cli import options
from leanmargin.cli.column_options import ColumnOptions
from leanmargin.cli.device_options import DeviceOptions
from leanmargin.cli.messages import say_json, warn, warnings_shown
from leanmargin.cli.model_options import ModelOptions
from leanmargin.cli.outcome import as_dictionary, print_outcome
from leanmargin.cli.recheck import write_recheck
from leanmargin.cli.window_options import WindowOptions
from leanmargin.storage._document import write
from leanmargin.tables._reading import open_table

START_SECONDS, REPORT_SECONDS = 1.5, 2.0  # what --max-time sets aside for imports and for drawing


def _point(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Operating point, for two classes", **settings)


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
    positive: Annotated[
        str | None, _point("The class to detect; else yes, 1 or the rarer.")
    ] = None,
    metric: Annotated[Metric | None, _point("Choose the threshold that is best by this.")] = None,
    sensitivity: Annotated[
        float | None, _point("Choose the threshold that finds this share, such as 0.9.")
    ] = None,
    *,
    columns: ColumnOptions,
    settings: ModelOptions,
    windows: WindowOptions,
    device: DeviceOptions,
    reading: options.Reading,
) -> None:
    """Train a model on a table, and say how well it does on rows that it has not seen."""
    deadline = _deadline(max_time, has_report=bool(report))
    options.check_outputs([output, report, recheck], [table])
    roles, task, goal = columns.roles(), columns.task, _goal(metric, sensitivity)
    deployment = device.deployment()
    windowing = windows.windowing(deployment.input_scale if device.input_scale else None)
    if windowing:  # a window's features are whole numbers, whatever the scale of its samples
        deployment = replace(deployment, input_scale=(1.0,))
    estimator = settings.estimator(task)
    selector, budget = settings.selector(task, estimator), device.budget(estimator, bool(goal))

    if task is not Kind.CLASSIFICATION and (positive or goal):
        raise ValueError(
            f"--positive, --metric and --sensitivity are not for {task}. Leave them out."
        )
    if windowing and (selector or scheduler or recheck):
        raise ValueError(
            "--select, --scheduler and --recheck are not for --window. Leave them out."
        )
    if windowing and budget and hasattr(estimator, "kernel"):
        raise ValueError(
            "With --window, a budget chooses the model. Leave out --kernel and the like."
        )
    if budget and settings.least_squares:
        raise ValueError("--least-squares classifies, with no budget. Leave it out.")
    if recheck and getattr(estimator, "membership", None) is None:
        raise ValueError("--recheck ranks the rows by their memberships. Add --membership auto.")
    if table.is_dir() and not windowing:
        raise ValueError(f"{table} is a folder. For a folder of recordings, add --window.")

    request = Request(estimator, settings.seed, budget, positive, goal, deadline, deployment)
    if windowing:
        trained = train_model(read_windows(table, reading.hints(), roles, windowing), request)
    else:
        in_memory = {
            f"--task {task}": task in (Kind.MULTILABEL, Kind.ANOMALY),
            "--recheck": recheck,
            "--max-bytes": device.is_limited,
            "--least-squares": settings.least_squares,
        }
        flags = " and ".join(filter(in_memory.get, in_memory))
        with spool_for(estimator, flags, scheduler) as spool:
            with open_table(table, reading.hints()) as opened:
                data = replace(read_dataset(opened, roles, spool), selector=selector)
            if len(data.classes):
                hint_at_windows(data.features, data.labels)
            if budget and data.features.isna().any(axis=None):
                request = replace(request, budget=replace(budget, has_gaps=True))
            trained = train_model(data, request)
    if trained.holds_records:
        warn(
            "The model's vectors are training rows, so the model file and the report hold real "
            "records. Share them only as you would the table."
        )
    if output:
        write(trained.document, output)
    if recheck:
        write_recheck(trained.data, trained.estimator.membership_, recheck)
    if report:
        from leanmargin._evaluation.report import write_report  # Matplotlib is slow to import

        name = "standard input" if str(table) == "-" else table.name
        write_report(trained, name, warnings_shown, report)
    if as_json:
        say_json(as_dictionary(trained))
    else:
        print_outcome(trained, output, {"Report": report, "Rows to re-check": recheck})


def _deadline(max_time: float | None, has_report: bool) -> float:
    if max_time is None:
        return math.inf
    if not max_time > 0:
        raise ValueError("--max-time must be a number of seconds above 0.")
    return time.monotonic() + max_time - START_SECONDS - REPORT_SECONDS * has_report


def _goal(metric: Metric | None, sensitivity: float | None) -> Goal | None:
    if sensitivity is None:
        return Goal(metric) if metric else None
    if metric:
        raise ValueError("--metric and --sensitivity each set the threshold. Give only one.")
    if not 0 < sensitivity <= 1:
        raise ValueError("--sensitivity is a share above 0 and up to 1, such as 0.9.")
    return Goal(sensitivity=sensitivity)
