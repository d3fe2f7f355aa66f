"""A classifier's probabilities on a chip: kernels/softmax.h."""

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.lowering import in_16_bits
from leanmargin._device.program import Program, run_chain
from leanmargin._device.steps import ROOM, Descriptor
from leanmargin._model.head import Output
from leanmargin._model.packed import QuantisedPrototypes

FLOAT_SCORE_UNIT = 2.0**-12  # what scores in floats are rounded to
MOST_MOVED = 0.03  # of a logit. A probability moves a quarter as far: half of what is allowed
PROBES = 1000


def has_probabilities(program: Program) -> bool:
    head = program.predictor.head
    return head.output is Output.CLASS and head.slopes is not None


def wide_copy(program: Program) -> Program | None:
    """Return the scores in tables of 16 bits, if the probabilities need them.

    Eight bits that keep the answers can still move a probability by 0.08. The copy serves the
    probabilities alone, so that a program which only predicts does not link it.
    """
    is_exact = isinstance(program.predictor.stages[-1], QuantisedPrototypes)
    if is_exact or program.precision == "float32" or not has_probabilities(program):
        return None
    wide, x = in_16_bits(program), program.inputs(program.made_up_rows(PROBES))
    return wide if _most_moved(_logits(wide, x), _logits(program, x)) > MOST_MOVED else None


def _logits(program: Program, x: Array) -> Array:
    """The first of two classes has the logit zero."""
    slopes = program.predictor.head.slopes
    assert slopes is not None
    scores = run_chain(program.entries[False].scoring, x) * program.last.unit
    logits = scores * np.where(scores < 0, slopes[0], slopes[-1])
    return np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits


def _most_moved(exact: Array, rounded: Array) -> float:
    """Return the largest change in the lead of the likeliest class over the next."""
    second, first = np.take_along_axis(rounded - exact, exact.argsort()[:, -2:], axis=1).T
    return float(np.abs(first - second).max())


def lower_softmax(program: Program) -> Descriptor | None:
    """Return None for a model that has no probabilities of classes."""
    head, last = program.predictor.head, program.last
    if head.slopes is None or not has_probabilities(program):
        return None
    unit = FLOAT_SCORE_UNIT if last.dtype == "float32" else float(np.max(last.unit))
    gains = head.slopes * unit / np.log(2) * 2**16
    shift = int(np.clip(np.floor(np.log2(ROOM / max(gains.max(), 1e-9))), 0, 62))
    below, above = np.round(gains * 2.0**shift).clip(0, ROOM - 1)
    fields = {"n_scores": last.width, "shift": shift, "gain_below": below, "gain_above": above}
    fields["cut"] = np.clip(head.cut // unit, 1 - 2**31, 2**31 - 1)
    return Descriptor("softmax", fields)
