"""The options of `train` that say what the table's columns are."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from leanmargin._evaluation.roles import Kind, Roles
from leanmargin.cli import options


def _column(text: str, *flags: str) -> Any:
    panel = "Columns (by name, or by position: 1 is the first, -1 the last)"
    return typer.Option(*flags, metavar="COLUMN", help=text, rich_help_panel=panel)


@dataclass(frozen=True)
class ColumnOptions:
    task: Annotated[Kind, typer.Option(help="What the target is; anomaly needs none.")] = (
        Kind.CLASSIFICATION
    )
    target: Annotated[
        str | None, _column("What to predict; for multilabel, a,b or FIRST..LAST or 'label_*'.")
    ] = None
    drop: Annotated[list[str] | None, _column("Ignore it. Repeat, or list with commas.")] = None
    categorical: Annotated[list[str] | None, _column("Its numbers are codes. Repeatable.")] = None
    identifier: Annotated[str | None, _column("Names each row in every output.", "--id")] = None
    weight: Annotated[str | None, _column("How much each row counts.")] = None
    group: Annotated[str | None, _column("Rows that share it are never split up.")] = None
    order_by: Annotated[str | None, _column("Time: test on later rows than trained on.")] = None
    normal: options.Normal = None
    not_missing: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD", help="A word such as NA that is a value here. Repeatable."),
    ] = None
    keep_case: Annotated[
        bool, typer.Option("--keep-case", help="Take 'Aa' and 'aa' as different categories.")
    ] = False

    def roles(self) -> Roles:
        if self.task is Kind.ANOMALY and self.weight:
            raise ValueError("--weight is not for anomaly. Leave it out.")
        if self.task is not Kind.ANOMALY and self.normal:
            raise ValueError("--normal is for --task anomaly. Leave it out.")
        return Roles(**{name: value for name, value in vars(self).items() if value is not None})
