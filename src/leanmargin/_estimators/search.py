"""A cross-validated search that shares work among neighbouring settings."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.parallel import Parallel, delayed

from leanmargin._data.arrays import Array, Matrix
from leanmargin._data.blocks import shared_cores
from leanmargin._estimators import diagnostics
from leanmargin._estimators.classifier import MCMClassifier
from leanmargin._estimators.inputs import check_parameters, group_indices, per_row
from leanmargin._estimators.training import Training
from leanmargin._fit.placement import Placer
from leanmargin._fit.task import Fit, Task
from leanmargin._model.kernels import KernelFunction

_SEARCH_ONLY = ("Cs", "alphas", "gammas", "cv", "scoring", "n_jobs")


class MCMClassifierCV(MCMClassifier):
    """`MCMClassifier`, with C, alpha and gamma chosen by cross-validation.

    In each fold, vectors are learned once for each gamma, at the setting nearest the defaults,
    then moved a little for each ratio of alpha to C. Every setting gets its own exact weights. The
    scores are close to those of GridSearchCV, not equal. The best setting is refitted from scratch.

    Parameters
    ----------
    Cs : sequence of float, default=(0.25, 0.5, 1, 2, 4, 8)
    alphas : sequence of "auto" or float, default=("auto",)
    gammas : sequence of "learn", "scale" or float, default=("learn",)
        The values to combine.
    cv : int, splitter or iterable of splits, default=5
        A number means stratified folds, which keep groups whole if `fit` is given any.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer. None is accuracy. Sample weights are passed to it.
    n_jobs : int or None, default=None
        How many folds to fit at once.

    The other parameters are those of `MCMClassifier`.

    Attributes
    ----------
    best_estimator_ : MCMClassifier
        The refitted model. Its fitted attributes are also this object's.
    best_params_ : dict
        Its C, alpha and gamma. Among equal scores, the first in `cv_results_` wins.
    best_score_ : float
    cv_results_ : dict
        "params", "mean_test_score", "std_test_score", "rank_test_score", "mean_n_vectors" and
        "split0_test_score" onwards, each with an entry for every setting.
    """

    def __init__(
        self,
        kernel: str | KernelFunction = "rbf",
        *,
        Cs: Sequence[float] = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0),
        alphas: Sequence[float | str] = ("auto",),
        gammas: Sequence[float | str] = ("learn",),
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        n_jobs: int | None = None,
        n_vectors: int | str | None = "auto",
        membership: str | Callable[[Matrix, Array], Array] | None = None,
        solver: str = "auto",
        class_weight: str | dict[Any, float] | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.Cs = Cs
        self.alphas = alphas
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.n_vectors = n_vectors
        self.membership = membership
        self.solver = solver
        self.class_weight = class_weight
        self.degree = degree
        self.coef0 = coef0
        self.random_state = random_state
        self.verbose = verbose
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then refit the best setting on all rows."""
        self._check_grid()
        rows, labels = self._validate(X, y, multi_output=True)
        check_classification_targets(labels)
        columns = {"y": labels, "groups": group_indices(groups, rows.shape[0])}
        if sample_weight is not None:
            columns["sample_weight"] = per_row(sample_weight, "sample_weight", rows.shape[0])
        if groups is not None and isinstance(self.cv, int):
            cv = (GroupKFold if is_multilabel(labels) else StratifiedGroupKFold)(self.cv)
        else:
            cv = check_cv(self.cv, labels, classifier=True)
        splits = list(cv.split(rows, labels, groups))
        paths = Parallel(n_jobs=self.n_jobs)(
            delayed(self._score_path)(gamma, rows, columns, train, test)
            for train, test in splits
            for gamma in self.gammas
        )
        self._summarise(np.reshape(paths, (len(splits), -1, 2)))
        best = self._classifier(**self.best_params_).fit(X, y, sample_weight, groups)
        self.best_estimator_ = best
        for name in [name for name in vars(best) if name.endswith("_")]:
            setattr(self, name, getattr(best, name))
        return self

    def _check_grid(self) -> None:
        for name, values in ("C", self.Cs), ("alpha", self.alphas), ("gamma", self.gammas):
            if isinstance(values, str) or not np.iterable(values) or not len(values):
                raise ValueError(f"{name}s must be a list of values to try; got {values!r}.")
            for value in values:
                check_parameters({name: value})
        if not np.isfinite(self.Cs).all():
            raise ValueError("Cs must be finite. Fit the hard margin with MCMClassifier.")

    def _classifier(self, **setting: Any) -> MCMClassifier:
        shared = {k: v for k, v in self.get_params(deep=False).items() if k not in _SEARCH_ONLY}
        return MCMClassifier(**shared, **setting)

    def _score_path(
        self, gamma: float | str, X: Matrix, columns: dict[str, Any], train: Array, test: Array
    ) -> list[tuple[float, int]]:
        """Return the score and the size of every C and alpha, on one split."""
        given = {name: values for name, values in columns.items() if values is not None}
        if self.kernel == "precomputed":
            X = X[:, train]
        base = self._classifier(C=1.0, gamma=gamma)
        scorer = check_scoring(base, self.scoring)
        weights = {name: given[name][test] for name in given.keys() & {"sample_weight"}}
        X_test, y_test = X[test], given["y"][test]
        with shared_cores():
            training = base._prepare(X[train], **{k: v[train] for k, v in given.items()})
            task = training.task
            tasks = [
                replace(task.rescaled(C), alpha=task.alpha if a == "auto" else float(a))
                for C, a in product(self.Cs, self.alphas)
            ]
            outcomes = []
            for fit in _fits(base, training, tasks):
                diagnostics.warn_if_unconverged(fit)
                candidate = copy(base)
                candidate._adopt(fit, training)
                outcomes.append(
                    (scorer(candidate, X_test, y_test, **weights), candidate.n_vectors_)
                )
        return outcomes

    def _summarise(self, outcomes: Array) -> None:
        scores, sizes = outcomes[:, :, 0], outcomes[:, :, 1]
        means = scores.mean(axis=0)
        if np.isnan(means).all():
            raise ValueError("Every setting scored NaN. Check that each split has every class.")
        settings = product(self.gammas, self.Cs, self.alphas)
        params = [{"C": C, "alpha": alpha, "gamma": gamma} for gamma, C, alpha in settings]
        ranks = rankdata(-np.nan_to_num(means.round(12), nan=-np.inf), method="min").astype(int)
        self.cv_results_ = {
            "params": params,
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            "rank_test_score": ranks,
            "mean_n_vectors": sizes.mean(axis=0),
            **{f"split{index}_test_score": split for index, split in enumerate(scores)},
        }
        self.best_params_ = params[ranks.argmin()]
        self.best_score_ = float(means[ranks.argmin()])


def _fits(base: MCMClassifier, training: Training, tasks: list[Task]) -> Iterator[Fit]:
    """Fit tasks that differ only in C and alpha."""
    if training.kernel is None or base.n_vectors is None:
        yield from (base._solve(replace(training, task=task)) for task in tasks)
        return
    settings = base._settings()
    ratios = [float(f"{task.alpha / task.costs.mean():.6g}") for task in tasks]
    # Vectors placed under a crushing penalty would be of no use to the other settings.
    usual = training.task.alpha / training.task.costs.mean()
    start = min(ratios, key=lambda ratio: abs(ratio - usual) / (ratio + usual))
    learn_widths = base.gamma == "learn"
    placer = Placer(
        tasks[ratios.index(start)], training.kernel, learn_widths, base._rng(), settings
    )
    placements = {start: placer.place(base._budget())}
    for ratio, task in zip(ratios, tasks, strict=True):
        if ratio not in placements:
            placements[ratio] = placer.adapt(ratio)
        yield placements[ratio].solve(task, settings)
