"""The stream estimators on sound."""

import numpy as np
import onnxruntime
import pytest
from synthetic_sound import words

from leanmargin import load, save
from leanmargin._data.sources import Block
from leanmargin._fit.config import Budget, Config, WindowSettings
from leanmargin._fit.dataset import Dataset
from leanmargin._fit.sound import with_bands
from leanmargin.export import to_onnx
from leanmargin.streams import StreamClassifier, StreamNoveltyDetector

WHISTLE = (4000 * np.sin(np.arange(8000) * 2 * np.pi * 3400 / 8000)).astype(np.int16)[None, None]


@pytest.fixture(scope="module")
def model():
    X, y, speakers = words()
    model = StreamClassifier(rate=8000, max_bytes=12288, max_ram=4096, unknown=0.02, max_time=5)
    return model.fit(X, y, groups=speakers)


@pytest.mark.slow
def test_words_of_new_speakers_are_recognised_and_a_whistle_is_unknown(model):
    X, y, _ = words(seed=1)
    assert model.score(X, y) > 0.75
    assert model.predict(WHISTLE).tolist() == ["unknown"]
    assert model.predictor_.window.sampling[1:] == (8000, 1280, 8000)


@pytest.mark.slow
def test_the_model_file_and_onnx_start_from_samples(model, tmp_path):
    X = words(seed=1)[0]
    save(model, tmp_path / "words.json")
    assert np.array_equal(load(tmp_path / "words.json").predict_proba(X), model.predict_proba(X))
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert np.array_equal(session.run(None, {"X": X.astype(np.float32)})[0], model.predict(X))


def test_a_band_beyond_its_drift_scores_on_the_scale_of_the_others():
    hum = np.random.default_rng(0).normal(0, 100, (60, 1, 4000)).round()
    detector = StreamNoveltyDetector(rate=8000).fit(hum)
    assert any("beyond drift" in name for name in detector.features_)
    scores = detector.decision_function(10 * hum[:5])  # a gain moves nothing but the means
    assert (scores < 0).all()
    assert (scores > -1e5).all()


def test_a_detector_names_the_band_of_a_new_tone():
    X, new = (words(("quiet",), 10, 6, seed)[0] for seed in (0, 1))
    detector = StreamNoveltyDetector(rate=8000, max_bytes=12288, max_ram=4096).fit(X)
    assert (detector.predict(new) == 1).mean() > 0.8
    assert (detector.predict(new + WHISTLE // 20) == -1).all()
    assert set(detector.most_unusual(new + WHISTLE // 20)) <= {"3094 Hz", "3438 Hz"}


def banded(X, budget=None, **settings):
    config = Config(windows=WindowSettings(**{"rate": 8000} | settings), budget=budget or Budget())
    dataset, config = with_bands(Dataset(Block(X, np.zeros(len(X)), None, None)), config)
    return dataset.rows.X, config


def test_counts_and_floats_up_to_one_give_the_same_bands():
    X = words()[0][:4]
    assert banded(X)[0].shape == (4, 20, 49)
    assert np.array_equal(banded(X)[0], banded(X / 32768)[0])
    assert np.array_equal(banded(X)[0], banded(X * 0.01, input_scale=0.01)[0])


def test_other_signals_keep_their_samples():
    X = words()[0][:4]
    others = [
        banded(X, rate=None),
        banded(X, rate=1000),
        banded(X, features="all"),
        banded(X, Budget(4096, 512)),
        banded(X[:, :, :512]),
        banded(X.repeat(3, axis=1)),
        banded(X * 256.0),
        banded(X / 1000),
    ]
    assert [config.spectrogram for _, config in others] == [None] * len(others)
