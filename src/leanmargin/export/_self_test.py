"""The inputs and expected outputs of an inline header's `model_self_test`."""

from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.program import Program
from leanmargin._device.window import FrontEnd
from leanmargin._model.head import Output

ROWS = 8
VALUES = 1024  # keeps a wide model's self-test within a small chip's flash
SAMPLES = 13  # a prime, so that no block of samples repeats another


def self_test_tables(program: Program, rows: Array | bool) -> dict[str, Array]:
    """Copy some of these raw rows, or with True make them up."""
    if rows is False:
        return {}
    if program.front_end:
        if rows is not True:
            raise ValueError("A model of streams makes up its own test. Pass self_test=True.")
        return _for_stream(program, program.front_end)
    return _for_rows(program, _made_up_rows(program) if rows is True else rows)


def _made_up_rows(program: Program) -> Array:
    rows, first = program.made_up_rows(), program.features[0]
    if first.fill is not None and program.takes_missing:
        rows[0, first.column] = program.predictor.encoding.shared_marker
    return rows


def _for_rows(program: Program, rows: Array) -> dict[str, Array]:
    """Take a few rows, with as many different answers among them as there are."""
    x, output = program.inputs(rows[:1000]), program.predictor.head.output
    if not np.isfinite(program.scores(x)).all():
        raise ValueError("The self-test's rows have missing values, which this model cannot take.")
    firsts = np.sort(np.unique(program.predict(x), axis=0, return_index=True)[1])
    count = int(np.clip(VALUES // x.shape[1], 2, ROWS))
    rows, tables = rows[list(dict.fromkeys([*firsts, *range(len(x))]))[:count]], {}
    for raw in program.entries:
        suffix, x = ("_raw", program.counts(rows)) if raw else ("", program.inputs(rows))
        tables[f"x{suffix}"] = x
        tables[f"scores{suffix}"] = program.scores(x, raw).astype(program.score_dtype)
        if output in (Output.CLASS, Output.NOVELTY):
            tables[f"class{suffix}"] = program.predict(x, raw).astype(np.int16)
    if not program.fixed:
        sizes = np.abs(tables["scores"]).max(axis=0, initial=1e-30)
        tables["tolerance"] = 1e-3 * (sizes if output is Output.VALUE else sizes.clip(sizes.max()))
    return tables


def _for_stream(program: Program, front_end: FrontEnd) -> dict[str, Array]:
    """Make up a few samples, which fill a window in turn, and find its features and answer."""
    channels = front_end.window.sampling.channels
    zeros, steps, scales = np.array([(one.zero, one.step, one.scale) for one in channels]).T
    levels = np.random.default_rng(0).integers(-600, 600, (SAMPLES, len(channels)))
    values = zeros + (levels + 0.5) * steps
    if front_end.spectrogram:  # it rounds to counts, so no value may lie halfway between two
        values = np.round(values / scales) * scales
    if program.fixed:
        samples = np.round(values / scales).astype(np.int32)
        counts = samples.astype(np.float64)
    else:
        samples = values.astype(np.float32)
        counts = samples / scales
    features = front_end.features(counts[np.arange(front_end.test_length) % SAMPLES])
    x = program.counts(features) if program.fixed else program.inputs(features)
    tables = {"sample": samples, "feature": features[0].astype(np.int16)}
    if program.predictor.events:  # examples have their say only on an event
        program = replace(program, predictor=replace(program.predictor, adapter=None))
    if program.predictor.head.output is not Output.VALUE:
        return tables | {"answer": program.predict(x, program.fixed).astype(np.int16)}
    value = program.scores(x, program.fixed).item()
    tolerance = 0 if program.fixed else 1e-3 * abs(value) + 1e-6
    return tables | {
        "limits": np.array([value - tolerance, value + tolerance], program.score_dtype)
    }
