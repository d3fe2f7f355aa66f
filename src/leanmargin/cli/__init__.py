"""The `leanmargin` command."""

import io
import signal
import sys

import typer

from leanmargin.cli.demo import demo
from leanmargin.cli.evaluate import evaluate
from leanmargin.cli.export import export
from leanmargin.cli.forecast import forecast
from leanmargin.cli.messages import explaining_errors
from leanmargin.cli.predict import predict
from leanmargin.cli.simulate import simulate
from leanmargin.cli.train import train

app = typer.Typer(
    help="The Minimal Complexity Machine: an SVM's accuracy in a handful of vectors.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(explaining_errors(demo))
app.command()(explaining_errors(train))
app.command()(explaining_errors(predict))
app.command()(explaining_errors(evaluate))
app.command()(explaining_errors(export))
app.command()(explaining_errors(forecast))
app.command()(explaining_errors(simulate))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Stopping as Ctrl-C does removes a half-written file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app()
