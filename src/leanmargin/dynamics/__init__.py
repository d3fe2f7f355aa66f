"""The neurodynamical MCM: an ODE that settles on the classifier, and its analogue circuit."""

from leanmargin.dynamics._circuit import simulate_circuit, to_spice
from leanmargin.dynamics._hardware import Hardware
from leanmargin.dynamics._ode import simulate
from leanmargin.dynamics._trajectory import Trajectory
from leanmargin.dynamics._variation import MonteCarlo, monte_carlo

__all__ = [
    "Hardware",
    "MonteCarlo",
    "Trajectory",
    "monte_carlo",
    "simulate",
    "simulate_circuit",
    "to_spice",
]
