from sklearn.utils.estimator_checks import parametrize_with_checks

from leanmargin import AutoMCMClassifier, AutoMCMRegressor


@parametrize_with_checks([AutoMCMClassifier(), AutoMCMRegressor(4)])
def test_scikit_learn_accepts(estimator, check):
    check(estimator)
