"""A `Predictor` as a chip holds and runs it: tables, arithmetic and their cost."""

# Importing a stage's module registers it with `steps.lower`.
from leanmargin._device import curves, guard, kernels, linear, mixture, packed, rescaling, window  # noqa: F401
