"""The `leanmargin` command."""

import io
import sys

import typer

from leanmargin.cli.demo import demo
from leanmargin.cli.evaluate import evaluate
from leanmargin.cli.export import export
from leanmargin.cli.forecast import forecast
from leanmargin.cli.messages import explaining_errors
from leanmargin.cli.options import with_option_groups
from leanmargin.cli.predict import predict
from leanmargin.cli.record import record
from leanmargin.cli.simulate import simulate
from leanmargin.cli.stopping import stoppable
from leanmargin.cli.train import train

app = typer.Typer(
    help="The Minimal Complexity Machine: an SVM's accuracy in a handful of vectors.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, train, predict, evaluate, export, forecast, record, simulate):
    app.command()(explaining_errors(with_option_groups(command)))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with stoppable():
        app()
