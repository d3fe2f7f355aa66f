"""The options of `train` that say where the model will run."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from leanmargin._device.chips import CHIPS
from leanmargin._fit.budget import Budget
from leanmargin._model.deployment import Deployment, parse_input_scale
from leanmargin.cli.options import Precision

THRESHOLD_BYTES = 48  # of code, for a threshold that is chosen after the fit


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
        scales = parse_input_scale(self.input_scale or "1")
        return Deployment(chip, input_scale=scales, max_bytes=self.max_bytes, max_ram=self.max_ram)

    def budget(self, estimator: Any, has_threshold: bool) -> Budget | None:
        """Return the budget, if there is one. An estimator that takes the limits gets them too."""
        planned, precision = self.deployment(), self.precision and self.precision.value
        limits = {"max_bytes": self.max_bytes, "max_ram": self.max_ram, "chip": planned.chip}
        if "max_bytes" in estimator.get_params():
            estimator.set_params(**limits)
        if not self.is_limited:
            return None
        spent = THRESHOLD_BYTES * has_threshold, 0
        return Budget(
            self.max_bytes, self.max_ram, planned.chip, precision, planned.input_scale, spent=spent
        )
