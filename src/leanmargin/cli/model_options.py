"""The options of `train` that choose the estimator and set its parameters."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

import leanmargin
from leanmargin._estimators.inputs import check_parameters
from leanmargin._evaluation.roles import Kind
from leanmargin.cli.options import given_settings

_CLASSIFIERS: tuple[Any, Any] = leanmargin.AutoMCMClassifier, leanmargin.MCMClassifier
_REGRESSORS: tuple[Any, Any] = leanmargin.AutoMCMRegressor, leanmargin.MCMRegressor


def _common(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Model")


def _form(text: str, *flags: str) -> Any:
    panel = "Form (the fit chooses whatever is not given)"
    return typer.Option(*flags, help=text, rich_help_panel=panel, show_default=False)


def _own(text: str, *flags: str) -> Any:
    panel = "Your own kernel and program (any of these trains an MCMClassifier or MCMRegressor)"
    return typer.Option(*flags, help=text, rich_help_panel=panel)


@dataclass(frozen=True)
class ModelOptions:
    n_vectors: Annotated[
        str | None, _common("The most vectors, auto (default), or none for the papers' form.")
    ] = None
    class_weight: Annotated[str | None, _common("balanced: every class counts alike.")] = None
    membership: Annotated[
        str | None, _common("Doubt the labels: auto, neighbors, center or kernel_center.")
    ] = None
    unknown: Annotated[
        float | None,
        _common('Answer "unknown" to strange rows, and to this share of known ones, such as 0.05.'),
    ] = None
    false_alarms: Annotated[
        float | None, _common("For anomalies: the share of normal rows to flag; 0.05 by default.")
    ] = None
    select: Annotated[
        str | None, _common("Use at most this many columns, or auto; chosen in each split.")
    ] = None
    seed: Annotated[int, _common("Seeds the splits and the fit.")] = 0
    verbose: Annotated[bool, _common("Show each fit's steps.", "--verbose")] = False

    owned: Annotated[bool | None, _form("Each vector belongs to one class.")] = None
    projection: Annotated[bool | None, _form("Learn a few directions to place vectors in.")] = None
    curves: Annotated[bool | None, _form("Learn a curve for each column.")] = None
    noise: Annotated[float | None, _form("Added in training, in deviations; 0 for none.")] = None

    kernel: Annotated[str | None, _own("rbf (default), linear, poly or laplacian.")] = None
    cost: Annotated[float | None, _own("Cost of errors; inf is the hard margin.", "-C")] = None
    alpha: Annotated[str | None, _own("The L1 weight, or auto (default).")] = None
    h_weight: Annotated[float | None, _own("The weight of h; 1 by default.")] = None
    multi_class: Annotated[str | None, _own("auto (default), ovr or joint.")] = None
    epsilon: Annotated[str | None, _own("For regression, in its units, or auto.")] = None
    gamma: Annotated[str | None, _own("A width, scale or learn (default).")] = None
    degree: Annotated[int | None, _own("Of the poly kernel.")] = None
    coef0: Annotated[float | None, _own("Of the poly kernel.")] = None
    solver: Annotated[str | None, _own("auto (default), ipm, highs or dynamics.")] = None
    tol: Annotated[float | None, _own("The relative gap to reach.")] = None
    max_iter: Annotated[int | None, _own("The most steps in a run of the solver.")] = None
    least_squares: Annotated[
        bool, _own("The quick, closed-form classifier.", "--least-squares")
    ] = False

    def estimator(self, task: Kind) -> Any:
        if self.seed not in range(2**31):
            raise ValueError("--seed must be a whole number from 0 to 2147483647.")
        given = given_settings(**vars(self) | {"C": self.cost, "verbose": self.verbose or None})
        for name in ("cost", "select", "seed", "least_squares"):
            given.pop(name, None)
        if given.get("kernel") == "precomputed":
            raise ValueError(
                "A table holds rows, not a precomputed kernel. Choose another --kernel."
            )
        estimator = self._estimator_for(task, given)
        if absent := [name for name in given if name not in estimator.get_params()]:
            raise ValueError(f"{type(estimator).__name__} has no {_flag(absent[0])}. Leave it out.")
        if "random_state" in estimator.get_params():
            given["random_state"] = self.seed
        check_parameters(given)
        return estimator.set_params(**given)

    def _estimator_for(self, task: Kind, given: dict[str, Any]) -> Any:
        if self.least_squares:
            if task in (Kind.REGRESSION, Kind.ANOMALY):
                raise ValueError("--least-squares classifies. Leave it out.")
            return leanmargin.LeastSquaresMCMClassifier()
        if task is Kind.ANOMALY:
            return leanmargin.MCMNoveltyDetector()
        automatic, plain = _REGRESSORS if task is Kind.REGRESSION else _CLASSIFIERS
        own = [name for name in given if name not in automatic().get_params()]
        own = [name for name in own if name in plain().get_params()]
        if given.get("n_vectors", "auto") is None:
            own.append("n_vectors none")
        if not own:
            return automatic()
        if own and (
            others := given.keys() & automatic().get_params().keys() - plain().get_params().keys()
        ):
            raise ValueError(
                f"{_flag(min(others))} is for the automatic model, and {_flag(own[0])} for "
                f"{plain.__name__}. Leave one of them out."
            )
        return plain()

    def selector(self, task: Kind, estimator: Any) -> leanmargin.MCMFeatureSelector | None:
        if (most := self.select) is None:
            return None
        if task in (Kind.REGRESSION, Kind.ANOMALY):
            raise ValueError(
                "--select needs classes or labels. For a sparse fit, use --kernel linear."
            )
        if most != "auto" and not (most.isdecimal() and int(most)):
            raise ValueError("--select must be auto or a whole number from 1 up.")
        shared = {"membership": estimator.membership, "class_weight": estimator.class_weight}
        return leanmargin.MCMFeatureSelector(None if most == "auto" else int(most), **shared)


def _flag(parameter: str) -> str:
    return "-C" if parameter == "C" else f"--{parameter.replace('_', '-')}"
