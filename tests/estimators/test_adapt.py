import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic_sound import words
from synthetic_wearers import (
    WEARER,
    classifier,
    detector,
    listener,
    rows,
    stream_classifier,
    takes,
)

from leanmargin import AutoMCMClassifier, MCMClassifier, adapt, explain, load, save
from leanmargin._estimators.wrappers import with_threshold
from leanmargin.export import to_formula, to_onnx

EXAMPLES, TESTS = rows(15, shift=WEARER, seed=1), rows(600, shift=WEARER, seed=2)


@pytest.mark.parametrize("settings", [{}, {"owned": False}, {"adaptable": 0}, {"unknown": 0.05}])
def test_five_examples_mend_a_wearers_answers_and_leave_the_model_alone(settings):
    model = classifier(**settings)
    before = pickle.dumps(model)
    mine = adapt(model, *EXAMPLES)
    assert pickle.dumps(model) == before
    assert model.score(*TESTS) < 0.85 < 0.93 < mine.score(*TESTS)
    is_known = mine.predict(TESTS[0]) >= 0
    top = mine.predict_proba(TESTS[0]).argmax(axis=1)
    assert (top == mine.predict(TESTS[0]))[is_known].all()


def test_a_mislabelled_example_in_each_class_costs_little():
    X, y = EXAMPLES
    wrong = np.r_[y[:-3], np.roll(y[-3:], 1)]
    assert (
        adapt(classifier(), X, wrong).score(*TESTS) > adapt(classifier(), X, y).score(*TESTS) - 0.03
    )


def test_a_new_class_keeps_both_of_its_modes_however_many_examples_follow():
    (X, y), rng = rows(300, seed=3), np.random.default_rng(0)
    modes = [X.mean(axis=0) + side + rng.normal(0, 7, (60, 4)) for side in (-70, 70)]
    mine = adapt(classifier(), np.vstack([modes[0][:2], modes[1][:40]]), [3] * 42)
    assert (mine.predict(np.vstack([mode[40:] for mode in modes])) == 3).all()
    assert mine.score(X, y) == classifier().score(X, y)


def test_a_new_class_claims_less_where_rows_come_in_groups():
    X, y = rows(150)
    grouped = AutoMCMClassifier(3).fit(X, y, groups=np.arange(150) // 30)
    examples, between = (rows(n, 1, [0, 0, -gap, 0], seed=n)[0] for n, gap in ((5, 60), (300, 35)))
    shares = [
        np.mean(adapt(model, examples, [3] * 5).predict(between) == 3)
        for model in (grouped, classifier())
    ]
    assert shares[0] < shares[1] - 0.05


def test_the_embedding_undoes_correlations_within_classes():
    X, y = rows(600)
    X += np.round(np.random.default_rng(1).normal(0, 15, (600, 1)))
    predictor = AutoMCMClassifier(3, curves=False, projection=False).fit(X, y).predictor_
    z = predictor.embedding(X)
    before, after = (np.corrcoef(own[y == 0].T) for own in (z, predictor.adapter.apply(z)))
    assert np.abs(np.tril(after, -1)).max() < 0.35 < 0.7 < np.abs(np.tril(before, -1)).max()


def test_examples_overrule_unknown_only_near_themselves():
    far = np.array([0, 0, 300, 300])
    X, y = rows(900, shift=far, seed=6)
    model = classifier(unknown=0.05)
    mine = adapt(model, X[:15], y[:15])
    assert (model.predict(X) < 0).all()
    assert np.mean(mine.predict(X[15:]) >= 0) > 0.95
    assert (mine.predict(X - 2 * far) < 0).all()


def test_untaught_classes_keep_their_answers():
    X, y = rows(600, seed=3)
    mine = adapt(classifier(), X[y == 0][:5], [0] * 5)
    assert mine.score(X[y > 0], y[y > 0]) == classifier().score(X[y > 0], y[y > 0])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_new_class_is_added_last_and_survives_a_file(n_classes, tmp_path):
    X, y = rows(400, 4, seed=4)
    X, y = X[(y < n_classes) | (y == 3)], np.where(y == 3, -7, y)[(y < n_classes) | (y == 3)]
    save(adapt(classifier(n_classes), X[y < 0][:5], [-7] * 5), tmp_path / "mine.json")
    mine = load(tmp_path / "mine.json")
    assert mine.classes_.tolist() == [*range(n_classes), -7]
    assert mine.score(X, y) > 0.97
    assert (mine.classes_[mine.predict_proba(X).argmax(axis=1)] == mine.predict(X)).all()


@pytest.mark.parametrize("fitted", [classifier, detector])
def test_adapting_twice_equals_adapting_once_however_long(fitted, tmp_path):
    X, y = rows(900, 3 if fitted is classifier else 1, WEARER, seed=5)
    labels = (y, y[:7], y[7:]) if fitted is classifier else (None,) * 3
    save(adapt(fitted(), X[:7], labels[1]), tmp_path / "first.json")
    once = adapt(fitted(), X, labels[0])
    twice = adapt(load(tmp_path / "first.json"), X[7:], labels[2])
    assert (once.decision_function(TESTS[0]) == twice.decision_function(TESTS[0])).all()


def test_a_pipeline_with_a_threshold_adapts():
    X, y = rows(150, 2)
    steps = make_pipeline(StandardScaler(), PCA(3), AutoMCMClassifier(2)).fit(X, y)
    model = with_threshold(steps, threshold=0.2)
    examples, tests = rows(10, 2, WEARER, seed=1), rows(400, 2, WEARER, seed=2)
    mine = adapt(model, *examples)
    assert mine[-1].predictor_.head.cut < 0
    assert model.score(*tests) < 0.8 < 0.9 < mine.score(*tests)


def test_a_stream_adapts_to_a_stronger_wearer():
    model, tests = stream_classifier(), takes(300, gain=2.2, seed=2)
    mine = adapt(model, *takes(15, gain=2.2, seed=1))
    assert model.score(*tests) < 0.85 < 0.95 < mine.score(*tests)


def test_a_speaker_teaches_a_new_word():
    X, y, speakers = words()
    model, is_example = listener(), speakers == speakers[0]
    mine = adapt(model, X[is_example], y[is_example])
    assert model.predictor_.window.spectrogram is not None
    assert mine.classes_.tolist() == ["no", "yes", "stop"]
    assert mine.score(X[is_example], y[is_example]) == 1


@pytest.mark.parametrize("rate", [0.02, 0.1])
def test_a_detector_keeps_its_rate_on_a_noisier_machine(rate):
    def machine(count, seed):
        return 2 * rows(count, 1, seed=seed)[0]

    model = detector(false_alarms=rate)
    assert (model.predict(machine(500, 1)) < 0).all()
    mine = [adapt(model, machine(200, seed)) for seed in range(2, 12)]
    found = np.mean([one.predict(machine(1000, 1)) < 0 for one in mine])
    assert 0.6 * rate < found < 1.4 * rate
    assert (mine[0].predict(machine(100, 1) + np.array([0, 120, 0, 0])) < 0).all()
    assert np.abs(mine[0].vectors_ - 1000).max() < 8


def test_what_cannot_adapt_is_refused_with_a_remedy():
    X, y = EXAMPLES
    old = load(Path(__file__).parents[1] / "model_files" / "format-2" / "owned.json")
    for arguments, message in [
        ((old, X, y), "saved by a release.*Train it again"),
        ((MCMClassifier(kernel="linear").fit(X, y), X, y), "MCMClassifier cannot adapt"),
        ((classifier(), X), "Give their labels"),
        ((detector(), X, y), "Leave out y"),
        ((classifier(), X, y[:3]), "15 examples and 3 labels"),
        ((classifier(), X, y.astype(str)), "not of the kind"),
        ((classifier(), X, y + 0.5), "not of the kind"),
        ((classifier(), X, np.where(y, y, np.nan)), "no label"),
        ((classifier(), X[:, :3], y), "features"),
    ]:
        with pytest.raises(ValueError, match=message):
            adapt(*arguments)


def test_nothing_silently_leaves_the_examples_out():
    mine = adapt(classifier(), *EXAMPLES)
    for write in (to_onnx, to_formula, lambda model: explain(model, TESTS[0][:2])):
        with pytest.raises(ValueError, match="cannot follow the examples"):
            write(mine)


def test_a_damaged_adapter_is_found_at_load(tmp_path):
    save(adapt(classifier(), *EXAMPLES), path := tmp_path / "mine.json")
    content = json.loads(path.read_text())
    content["model"]["fitted"]["predictor_"]["adapter"]["whitening"]["columns"]["values"][0] = 99
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="damaged"):
        load(path)
