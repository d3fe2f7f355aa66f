import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from leanmargin import MCMClassifier
from leanmargin.plots import plot_boundary, plot_margins, plot_size_curve

X, y = make_moons(200, noise=0.2, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_boundary_is_where_the_score_is_zero_with_vectors_in_the_inputs_units(ax):
    rows = pd.DataFrame(X * [100, 1] + 50, columns=["cost in $ or $", "size"])
    model = make_pipeline(StandardScaler(), MCMClassifier(n_vectors=None)).fit(rows, y)
    assert plot_boundary(model, rows, y, ax=ax) is ax
    contours, *_, vectors = ax.collections
    np.testing.assert_allclose(vectors.get_offsets(), rows.iloc[model[-1].support_])
    boundary = pd.DataFrame(contours.get_paths()[1].vertices, columns=rows.columns)
    np.testing.assert_allclose(model.decision_function(boundary), 0, atol=0.01)
    assert ax.get_xlabel() == r"cost in \$ or \$"


def test_boundary_shades_each_of_several_classes(ax):
    rows, kinds = load_iris(return_X_y=True)
    model = MCMClassifier("linear").fit(rows[:, 2:], kinds)
    plot_boundary(model, rows[:, 2:], kinds, ax=ax)
    assert set(ax.images[0].get_array().ravel()) == {0, 1, 2}
    with pytest.raises(ValueError, match="two features"):
        plot_boundary(model, rows, kinds, ax=ax)


def test_margins_count_every_row_and_mark_h(ax):
    model = MCMClassifier("linear").fit(X, y)
    plot_margins(model, X, y, ax=ax)
    bars = [bar for container in ax.containers for bar in container]
    assert sum(bar.get_height() for bar in bars) == len(X)
    wrong = sum(bar.get_height() for bar in bars if bar.get_center()[0] < 0)
    assert wrong == pytest.approx((model.predict(X) != y).sum(), abs=4)
    assert ax.lines[-1].get_xdata()[0] == model.h_[0]


def test_size_curve_shows_what_the_fit_tried(ax):
    model = MCMClassifier().fit(X, y)
    curve, kept = plot_size_curve(model, ax=ax).lines
    np.testing.assert_array_equal(curve.get_ydata(), model.size_curve_["accuracy"])
    assert kept.get_xdata()[0] == model.n_vectors_
    with pytest.raises(ValueError, match='n_vectors="auto"'):
        plot_size_curve(MCMClassifier("linear").fit(X, y), ax=ax)
