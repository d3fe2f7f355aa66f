"""Integrating the system."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from scipy import integrate

from leanmargin._data.arrays import Array
from leanmargin._estimators.diagnostics import progress_printer
from leanmargin._model.kernels import KernelFunction
from leanmargin.dynamics._program import (
    Options,
    Program,
    ProgramOptions,
    build_program,
    check_number,
)
from leanmargin.dynamics._resolvent import Resolvent
from leanmargin.dynamics._system import System
from leanmargin.dynamics._trajectory import Recorder, Trajectory, run

METHODS = ("RK45", "RK23", "DOP853")
INTEGRATION_ERROR = 1e-2  # of the tolerance; a sloppier path hovers around the optimum for ever
UNDAMPED_DURATION = 30.0
UNDAMPED_RADIANS = 0.1  # that the fastest oscillation turns in a step

Moments = Iterator[tuple[float, Array, Array]]


def simulate(
    X: Any,
    y: Any,
    kernel: str | KernelFunction = "linear",
    C: float = 1.0,
    alpha: float = 0.0,
    k: float = 1.0,
    *,
    start: Mapping[str, Any] | None = None,
    duration: float | None = None,
    tol: float = 1e-4,
    max_steps: int = 50_000,
    method: str = "RK45",
    verbose: bool | Callable[[str], None] = False,
    **options: Unpack[ProgramOptions],
) -> Trajectory:
    """Integrate the neurodynamical system on two classes.

    Args:
        X: The rows. They are not rescaled, and standardised columns settle soonest.
        y: Two labels of any type.
        kernel: "linear", "rbf", "poly", "laplacian" or a callable. The vectors are all the rows.
        C: The cost of errors; `float("inf")` is the hard margin.
        alpha: The L1 weight. A kernel needs one above zero to settle.
        k: The derivative-feedback gain. Any gain above zero settles; zero oscillates.
        start: Starting values by name: "w", "b", "h", the errors "q", and the multipliers "u",
            "v", "floor" and "l1". Whatever is left out starts at zero.
        duration: Run for exactly this long. By default, run until settled.
        tol: The proven relative gap that counts as settled.
        max_steps: The most steps of the ODE solver.
        method: SciPy's "RK45", "RK23" or "DOP853".
        verbose: Print progress, or pass it to this function.
        **options: `gamma`, `degree`, `coef0`, `membership`, `class_weight` and `sample_weight`,
            as for `MCMClassifier`. `membership` can also be an array.

    Warns:
        ConvergenceWarning: If it stops before it has settled, or before `duration` is over.
    """
    check_number("tol", tol)
    check_number("max_steps", max_steps)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; got {method!r}.")
    program = build_program(X, y, Options(kernel, C, alpha, k, **options))
    return run(Integrator(tol, max_steps, method, verbose), program, start, duration)


@dataclass(frozen=True)
class Integrator:
    tol: float
    max_steps: int
    method: str
    verbose: bool | Callable[[str], None]

    def run(
        self, program: Program, start: Mapping[str, Any] | None, duration: float | None
    ) -> Trajectory:
        progress = self.verbose if callable(self.verbose) else progress_printer(self.verbose)
        recorder = Recorder(self, program)
        system, k = recorder.system, program.options.k
        if k == 0:
            moments = _undamped(system, system.pack(start), duration or UNDAMPED_DURATION)
        else:
            moments = self._damped(Resolvent(system, k), system.pack(start), duration or np.inf)
        for steps, (t, state, velocity) in enumerate(moments):
            gap = recorder.add(t, state, velocity)
            progress(f"t = {t:.4g}, gap {gap:.0e}")
            settled = gap <= self.tol
            if steps >= self.max_steps or (settled and steps and duration is None):
                break
        if duration is None and not settled:
            recorder.warn_unsettled("Standardise X, raise k, or raise max_steps.")
        elif duration is not None and t < duration and not settled:
            recorder.warn_unsettled(f"Raise max_steps to reach t = {duration:g}.")
        return recorder.trajectory(settled)

    def _damped(self, resolvent: Resolvent, state: Array, end: float) -> Moments:
        error = float(np.clip(INTEGRATION_ERROR * self.tol, 1e-13, 1e-6))
        solver = getattr(integrate, self.method)(
            resolvent.velocity, 0.0, state, end, rtol=error, atol=error * 1e-2
        )
        yield 0.0, state, solver.f
        while solver.status == "running":
            solver.step()
            yield solver.t, solver.y, solver.f


def _undamped(system: System, state: Array, end: float) -> Moments:
    """Take projected leapfrog steps, which add no damping of their own."""
    coupling, n_primal = system.coupling(), system.q.stop
    steps = int(np.ceil(end * (np.linalg.norm(system.A, 2) + 1) / UNDAMPED_RADIANS))
    dt = end / steps
    halves = [(part, coupling[part]) for part in (slice(n_primal), slice(n_primal, None))]
    state = np.clip(state, system.lower, system.upper)
    for step in range(steps + 1):
        # Only z is recorded, and it has no bounds to stop it.
        yield end * (step / steps), state.copy(), coupling @ state + system.sources
        for (part, rows), share in zip([*halves, halves[0]], (0.5, 1, 0.5), strict=True):
            moved = state[part] + share * dt * (rows @ state + system.sources[part])
            state[part] = np.clip(moved, system.lower[part], system.upper[part])
