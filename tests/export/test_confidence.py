"""The copy in 16 bits that keeps a probability within 0.02, where 8 bits would not."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic import synthetic
from test_loadable import Loaded
from toolchain import Host, link, needs, needs_chips

from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._device.softmax import wide_copy
from leanmargin.export._c_header import write_header
from leanmargin.export._loadable import loadable_program, write_loadable

pytestmark = [needs("gcc"), pytest.mark.filterwarnings("ignore::UserWarning")]
CONFIDENCE = "#define model_predict model_confidence\n"


def steep(kind, n_scores, cut=0.0, shape=(12, 30)):
    """Return a predictor whose probabilities magnify any rounding, and rows for it."""
    rng = np.random.default_rng(0)
    predictor = synthetic(rng, kind, *shape, n_scores)
    head = replace(predictor.head, slopes=np.array([12.0, 12.0]), cut=cut)
    centers = [feature.center for feature in predictor.encoding.features]
    rows = np.r_[centers, 0, 0] + rng.normal(size=(2000, shape[0] + 2))
    return replace(predictor, head=head), np.round(rows * 256) / 256


def errors(predictor, rows, confidence):
    """Rows close to a threshold may take either class's side."""
    scores = predictor.scores(rows)
    probabilities = predictor.head.probabilities(scores)
    wanted = probabilities[np.arange(len(rows)), predictor.answers(rows)]
    return np.abs(confidence / 255 - wanted)[np.abs(scores[:, 0] - predictor.head.cut) > 0.003]


@pytest.mark.parametrize("precision", ["int8", "fixed"])
@pytest.mark.parametrize("model", [("mixture", 3), ("rbf", 3), ("mixture", 1, 0.1)])
def test_every_row_is_within_two_points(model, precision):
    predictor, rows = steep(*model)
    program = to_program(predictor, precision)
    x = program.inputs(rows)
    host = Host(write_header(program, "model") + CONFIDENCE, x.dtype.name)
    assert errors(predictor, rows, host.predict(x)).max() < 0.02
    narrow = predictor.head.probabilities(program.scores(x) * program.score_unit)
    assert np.abs(narrow - predictor.head.probabilities(predictor.scores(rows))).max() > 0.02


def test_a_loadable_model_holds_the_copy_too():
    predictor, rows = steep("mixture", 3)
    program = loadable_program(predictor, input_scale=(2.0**-8,))
    m, counts = Loaded(write_loadable(program)), program.counts(rows)
    confidence = m.each("confidence_raw", counts)
    assert errors(predictor, rows, confidence).max() < 0.02
    for row, own in zip(counts[:50], confidence, strict=False):
        m.predict_raw(row)
        assert m.latest_confidence() == own


@needs_chips
@pytest.mark.parametrize(("chip", "shape"), [("cortex-m0", (12, 30)), ("atmega328p", (100, 180))])
def test_a_program_that_only_predicts_links_none_of_it(chip, shape):
    """The second copy would be too large an array for an AVR."""
    program = to_program(steep("mixture", 3, shape=shape)[0], "fixed", chip, bits=8)
    assert wide_copy(program)
    header = write_header(program, "model")
    assert link(header, "int16", chip)["flash"] <= footprint(program, raw=False).flash
    symbols = link(header + CONFIDENCE, "int16", chip)["symbols"]
    assert ("model_vector_table_2" in symbols) == (chip == "cortex-m0")
