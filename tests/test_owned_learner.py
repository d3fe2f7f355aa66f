"""The parts that place owned vectors, each against a plain computation."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, logsumexp

from leanmargin._model.mixture import Mixture
from leanmargin._vectors import bends, mapped_bank, owned
from leanmargin._vectors.basis import principal_basis
from leanmargin._vectors.few_bits import least_missed
from leanmargin._vectors.input_map import Features, InputMap

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=(90, 3)), rng.integers(2, size=90)]).astype(np.float32)
LABELS = np.arange(90) % 3
MAPS = pytest.mark.parametrize(("dimension", "curved"), [(0, 0), (2, 0), (0, 1), (3, 1)])


def input_map(dimension, curved):
    features = Features(X, bends.Bends.of(X) if curved else None)
    return InputMap(features, dimension, 0.0, 1, np.random.default_rng(0))


def assert_gradients_match(holder, loss, gradients):
    """Compare the change in the loss along a random direction of each parameter."""
    start = holder.parameters
    for index, gradient in enumerate(gradients):
        direction = rng.normal(size=start[index].shape).astype(np.float32)
        losses = []
        for step in (2e-3, -2e-3):
            holder.parameters = [
                *start[:index],
                start[index] + step * direction,
                *start[index + 1 :],
            ]
            losses.append(loss())
        slope = gradient.ravel() @ direction.ravel()
        assert (losses[0] - losses[1]) / 4e-3 == pytest.approx(slope, rel=0.02, abs=0.05)


@MAPS
def test_owned_gradients_are_those_of_the_cross_entropy(dimension, curved, monkeypatch):
    for module, name in (owned, "SPREAD_COST"), (bends, "VARIATION_COST"):
        monkeypatch.setattr(module, name, 0)
    learner = owned.OwnedLearner(input_map(dimension, curved), LABELS, np.ones((1, 90)), rng, 0)
    learner.seed(7)
    learner.train(3)
    rows = np.arange(90)

    def loss():
        W, scale = learner.inputs.parameters[0], np.exp(learner.log_scale.item())
        logs = log_softmax(learner.scores(rows)[0], axis=0)
        return owned.DECAY * scale * np.sum(W**2) - logs[LABELS, rows].sum()

    assert_gradients_match(learner, loss, learner._gradients(rows, learner.costs))


@MAPS
def test_signed_gradients_are_those_of_the_kernel(dimension, curved, monkeypatch):
    monkeypatch.setattr(bends, "VARIATION_COST", 0)
    bank = mapped_bank.MappedBank(input_map(dimension, curved))
    bank.add(np.array([[0, 5, 9]]))
    pulls, rows = rng.normal(size=(1, 3, 90)), slice(None)
    gradients = bank.gradients(rows, pulls * bank.values(rows), np.zeros((1, 3, 3)))
    assert_gradients_match(bank, lambda: np.sum(pulls * bank.values(rows)), gradients)


@MAPS
def test_the_stages_repeat_the_learners_scores(dimension, curved):
    labels = LABELS * (X[:, 0] > -0.5)
    learner = owned.OwnedLearner(input_map(dimension, curved), labels, np.ones((1, 90)), rng)
    learner.seed(8)
    learner.train(30)
    stages, mixture = learner.result()
    scores = X
    for stage in (*stages, mixture):
        scores = stage.apply(scores)
    expected = log_softmax(learner.scores(np.arange(90))[0].T, axis=1)
    assert len(mixture.vectors) == 8
    np.testing.assert_allclose(np.exp(scores), np.exp(expected), atol=0.02 if curved else 1e-5)


@pytest.mark.parametrize("owners", [[0, 0, 1], [0, 1, 1, 2]])
def test_a_mixture_is_the_ratio_of_its_sums_however_far_the_row(owners):
    count, owners = len(owners), np.array(owners)
    mixture = Mixture(rng.normal(size=(count, 4)), rng.normal(size=count), owners, rng.random(4))
    rows = X.astype(float) * np.geomspace(1, 300, 90)[:, None]
    logs = mixture.log_weights - cdist(rows, mixture.vectors, "sqeuclidean", w=mixture.gamma)
    sums = np.column_stack([logsumexp(logs[:, owners == c], axis=1) for c in set(owners)])
    expected = np.diff(sums) if sums.shape[1] == 2 else log_softmax(sums, axis=1)
    np.testing.assert_allclose(mixture.apply(rows), expected, atol=1e-7)


def test_recurring_values_each_get_a_knot_and_a_straight_curve_keeps_two():
    columns = np.column_stack([rng.integers(40, size=5000), rng.normal(size=5000), np.ones(5000)])
    found = bends.Bends.of(columns)
    assert [len(knots) for knots in found.knots] == [40, bends.SMOOTH_KNOTS]
    assert found.curves(found.start, np.full(2, 0.01)).knots[0].tolist() == [0, 39]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_rows", "rank"), [(40, 400), (600, 20)])
def test_the_basis_keeps_distances_if_rows_or_directions_are_few(convert, n_rows, rank):
    rows = 1 + rng.normal(size=(n_rows, rank)) @ rng.normal(size=(rank, 400)) / rank**0.5
    basis, is_enough = principal_basis(convert(rows.astype(np.float32)), rng)
    reduced = basis.apply(rows)
    assert is_enough
    np.testing.assert_allclose(cdist(reduced, reduced[:5]), cdist(rows, rows[:5]), rtol=2e-3)


def test_the_vector_missed_least_is_the_one_that_trying_each_finds():
    owners = np.array([0, 0, 0, 1, 1, 1, 2])
    vectors, biases = X[:7].astype(float), np.linspace(0, -1, 7)
    labels = owners[cdist(X, vectors).argmin(axis=1)]

    def without(j):
        kept = np.arange(7) != j
        return Mixture(vectors[kept], biases[kept], owners[kept], np.full(4, 0.5))

    losses = [-without(j).apply(X)[np.arange(90), labels].sum() for j in range(6)]
    assert least_missed(without(None), X, labels, np.ones(90)) == np.argmin(losses)
