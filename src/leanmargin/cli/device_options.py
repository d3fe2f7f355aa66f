"""The options of `train` that say where the model will run."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from leanmargin._device.chips import CHIPS
from leanmargin._model.deployment import Deployment
from leanmargin.cli.budget import Budget
from leanmargin.cli.options import Precision


def _option(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="The device, for export to C", **settings)


@dataclass(frozen=True)
class DeviceOptions:
    chip: Annotated[str, _option(f"{', '.join(CHIPS)}.")] = Deployment.chip
    max_bytes: Annotated[
        int | None, _option("Find the best model whose code and constants fit in this.", min=1)
    ] = None
    max_ram: Annotated[int | None, _option("The most RAM in bytes, stack included.", min=1)] = None
    precision: Annotated[
        Precision | None, _option("Plan the budget for this; fixed suits chips without floats.")
    ] = None
    input_scale: Annotated[
        str | None,
        _option("A table's value is a sensor's count times this; one, or one for each column."),
    ] = None

    @property
    def is_limited(self) -> bool:
        return bool(self.max_bytes or self.max_ram)

    def deployment(self) -> Deployment:
        if (chip := self.chip.lower()) not in CHIPS:
            raise ValueError(f"--chip must be one of {', '.join(CHIPS)}, not {self.chip!r}.")
        if self.precision and not self.is_limited:
            raise ValueError("--precision plans a budget. Add --max-bytes, or give it to `export`.")
        return Deployment(
            chip, input_scale=self._scales(), max_bytes=self.max_bytes, max_ram=self.max_ram
        )

    def budget(self, estimator: Any) -> Budget | None:
        """Give the limits to an estimator that takes them, or else return a search around it."""
        if "max_bytes" in estimator.get_params():
            limits = {"max_bytes": self.max_bytes, "max_ram": self.max_ram}
            estimator.set_params(chip=self.chip.lower(), **limits)
            return None
        if self.max_ram:
            raise ValueError(f"{type(estimator).__name__} has no --max-ram. Leave it out.")
        precision = self.precision and self.precision.value
        return Budget(self.max_bytes, precision) if self.max_bytes else None

    def _scales(self) -> tuple[float, ...]:
        try:
            scales = tuple(map(float, (self.input_scale or "1").split(",")))
        except ValueError:
            scales = ()
        if not scales or not all(0 < scale < float("inf") for scale in scales):
            raise ValueError(
                "--input-scale takes a number above 0, such as 0.001, or a list with commas."
            )
        return scales
