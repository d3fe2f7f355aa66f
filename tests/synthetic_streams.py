"""Made-up predictors that start with a window, for tests and for sizing their C."""

import numpy as np

from leanmargin._fit.config import WindowSettings
from leanmargin._fit.windows import all_features
from leanmargin._model.bank import Kind
from leanmargin._model.encoding import Encoding, Feature, Input
from leanmargin._model.filters import FilterLayer, FilterShape, can_stream
from leanmargin._model.head import Head
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine


def any_filters(rng, window, widths):
    """Return the window with one to three made-up layers, some of whose outputs saturate."""
    while True:
        layers, width, spread = [], len(window.channels), 600
        for _ in range(rng.integers(1, 4)):
            taps, is_depthwise = int(rng.integers(1, 7)), bool(rng.random() < 0.25)
            choices = [1, min(2, taps)], [1, 1, 2, 4], [0, 1, 1, 3]  # of stride, pool and parts
            width, inputs = width if is_depthwise else int(rng.integers(*widths)), width
            shape = FilterShape(
                width, taps, *(int(rng.choice(one)) for one in choices), is_depthwise
            )
            weights = rng.integers(-8, 8, shape.weights_shape(inputs))
            shift, spread = int(np.log2(12 * spread * weights[0].size ** 0.5)), 70
            gains, biases = rng.integers([[30], [-40]], [[256], [90]], (2, width))
            layers.append(FilterLayer(shape, weights, gains, shift, biases))
        shapes = [layer.shape for layer in layers]
        if can_stream(shapes, len(window.channels), window.length, window.hop):
            return window.with_filters(tuple(layers))


def any_stream(rng, length, features=None, filters=None, n_channels=3):
    """Return a linear model on these features, or on some of a few kinds of them.

    `filters` is the range of the layers' widths.
    """
    n_channels = n_channels if features else rng.integers(1, 9)
    spreads, middles = np.resize([3000, 90, 1e6], n_channels), np.resize([0, 500, 1e8], n_channels)
    X = (middles + spreads * rng.normal(size=(2, length or 300, n_channels))).transpose(0, 2, 1)
    settings = WindowSettings(features or "all")
    if length:
        hop, smooth = length // rng.choice([1, 2, 3]), rng.choice([1, 1, 3, 9])
        settings = WindowSettings(settings.features, hop=hop, smooth=smooth)
    window = all_features(settings, list(X))
    if not features:
        kinds, share = (
            rng.choice(list(Kind)[:-1], rng.choice([1, 2, 3, 5, 8, 14])),
            rng.uniform(0.1, 0.9),
        )
        kept = [f for f in window.features if f.kind in kinds and rng.random() < share]
        window = type(window)(**vars(window) | {"features": tuple(kept or window.features[:1])})
    if filters:
        window = any_filters(rng, window, filters)
    count = len(window.features)
    scaled = tuple(Feature(j, factor=1e-3, is_scaled=True) for j in range(count))
    encoding = Encoding(tuple(map(Input, window.feature_names)), scaled)
    linear = Affine(rng.normal(size=(3, count)), rng.normal(size=3))
    return Predictor((window, encoding, linear), Head(classes=np.arange(3)))


def whole_call(window, raw=True):
    """Return an expression that uses all that a program needs, given a `state`."""
    finish = "" if window.length else "x[1] ? model_finish(&state) : "
    return f"!x ? (model_init(&state), 0) : {finish}model_push{'_raw' * raw}(&state, x)"
