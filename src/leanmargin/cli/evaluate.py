"""leanmargin evaluate"""

from leanmargin._data.cells import quoted
from leanmargin._data.notices import counted, note
from leanmargin._estimators.pipelines import runnable
from leanmargin._evaluation.applying import open_input, read_predictor, stream_of
from leanmargin._evaluation.events.held_out import evaluate_events, takes_for
from leanmargin._evaluation.held_out import evaluate_model
from leanmargin._evaluation.raw_samples import Stream
from leanmargin._evaluation.roles import Roles
from leanmargin.cli.events import MOST_CONFUSED, print_scores
from leanmargin.cli.messages import say, say_json, warnings_shown
from leanmargin.cli.options.commands import EvaluateOptions
from leanmargin.cli.outcome import print_findings
from leanmargin.storage._document import Document
from leanmargin.streams._reader import testing_part


def run(options: EvaluateOptions) -> None:
    document = read_predictor(options.model)
    with open_input(document, options.table, options.reading.hints(document.table)) as opened:
        if tested := testing_part(opened):
            note("Only the test part is scored. To score the rest, give its own folder or file.")
            opened = tested
        stream = stream_of(document, opened, **vars(options.samples))
        if stream and runnable(document.model).events:
            _evaluate_events(document, stream, options)
            return
        roles = Roles(
            options.target, weight=options.weight, group=options.group, normal=options.normal
        )
        found = evaluate_model(document, opened, roles, stream)
    targets, classes = found.targets, found.classes
    if options.as_json:
        result = {
            "rows": found.n_rows,
            "target": targets[0] if len(targets) == 1 else targets or None,
        }
        if classes:
            result |= {"classes": classes, "positive": found.positive}
        say_json(result | found.findings.as_json() | {"warnings": warnings_shown})
        return
    detected = "" if found.positive is None else f" The positive class is {found.positive!r}."
    against = f"scored against {quoted(targets)}.{detected}" if targets else "all taken as normal."
    say(f"{counted(found.n_rows, 'window' if stream else 'row')}, {against}")
    confusion = [["", *(f"called {label}" for label in classes)]]
    for label, counts in zip(classes, found.findings.scores.confusion, strict=True):
        confusion.append([f"truly {label}", *(f"{count:,.0f}" for count in counts)])
    print_findings(found.findings, confusion if 0 < len(classes) <= MOST_CONFUSED else [])


def _evaluate_events(document: Document, stream: Stream, options: EvaluateOptions) -> None:
    if options.weight or options.normal:
        raise ValueError("--weight and --normal are not for events. Leave them out.")
    takes = takes_for(document, options.table, stream, options.target, options.group)
    scores = evaluate_events(document, takes)
    if options.as_json:
        say_json(scores.as_json() | {"warnings": warnings_shown})
        return
    say(f"{counted(len(takes.samples), 'take')}, scored event by event.")
    print_scores(scores)
