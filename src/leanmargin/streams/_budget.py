"""Dividing one budget of flash and RAM between a window's features and the model after them."""

from dataclasses import replace

from sklearn.base import BaseEstimator, clone

from leanmargin._data.arrays import Array
from leanmargin._device.chips import PerChip, chip_named
from leanmargin._device.footprint import STACK_FRAME
from leanmargin._device.window_layout import Layout
from leanmargin._fit.budget import Budget
from leanmargin._model.window import Window
from leanmargin.streams._features import FIRST_FEATURE, WindowFeatures, chosen_from

MODEL_FLASH = PerChip(1100, 1000, 1600, 1200)  # its code, and tables for a few vectors a class
GUARD_FLASH = PerChip(600, 600, 800, 650)
VECTORS_OF_A_CLASS, FEWEST_VECTORS = 4, 24
NOISE = 0.1  # from 0.08 to 0.25 did about equally well
FEATURE_RAM, GUARD_RAM = 2, 36  # of stack: the model holds each feature again, and the guard 16


def divide(
    budget: Budget,
    settings: WindowFeatures,
    bank: Window,
    values: Array,
    labels: Array | None,
    has_guard: bool = False,
) -> tuple[Window, Budget]:
    """Return the features that leave room for a useful model, and the budget for that model."""
    chip, precision = chip_named(budget.chip), budget.precision or "fixed"

    def takes(window: Window) -> tuple[int, int]:
        flash, ram = Layout(window).takes(chip, floats=precision != "fixed")
        return flash + budget.spent[0], ram + budget.spent[1]

    if settings.features == "auto":
        least = replace(bank, features=(FIRST_FEATURE,))
        for_model = (
            chip.pick(MODEL_FLASH) + has_guard * chip.pick(GUARD_FLASH),
            chip.pick(STACK_FRAME) + 2 * FEATURE_RAM + has_guard * GUARD_RAM,
        )
        # If even the least is too much, the model's search says what would do.
        parts = zip(Layout(least).takes(chip), budget.limits, takes(least), for_model, strict=True)
        flash, ram = (own + max(0, limit - taken - kept) for own, limit, taken, kept in parts)
        limited = clone(settings).set_params(
            max_bytes=flash, max_ram=ram + FEATURE_RAM, chip=budget.chip
        )
        bank = chosen_from(limited, bank, values, labels, FEATURE_RAM)
    return bank, replace(budget, precision=precision, input_scale=(1.0,), spent=takes(bank))


def suited(estimator: BaseEstimator, n_classes: int) -> BaseEstimator:
    """Return a copy with the form that suits chosen features, where the user left it open.

    Those are few, and logarithms already. A projection, or many coarse vectors, learns the wearers
    by heart. A few held-out groups cannot show that: a search on them lost two points on new ones.
    """
    most = max(FEWEST_VECTORS, VECTORS_OF_A_CLASS * n_classes)
    form = {"projection": False, "curves": False, "n_vectors": most, "noise": NOISE}
    own = estimator.get_params()
    if "projection" not in own:
        return estimator
    return clone(estimator).set_params(**{name: form[name] for name in form if own[name] == "auto"})
