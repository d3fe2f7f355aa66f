"""Rewrites _device/costs.json: python -m benchmarks.costs [GROUP ...], for the names in GROUPS.

Run it after changing a kernel. It links made-up models for each core and runs them on the
emulators. A linear program then finds the prices of the kernels' parts and of their loops' turns
whose sums are least, yet never under what was measured. Cross-validation then shows how far
those fall short on unseen models, and the prices are raised to cover that.
"""

import json
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files
from itertools import product

import numpy as np
from scipy.optimize import linprog, nnls

from leanmargin._device.chips import PerCore, chip_named
from leanmargin._device.costs import Cost
from leanmargin._device.footprint import call_cost, table_bytes
from leanmargin._device.lowering import to_program
from leanmargin._device.packed import usual_group
from leanmargin._device.program import PRECISIONS, Program
from leanmargin._device.spectrogram import frame_cost, lower_spectrogram
from leanmargin._device.window_layout import Layout
from leanmargin._model.head import Output
from leanmargin._model.predictor import Predictor
from leanmargin.export._c_header import write_header
from tests.synthetic import KINDS, any_curved, any_shape, call_of, guarded, synthetic
from tests.synthetic_packed import any_packed, usual_packed
from tests.synthetic_sound import any_sound, hard_sounds
from tests.synthetic_streams import any_stream, whole_call
from tests.toolchain import BOARDS, link, run

FOLDS = 10
WORK_MARGIN, SHORTFALL_MARGIN = 0.12, 1.25
RUNNING_FLASH, RUNNING_RAM, RUNNING_TURNS = 24_000, 1400, 20_000  # what an ATmega328P runs quickly
NO_SHORTCUTS = {
    "sum < enough": "sum != enough",
    "input || lm_is_dense": "input != 77 || lm_is_dense",
    "j && !x": "j && x == 77",
    "sbrc %D[room], 7": "cpse %[n], %[n]",
    "distance < reach": "distance != reach",
    "logit_bits > 16": "logit_bits == 99",
    "gap > 16.0f": "gap > 1e30f",
}
"""Tests of the same cost under which no loop ends early."""


@dataclass
class Measurements:
    """How often each program holds each part, and a figure for each core."""

    counts: list[Counter] = field(default_factory=list)
    figures: list[list[float]] = field(default_factory=list)

    def add(self, counts: Counter, figures: list[float]) -> None:
        self.counts.append(counts)
        self.figures.append(figures)

    def prices(self, envelope, raised) -> dict[str, list[int]]:
        names = sorted(set().union(*self.counts))
        all_counts, found = np.array([[own[name] for name in names] for own in self.counts]), []
        for chip, figures in zip(BOARDS, np.transpose(self.figures), strict=True):
            counts = all_counts * [applies(name, chip) for name in names]
            prices = raised(envelope(counts, figures), counts, *unseen(envelope, counts, figures))
            found.append(prices * counts.any(axis=0))
            spare = counts @ prices - figures
            print(f"  {chip}: over by {np.median(spare):,.0f}, and at least {spare.min():,.0f}")
        return dict(zip(names, np.transpose(found).tolist(), strict=True))


def applies(name: str, chip: str) -> bool:
    """A part whose name starts with a core's is only in that core's code."""
    first = name.rpartition(", ")[2].split()[0]
    return first not in PerCore._fields or first == chip_named(chip).core


def unseen(envelope, counts: np.ndarray, figures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's price when its fold is left out, and its figure.

    A model is skipped if it holds a part that the other folds lack.
    """
    stated, measured = [], []
    for held in np.arange(len(counts)) % FOLDS == np.arange(FOLDS)[:, None]:
        judged = held & ~counts[:, ~counts[~held].any(axis=0)].any(axis=1)
        stated += list(counts[judged] @ envelope(counts[~held], figures[~held]))
        measured += list(figures[judged])
    return np.array(stated), np.array(measured)


def with_spare_bytes(prices, counts, stated, measured) -> np.ndarray:
    """The bytes go to parts of which every program holds one."""
    shortfall = np.max(measured - stated, initial=0)
    order = 1 + 1e-6 * np.arange(counts.shape[1])  # of equal parts, the first
    carriers = linprog(order * counts.mean(axis=0), -counts, -np.ones(len(counts))).x
    return prices + np.ceil(SHORTFALL_MARGIN * shortfall * carriers.round(6)).astype(int)


def with_spare_work(prices, counts, stated, measured) -> np.ndarray:
    """A larger shortfall comes of leaving out the one model in which some loop does the work."""
    shortfall = min(np.max(measured / stated - 1, initial=0), WORK_MARGIN)
    return np.ceil(prices * (1 + SHORTFALL_MARGIN * shortfall)).astype(int)


def least(counts: np.ndarray, figures: np.ndarray, floor: float) -> np.ndarray:
    """No part is priced far under its average, or others would carry it only where they met."""
    scales = np.maximum(figures, np.median(figures) / 3)
    shares = counts / scales[:, None]
    usual = nnls(shares, figures / scales, maxiter=10_000)[0]
    bounds = [(floor * price, None) for price in usual]
    return linprog(shares.mean(axis=0), -counts, -figures, bounds=bounds).x


def size_envelope(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    rarity = np.median(sizes) / np.maximum(counts.sum(axis=0), 1)  # the doubt about a rare part
    return np.ceil(1.04 * least(counts, sizes, 1.0) + rarity).astype(int)


def tight_envelope(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Every spare byte is lost to the smallest models."""
    usual = np.median(sizes)
    rarity = 0.4 * usual / np.maximum(counts.sum(axis=0), 1)
    return np.round(least(counts, sizes + 0.02 * usual, 0.8) + rarity).astype(int)


def closest_envelope(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Parts that always come together are priced low, and the first, which all hold, is not."""
    ridge = 0.2 * np.diag(np.arange(counts.shape[1]) > 0)
    usual = nnls(np.vstack([counts, ridge]), np.r_[sizes, np.zeros(len(ridge))])[0]
    bounds = [(0.8 * price, None) for price in usual]
    costs = counts.mean(axis=0) + 0.1 * ridge.diagonal()
    return np.round(linprog(costs, -counts, -sizes - 14, bounds=bounds).x).astype(int)


def curved_envelope(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.ceil(1.06 * least(counts, sizes + 16, 0.8)).astype(int)


def work_envelope(counts: np.ndarray, work: np.ndarray) -> np.ndarray:
    return np.ceil((1 + WORK_MARGIN) * least(counts, work, 1.0) - 0.05).astype(int)


def on_chip(program: Program, chip: str) -> Program:
    deployment = replace(program.predictor.deployment, chip=chip)
    return replace(program, predictor=replace(program.predictor, deployment=deployment))


def own_code(source: str, dtype: str, call: str, cost: Cost, tables) -> list[int]:
    """Return the linked bytes on each core, less the routines and `tables(chip)`."""
    linked = {chip: link(source, dtype, chip, call=call)["flash"] for chip in BOARDS}
    return [
        size - tables(chip) - cost.routine_bytes(chip_named(chip)) for chip, size in linked.items()
    ]


def work_of(source: str, x: np.ndarray, call: str) -> np.ndarray:
    """Return cores x rows. No emulator counts an RV32IMC's, which takes less than a Cortex-M0."""
    for shortcut, none in NO_SHORTCUTS.items():
        source = source.replace(shortcut, none)
    work = [run(source, x, chip, call=call, outputs=32).work for chip in list(BOARDS)[:3]]
    return np.array([*work, work[0]])


def measure_size(program: Program, header: str, raw: bool, dtype: str, sizes: Measurements) -> None:
    def tables(chip: str) -> int:
        return table_bytes(on_chip(program, chip), raw)

    cost = call_cost(program, raw)
    sizes.add(cost.code, own_code(header, dtype, call_of(program, raw), cost, tables))


def measure_rows(
    programs: Iterator[Program], sizes: Measurements, work: Measurements, run_every: int = 1
) -> None:
    for number, program in enumerate(programs):
        header, rows = write_header(program, "model"), program.made_up_rows(6)
        rows[-2:] = np.abs(rows[-2:]) * [[3], [1e6]] + 1e3  # which pass every knot
        for raw in program.entries:
            x = program.counts(rows) if raw else program.inputs(rows)
            cost, call = call_cost(program, raw), call_of(program, raw)
            measure_size(program, header, raw, x.dtype.name, sizes)
            flash, ram = table_bytes(on_chip(program, "uno"), raw), cost.stack + x[0].nbytes
            is_small = flash < RUNNING_FLASH and ram < RUNNING_RAM
            if is_small and cost.turns.total() < RUNNING_TURNS and number % run_every == 0:
                call = f"*out = {call.replace('*(void **)x', '(void *)out')}"
                work.add(cost.turns, work_of(header, x, call).max(axis=1))


def rare_programs() -> Iterator[Program]:
    """Small models in which a stage that chance seldom draws does most of the work."""
    rng = np.random.default_rng(3)
    for via, precision in product(["l1", "l2", "max", "exp"], ["float32", "fixed"]):
        for number, width in enumerate([2, 3, 5, 20, 12, 8]):
            output = Output.VALUE if via == "exp" else Output.CLASS
            extras = [number > 2] * 5
            predictor = synthetic(rng, "linear", width, 1, 1 + number % 2 * 2, extras, output, via)
            yield to_program(predictor, precision)
    for width, n_vectors, n_classes in product([12, 40, 100], [8, 30], [1, 5]):
        predictor = synthetic(rng, "mixture", width, n_vectors, n_classes)
        (*before, mixture), spread = predictor.stages, rng.choice([4, 30])
        wide = replace(mixture, vectors=spread * mixture.vectors)  # whose products are shifted
        yield to_program(replace(predictor, stages=(*before, wide)), "fixed", bits=16)


def tables(sizes: Measurements, work: Measurements, count: int = 450) -> None:
    """A fifth of the models have a guard, and half of those are the guard alone."""

    def programs() -> Iterator[Program]:
        for seed in range(count):
            rng, has_guard = np.random.default_rng([1, seed]), seed % 11 > 8
            predictor = any_shape(rng, KINDS[seed % 5], plain=seed % 4 == 0 or has_guard)
            if has_guard:
                predictor = guarded(rng, predictor)
                predictor = predictor.detector if seed % 4 > 1 else predictor
            yield to_program(predictor, PRECISIONS[seed % 3], None, (rng.choice([1, 1e-5]),))

    measure_rows(programs(), sizes, work)
    measure_rows(rare_programs(), sizes, work)


def curved(sizes: Measurements, work: Measurements, count: int = 236) -> None:
    """The last models have many categories, of which a budget has left some."""

    def programs() -> Iterator[Program]:
        for seed in range(count):
            rng = np.random.default_rng([3, seed])
            predictor, bits = any_curved(rng, has_categories=seed >= 194), rng.choice([8, 8, 16])
            yield to_program(predictor, PRECISIONS[seed % 3], None, (rng.choice([1, 1e-5]),), bits)

    measure_rows(programs(), sizes, work)


def few_bits(sizes: Measurements, work: Measurements, count: int = 260) -> None:
    measure_rows(map(_any_few_bits, range(count)), sizes, work, run_every=3)
    for seed in range(50):
        _measure_floats(_usual_few_bits(seed, projects=True, is_linear=True), sizes)
    for seed in range(120):
        _measure_floats(_usual_few_bits(seed, projects=True), sizes)
    sizes.counts = [
        Counter({name.rpartition(": ")[2]: times for name, times in own.items()})
        for own in sizes.counts
    ]


def usual(sizes: Measurements, work: Measurements, group: str, count: int) -> None:
    """These few-bit models have their own sizes, and the work of any other."""
    programs = [_usual_few_bits(seed, projects=group == "projection") for seed in range(count)]
    for program in *programs, *map(_any_few_bits, range(260)):
        if usual_group(program.entries[False].scoring) == group:
            _measure_floats(program, sizes)


def _any_few_bits(seed: int) -> Program:
    rng, precision = np.random.default_rng([2, seed]), "int8" if seed % 5 < 3 else "fixed"
    return to_program(any_packed(rng)[0], precision, None, (rng.choice([1, 0.013]),))


def _usual_few_bits(seed: int, **form: bool) -> Program:
    return to_program(usual_packed(np.random.default_rng([5, seed]), **form), "int8")


def _measure_floats(program: Program, sizes: Measurements) -> None:
    measure_size(program, write_header(program, "model"), False, "float32", sizes)


def streams(sizes: Measurements, work: Measurements, count: int = 150) -> None:
    """The model is replaced by a call that does nothing."""
    for seed in range(count):
        rng, raw = np.random.default_rng([1, seed]), seed % 5 > 0
        predictor = any_stream(rng, [128, None, 100, 600, 40, 64][seed % 6])
        program = to_program(predictor, "fixed" if raw else "float32")
        front_end, kind = program.front_end, "int32_t" if raw else "float"
        header = write_header(program, "model").replace(
            f"model_predict{'_raw' * raw}(x))", "none(x))"
        )
        source = (
            f"#include <stdint.h>\n__attribute__((noinline)) int none(const {kind} *x)\n"
            f"{{ return *(volatile int *)x & 1; }}\n{header}\nmodel_state state; char begun;"
        )
        layout, window = front_end.layout, front_end.window
        cost, no_model = layout.sample_cost(not raw), replace(program.entries[raw], scoring=())

        def own_tables(chip: str, program=program, raw=raw, no_model=no_model) -> int:
            return table_bytes(on_chip(replace(program, entries={raw: no_model}), chip), raw)

        dtype, call = "int32" if raw else "float32", whole_call(window, raw)
        sizes.add(cost.code, own_code(source, dtype, call, cost, own_tables))
        if cost.state + cost.stack > RUNNING_RAM or seed % 7 > 3:
            continue
        zeros, steps = np.array([(one.zero, one.step) for one in window.channels]).T
        length = window.length or 70
        levels = rng.uniform(-2000, 2000, (2 * length + 2, len(zeros)))
        levels[length + 1 :] /= 2000  # a still window takes the longest logarithms
        x = np.round(zeros + levels * steps).astype(dtype)
        x[length, 0] = x[-1, 0] = -(2**31) if raw else np.nan
        push = f"model_push{'_raw' * raw}(&state, x)"
        if not window.length:
            push = (
                f"{'x[0] == INT32_MIN' if raw else 'x[0] != x[0]'} ? model_finish(&state) : {push}"
            )
        each = work_of(source, x, f"if (!begun) model_init(&state); begun = 1; *out = {push}")
        ordinary = np.r_[1 : length - 1, length + 1 : 2 * length]
        work.add(cost.turns, each[:, ordinary].max(axis=1))
        work.add(cost.turns + layout.closing_cost(not raw).turns, each.max(axis=1))


def sound(sizes: Measurements, work: Measurements) -> None:
    """Measure what the front end adds to the same model of bands."""
    for rate, length in (4000, 500), (5000, None), (8000, 800), (11025, 2000), (16000, None):
        predictor = any_sound(np.random.default_rng(0), rate, length, 9, ["x0 mean"])
        window, stage = predictor.window, predictor.window.spectrogram
        bare = replace(predictor, stages=(replace(window, spectrogram=None), *predictor.stages[1:]))
        source, without = (
            f"{write_header(to_program(own, 'fixed'), 'model')}model_state state; char begun;"
            for own in (predictor, bare)
        )
        cost, call = frame_cost(stage), whole_call(window)
        tables = sum(table.nbytes for table in lower_spectrogram(stage).tables.values())
        before = np.array([link(without, "int32", chip, call=call)["flash"] for chip in BOARDS])
        block = call.replace("raw(&state, x)", "block(&state, (const int16_t *)x, (size_t)x[2])")
        for own in call, block:
            after = np.array([link(source, "int32", chip, call=own)["flash"] for chip in BOARDS])
            sizes.add(cost.code, (after - before - tables).tolist())
        if cost.state + cost.stack < RUNNING_RAM:
            x = hard_sounds(stage.n_samples(2))[[0, 1, 4, -1]].reshape(-1, 1).astype(np.int32)
            begin = f"if (turn++ % {stage.n_samples(2)} == 0) model_init(&state);"
            each = work_of(f"{source} int turn;", x, f"{begin} *out = model_push_raw(&state, x)")
            frames = each.reshape(len(each), 4, -1)[:, :, -stage.step :].sum(axis=2)
            work.add(cost.turns, frames.max(axis=1))


def filters(sizes: Measurements, work: Measurements, count: int = 36) -> None:
    """Measure what their call adds to a stream that has the same channels and a logarithm."""
    for seed in range(count):
        rng = np.random.default_rng([4, seed])
        predictor = _filtered_stream(rng, seed)
        program, window = to_program(predictor, "fixed"), predictor.window
        header = write_header(program, "model").replace("model_predict_raw(x))", "*x & 1)")
        whole = f"{header}\nmodel_state state; char begun;"
        bare = re.sub(r"lm_filters_push\(&model.*|lm_clear\(state->filters.*", "", whole)
        layout, call = program.front_end.layout.filters, whole_call(window)
        linked = [
            [link(one, "int32", chip, call=call)["flash"] for chip in BOARDS]
            for one in (whole, bare)
        ]
        sizes.add(layout.cost().code, np.subtract(*linked) - layout.table_bytes)

        zeros, steps = np.array([(one.zero, one.step) for one in window.channels]).T
        levels = rng.uniform(-2000, 2000, (2 * window.length, len(zeros)))
        x = np.round(zeros + levels * steps).astype(np.int32)
        push = "if (!begun) model_init(&state); begun = 1; *out = model_push_raw(&state, x)"
        each = (work_of(whole, x, push) - work_of(bare, x, push))[:, -window.hop :]
        closing = layout.closing_cost().turns
        work.add(layout.cost().turns + closing, each.max(axis=1))
        work.add(layout.cost(window.hop).turns + closing, each.sum(axis=1))


def _filtered_stream(rng: np.random.Generator, seed: int) -> Predictor:
    """Return one that an ATmega328P can run. Narrow and wide layers tell the prices apart."""
    widths, length = [(1, 12), (8, 24), (24, 48)][seed % 3], [48, 64, 96, 64, 520][seed % 5]
    while True:
        predictor = any_stream(rng, length, ["x0 deviation"], widths, rng.choice([1, 3, 6, 20]))
        layout = Layout(predictor.window)
        is_many = "filters, many" in layout.filters.cost().code
        if layout.takes(chip_named("uno"))[1] < RUNNING_RAM and is_many == (seed % 3 == 2):
            return predictor


GROUPS = {
    "tables": (tables, size_envelope),
    "curved": (curved, curved_envelope),
    "few-bits": (few_bits, tight_envelope),
    "projection": (partial(usual, group="projection", count=150), closest_envelope),
    "widths": (partial(usual, group="widths", count=70), closest_envelope),
    "streams": (streams, size_envelope),
    "sound": (sound, tight_envelope),
    "filters": (filters, size_envelope),
}


def main(groups: list[str]) -> None:
    for group in groups or GROUPS:
        sizes, work = Measurements(), Measurements()
        with warnings.catch_warnings(action="ignore"):
            GROUPS[group][0](sizes, work)
        store(group, sizes, work)


def store(group: str, sizes: Measurements, work: Measurements) -> None:
    path = files("leanmargin._device").joinpath("costs.json")
    prices = json.loads(path.read_text())
    print(f"{group}, bytes:")
    prices["bytes"] |= sizes.prices(GROUPS[group][1], with_spare_bytes)
    if work.counts:
        print(f"{group}, work:")
        prices["work"] |= work.prices(work_envelope, with_spare_work)
    lines = {
        kind: ",\n".join(f"{json.dumps(name)}: {own[name]}" for name in sorted(own))
        for kind, own in prices.items()
    }
    text = ",\n".join(f'"{kind}": {{\n{own}\n}}' for kind, own in lines.items())
    path.write_text(f"{{\n{text}\n}}\n")


if __name__ == "__main__":
    main(sys.argv[1:])
