"""leanmargin train --events, and how any command prints the scores of events."""

from dataclasses import replace
from pathlib import Path

from leanmargin._estimators.auto import AutoMCMClassifier
from leanmargin._evaluation.applying import open_input, stream_of
from leanmargin._evaluation.choices import Windowing
from leanmargin._evaluation.events.held_out import evaluate_events, takes_for
from leanmargin._evaluation.events.scores import EventScores
from leanmargin._evaluation.events.training import TrainedEvents, train_events
from leanmargin._evaluation.long_fit import cluster_at
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import Roles, TaskKind
from leanmargin.cli.messages import say, say_json, say_table, warn, warnings_shown
from leanmargin.cli.options.train import TrainOptions
from leanmargin.storage._document import write
from leanmargin.streams._cutting import WHOLE
from leanmargin.streams._reader import testing_part
from leanmargin.tables._reading import Hints

MOST_CONFUSED = 12  # classes that fit across a terminal


def train(options: TrainOptions, roles: Roles, windowing: Windowing, request: Request) -> None:
    _refuse_others(options, roles, windowing, request)
    hints, output = options.reading.hints(), options.output
    with cluster_at(options.scheduler):
        false_events = options.windows.false_events
        trained = train_events(options.table, hints, roles, windowing, request, false_events)
    for overrun in trained.device.overruns if trained.device else ():
        warn(overrun)
    if output:
        write(trained.document, output)
    tested = _test(trained, options.table, hints) if trained.has_test_part else None
    if options.report:
        from leanmargin._evaluation.report import write_event_report  # Matplotlib is slow to import

        write_event_report(trained, options.table.name, warnings_shown, options.report)
    if options.as_json:
        test = {"test": tested.as_json()} if tested else {}
        say_json(trained.as_json() | test | {"warnings": warnings_shown})
        return
    header, *rows = trained.takes_table()
    say_table(header, rows)
    say("\n".join(["", *trained.describe(), f"Scores are from {trained.method}."]))
    print_scores(trained.scores)
    if tested:
        say("\nOn the test part, which was not trained on:")
        print_scores(tested)
    say(f"Model file: {trained.describe_model()}")
    say(f"Saved to {output}." if output else "Not saved: to keep it, add -o MODEL.")
    if options.report:
        say(f"Report: {options.report}")


def print_scores(scores: EventScores) -> None:
    tables = [scores.table()]
    if len(scores.classes) <= MOST_CONFUSED:
        tables.append(scores.confusion_table())
    for header, *rows in tables:
        say()
        say_table(header, rows)
    say(f"\n{scores.summary()}")


def _refuse_others(
    options: TrainOptions, roles: Roles, windowing: Windowing, request: Request
) -> None:
    given = {
        f"--task {roles.task}": roles.task is not TaskKind.CLASSIFICATION,
        "--kernel and the like": type(request.estimator) is not AutoMCMClassifier,
        "--window recording": windowing.window == WHOLE,
        "--smooth": options.windows.smooth is not None,
        "--select": options.settings.select,
        "--recheck": options.recheck,
        "--weight": roles.weight,
        "--id, --order-by and --categorical": roles.identifier
        or roles.order_by
        or roles.categorical,
        "--positive, --metric and --sensitivity": options.positive or request.goal,
    }
    if others := [name for name, is_given in given.items() if is_given]:
        raise ValueError(f"--events chooses its own model and thresholds. Leave out {others[0]}.")


def _test(trained: TrainedEvents, path: Path, hints: Hints) -> EventScores | None:
    """Score the model on an export's own test part."""
    document = trained.document
    hints = replace(hints, remembered=document.table.get("reading", {}))
    try:
        with open_input(document, path, hints) as opened:
            table = testing_part(opened)
            assert table is not None
            stream = stream_of(document, table)
            assert stream is not None
            return evaluate_events(document, takes_for(document, path, stream, None))
    except ValueError as error:
        warn(f"The test part was not trained on, but cannot be scored. {error}")
        return None
