"""leanmargin adapt"""

from dataclasses import asdict

from leanmargin._data.cells import quoted
from leanmargin._data.notices import counted
from leanmargin._estimators.pipelines import runnable
from leanmargin._evaluation.applying import open_input, read_predictor, stream_of
from leanmargin._evaluation.events.held_out import takes_for
from leanmargin._evaluation.examples import Change, adapt_to_table, adapt_to_takes
from leanmargin.cli.messages import say, say_json, say_table, warn, warnings_shown
from leanmargin.cli.options import check_outputs
from leanmargin.cli.options.commands import AdaptOptions
from leanmargin.storage._document import write


def run(options: AdaptOptions) -> None:
    check_outputs([options.output], [options.model, options.table])
    document = read_predictor(options.model)
    with open_input(document, options.table, options.reading.hints(document.table)) as opened:
        stream = stream_of(document, opened, **vars(options.samples))
        target, noun = options.target, "window" if stream else "row"
        if stream and runnable(document.model).events:
            takes, noun = takes_for(document, options.table, stream, target), "event"
            result, changes = adapt_to_takes(document, takes)
        else:
            result, changes = adapt_to_table(document, opened, target, options.normal, stream)
    if lone := [change.label for change in changes if change.is_new and change.examples == 1]:
        warn(f"The new class {quoted(lone)} has only one example. Check it for a typing error.")
    write(result, options.output)
    if options.as_json:
        say_json({"classes": [*map(asdict, changes)], "warnings": warnings_shown})
        return
    total = sum(change.examples for change in changes)
    say(f"Learned from {counted(total, noun)}.")
    say_table(["class", "examples", "right before", "right now"], map(_row, changes))
    say("Those counts flatter it. To measure the gain, run `evaluate` on other examples.")
    say(f"Model: {options.output}")


def _row(change: Change) -> list[str]:
    counts = change.examples, change.right_before, change.right_after
    return [f"{change.label}{' (new)' * change.is_new}", *(f"{count:,}" for count in counts)]
