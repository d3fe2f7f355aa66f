"""leanmargin train"""

import math
import time
from dataclasses import replace
from pathlib import Path

from leanmargin._data.notices import each_note_once
from leanmargin._evaluation.applying import open_input, stream_of
from leanmargin._evaluation.choices import Metric, Windowing
from leanmargin._evaluation.dataset import read_dataset
from leanmargin._evaluation.held_out import Evaluated, evaluate_model
from leanmargin._evaluation.long_fit import cluster_at, spool_for
from leanmargin._evaluation.operating_point import Goal
from leanmargin._evaluation.raw_samples import hint_at_windows
from leanmargin._evaluation.recordings import read_windows
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import Roles, TaskKind
from leanmargin._evaluation.training import Trained, train_model
from leanmargin.cli import events, train_settings
from leanmargin.cli.messages import say_json, warn, warnings_shown
from leanmargin.cli.options import check_outputs
from leanmargin.cli.options.train import TrainOptions
from leanmargin.cli.outcome import as_dictionary, print_outcome
from leanmargin.cli.recheck import write_recheck
from leanmargin.storage._document import write
from leanmargin.streams._cutting import WHOLE
from leanmargin.streams._reader import (
    holds_whole_takes,
    open_recordings,
    testing_part,
    training_part,
)
from leanmargin.tables._reading import Hints

START_SECONDS, REPORT_SECONDS = 1.5, 2.0  # what --max-time sets aside for imports and for drawing


@each_note_once()  # a folder with a test part is opened twice
def run(options: TrainOptions) -> None:
    table, output, report, recheck = options.table, options.output, options.report, options.recheck
    settings, device, hints = options.settings, options.device, options.reading.hints()
    deadline = _deadline(options.max_time, has_report=bool(report))
    check_outputs([output, report, recheck], [table])
    roles, task = train_settings.roles_of(options.columns), options.columns.task
    goal = _goal(options.metric, options.sensitivity)
    on_device = train_settings.device_parameters(device, has_threshold=bool(goal))
    windowing = options.windows.windowing(on_device["input_scale"])
    if not windowing and task is TaskKind.CLASSIFICATION and holds_whole_takes(table):
        windowing = Windowing(WHOLE, input_scale=on_device["input_scale"])
    if windowing:  # the scale is then that of the samples
        on_device["input_scale"] = None
    estimator = train_settings.estimator_of(settings, task).set_params(**on_device)
    clock = train_settings.clock_of(device, is_stream=bool(windowing))
    train_settings.make_adaptable(estimator, device.adaptable)
    selector = train_settings.selector_of(settings, task, estimator)

    request = Request(estimator, settings.seed, options.positive, goal, deadline, clock)
    if windowing and options.windows.events:
        events.train(options, roles, windowing, request)
        return

    if task is not TaskKind.CLASSIFICATION and (options.positive or goal):
        raise ValueError(
            f"--positive, --metric and --sensitivity are not for {task}. Leave them out."
        )
    if windowing and (selector or recheck):
        raise ValueError("--select and --recheck are not for --window. Leave them out.")
    if windowing and device.is_limited and hasattr(estimator, "kernel"):
        raise ValueError(
            "With --window, a budget chooses the model. Leave out --kernel and the like."
        )
    if recheck and getattr(estimator, "membership", None) is None:
        raise ValueError("--recheck ranks the rows by their memberships. Add --membership auto.")

    if windowing:
        with cluster_at(options.scheduler):
            windows = read_windows(table, hints, roles, windowing)
            trained, has_test_part = train_model(windows, request), windows.has_test_part
    else:
        is_whole = task in (TaskKind.MULTILABEL, TaskKind.ANOMALY) or bool(recheck)
        is_whole = is_whole or device.is_limited or settings.least_squares
        with (
            cluster_at(options.scheduler) as cluster,
            spool_for(estimator, is_whole, cluster) as spool,
        ):
            with open_recordings(table, hints, are_samples=False) as opened:
                data = replace(read_dataset(training_part(opened), roles, spool), selector=selector)
                has_test_part = training_part(opened) is not opened
            if len(data.classes):
                hint_at_windows(data.features, data.labels)
            trained = train_model(data, request)
    for overrun in trained.device.overruns if trained.device else ():
        warn(overrun)
    if trained.holds_records:
        warn(
            "The model's vectors are training rows, so the model file and the report hold real "
            "records. Share them only as you would the table."
        )
    if output:
        write(trained.document, output)
    tested = _test(trained, table, hints) if has_test_part else None
    if recheck:
        write_recheck(trained.data, trained.estimator.membership_, recheck)
    if report:
        from leanmargin._evaluation.report import write_report  # Matplotlib is slow to import

        name = "standard input" if str(table) == "-" else table.name
        write_report(trained, name, warnings_shown, report)
    if options.as_json:
        say_json(as_dictionary(trained, tested))
    else:
        print_outcome(trained, output, {"Report": report, "Rows to re-check": recheck}, tested)


def _test(trained: Trained, path: Path, hints: Hints) -> Evaluated | None:
    """Score the model on an export's own test part."""
    document = trained.document
    hints = replace(hints, remembered=trained.data.reading)
    try:
        with open_input(document, path, hints) as opened:
            table = testing_part(opened)
            assert table is not None
            return evaluate_model(document, table, Roles(), stream_of(document, table))
    except ValueError as error:
        warn(f"The test part was not trained on, but cannot be scored. {error}")
        return None


def _deadline(max_time: float | None, has_report: bool) -> float:
    if max_time is None:
        return math.inf
    if not max_time > 0:
        raise ValueError("--max-time must be a number of seconds above 0.")
    reserved = START_SECONDS + (REPORT_SECONDS if has_report else 0)
    return time.monotonic() + max_time - reserved


def _goal(metric: Metric | None, sensitivity: float | None) -> Goal | None:
    if sensitivity is None:
        return Goal(metric) if metric else None
    if metric:
        raise ValueError("--metric and --sensitivity each set the threshold. Give only one.")
    if not 0 < sensitivity <= 1:
        raise ValueError("--sensitivity is a share above 0 and up to 1, such as 0.9.")
    return Goal(sensitivity=sensitivity)
