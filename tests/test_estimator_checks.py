import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from leanmargin import MCMClassifier, MCMClassifierCV


@pytest.mark.filterwarnings("ignore:Column .* varies so much more")
@pytest.mark.filterwarnings("ignore:No hyperplane sets")
@parametrize_with_checks(
    [
        MCMClassifier(),
        MCMClassifier(kernel="linear"),
        MCMClassifier(kernel="linear", alpha=0, membership="center"),
        MCMClassifier(n_vectors=8, membership="center"),
        MCMClassifier(n_vectors=None),
        MCMClassifier(kernel="laplacian", n_vectors=8),
        MCMClassifierCV(Cs=(1, 4), cv=2, n_vectors=4),
    ]
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
