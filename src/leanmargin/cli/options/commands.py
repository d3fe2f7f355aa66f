"""The options of every command but `train` and `simulate`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from leanmargin._device.chips import CHIPS
from leanmargin.cli.options import (
    TABLE_HELP,
    AsJson,
    ModelPath,
    Normal,
    Precision,
    ReadingOptions,
    TablePath,
)
from leanmargin.cli.options.windows import SampleOptions


class Format(StrEnum):
    C = "c"
    ARDUINO = "arduino"
    CMAKE = "cmake"
    BYTES = "bytes"
    RUNTIME = "runtime"
    ONNX = "onnx"
    FORMULA = "formula"


def _share(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter("Give a share above 0 and below 1, such as 0.9 for 90%.")
    return value


Coverage = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        callback=_share,
        help="Add the columns low and high, which hold this share of the true values.",
    ),
]


def _for_c(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="C")


def _live(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Live, in place of a table", **settings)


def _setting(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Model (as in MCMForecaster)")


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
    """Train on a real data set, beside scikit-learn's SVC."""

    context: typer.Context
    stream: Annotated[
        bool, typer.Option("--stream", help="From a simulated motor's raw samples to firmware.")
    ] = False
    sound: Annotated[
        bool, typer.Option("--sound", help="From a folder of synthetic words to firmware.")
    ] = False
    events: Annotated[
        bool, typer.Option("--events", help="From takes of simulated gestures to firmware.")
    ] = False
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Keep their files.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """Predict each row, window or event, in order, as CSV. The table may be larger than memory."""

    model: ModelPath
    table: Annotated[Path | None, typer.Argument(metavar="[TABLE]", help=TABLE_HELP)] = None
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")
    ] = None
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False
    interval: Coverage = None
    explain: Annotated[
        bool,
        typer.Option(
            "--explain", help="Add each column's share of the score, and the nearest vector."
        ),
    ] = False
    identifier: Annotated[
        str | None,
        typer.Option(
            "--id", metavar="COLUMN", help="Copy this column; by default, training's --id."
        ),
    ] = None
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False
    port: Annotated[str | None, _live("Answer a board's samples: /dev/ttyACM0, COM3.")] = None
    baud: Annotated[int, _live("As in the board's Serial.begin.", min=1)] = 115200
    seconds: Annotated[float | None, _live("Else until Ctrl-C.", min=0)] = None
    samples: SampleOptions
    reading: ReadingOptions


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    """Score a saved model on a table of labelled rows that it was not trained on."""

    model: ModelPath
    table: TablePath
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The true labels; by default, as trained.")
    ] = None
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="How much each row counts.")
    ] = None
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Rows that share it are not independent.")
    ] = None
    normal: Normal = None
    as_json: AsJson = False
    samples: SampleOptions
    reading: ReadingOptions


@dataclass(frozen=True, kw_only=True)
class AdaptOptions:
    """Teach a saved model a few examples from the person or machine that it now serves."""

    model: ModelPath
    table: TablePath
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The new model file to write.")
    ]
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The labels; by default, as trained.")
    ] = None
    normal: Normal = None
    as_json: AsJson = False
    samples: SampleOptions
    reading: ReadingOptions


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """Write a model as C, a library, a file for the C runtime, ONNX or a formula."""

    model: Annotated[
        Path | None,
        typer.Argument(metavar="MODEL", help="From `train -o`. --format runtime needs none."),
    ] = None
    table: Annotated[
        Path | None,
        typer.Argument(metavar="[TABLE]", help="Rows on which to compare the export with Python."),
    ] = None
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Else standard output. Or a folder."),
    ] = None
    kind: Annotated[
        Format | None, typer.Option("--format", help="By default, from the file's suffix.")
    ] = None
    as_json: AsJson = False
    precision: Annotated[
        Precision | None, _for_c("By default, what `train` planned for, or float32.")
    ] = None
    chip: Annotated[
        str | None, _for_c("Whose flash, RAM and work to print: " + ", ".join(CHIPS) + ".")
    ] = None
    clock: Annotated[
        str | None, _for_c("For a stream's share of the processor, such as 16MHz.")
    ] = None
    max_ram: Annotated[int | None, _for_c("Refuse an export that takes more bytes.")] = None
    input_scale: Annotated[
        str | None, _for_c("What a raw count is worth: one number, or one for each column.")
    ] = None
    name: Annotated[str, _for_c("Starts every identifier.")] = "model"
    self_test: Annotated[
        bool, _for_c("Add made-up inputs with their expected outputs.", "--self-test")
    ] = False
    digits: Annotated[int, typer.Option(min=1, max=17, help="Significant, in a formula.")] = 6
    reading: ReadingOptions


@dataclass(frozen=True, kw_only=True)
class ForecastOptions:
    """Forecast the next values of one evenly spaced series, as CSV."""

    table: TablePath
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The series; by default, the last column.")
    ] = None
    horizon: Annotated[int | None, typer.Option(min=1, help="How many steps ahead.")] = None
    interval: Coverage = None
    order_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Time; by default, the rows' order.")
    ] = None
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model.")
    ] = None
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Continue the series with a saved model."),
    ] = None
    as_json: AsJson = False
    lags: Annotated[str | None, _setting("How many past values, or auto (default).")] = None
    half_life: Annotated[str | None, _setting("In steps, none, or auto (default).")] = None
    kernel: Annotated[str | None, _setting("linear (default), rbf, poly or laplacian.")] = None
    reading: ReadingOptions


@dataclass(frozen=True)
class RecordOptions:
    """Record the lines of numbers that a board prints, as `train --window` reads them."""

    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where recordings are kept.")
    ]
    port: Annotated[str | None, typer.Option(help="Such as /dev/ttyACM0 or COM3.")] = None
    label: Annotated[str | None, typer.Option(help="What is being recorded.")] = None
    subject: Annotated[
        str | None, typer.Option(help="Who or what is measured. Scores are then of new subjects.")
    ] = None
    seconds: Annotated[float | None, typer.Option(min=0, help="Else until Ctrl-C.")] = None
    baud: Annotated[int, typer.Option(min=1, help="As in the board's Serial.begin.")] = 115200
    channels: Annotated[
        str | None, typer.Option(metavar="LIST", help="Names, if the board prints none.")
    ] = None
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Samples a second; else it is measured.")
    ] = None
    sketch: Annotated[
        bool, typer.Option("--sketch", help="Only write an Arduino logger into the folder.")
    ] = False
