"""leanmargin forecast"""

import sys
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from leanmargin import MCMForecaster
from leanmargin._data.arrays import Array
from leanmargin._data.notices import counted, note
from leanmargin._evaluation.roles import read_times
from leanmargin._evaluation.targets import read_quantities
from leanmargin.cli import options
from leanmargin.cli.messages import say_json, warn, warnings_shown
from leanmargin.cli.writing import write_csv
from leanmargin.storage._document import Document, read, write
from leanmargin.tables._reading import Table, open_table

UNEVEN = 1.5  # a step this many times the usual one is a gap; months differ by less


def _setting(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Model (as in MCMForecaster)")


def forecast(
    table: options.TablePath,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The series; by default, the last column.")
    ] = None,
    horizon: Annotated[int | None, typer.Option(min=1, help="How many steps ahead.")] = None,
    order_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Time; by default, the rows' order.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Continue the series with a saved model."),
    ] = None,
    as_json: options.AsJson = False,
    lags: Annotated[str | None, _setting("How many past values, or auto (default).")] = None,
    half_life: Annotated[str | None, _setting("In steps, none, or auto (default).")] = None,
    kernel: Annotated[str | None, _setting("linear (default), rbf, poly or laplacian.")] = None,
    *,
    reading: options.Reading,
) -> None:
    """Forecast the next values of one evenly spaced series, as CSV."""
    options.check_outputs([output], [table, *filter(None, [model])])
    settings = options.given_settings(lags=lags, half_life=half_life, kernel=kernel)
    if model and (settings or output):
        raise ValueError(
            "--model is already fitted. Leave out -o, --lags, --half-life and --kernel."
        )
    saved = read(model) if model else Document(None)
    if model and not isinstance(saved.model, MCMForecaster):
        raise ValueError(f"{model} is not a forecaster. Use it with `leanmargin predict`.")
    with open_table(table, reading.hints(saved.table)) as opened:
        target = opened.find(target or saved.table.get("target", "-1"))
        series = _series(opened, target, order_by and opened.find(order_by))
        remembered = {"target": target, "reading": opened.settled()}

    forecaster = saved.model or MCMForecaster(horizon=horizon or 1, **settings).fit(series)
    values = forecaster.predict(horizon, series).tolist()
    if output:
        write(Document(forecaster, remembered), output)
    if as_json:
        names = ("lags", "log", "difference", "validation_error")
        form = {name: getattr(forecaster, f"{name}_") for name in names}
        say_json({"target": target, "forecast": values, **form, "warnings": warnings_shown})
        return
    note(
        f"{target!r} is forecast from {counted(forecaster.lags_, 'past value')}. In validation, "
        f"the mean error up to {counted(forecaster.horizon, 'step')} ahead was "
        f"{forecaster.validation_error_:.4g}."
    )
    write_csv(sys.stdout, [("step", "forecast"), *enumerate(values, 1)])


def _series(table: Table, target: str, order_by: str | None) -> Array:
    frame = table.read(values=list({target, order_by or target}))
    values = read_quantities(frame[target])
    if not order_by:
        return values
    times = read_times(frame[order_by])
    steps = np.diff(np.sort(times))
    if not steps.all():
        raise ValueError(f"Values of {order_by!r} repeat. Give one row for each time.")
    if len(steps) and steps.max() > UNEVEN * np.median(steps):
        warn(f"{order_by!r} has gaps, but the rows are taken as evenly spaced.")
    return values[np.argsort(times)]
