"""The chips that users name, and the four cores whose figures stand for them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

KILOBYTE, MEGAHERTZ = 1024, 1e6
AVR_TABLE_BYTES = 63 * KILOBYTE  # `lpm` reaches 64 kB, and the vectors come first
AVR_ARRAY_BYTES = 32 * KILOBYTE  # its compiler takes only smaller arrays
CYCLES_IN_INSTRUCTION = 2  # at most, over a kernel's loop: a load takes two, a taken branch three


class PerCore(NamedTuple):
    m0: int = 0
    m4f: int = 0
    avr: int = 0
    rv32: int = 0


@dataclass(frozen=True)
class Chip:
    """A processor, or a board that is known by its own name.

    Attributes:
        core: The field of `PerCore` that holds its figures.
        clock: Its usual one, in Hz.
        flash, ram: The bytes that a model can use, if the name settles that.
        caveat: Says which figures were measured on another core.
    """

    name: str
    title: str
    core: str
    clock: float
    flash: int | None = None
    ram: int | None = None
    caveat: str = ""

    def pick(self, figures: PerCore) -> int:
        return int(getattr(figures, self.core))

    @property
    def has_floats(self) -> bool:
        return self.core == "m4f"

    @property
    def work_unit(self) -> str:
        return "cycles" if self.core == "avr" else "instructions"

    def cycles(self, work: int) -> int:
        return work if self.core == "avr" else CYCLES_IN_INSTRUCTION * work


_M0_WORK = "The work is a Cortex-M0's."
CHIPS = {
    chip.name: chip
    for chip in (
        Chip("cortex-m0", "a Cortex-M0", "m0", 48 * MEGAHERTZ),
        Chip("cortex-m4f", "a Cortex-M4F", "m4f", 64 * MEGAHERTZ),
        Chip("atmega328p", "an ATmega328P", "avr", 16 * MEGAHERTZ, 32 * KILOBYTE, 2 * KILOBYTE),
        Chip("rv32imc", "an RV32IMC", "rv32", 160 * MEGAHERTZ, caveat=_M0_WORK),
        Chip("uno", "an Arduino Uno", "avr", 16 * MEGAHERTZ, 32_256, 2 * KILOBYTE),
        Chip(
            *("mega", "an Arduino Mega", "avr", 16 * MEGAHERTZ, AVR_TABLE_BYTES, 8 * KILOBYTE),
            caveat="The figures are an ATmega328P's.",
        ),
        Chip(
            *("esp32", "an ESP32", "m4f", 240 * MEGAHERTZ, None, 320 * KILOBYTE),
            caveat="The figures are a Cortex-M4F's, so on its Xtensa they are only estimates.",
        ),
        Chip("esp32-c3", "an ESP32-C3", "rv32", 160 * MEGAHERTZ, None, 400 * KILOBYTE, _M0_WORK),
        Chip(
            *("rp2040", "an RP2040", "m0", 125 * MEGAHERTZ, None, 264 * KILOBYTE),
            caveat="The figures are a Cortex-M0's.",
        ),
        Chip("nrf52840", "an nRF52840", "m4f", 64 * MEGAHERTZ, 1024 * KILOBYTE, 256 * KILOBYTE),
        Chip("stm32f4", "an STM32F4", "m4f", 84 * MEGAHERTZ),
    )
}
_NAMES = {name.replace("-", ""): name for name in CHIPS}
_NAMES |= {"atmega2560": "mega", "mega2560": "mega", "cortexm4": "cortex-m4f"}


def _found(name: object) -> Chip | None:
    """Letter case, punctuation and a leading "Arduino" do not matter."""
    plain = re.sub("[^a-z0-9]", "", str(name).lower()).removeprefix("arduino")
    return CHIPS.get(_NAMES.get(plain, ""))


def is_chip(name: object) -> bool:
    return _found(name) is not None


def chip_named(name: str) -> Chip:
    if (chip := CHIPS.get(name) or _found(name)) is None:
        raise ValueError(f"chip must be one of {', '.join(CHIPS)}; got {name!r}.")
    return chip


def parse_clock(text: str) -> float:
    """Return the Hz of "16MHz", "16e6" or the like. A bare number under 10,000 counts MHz."""
    found = re.fullmatch(r"([\d.]+(?:e\d+)?) *([kmg]?)(hz)?", text.strip().lower())
    try:
        number, prefix, hertz = float(found[1]), found[2], found[3]  # type: ignore[index]
    except (TypeError, ValueError):
        number, prefix, hertz = 0.0, "", None
    if not 0 < number < 1e12:
        raise ValueError(f"--clock takes a frequency, such as 16MHz; got {text!r}.")
    if not prefix and not hertz and number < 10_000:
        prefix = "m"
    return number * {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[prefix]
