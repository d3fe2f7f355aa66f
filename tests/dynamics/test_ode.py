"""The ODE: where it ends, that it is the stated system, and what a trajectory offers."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from programs import reference_objective
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from leanmargin import MCMClassifier
from leanmargin._lp.problem import Problem
from leanmargin.dynamics import _trajectory as trajectory
from leanmargin.dynamics import simulate
from leanmargin.dynamics._examples import gaussian, separable
from leanmargin.dynamics._resolvent import Resolvent
from leanmargin.dynamics._system import System

X, y = gaussian()


def program(features, labels, costs=1.0, alpha=0.0):
    return Problem(features, np.where(labels > 0, 1.0, -1.0), costs * np.ones(len(labels)), alpha)


def assert_settled_on_optimum(run, problem):
    optimum = reference_objective(problem)
    constant = min(problem.objective(np.zeros(problem.n_columns), b) for b in (-1, 1))
    assert constant > 1.5 * optimum
    assert run.converged
    error = problem.objective(run.w[-1], run.b[-1]) / optimum - 1
    assert error - 1e-9 <= run.gap[-1] <= 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("k", [0.1, 1, 10])
@pytest.mark.parametrize("example", [separable, gaussian])
def test_settles_from_zero_and_from_a_random_state(example, k):
    rows, labels = example()
    rng = np.random.default_rng(0)
    start = {"w": rng.normal(size=2), "b": 3, "h": -2} | {n: rng.normal(size=40) for n in "quv"}
    assert_settled_on_optimum(simulate(rows, labels, k=k), program(rows, labels))
    run = simulate(rows, labels, k=k, start=start)
    assert [*run.w[0], run.b[0], run.h[0]] == [*start["w"], 3, -2]
    assert_settled_on_optimum(run, program(rows, labels))


def test_kernel():
    rows, labels = make_moons(100, noise=0.2, random_state=0)
    run = simulate(rows, labels, kernel="rbf", gamma=1.0, alpha=0.1, k=10)
    assert_settled_on_optimum(run, program(rbf_kernel(rows, gamma=1), labels, alpha=0.1))


def test_unscaled_and_repeated_columns():
    rows, labels = load_breast_cancer(return_X_y=True)
    rows, labels = rows[::4, [0, 1, 3, 4, 4]], labels[::4]
    assert_settled_on_optimum(simulate(rows, labels, k=10), program(rows, labels))


def test_weights_and_memberships_multiply_the_costs():
    weights, membership = np.random.default_rng(0).uniform(0.2, 1, (2, 40))
    weights[0] = membership[-1] = 0
    far = X + np.outer(np.arange(40) == 39, [50, 50])  # it would hold h up, were it kept
    options = {"sample_weight": weights, "membership": membership, "class_weight": {1: 2}}
    run = simulate(far, y, C=3, alpha=0.2, **options)
    costs = 3 * weights * membership * np.where(y > 0, 2, 1)
    assert_settled_on_optimum(run, program(X[1:-1], y[1:-1], costs[1:-1], 0.2))


def test_named_membership_is_the_classifiers():
    exact = MCMClassifier("linear", C=1, alpha=0, membership="center").fit(X, y)
    run = simulate(sparse.csr_array(X), y, membership="center")
    assert run.objective[-1] == pytest.approx(exact.objective_[0], rel=1e-4)


def test_hard_margin():
    rows, labels = separable()
    optimum = reference_objective(program(rows, labels, np.inf))
    assert simulate(rows, labels, C=np.inf).objective[-1] == pytest.approx(optimum, rel=1e-4)
    with pytest.warns(ConvergenceWarning, match="separable"):
        simulate(X, y, C=np.inf, max_steps=100)


@pytest.mark.parametrize("k", [0.01, 1, 100])
@pytest.mark.parametrize(("cost", "alpha"), [(1, 0), (0.3, 0.5), (np.inf, 0.5)])
def test_the_look_ahead_point_solves_the_implicit_equations(k, cost, alpha):
    system = System(program(X, y, cost, alpha))
    resolvent, rng = Resolvent(system, k), np.random.default_rng(0)
    for state in 5 * rng.normal(size=(10, system.size)):
        ahead = resolvent(state)
        driven = state + k * (system.coupling() @ ahead + system.sources)
        assert ahead == pytest.approx(np.clip(driven, system.lower, system.upper), abs=1e-6)


@pytest.mark.parametrize("k", [0, 1])
def test_derivatives_are_those_of_the_path(k):
    run = simulate(X, y, k=k, duration=5)
    assert run.t[-1] == 5
    for path, rate in ((run.w, run.dw), (run.b, run.db), (run.h, run.dh)):
        assert np.trapezoid(rate, run.t, axis=0) == pytest.approx(path[-1], abs=0.01)


@pytest.mark.slow
def test_without_feedback_it_oscillates_and_says_so():
    with pytest.warns(ConvergenceWarning, match="k = 0"):
        run = simulate(X, y, k=0)
    assert not run.converged
    late = run.dw[run.t > 20, 0]
    assert np.count_nonzero(np.diff(np.sign(late))) > 5
    assert np.abs(late).max() > 0.05


@pytest.mark.parametrize("duration", [None, 1000])
def test_running_out_of_steps_warns(duration):
    with pytest.warns(ConvergenceWarning, match="max_steps") as caught:
        assert not simulate(X, y, max_steps=5, duration=duration).converged
    assert caught[0].filename == __file__


def test_a_long_run_is_thinned_but_keeps_its_ends(monkeypatch):
    whole = simulate(X, y)
    monkeypatch.setattr(trajectory, "MAX_SAMPLES", 20)
    thinned = simulate(X, y)
    assert 10 <= len(thinned.t) <= 21
    assert np.array_equal(thinned.w[[0, -1]], whole.w[[0, -1]])


def test_resuming_on_the_same_rows_changes_nothing():
    halves = simulate(X, y, duration=3).resume(X, y, duration=4)
    assert halves.w[-1] == pytest.approx(simulate(X, y, duration=7).w[-1], abs=1e-4)
    assert halves.t[-1] == 7
    assert (np.diff(halves.t) > 0).all()


@pytest.mark.parametrize("n_rows", [40, 33])
def test_follows_a_class_that_moves(n_rows):
    moved = (X + np.outer(y > 0, [-4, 1]))[:n_rows]
    before = simulate(X, y)
    after = before.resume(moved, y[:n_rows])
    assert np.array_equal(after.w[: len(before.t)], before.w)
    assert_settled_on_optimum(after, program(moved, y[:n_rows]))


def test_a_kernel_keeps_its_width_when_resumed():
    after = simulate(X, y, "rbf", alpha=0.5, k=10, duration=1).resume(2 * X, y)
    features = rbf_kernel(2 * X, gamma=1 / X.var(axis=0).sum())
    assert_settled_on_optimum(after, program(features, y, alpha=0.5))


def test_resume_refuses_rows_that_do_not_fit():
    run = simulate(X, y, "rbf", duration=1)
    for rows, labels, complaint in [
        (X[1:], y[1:], "keep its 40 rows"),
        (X[:, :1], y, "2 columns"),
        (X, y + 1, "classes must stay"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            run.resume(rows, labels)


@pytest.mark.slow
def test_files(tmp_path):
    labels = np.where(y > 0, r"$\broken{$", "=1+1")
    run = simulate(pd.DataFrame(X), labels)
    assert np.mean(run.predict(X) == labels) > 0.9

    figure = run.plot(tmp_path / "run.png")
    assert np.array_equal(figure.axes[4].lines[1].get_ydata(), run.dw[:, 1])
    run.animate(tmp_path / "run.gif", frames=4)
    with Image.open(tmp_path / "run.gif") as animation:
        assert animation.n_frames == 4
    run.to_csv(tmp_path / "run.csv")
    table = pd.read_csv(tmp_path / "run.csv")
    assert " ".join(table) == "t w1 w2 b h dw1 dw2 db dh objective gap"
    assert table["dw2"].to_numpy() == pytest.approx(run.dw[:, 1])
    assert len(list(tmp_path.iterdir())) == 3


def test_more_than_two_columns_plot_but_do_not_animate(tmp_path):
    run = simulate(np.c_[X, X**2], y, duration=2)
    assert run.plot(tmp_path / "run.svg").axes[-1].get_xlabel() == "score"
    with pytest.raises(ValueError, match="two columns"):
        run.animate(tmp_path / "run.gif")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"k": -1}, "k must be"),
        ({"C": 0}, "C must be"),
        ({"alpha": "auto"}, "alpha must be"),
        ({"kernel": "sigmoid"}, "kernel must be"),
        ({"duration": 0}, "duration must be"),
        ({"method": "Euler"}, "RK45"),
        ({"start": {"w": [1, 2, 3]}}, "one finite number or 2"),
        ({"start": {"x": 1}}, "no variable 'x'"),
        ({"membership": np.full(40, 2)}, "from 0 to 1"),
        ({"y": np.zeros(40)}, "two classes"),
        ({"task": "ranking"}, "task must be"),
        ({"task": "multilabel"}, "columns of 0 and 1"),
        ({"task": "classification", "y": X > 0}, "several columns"),
        ({"task": "regression", "C": np.inf}, "C must be finite"),
        ({"task": "regression", "class_weight": "balanced"}, "class_weight"),
        ({"epsilon": 0.1}, "for regression"),
        ({"sample_weight": y > 0}, "two classes"),
        ({"X": X * np.nan}, "NaN"),
        ({"X": np.zeros((50_000, 2)), "y": np.arange(50_000) % 2, "kernel": "rbf"}, "limit is"),
    ],
)
def test_bad_input_is_explained(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        simulate(**{"X": X, "y": y, **arguments})


@pytest.mark.slow
def test_importing_loads_no_plotting_or_command_line_package():
    check = (
        "import sys, leanmargin.dynamics; sys.exit('matplotlib' in sys.modules or 'typer' in "
        "sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("method", ["BDF", "Radau"])
def test_a_stiff_method_follows_the_same_path(method):
    X, y = gaussian()
    stiff, plain = (simulate(X, y, alpha=0.3, duration=6, method=m) for m in (method, "RK45"))
    np.testing.assert_allclose(stiff.w[-1], plain.w[-1], atol=1e-3)
    assert simulate(X, y, k=10, method=method).converged


def test_the_jacobian_is_the_velocitys_derivative():
    X, y = gaussian()
    resolvent = Resolvent(System(Problem(X, 1.0 * y, np.ones(len(y)), 0.3)), k=0.7)
    state, direction = np.random.default_rng(0).normal(size=(2, resolvent.system.size))
    change = resolvent.velocity(0, state + 1e-6 * direction) - resolvent.velocity(0, state)
    np.testing.assert_allclose(resolvent.jacobian(0, state) @ direction, change / 1e-6, atol=1e-5)
