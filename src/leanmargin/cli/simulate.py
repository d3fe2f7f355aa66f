"""leanmargin simulate"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from leanmargin import dynamics
from leanmargin._data.arrays import Array
from leanmargin._data.cells import quoted
from leanmargin._data.files import atomic_path
from leanmargin._data.notices import counted, note
from leanmargin._estimators.diagnostics import progress_printer
from leanmargin._evaluation.dataset import read_dataset
from leanmargin._evaluation.roles import Roles
from leanmargin._evaluation.targets import class_indices
from leanmargin.cli import options
from leanmargin.cli.messages import say
from leanmargin.dynamics import _examples as examples
from leanmargin.dynamics._netlist import count_components
from leanmargin.dynamics._program import TooLargeError
from leanmargin.tables._reading import Hints, open_table

FIGURE, TRAJECTORY, NETLIST = "trajectory.png", "trajectory.csv", "circuit.cir"
ANIMATION, MONTE_CARLO = "boundary.gif", "monte-carlo.txt"
KERNEL_ALPHA = 0.1  # without an L1 term a kernel's system never settles


class Example(StrEnum):
    GAUSSIAN = "gaussian"
    SEPARABLE = "separable"


class Stage(NamedTuple):
    X: Array
    y: Array
    weights: Array | None = None


def _data(text: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Data", **settings)


def _system(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="System")


def _part(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Hardware, with --circuit", **settings)


def simulate(
    table: Annotated[
        Path | None, typer.Argument(metavar="[TABLE]", help="As for train. Or use an --example.")
    ] = None,
    circuit: Annotated[bool, typer.Option("--circuit", help="Run it in ngspice.")] = False,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the files go.")
    ] = Path("simulation"),
    animate: Annotated[bool, typer.Option("--animate", help="A GIF, for two columns.")] = False,
    example: Annotated[Example, _data("The set to use without a table.")] = Example.GAUSSIAN,
    target: Annotated[str | None, _data("The column of labels; by default the last.")] = None,
    positive: Annotated[str | None, _data("Set this class against the rest.")] = None,
    drop: Annotated[list[str] | None, _data("Ignore this column.")] = None,
    categorical: Annotated[list[str] | None, _data("This column's numbers are codes.")] = None,
    weight: Annotated[str | None, _data("The column of how much each row counts.")] = None,
    rows: Annotated[int | None, _data("Use a random sample of this many.", min=2)] = None,
    then: Annotated[list[Path] | None, _data("Go on with this changed table. Repeatable.")] = None,
    seed: Annotated[int, _data("Seeds the sample and the mismatch.", min=0)] = 0,
    k: Annotated[float, _system("The derivative-feedback gain; 0 is undamped.", "-k", "--k")] = 1.0,
    kernel: Annotated[str, _system("linear, rbf, poly or laplacian.")] = "linear",
    cost: Annotated[float, _system("Cost of errors; inf is the hard margin.", "-C")] = 1.0,
    alpha: Annotated[float | None, _system("The L1 weight: 0, or 0.1 with a kernel.")] = None,
    gamma: Annotated[float | None, _system("The kernel's width; by default from the data.")] = None,
    membership: Annotated[str | None, _system("Fuzzy memberships, such as center.")] = None,
    class_weight: Annotated[str | None, _system("balanced: both classes count alike.")] = None,
    duration: Annotated[float | None, _system("Run this long, not until settled.")] = None,
    tol: Annotated[float | None, _system("The relative gap that counts as settled.")] = None,
    clamp: Annotated[str | None, _part("ideal (default), precision or diode.")] = None,
    mismatch: Annotated[float | None, _part("Each part's deviation, such as 0.01.")] = None,
    output_resistance: Annotated[float | None, _part("Of a unit transconductor, in ohms.")] = None,
    rails: Annotated[float | None, _part("Nodes stay within this many volts of zero.")] = None,
    volts_per_unit: Annotated[float | None, _part("The voltage that stands for 1.")] = None,
    bits: Annotated[int | None, _part("The resolution of the data's conductances.")] = None,
    monte_carlo: Annotated[
        int | None, _part("Also run this many chips at each tolerance.", metavar="CHIPS", min=1)
    ] = None,
    tolerance: Annotated[list[float] | None, _part("For --monte-carlo. Repeatable.")] = None,
    *,
    reading: options.Reading,
) -> None:
    """Watch the neurodynamical system, or its circuit, settle on a classifier."""
    faults = _given(
        clamp=clamp,
        mismatch=mismatch,
        output_resistance=output_resistance,
        rails=rails,
        volts_per_unit=volts_per_unit,
        bits=bits,
    )
    if (faults or monte_carlo) and not circuit:
        raise ValueError("The hardware options describe the circuit. Add --circuit.")
    if tolerance and not monte_carlo:
        raise ValueError("--tolerance is for a Monte Carlo run. Add --monte-carlo CHIPS.")
    if not table and any((then, target, positive, drop, categorical, weight, rows)):
        raise ValueError("The options that choose rows and columns need a TABLE. Name one.")
    hardware = dynamics.Hardware(**faults, seed=seed)
    tables = [table, *(then or [])] if table else []
    _check_folder(output, tables)

    hints = reading.hints()
    roles = Roles(target, drop or (), categorical or (), weight)
    stages = [_sample(stage, rows, seed) for stage in _read(tables, hints, roles, positive)]
    first, *later = stages or [Stage(*getattr(examples, example)())]
    if animate and first.X.shape[1] != 2:
        raise ValueError(f"--animate needs two features, not {first.X.shape[1]}. Use --drop.")
    problem = _given(
        X=first.X,
        y=first.y,
        sample_weight=first.weights,
        kernel=kernel,
        C=cost,
        alpha=KERNEL_ALPHA if alpha is None and kernel != "linear" else alpha,
        k=k,
        gamma=gamma,
        membership=membership,
        class_weight=class_weight,
    )

    study = None
    with _progress() as progress:
        limits = _given(duration=duration, tol=tol, verbose=progress)
        try:
            if circuit:
                run = dynamics.simulate_circuit(**problem, **limits, hardware=hardware)
            else:
                run = dynamics.simulate(**problem, **limits)
            first_end = float(run.t[-1])
            for stage in later:
                run = run.resume(stage.X, stage.y, duration, stage.weights)
        except TooLargeError as error:
            raise ValueError(f"{error} --rows N takes a sample.") from None
        if monte_carlo:
            plan = _given(chips=monte_carlo, tolerances=tolerance or None, verbose=progress)
            study = dynamics.monte_carlo(**problem, **plan, hardware=hardware)

    netlist = _netlist(problem, hardware, first_end)
    _report(run, (later or [first])[-1], hardware if circuit else None, netlist)
    if study:
        say(f"\n{study}\n")
    _write(output, run, animate, {NETLIST: netlist, MONTE_CARLO: f"{study}\n" if study else None})


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _check_folder(folder: Path, tables: list[Path]) -> None:
    if folder.is_dir():
        names = (FIGURE, TRAJECTORY, NETLIST, ANIMATION, MONTE_CARLO)
        options.check_outputs([folder / name for name in names], tables)
    elif folder.exists():
        raise ValueError(f"{folder} is a file. Give --output the name of a folder.")
    else:
        options.check_outputs([folder], tables)


def _read(tables: list[Path], hints: Hints, roles: Roles, positive: str | None) -> Iterator[Stage]:
    """Encode and standardise every table as the first, so that a drift stays a drift."""
    encoder = None
    for path in tables:
        with open_table(path, hints) as opened:
            if roles.target is None and not opened.sparse:
                roles = replace(roles, target=opened.names[-1])
                note(f"Taking the last column, {roles.target!r}, as the labels. See --target.")
            data = read_dataset(opened, roles)
        encoder = encoder or data.encoder.fit(data.features)
        yield Stage(encoder.transform(data.features), _two(data.labels, positive), data.weights)


def _two(labels: Array, positive: str | None) -> Array:
    classes = np.unique(labels)
    if positive is None and len(classes) == 2:
        return labels
    [index] = class_indices(classes, [positive or ""])
    if index < 0:
        raise ValueError(
            "A simulation sets one class against the rest. Name it with --positive: one of "
            f"{quoted(classes.tolist(), 20)}."
        )
    return np.asarray(labels == classes[index])


def _sample(rows: Stage, count: int | None, seed: int) -> Stage:
    chosen = np.sort(np.random.default_rng(seed).permutation(len(rows.y))[:count])
    return Stage(
        rows.X[chosen], rows.y[chosen], None if rows.weights is None else rows.weights[chosen]
    )


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """One live line on a terminal, and plain lines elsewhere."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield progress_printer(True)
        return
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task("Starting", total=None)
        yield lambda message: progress.update(task, description=message)


def _netlist(problem: dict[str, Any], hardware: dynamics.Hardware, duration: float) -> str | None:
    try:
        return dynamics.to_spice(**problem, hardware=hardware, duration=duration)
    except TooLargeError:
        note("No netlist is written: the problem is too large for a circuit. See --rows.")
        return None


def _report(
    run: dynamics.Trajectory, rows: Stage, hardware: dynamics.Hardware | None, netlist: str | None
) -> None:
    seconds = f" ({1e3 * run.t[-1] * hardware.time_unit:.3g} ms)" if hardware else ""
    majority = np.unique(rows.y, return_counts=True)[1].max() / len(rows.y)
    say(f"{counted(len(rows.y), 'row')} and {counted(run.w.shape[1], 'weight')}.")
    say(f"{'Settled' if run.converged else 'Not settled'} at t = {run.t[-1]:,.1f}{seconds}.")
    say(f"Objective {run.objective[-1]:.6g}, h = {run.h[-1]:.4g}, proven gap {run.gap[-1]:.1e}.")
    accuracy = np.mean(run.predict(rows.X) == rows.y)
    say(f"Accuracy on these rows {accuracy:.1%}; the commoner class is {majority:.1%}.")
    if hardware and netlist:
        parts = ", ".join(f"{n:,} {kind}" for kind, n in count_components(netlist).items())
        say(f"Circuit: {parts}.")


def _write(
    folder: Path, run: dynamics.Trajectory, animate: bool, texts: dict[str, str | None]
) -> None:
    folder.mkdir(exist_ok=True)
    written = [FIGURE, TRAJECTORY]
    run.plot(folder / FIGURE)
    run.to_csv(folder / TRAJECTORY)
    for name, text in _given(**texts).items():
        with atomic_path(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
        written.append(name)
    if animate:
        run.animate(folder / ANIMATION)
        written.append(ANIMATION)
    say(f"Wrote {', '.join(str(folder / name) for name in written)}.")
