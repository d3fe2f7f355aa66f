"""The compiled C against Python, and stated costs against measured ones: docs/results/export.md."""

from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from benchmarks.datasets import load
from benchmarks.harness import Results, arguments, publish, table
from leanmargin import AutoMCMClassifier, MCMClassifier
from leanmargin._device.footprint import footprint
from leanmargin._device.program import PRECISIONS, to_program
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export._c_header import write_header
from leanmargin.tables import TableEncoder
from tests.toolchain import BOARDS, Host, link, run

PAGE = "results/export.md"
SETS = {"magic": 32, "spambase": 32, "adult": 16, "letter": 104, "usps": 40}  # and their vectors
ROWS = 4000  # to train on, and as many to compare on
FORMS = {
    "linear": lambda n: make_pipeline(TableEncoder(), MCMClassifier("linear")),
    "rbf": lambda n: make_pipeline(TableEncoder(), MCMClassifier(n_vectors=min(n, 32))),
    "automatic": lambda n: AutoMCMClassifier(n_vectors=n),
}


def fitted(folder: Path, name: str, form: str):
    frame, y = load(folder, name)
    size = min(ROWS, len(y) // 2)
    train, test, y, _ = train_test_split(frame, y, train_size=size, test_size=size, random_state=0)
    predictor = to_predictor(FORMS[form](SETS[name]).fit(train, y))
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
            pairs = (flash, stated.flash), (ran.stack, stated.stack), (ran.work.mean(), stated.work)
            cells = [
                f"{f'{found:,.0f}' if found else 'not counted'} ({own:,})" for found, own in pairs
            ]
            lines.append([chip, precision, *cells])
    return lines


def main() -> None:
    given = arguments(__doc__)
    results, lines = Results("export", given.again), []
    for name in SETS:
        for form in FORMS:
            shares = results.measure(f"{name} {form}", agreement, given.data, name, form)
            lines.append([name, form, *(f"{share:.2%}" for share in shares)])
    publish(PAGE, "agreement", table(["set", "model", *PRECISIONS], lines))
    header = ["chip", "precision", "flash", "stack", "instructions; on AVR, cycles"]
    publish(PAGE, "costs", table(header, results.measure("costs", costs, given.data)))


if __name__ == "__main__":
    main()
