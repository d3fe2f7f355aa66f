"""The neurodynamical MCM: an ODE that settles on the classifier, and its analogue circuit."""

from leanmargin.dynamics.circuit import simulate_circuit, to_spice
from leanmargin.dynamics.hardware import Hardware
from leanmargin.dynamics.ode import simulate
from leanmargin.dynamics.trajectory import Trajectory
from leanmargin.dynamics.variation import MonteCarlo, monte_carlo

__all__ = [
    "Hardware",
    "MonteCarlo",
    "Trajectory",
    "monte_carlo",
    "simulate",
    "simulate_circuit",
    "to_spice",
]
