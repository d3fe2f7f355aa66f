"""Every layer's gradient, penalty and frozen stage. A new layer needs one line in NETWORKS."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from leanmargin._learner import centres, curves, losses, prototypes
from leanmargin._learner.augmentation import Augmentation, Variation
from leanmargin._learner.blend import Blend
from leanmargin._learner.centres import RadialCentres, RowCentres, SharedCentres
from leanmargin._learner.curves import PiecewiseLinear
from leanmargin._learner.filters import BatchNorm, Filters
from leanmargin._learner.growth import grown
from leanmargin._learner.layers import GaussianNoise, Projection, Widths
from leanmargin._learner.learner import Learner
from leanmargin._learner.losses import CrossEntropy, RelativeHuber, SmoothHinge, SquaredError
from leanmargin._learner.network import Examples, FakeQuantiser, Layer, Network
from leanmargin._learner.prototypes import Prototypes
from leanmargin._learner.ramps import Ramps
from leanmargin._learner.sparse_projection import SMOOTHING, SparseProjection
from leanmargin._learner.step import Adam, loss_gradients, penalty_gradients, step
from leanmargin._model.bank import Kind, WindowFeature
from leanmargin._model.filters import FilterShape
from leanmargin._model.kernels import Laplacian
from leanmargin._model.predictor import apply_stages
from leanmargin._model.window import Channel, Window

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=(90, 3)), rng.integers(2, size=90)]).astype(np.float32)
LABELS = (np.arange(90) % 3) * (X[:, 0] > -0.5)
SIGNS = np.where(np.arange(3)[:, None] == LABELS, 1, -1).astype(np.float32)
COSTS = rng.uniform(0.5, 1.5, (2, 90)).astype(np.float32)

CURVES = PiecewiseLinear.of(X)
PROTOTYPES = replace(Prototypes.of(8, np.bincount(LABELS), np.array([0.5, 1, 2]), 1), dropout=0.3)
RAMPS = Ramps.of(X, 5)
ENTROPY, HINGE = CrossEntropy(0.01), SmoothHinge()
WINDOWS = (rng.normal(size=(90, 3, 26)) * 150 * (1 + LABELS[:, None, None])).round()
LEVELS = WINDOWS.mT.reshape(90, -1)
STATISTICS = (Kind.MEAN, 1), (Kind.DEVIATION, 0), (Kind.DEVIATION, 2), (Kind.CORRELATION, 0, 2)
WINDOW = Window(tuple(map(Channel, "xyz")), tuple(WindowFeature(*s) for s in STATISTICS), 26, 26)
VARIED = Augmentation.of(Variation(0.1, 0.1, 0.1, 0.1, 0.2), WINDOW, np.arange(3)[None], LEVELS)
SHAPES = (
    FilterShape(4, 3, 2, 2, 1),
    FilterShape(4, 2, is_depthwise=True),
    FilterShape(3, 1, parts=2),
)
NETWORKS = {
    "widths, prototypes": Network([GaussianNoise(0.1, 4), Widths()], PROTOTYPES, ENTROPY),
    "curves, projection, prototypes": Network(
        [CURVES, GaussianNoise(0.1, 4), Projection(2)], PROTOTYPES, ENTROPY
    ),
    "curves, widths, centres": Network(
        [CURVES, Widths(anchoring=4)], RadialCentres(0.7, 0.25), HINGE
    ),
    "projection, centres": Network([Projection(3, anchoring=4)], RadialCentres(0.7, 0.25), HINGE),
    "ramps, prototypes": Network([SparseProjection(2, RAMPS.widths, 3, 0.7)], PROTOTYPES, ENTROPY),
    "ramps, blend": Network(
        [SparseProjection(5, RAMPS.widths, 3, 0.2)], Blend(4, 0.3), SquaredError()
    ),
    "filters, projection, prototypes": Network(
        [VARIED, Filters(WINDOW, SHAPES), BatchNorm(), Projection(3)], PROTOTYPES, ENTROPY
    ),
    "filters, fixed scales, prototypes": Network(
        [VARIED, Filters(WINDOW, SHAPES[:1]), BatchNorm(np.full(8, 300.0)), Widths()],
        PROTOTYPES,
        ENTROPY,
    ),
    "centres": Network([], RadialCentres(0.7, 0.3), HINGE),
    "centres in a span": Network([], RadialCentres(0.7, 0.3, is_in_span=True), HINGE),
    "rows as centres": Network([], RowCentres(0.7, Laplacian(np.full(4, 0.3)), X), HINGE),
}
each_network = pytest.mark.parametrize("name", NETWORKS)


def trained(name):
    network, rows = NETWORKS[name], X
    if isinstance(network.head, RowCentres):
        rows = np.arange(90)[:, None]
    elif "curves" in name:
        rows = CURVES.positions(X)
    elif "ramps" in name:
        rows = RAMPS.X
    elif "filters" in name:
        rows = LEVELS
    targets = LABELS if isinstance(network.head, Prototypes) else SIGNS
    learner = Learner.started(network, Examples(rows, targets, COSTS))
    if isinstance(network.head, SharedCentres):
        learner = grown(learner, 4, np.random.default_rng(0))
    return learner.trained(10, np.random.default_rng(0))


def in_doubles(parameters):
    return {
        name: values.astype(float) if values.dtype.kind == "f" else values
        for name, values in parameters.items()
    }


def assert_is_gradient(gradient, function, point):
    direction = 1e-6 * np.random.default_rng(1).normal(size=point.shape)
    change = (function(point + direction) - function(point - direction)) / 2
    assert change != 0
    assert change == pytest.approx(np.sum(gradient * direction), rel=1e-4)


def subclasses(kind):
    return [one for child in kind.__subclasses__() for one in (child, *subclasses(child))]


def test_no_layer_is_left_out():
    concrete = {kind for kind in subclasses(Layer) if not kind.__abstractmethods__}
    assert concrete == {type(part) for network in NETWORKS.values() for part in network.parts}


@each_network
def test_each_layers_backward_is_the_derivative_of_its_forward(name):
    learner = trained(name)
    parameters = in_doubles(learner.parameters)
    for depth, layer in enumerate(learner.network.parts):
        x = learner.network.inputs_of(depth, parameters, learner.examples.X)
        noise = layer.draw_noise(np.random.default_rng(2), 90)
        output, cache = layer.forward(parameters, x, noise)
        weights = np.random.default_rng(3).normal(size=output.shape)
        found, grad_input = layer.backward(parameters, cache, weights.copy(), x.ndim == 3)

        def total(parameters=parameters, x=x, layer=layer, noise=noise, weights=weights):
            return np.sum(weights * layer.forward(parameters, x, noise)[0])

        assert found.keys() == layer.rates(parameters, x).keys()
        for key, gradient in found.items():
            assert_is_gradient(
                gradient, lambda at, key=key: total(parameters | {key: at}), parameters[key]
            )
        if x.ndim == 3:
            assert_is_gradient(grad_input, lambda at: total(x=at), x)


def objective(network, parameters, examples):
    """The training objective, as docs/method.md writes it."""
    output = network.head.forward(parameters, network.inputs_of(9, parameters, examples.X), None)[0]
    p, head = parameters, network.head
    if isinstance(head, Prototypes):
        total = -np.sum(examples.costs * np.log(output[:, LABELS, np.arange(90)] + 0.01))
        decays = prototypes.WEIGHT_DECAY * np.square(p["matrix"]).sum(axis=(1, 2))
        decays += prototypes.VECTOR_DECAY * np.square(p["vectors"]).sum(axis=(1, 2)) / 8
        total += np.exp(p["log_scale"]).ravel() @ decays
    elif isinstance(head, Blend):
        total = np.sum(examples.costs[:, None] * np.square(output - SIGNS)) / 2
        total += head.decay / 2 * (np.square(p["vectors"]).sum() + np.square(p["values"]).sum())
    else:
        short = 1 + losses.ROUNDING - SIGNS * output
        share = np.clip(short / (2 * losses.ROUNDING), 0, 1)
        total = np.sum(examples.costs[:, None] * share * (short - losses.ROUNDING * share))
        overlaps = np.stack(
            [head.values({k: v[[f]] for k, v in p.items()}, p["vectors"][f])[0] for f in (0, 1)]
        )
        total += 0.7 * centres.L1_SHARE * np.sqrt(p["weights"] ** 2 + 0.01).sum()
        total += 0.7 * centres.NORM_SHARE / 2 * np.sum(p["weights"] @ overlaps * p["weights"])
    if "log_widths" in p:
        mean = p["log_widths"].mean(axis=2, keepdims=True)
        total += centres.FEATURE_PRIOR / 2 * np.square(p["log_widths"] - mean).sum()
        total += centres.MEAN_PRIOR / 2 * np.square(mean).sum()
    if "knot_values" in p:
        moves = np.diff(p["knot_values"] - CURVES.start) * CURVES.joined
        total += curves.VARIATION_COST * np.sqrt(moves**2 + curves.ROUNDED_WITHIN**2).sum()
    if "matrix" in p and "first_matrix" not in p:
        for own in np.split(p["matrix"], RAMPS.widths.cumsum()[:-1], axis=2):
            total += 3 * np.sqrt(np.square(own).sum(axis=(1, 2)) + SMOOTHING**2).sum()
    elif "matrix" in p and (anchoring := network.layers[-1].anchoring):
        typical = np.square(p["first_matrix"][0]).sum(axis=1).mean()
        total += anchoring * np.square(p["matrix"] - p["first_matrix"]).sum() / typical
    return total


@each_network
def test_a_steps_gradient_is_that_of_the_loss_and_the_penalties(name):
    learner = trained(name)
    network, parameters, examples = (
        learner.network,
        in_doubles(learner.parameters),
        learner.examples,
    )
    penalties = penalty_gradients(network, parameters)
    for key, gradient in loss_gradients(
        network, parameters, examples, [None] * len(network.parts)
    ).items():
        assert_is_gradient(
            gradient + penalties.get(key, 0),
            lambda at, key=key: objective(network, parameters | {key: at}, examples),
            parameters[key],
        )


@each_network
def test_the_frozen_stages_repeat_the_learners_scores(name):
    learner = trained(name)
    if "filters" in name:  # which freeze to whole numbers
        rounding = replace(learner.network, grids=learner.network.layers[1].grids)
        learner = replace(learner, parameters=rounding.rounded(learner.parameters))
    rows = WINDOWS if "filters" in name else X
    stages = RAMPS.undone(learner.stages(1)) if "ramps" in name else learner.stages(1)
    found, expected = apply_stages(stages, rows), learner.scores(np.arange(90))[1].T
    if isinstance(learner.network.head, Prototypes):
        found, expected = np.exp(found), softmax(expected, axis=1)
    tolerance = 0.1 if "filters" in name else 0.05 if "curves" in name else 1e-4
    np.testing.assert_allclose(found, expected, atol=tolerance)


@each_network
def test_a_step_changes_nothing_that_it_is_given(name):
    learner = trained(name)
    network, parameters, examples = learner.network, learner.parameters, learner.examples
    adam = Adam.start(parameters, {"vectors" if "rows" not in name else "weights": np.array(0.1)})
    noises = [part.draw_noise(np.random.default_rng(0), 90) for part in network.parts]
    for values in (*parameters.values(), examples.X, examples.costs, adam.total):
        values.flags.writeable = False
    first, second = (step(network, parameters, adam, examples, noises, 1.0)[0] for _ in range(2))
    assert all(np.array_equal(first[key], second[key]) for key in parameters)
    assert not np.array_equal(first[adam.names[0]], parameters[adam.names[0]])


def test_gradients_pass_straight_through_a_grid():
    learner = trained("widths, prototypes")
    network = replace(learner.network, grids={"vectors": FakeQuantiser(-2.0, 0.5, 8)})
    rounded, noises = network.rounded(learner.parameters), [None] * 3
    assert set(np.unique(rounded["vectors"])) <= set(np.arange(-2, 2, 0.5))
    adam = Adam.start(rounded, {"vectors": np.array(0.1)})
    through = step(network, learner.parameters, adam, learner.examples, noises, 1.0)[1]
    at_rounded = step(learner.network, rounded, adam, learner.examples, noises, 1.0)[1]
    assert through.total.any()
    np.testing.assert_array_equal(through.total, at_rounded.total)


def test_hubers_gradient_is_bounded_by_the_noise():
    errors = np.array([[[-100.0, -0.5, 0.1, 0.5, 1.0]]])
    noise = 1.2 * 0.5 + losses.LEAST_NOISE
    expected = np.clip(errors / (losses.HUBER_WIDTH * noise), -1, 1) / noise
    np.testing.assert_allclose(RelativeHuber().gradient(errors, np.zeros((1, 5))), expected)


def test_label_smoothing_is_the_cross_entropy_of_a_spread_label():
    probabilities = softmax(rng.normal(size=(1, 3, 90)), axis=1)
    labels = 0.9 * (np.arange(3)[:, None] == LABELS) + 0.1 / 3
    gradient = losses.LabelSmoothing(CrossEntropy(0.0), 0.1).gradient(probabilities, LABELS)
    assert_is_gradient(gradient, lambda at: -np.sum(labels * np.log(at)), probabilities)
