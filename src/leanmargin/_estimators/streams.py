"""The estimators that take windows of a sensor's samples, and choose their features too."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from leanmargin._data.arrays import Array
from leanmargin._data.sources import Block
from leanmargin._data.weights import group_indices, sample_weights
from leanmargin._estimators.auto import AutoMCMClassifier, AutoMCMRegressor
from leanmargin._estimators.base import Predicting
from leanmargin._estimators.inputs import numpy_labels
from leanmargin._estimators.novelty import MCMNoveltyDetector
from leanmargin._estimators.parameters import parameters
from leanmargin._estimators.window_features import window_settings
from leanmargin._fit.config import Config, Objective
from leanmargin._fit.dataset import Dataset
from leanmargin._fit.windows import check_windows


@parameters
class BaseStream(Predicting):
    hop: int | None = field(default=None, kw_only=False)
    rate: float | None = field(default=None, kw_only=False)
    channels: Sequence[str] | None = field(default=None, kw_only=False)
    features: str | Sequence[str] = "auto"
    smooth: int = 1
    clock: float | None = None
    any_orientation: bool = False

    @property
    def features_(self) -> list[str]:
        """The names of the chosen features."""
        check_is_fitted(self)
        return list(self.predictor_.window.feature_names)

    def _config(self) -> Config:
        config = super()._config()
        budget = replace(config.budget, input_scale=(1.0,))  # features are whole numbers
        return replace(config, windows=window_settings(self), budget=budget, in_memory=True)

    def _dataset(self, config: Config, *given: Any) -> Dataset:
        X, y, sample_weight, groups = given
        check_windows(X)
        if config.objective is Objective.NOVELTY:
            y = np.zeros(len(X), np.intp)
        y = column_or_1d(numpy_labels(y))
        check_consistent_length(X, y)
        if config.is_regression:
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        else:
            check_classification_targets(y)
        self.n_features_in_ = len(X[0])
        return Dataset(
            Block(X, y, sample_weights(sample_weight, len(y)), group_indices(groups, len(y)))
        )

    def _checked_rows(self, X: ArrayLike) -> Any:
        check_windows(X)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.target_tags.multi_output = False
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = False
        return tags


@parameters
class StreamClassifier(BaseStream, AutoMCMClassifier):
    """A classifier of windows x channels x samples, as `windows` returns them.

    Short runs on held-out groups choose among statistics, learned filters and both, and how the
    windows are varied in training. A budget covers the features and the model, and `save` and the
    exports start from raw samples. Give `fit` the windows' `groups`. Without any, each run of
    overlapping windows counts as a group.

    Parameters
    ----------
    hop, rate, channels, smooth, input_scale
        As in `WindowFeatures`. `predict` answers each window alone, whatever `smooth` is. Names
        that differ only in x, y and z mark a sensor's axes.
    features : "auto", "statistics", "filters", "all" or list of str, default="auto"
        "statistics" learns no filters, and is several times as quick. "filters" has no statistics.
        The others name statistics, as in `WindowFeatures`.
    any_orientation : bool, default=False
        Whether the sensor may be mounted any way round. Its axes are then turned in training.
    max_bytes, max_ram : int, optional
        The flash and RAM that the exported C may take, features and model together.
    clock : float, optional
        In Hz; by default the chip's usual one. Given this, a chip or a budget, and a `rate`, the
        model is one that keeps up with its sensor.

    The other parameters are those of `AutoMCMClassifier`.

    Attributes
    ----------
    features_ : list of str
        The chosen features, which `vectors_`, `gamma_` and `feature_importances_` refer to.
    n_features_in_ : int
        The number of channels.

    The other attributes are those of `AutoMCMClassifier`.

    Examples
    --------
    >>> y = np.arange(80) % 2
    >>> X = np.random.default_rng(0).normal(size=(80, 3, 32)) * (1 + 3 * y[:, None, None])
    >>> StreamClassifier().fit(X[:60], y[:60]).score(X[60:], y[60:])
    1.0
    """

    n_vectors: int | str = "auto"


@parameters
class StreamRegressor(BaseStream, AutoMCMRegressor):
    """An `AutoMCMRegressor` of windows, with the features and budget of `StreamClassifier`.

    It predicts one quantity for each window, so `smooth` must be 1.

    Examples
    --------
    >>> y = np.linspace(1, 5, 120)
    >>> X = np.random.default_rng(0).normal(size=(120, 1, 256)) * y[:, None, None]
    >>> StreamRegressor().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_vectors: int | str = "auto"

    def _config(self) -> Config:
        if self.smooth != 1:
            raise ValueError("smooth is a vote among classes. For a quantity, leave it at 1.")
        return super()._config()


@parameters
class StreamNoveltyDetector(BaseStream, MCMNoveltyDetector):
    """An `MCMNoveltyDetector` of windows, with the features and budget of `StreamClassifier`."""

    false_alarms: float = 0.05
    n_vectors: int | str = "auto"

    def most_unusual(self, X: ArrayLike) -> Array:
        """Return the name of each window's most unusual channel."""
        check_is_fitted(self)
        names = np.array([channel.name for channel in self.predictor_.window.channels], object)
        return np.asarray(names[self.predictor_.most_unusual(self._checked_rows(X))])
