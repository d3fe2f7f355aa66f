import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score

from leanmargin import load, save
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin.export import to_c
from leanmargin.streams import StreamClassifier, StreamNoveltyDetector, WindowFeatures, windows

QUICK = {"n_vectors": 4, "owned": True, "projection": False, "curves": False, "noise": 0.1}


def shaking(n_windows, seed=0):
    """The second of three channels shakes more in class 1."""
    y = np.arange(n_windows) % 2
    X = np.random.default_rng(seed).normal(0, 100, size=(n_windows, 3, 32))
    X[:, 1] *= 1 + 2 * y[:, None]
    return X.round(), y


def test_it_saves_exports_and_keeps_features_and_model_within_one_budget(tmp_path):
    X, y = shaking(120)
    model = StreamClassifier(16, 50, ["ax", "ay", "az"], max_bytes=2500, max_ram=400, **QUICK)
    save(model.fit(X, y), tmp_path / "model.json")
    loaded, (X_new, y_new) = load(tmp_path / "model.json"), shaking(200, seed=1)
    assert loaded.score(X_new, y_new) > 0.95
    np.testing.assert_array_equal(loaded.predict_proba(X_new), model.predict_proba(X_new))
    assert model.features_[model.feature_importances_.argmax()].startswith("ay")
    taken = footprint(to_program(loaded.predictor_))
    assert taken.flash <= 2500
    assert taken.ram <= 400
    assert to_c(clone(loaded).fit(X, y)) == to_c(model)


def test_it_cross_validates_on_whole_recordings_of_any_length():
    X, y = shaking(60)
    takes = np.fromiter((window[:, : 20 + i % 12] for i, window in enumerate(X)), object)
    scores = cross_val_score(
        StreamClassifier(**QUICK), takes, y, groups=np.arange(60) // 20, cv=GroupKFold(2)
    )
    assert scores.min() > 0.85


@pytest.mark.parametrize("estimator", [StreamClassifier(**QUICK), WindowFeatures()])
def test_weights_reach_the_choice_of_features(estimator):
    X, y = shaking(300)
    X[:60] = X[:60, [1, 0, 2]]  # in the windows that count, the first channel tells
    fitted = estimator.fit(X, y, sample_weight=np.where(np.arange(300) < 60, 1, 1e-3))
    names = getattr(fitted, "features_", None) or fitted.get_feature_names_out()
    assert any(name.startswith("x0") for name in names)
    assert not any(name.startswith("x1") for name in names)


def test_overlapping_windows_without_groups_do_not_flatter_the_curve():
    rng = np.random.default_rng(0)
    take = np.arange(16).repeat(192)
    noise = rng.normal(size=(len(take), 2)) * rng.uniform(50, 200, size=(16, 2))[take]
    frame = pd.DataFrame(noise.round()).add_prefix("a").assign(recording=take, y=take % 2)
    X, y, groups = windows(frame, 64, 8, target="y")
    told, untold = (StreamClassifier(8, **QUICK).fit(X, y, groups=g) for g in (groups, None))
    assert untold.size_curve_["accuracy"] == told.size_curve_["accuracy"]


def test_a_detector_names_the_channel_that_changed():
    X, y = shaking(600)
    model = StreamNoveltyDetector(channels=["ax", "ay", "az"]).fit(X[y == 0])
    assert (model.predict(X[y == 1]) == -1).mean() > 0.95
    assert (model.most_unusual(X[y == 1]) == "ay").mean() > 0.9


def test_a_table_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"streams\.windows"):
        StreamClassifier().fit(np.zeros((10, 3)), np.arange(10) % 2)
