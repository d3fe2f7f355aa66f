"""The parts that a circuit is built from, and their faults."""

from dataclasses import dataclass
from numbers import Integral

from leanmargin.dynamics._program import check_number

CLAMPS = ("ideal", "precision", "diode")


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Component values in SI units. The defaults are an ideal circuit.

    Attributes:
        transconductance: Of a transconductor whose coefficient is 1.
        capacitance: At each node. One unit of time is `capacitance / transconductance`.
        volts_per_unit: The voltage of a variable whose value is 1.
        clamp: What holds a node to its bound: "ideal", a diode with almost no forward drop;
            "diode", an ordinary one; or "precision", an ordinary one in an amplifier's loop.
        amplifier_gain: The open-loop gain in a precision clamp.
        mismatch: The relative standard deviation of each transconductor, current source,
            feedback resistor and capacitor. They vary independently, log-normally.
        output_resistance: Of a transconductor whose coefficient is 1. One twice as strong has
            half as much. None is infinite.
        rails: Nodes are clamped between plus and minus this voltage.
        bits: The resolution of the transconductors that carry the data, sign included. Each
            column has its own full scale.
        seed: Which chip the mismatch draws.
    """

    transconductance: float = 100e-6
    capacitance: float = 1e-9
    volts_per_unit: float = 1.0
    clamp: str = "ideal"
    amplifier_gain: float = 1e4
    mismatch: float = 0.0
    output_resistance: float | None = None
    rails: float | None = None
    bits: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("transconductance", "capacitance", "volts_per_unit", "amplifier_gain"):
            check_number(name, getattr(self, name))
        for name in ("output_resistance", "rails"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        check_number("mismatch", self.mismatch, zero=True)
        if self.mismatch >= 1:
            raise ValueError(f"mismatch is a share, such as 0.01 for 1%; got {self.mismatch!r}.")
        if self.clamp not in CLAMPS:
            raise ValueError(f"clamp must be one of {', '.join(CLAMPS)}; got {self.clamp!r}.")
        if self.bits is not None and self.bits not in range(2, 33):
            raise ValueError(f"bits must be None or a whole number, 2 to 32; got {self.bits!r}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise ValueError(f"seed must be a whole number from 0 up; got {self.seed!r}.")

    @property
    def time_unit(self) -> float:
        """The seconds in one unit of a trajectory's time."""
        return self.capacitance / self.transconductance
