"""scikit-learn's own checks of an estimator."""

import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

from leanmargin import (
    AutoMCMClassifier,
    AutoMCMRegressor,
    LeastSquaresMCMClassifier,
    MCMClassifier,
    MCMClassifierCV,
    MCMFeatureSelector,
    MCMRegressor,
    OnlineMCMClassifier,
)

# Most checks fit random labels, which draws warnings. A solver that stops short is still an error.
pytestmark = pytest.mark.filterwarnings(
    "ignore:The model", "ignore:Column .* varies so much more", "ignore:No hyperplane sets"
)

# One estimator of each class meets every check. Its variants meet those that a setting can affect.
QUICK = [
    MCMClassifier(kernel="linear"),
    MCMRegressor(kernel="linear", membership="auto"),
    LeastSquaresMCMClassifier(),
    MCMFeatureSelector(),
    OnlineMCMClassifier(),
]
SEARCHING = [
    AutoMCMClassifier(),
    AutoMCMRegressor(3, projection=False, curves=False),
    MCMClassifierCV(Cs=(1, 4), cv=2, n_vectors=4),
]
VARIANTS = [
    MCMClassifier(),
    MCMClassifier(kernel="linear", alpha=0, membership="center"),
    MCMClassifier(kernel="linear", membership="auto"),
    MCMClassifier(kernel="linear", membership="neighbors"),
    MCMClassifier(kernel="laplacian", n_vectors=8, membership="kernel_center"),
    MCMClassifier(n_vectors=None),
    MCMRegressor(),
    MCMRegressor(n_vectors=None, membership="neighbors"),
    LeastSquaresMCMClassifier(kernel="linear", membership="center"),
    MCMFeatureSelector(max_features=1),
]
CONVERSIONS = {
    "check_array_api_input",
    "check_classifier_data_not_an_array",
    "check_classifiers_multilabel_representation_invariance",
    "check_dtype_object",
    "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
    "check_regressor_data_not_an_array",
    "check_sample_weights_list",
    "check_sample_weights_not_an_array",
    "check_sample_weights_pandas_series",
    "check_supervised_y_2d",
    "check_transformer_data_not_an_array",
}
"""These fit the same numbers in up to ten containers, which are converted before a setting counts.

Other checks still give each variant sparse rows, read-only memory and every type of number.
"""


def cases(estimators, is_wanted=lambda name, options: True):
    for given in estimators:
        for estimator, check in estimator_checks_generator(given):
            name, options = check.func.__name__, check.keywords
            if is_wanted(name, options):
                label = "".join(f"{estimator}-{name}{options or ''}".split())
                yield pytest.param(estimator, check, id=label)


def depends_on_settings(name, options):
    # A training check runs as it is, on read-only memory, and on read-only float32.
    is_middle_run = name.endswith("_train") and options == {"readonly_memmap": True}
    return name not in CONVERSIONS and not is_middle_run


@pytest.mark.parametrize(("estimator", "check"), list(cases(QUICK)))
@pytest.mark.slow
def test_each_quick_class_passes(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize(("estimator", "check"), list(cases(SEARCHING)))
def test_each_searching_class_passes(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize(("estimator", "check"), list(cases(VARIANTS, depends_on_settings)))
def test_each_variant_passes(estimator, check):
    check(estimator)
