"""What the automatic classifier makes of gaps, of many categories and of wide, short tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from leanmargin import AutoMCMClassifier, load, save
from leanmargin._data.gaps import informative_gaps
from leanmargin._device.lowering import to_program
from leanmargin._estimators.pipelines import exportable
from leanmargin.tables import TableEncoder


def gaps_in_one_class():
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.random(700) < 0.1, rng.normal(size=(700, 2))], rng.random(700) < 0.4
    X[y, 0] = np.nan
    X[rng.random(700) < 0.2, 1] = np.nan
    return pd.DataFrame(X, columns=["flag", "a", "b"]), y.astype(int)


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("max_bytes", [None, 700])
def test_a_gap_that_tells_the_class_is_used_saved_and_exported(encoded, max_bytes, tmp_path):
    X, y = gaps_in_one_class()
    model = AutoMCMClassifier(2, max_bytes=max_bytes)
    if encoded:
        model = make_pipeline(TableEncoder(standardize=False), model)
    save(model.fit(X[:300], y[:300]), tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.score(X[300:], y[300:]) > 0.98
    program = to_program(exportable(model))
    assert np.mean(program.predict(program.inputs(X[300:].to_numpy())) == y[300:]) > 0.98


def test_only_the_informative_gaps_get_a_feature():
    X, y = gaps_in_one_class()
    names = TableEncoder().fit(X, y).get_feature_names_out()
    assert names.tolist() == ["flag", "flag=(missing)", "a", "b"]
    quantity = y + np.random.default_rng(0).normal(size=len(y))
    for target in quantity, np.array(["no", "yes"])[y], np.c_[X["b"], quantity]:
        assert informative_gaps(X.isna().to_numpy(), target).tolist() == [True, False, False]


def test_hundreds_of_categories_are_used():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(300, size=2500), rng.normal(size=300)
    X, y = pd.DataFrame({"shop": [f"z{code}" for code in codes]}), effects[codes] > 0
    assert AutoMCMClassifier().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.93


def test_a_few_documents_do_as_well_as_a_logistic_model():
    rng = np.random.default_rng(0)
    words = np.exp(0.55 * rng.normal(size=(2, 3000))) / np.arange(1, 3001) ** 0.9
    y = rng.integers(2, size=620)
    counts = [rng.multinomial(40, words[label] / words[label].sum()) for label in y]
    X = TfidfTransformer().fit_transform(counts)
    ours, peer = (
        model.fit(X[:120], y[:120]).score(X[120:], y[120:])
        for model in (AutoMCMClassifier(), LogisticRegression(C=100))
    )
    assert ours > peer - 0.03
