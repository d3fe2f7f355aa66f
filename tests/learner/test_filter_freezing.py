"""Filters in whole numbers give the features that training saw."""

import numpy as np

from leanmargin._learner.filters import WEIGHT_GRID, Filters
from leanmargin._model.filters import FilterShape
from leanmargin._model.window import Channel, Window


def test_a_dead_filter_leaves_the_next_layer_its_gains():
    windows = np.random.default_rng(0).normal(0, 100, (50, 2, 64)).round()
    rows = windows.reshape(50, -1).astype(np.float32)
    shapes = FilterShape(6, 3), FilterShape(6, 3, parts=1, is_depthwise=True)
    filters = Filters(Window(tuple(map(Channel, "xy")), (), 64, 64), shapes)
    parameters = filters.init(rows.__getitem__, None)
    parameters |= {name: WEIGHT_GRID.rounded(parameters[name]) for name in filters.grids}
    parameters["offsets 0"][0, 0] = -100
    parameters |= filters.measured(parameters, rows)

    [window] = filters.freeze({name: values[0] for name, values in parameters.items()}, [])

    trained = filters.forward(parameters, rows, None)[0][0]
    np.testing.assert_allclose(window.apply(windows), trained, atol=30)  # 256 is a doubling
