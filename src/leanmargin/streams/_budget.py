"""Dividing one budget of flash and RAM between a window's features and the model after them."""

from typing import Any

from sklearn.base import clone

from leanmargin.streams._features import WindowFeatures

FLASH_SHARE = 0.6
MODEL_RAM = 112  # bytes of stack that a model in integers needs, with a few dimensions


def share_of(estimator: Any) -> dict[str, Any]:
    """Return the features' parameters, given an estimator that holds the whole budget."""
    whole = estimator.get_params()
    flash, ram = whole.get("max_bytes"), whole.get("max_ram")
    return {
        "max_bytes": flash and round(flash * FLASH_SHARE),
        "max_ram": ram and max(1, ram - MODEL_RAM),
        "chip": whole.get("chip", "cortex-m4f"),
    }


def after(features: WindowFeatures, estimator: Any) -> Any:
    """Return a copy of the estimator with what the fitted features leave of its budget."""
    whole = estimator.get_params()
    spent = {"max_bytes": features.flash_bytes_, "max_ram": features.ram_bytes_}
    left = {name: whole[name] - taken for name, taken in spent.items() if whole.get(name)}
    return clone(estimator).set_params(**left)
