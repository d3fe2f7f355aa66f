"""The solver against exact optima and HiGHS, the search, and adult from the shell."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC, LinearSVC

from benchmarks.datasets import find, holdout
from benchmarks.harness import Results, arguments, publish, table, timed
from leanmargin import MCMClassifier, MCMClassifierCV, load
from leanmargin._lp import Settings, solve
from leanmargin._lp.problem import Problem
from leanmargin.tables import TableEncoder
from tests import hostile
from tests.programs import (
    FAMILIES,
    literal_program,
    overlapping,
    random_problem,
    reference_objective,
)

PAGE = "results/solver.md"
SEEDS = 50
HOSTILE_PROGRAMS = 10_000
VERDICTS = ("certified", "not certified", "refused", "wrong")
HIGHS_SECONDS = 20
ADULT_TRAINING_ROWS = 32_561


def exactness(family: str) -> dict:
    errors, gaps, understated = [], [], 0
    for seed in range(SEEDS):
        problem = random_problem(family, seed)
        optimum, found = reference_objective(problem), solve(problem)
        errors.append(abs(found.objective / optimum - 1))
        gaps.append(found.gap)
        for stopped in (found, *(solve(problem, Settings(max_iter=n)) for n in (3, 6, 9))):
            understated += stopped.bound > optimum * (1 + 1e-9)  # HiGHS's own accuracy
    return {"error": max(errors), "gap": max(gaps), "understated": int(understated)}


def hostile_verdicts(index: int) -> dict:
    seeds = range(index, HOSTILE_PROGRAMS, len(hostile.KINDS))
    return Counter(hostile.verdict(hostile.hostile_case(seed)) for seed in seeds)


def tall_problem() -> Problem:
    X, y = overlapping(np.random.default_rng(0), 16_000, 50)
    return Problem(X, y, np.ones(len(y)))


def dual_program(problem: Problem) -> dict:
    signed = (np.column_stack([problem.features, np.ones(problem.n_rows)]).T) * problem.signs
    return {
        "c": np.repeat([-1.0, 1.0], problem.n_rows),
        "A_ub": np.repeat([0.0, 1.0], problem.n_rows)[None],
        "b_ub": [1],
        "A_eq": sparse.csr_array(np.hstack([signed, -signed])),
        "b_eq": np.zeros(len(signed)),
        "bounds": [(0, cost) for cost in problem.costs] + [(0, None)] * problem.n_rows,
    }


def time_highs(form: str, method: str) -> dict:
    problem = tall_problem()
    program = literal_program(problem) if form == "primal" else dual_program(problem)
    runs = [
        timed(lambda p=presolve: linprog(**program, method=method, options=p), budget=5)
        for presolve in ({"presolve": on, "time_limit": HIGHS_SECONDS} for on in (True, False))
    ]
    seconds, result = min(runs, key=lambda run: (not run[1].success, run[0]))
    if not result.success:
        return {"seconds": None}
    return {"seconds": seconds, "objective": result.fun if form == "primal" else 1 - result.fun}


def time_solver() -> dict:
    problem = tall_problem()
    seconds, found = timed(lambda: solve(problem), most=100)
    return {"seconds": seconds, "objective": found.objective}


def time_estimator(name: str) -> dict:
    problem = tall_problem()
    model = MCMClassifier("linear", alpha=0) if name == "ours" else LinearSVC()
    seconds, _ = timed(lambda: model.fit(problem.features, problem.signs), most=100)
    return {"seconds": seconds, "objective": problem.objective(model.coef_[0], model.intercept_[0])}


def time_search(folder: Path, name: str, form: dict) -> dict:
    X, y, X_test, y_test = holdout(folder, name)
    grid = {"C": [0.25, 1, 4, 16], "alpha": [0.1, 0.3, 1], "gamma": ["learn", "scale"]}
    if form.get("kernel") == "linear" or "n_vectors" in form:
        grid["gamma"] = ["learn"]
    searches = {
        "ours": MCMClassifierCV(Cs=grid["C"], alphas=grid["alpha"], gammas=grid["gamma"], **form),
        "grid": GridSearchCV(MCMClassifier(**form), grid),
    }
    outcome = {"settings": 12 * len(grid["gamma"])}
    for key, search in searches.items():
        outcome[key] = timed(lambda search=search: search.fit(X, y), budget=0)[0]
        outcome[f"{key}_accuracy"] = 100 * search.score(X_test, y_test)
    return outcome


def adult_from_the_shell(folder: Path) -> dict:
    """Train on the customary rows, predict the rest, and give SVC the same rows, standardised."""
    adult = pd.read_csv(find(folder, "adult"))
    train, test = adult[:ADULT_TRAINING_ROWS], adult[ADULT_TRAINING_ROWS:]
    with tempfile.TemporaryDirectory() as scratch:

        def shell(*words: str) -> str:
            command = [Path(sys.executable).with_name("leanmargin"), *words]
            return subprocess.check_output(command, cwd=scratch, text=True)

        train.to_csv(Path(scratch, "train.csv"), index=False)
        test.drop(columns="target").to_csv(Path(scratch, "test.csv"), index=False)
        whole, said = timed(
            lambda: shell("train", "train.csv", "--target", "target", "-o", "m.json", "--json"), 0
        )
        predicted = shell("predict", "m.json", "test.csv").split()[1:]
        model = load(Path(scratch, "m.json"))
    encoder = TableEncoder().fit(train.drop(columns="target"))
    encoded, encoded_test = (encoder.transform(t.drop(columns="target")) for t in (train, test))
    svc_seconds, svc = timed(lambda: SVC().fit(encoded, train["target"]))
    return {
        "accuracy": 100 * np.mean(np.array(predicted) == test["target"].to_numpy()),
        "vectors": model[-1].n_vectors_,
        "fit": json.loads(said)["fit_seconds"],
        "command": whole,
        "svc_accuracy": 100 * svc.score(encoded_test, test["target"]),
        "svc_vectors": len(svc.support_),
        "svc_fit": svc_seconds,
    }


def report_exactness(results: Results) -> None:
    found = {family: results.measure(f"exact/{family}", exactness, family) for family in FAMILIES}
    rows = [[k, f"{v['error']:.0e}", f"{v['gap']:.0e}", v["understated"]] for k, v in found.items()]
    publish(PAGE, "exact", table(["family", "worst error", "worst gap", "gaps understated"], rows))


def report_hostile(results: Results) -> None:
    found = {
        kind: Counter(results.measure(f"hostile/{kind}", hostile_verdicts, index))
        for index, kind in enumerate(hostile.KINDS)
    }
    found["**all**"] = sum(found.values(), Counter())
    rows = [[kind, *(f"{counts[v]:,}" for v in VERDICTS)] for kind, counts in found.items()]
    publish(PAGE, "hostile", table(["kind", *VERDICTS], rows))


def report_speed(results: Results) -> None:
    found = {"**our solver**": results.measure("time/tall/solver", time_solver)}
    found["`MCMClassifier.fit`"] = results.measure("time/tall/ours", time_estimator, "ours")
    for form in ("dual", "primal"):
        for method, title in ("highs-ipm", "interior point"), ("highs-ds", "simplex"):
            name = f"time/tall/{form}/{method}"
            found[f"HiGHS {title}, {form}"] = results.measure(name, time_highs, form, method)
    found["LinearSVC (another objective)"] = results.measure("time/tall/svc", time_estimator, "svc")
    ours = found["**our solver**"]["seconds"]
    rows = [
        [title, f"{run['seconds']:.3f}", f"{run['seconds'] / ours:.1f}", f"{run['objective']:.2f}"]
        if run["seconds"]
        else [title, f"over {HIGHS_SECONDS}", f"over {HIGHS_SECONDS / ours:.0f}", ""]
        for title, run in found.items()
    ]
    publish(PAGE, "tall", table(["solver", "seconds", "times ours", "objective"], rows))


def report_search(results: Results, folder: Path) -> None:
    rows = []
    for name, title, form in [
        ("pima", "defaults", {}),
        ("ionosphere", "defaults", {}),
        ("banana", "16 vectors", {"n_vectors": 16}),
        ("pima", "papers' form", {"n_vectors": None}),
        ("pima", "linear", {"kernel": "linear"}),
    ]:
        run = results.measure(f"time/search/{name}/{title}", time_search, folder, name, form)
        scores = (f"{run[key]:.1f}" for key in ("ours_accuracy", "grid_accuracy"))
        rows.append([name, title, run["settings"], f"{run['grid'] / run['ours']:.1f}", *scores])
    header = ["set", "model", "settings", "times faster", "accuracy", "GridSearchCV's"]
    publish(PAGE, "search", table(header, rows))


def report_adult(results: Results, folder: Path) -> None:
    run = results.measure("time/adult", adult_from_the_shell, folder)
    rows = [
        ["`leanmargin train`", f"{run['accuracy']:.2f}", run["vectors"], f"{run['fit']:.2f}"],
        ["SVC", f"{run['svc_accuracy']:.2f}", f"{run['svc_vectors']:,}", f"{run['svc_fit']:.1f}"],
    ]
    text = table(["", "accuracy", "vectors", "fit, s"], rows)
    text += (
        f"\n\nThe fit is {run['svc_fit'] / run['fit']:.0f} times faster. The whole command, which "
        f"also reads the file and validates on a hold-out, takes {run['command']:.1f} s."
    )
    publish(PAGE, "shell", text)


def main() -> None:
    options = arguments(__doc__)
    results = Results("solver", options.again)
    report_hostile(results)
    report_exactness(results)
    report_speed(results)
    report_search(results, options.data)
    report_adult(results, options.data)


if __name__ == "__main__":
    main()
