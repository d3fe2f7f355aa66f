"""The compiled C against Python, and stated costs against measured ones: docs/results/export.md."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from benchmarks.datasets import load
from benchmarks.harness import Results, arguments, publish, table
from leanmargin import AutoMCMClassifier, MCMClassifier
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._device.program import PRECISIONS
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export import runtime_header
from leanmargin.export._c_header import write_header
from leanmargin.export._loadable import arena_bytes, loadable_program, write_loadable
from leanmargin.tables import TableEncoder
from tests.toolchain import BOARDS, Host, as_array, link, run

PAGE = "results/export.md"
SETS = {"magic": 32, "spambase": 32, "adult": 16, "letter": 104, "usps": 40}  # and their vectors
ROWS = 4000  # to train on, and as many to compare on
FORMS = {
    "linear": lambda n: make_pipeline(TableEncoder(), MCMClassifier("linear")),
    "rbf": lambda n: make_pipeline(TableEncoder(), MCMClassifier(n_vectors=min(n, 32))),
    "automatic": lambda n: AutoMCMClassifier(n_vectors=n),
}
BUDGETS = {"0.5 kB": 512, "2 kB": 2048}
RUNTIMES = {
    "tables": ("", "lm_predict_raw(&m, x)"),
    "tables, few-bit models only": ("#define LM_FEW_BITS_ONLY\n", "lm_predict_raw(&m, x)"),
    "streams": ("", "lm_push_raw(&m, x)"),
}


@cache
def fitted(folder: Path, name: str, form: str):
    frame, y = load(folder, name)
    size = min(ROWS, len(y) // 2)
    train, test, y, _ = train_test_split(frame, y, train_size=size, test_size=size, random_state=0)
    model = FORMS[form](SETS[name]) if form in FORMS else AutoMCMClassifier(max_bytes=BUDGETS[form])
    predictor = to_predictor(model.fit(train, y))
    return predictor, predictor.encoding.raw_rows(test)


def agreement(folder: Path, name: str, form: str) -> list[float]:
    predictor, rows = fitted(folder, name, form)
    shares = []
    for precision in PRECISIONS:
        program = to_program(predictor, precision)
        x = program.inputs(rows)
        answers = Host(write_header(program, "model"), x.dtype.name).predict(x)
        shares.append(np.mean(answers == predictor.answers(rows)))
    return shares


def costs(folder: Path) -> list[list[str]]:
    (predictor, rows), lines = fitted(folder, "letter", "automatic"), []
    for chip in BOARDS:
        for precision in PRECISIONS:
            program = to_program(predictor, precision, chip)
            header, raw = write_header(program, "model"), program.fixed
            x = (program.counts if raw else program.inputs)(rows[:10])
            call, stated = f"model_predict{'_raw' * raw}(x)", footprint(program, raw)
            ran = run(header, x, chip, call=f"out[0] = {call}")
            flash = link(header, x.dtype.name, chip, call=call)["flash"]
            pairs = (flash, stated.flash), (ran.stack, stated.stack), (ran.work.max(), stated.work)
            cells = [
                f"{f'{found:,.0f}' if found else 'not counted'} ({own:,})" for found, own in pairs
            ]
            lines.append([chip, precision, *cells])
    return lines


def confidence(folder: Path, name: str, form: str) -> list[float]:
    """Return the largest gap, over the rows, from `model_confidence` to `predict_proba`."""
    (predictor, rows), gaps = fitted(folder, name, form), []
    wanted = predictor.head.probabilities(predictor.scores(rows)).max(axis=1)
    for precision in PRECISIONS:
        program = to_program(predictor, precision)
        source = write_header(program, "model") + "#define model_predict model_confidence\n"
        x = program.inputs(rows)
        gaps.append(np.abs(Host(source, x.dtype.name).predict(x) / 255 - wanted).max())
    return gaps


def runtime_sizes() -> list[list[str]]:
    lines = []
    for name, (macro, call) in RUNTIMES.items():
        source = f"{macro}{runtime_header()}lm_model m; uint8_t arena[512];"
        call = f"x[0] ? lm_load(&m, x, (size_t)x[1], arena, sizeof arena) : {call}"
        sizes = (link(source, "int32", chip, call=call)["flash"] for chip in BOARDS)
        lines.append([name, *(f"{size:,}" for size in sizes)])
    return lines


def loaded(folder: Path, name: str, form: str) -> list[str]:
    predictor, rows = fitted(folder, name, form)
    program = loadable_program(predictor)
    content, arena, x = write_loadable(program), arena_bytes(program), program.counts(rows[:11])
    header = write_header(to_program(predictor, "fixed"), "model")
    inline = run(header, x, "cortex-m0", call="*out = model_predict_raw(x)")
    source = f"{runtime_header()}{as_array(content, 'bytes')}lm_model m; uint8_t arena[{arena}];"
    call = "if (!m.scoring) lm_load(&m, bytes, sizeof bytes, arena, sizeof arena);"
    ran = run(source, x, "cortex-m0", call=f"{call} *out = lm_predict_raw(&m, x)")
    assert (ran.out == inline.out).all()
    figures = len(content), arena, inline.work[1:].mean(), ran.work[1:].mean()
    return [*(f"{figure:,.0f}" for figure in figures), f"{figures[3] / figures[2]:.1f}"]


def main() -> None:
    given = arguments(__doc__)
    results = Results("export", given.again)
    for measure, style in (agreement, ".2%"), (confidence, ".3f"):
        lines = []
        for name, form in product(SETS, FORMS):
            key = f"{name} {form}" if measure is agreement else f"confidence {name} {form}"
            figures = results.measure(key, measure, given.data, name, form)
            lines.append([name, form, *(format(figure, style) for figure in figures)])
        publish(PAGE, measure.__name__, table(["set", "model", *PRECISIONS], lines))
    publish(PAGE, "runtime", table(["for", *BOARDS], results.measure("runtime", runtime_sizes)))
    lines = [
        [name, form, *results.measure(f"loaded {name} {form}", loaded, given.data, name, form)]
        for name, form in product(("letter", "spambase"), (*FORMS, *BUDGETS))
    ]
    header = ["set", "model", "file", "arena", "inline", "loaded", "ratio"]
    publish(PAGE, "loaded", table(header, lines))
    header = ["chip", "precision", "flash", "stack", "instructions; on AVR, cycles"]
    publish(PAGE, "costs", table(header, results.measure("costs", costs, given.data)))


if __name__ == "__main__":
    main()
