"""Exports of a Pipeline on adult's raw frame, the error and time of `explain`, and a formula."""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import onnxruntime
from matplotlib.figure import Figure
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.datasets import load as load_set
from benchmarks.harness import DOCS, Results, arguments, publish, table, timed
from leanmargin import AutoMCMClassifier, MCMClassifier, explain, load, save
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._model import shapley
from leanmargin.export import to_c, to_formula, to_onnx
from leanmargin.plots import plot_curves
from tests.toolchain import Host

PAGE = "results/formats.md"
EXPLAINED, CHECKED = 1000, 100


def adult(folder: Path) -> tuple:
    frame, y = load_set(folder, "adult")
    labels = np.array(["<=50K", ">50K"])[y]
    X, test, y, _ = train_test_split(frame, labels, test_size=0.3, stratify=y, random_state=0)
    return X, y, test


def agreement(folder: Path) -> dict:
    X, y, test = adult(folder)
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    text = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=text
    )
    fitted = make_pipeline(columns, MCMClassifier(n_vectors=8)).fit(X, y)
    with TemporaryDirectory() as place:
        save(fitted, Path(place, "model.json"))
        model = load(Path(place, "model.json"))
    rows = to_predictor(model).encoding.raw_rows(test).astype(np.float32)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    code, variables = compile(to_formula(model), "formula", "exec"), test.to_dict("records")
    for row in variables:
        row.update(exp=np.exp, isnan=np.isnan)
        exec(code, row)
    answers = {
        "loaded": model.predict(test),
        "C": model.classes_[Host(to_c(model), "float32").predict(rows).astype(int)],
        "ONNX": session.run(None, {"X": rows})[0],
        "formula": [row["prediction"] for row in variables],
    }
    wanted = fitted.predict(test)
    return {name: float(np.mean(found == wanted)) for name, found in answers.items()}


def explanation(folder: Path) -> dict:
    X, y, test = adult(folder)
    fit_seconds, model = timed(lambda: AutoMCMClassifier().fit(X, y), most=1)
    seconds, why = timed(lambda: explain(model, test[:EXPLAINED]))
    shares = explain(model, test).contributions
    hardest = np.argsort(np.count_nonzero(shares, axis=1))[-CHECKED:]  # the rest are exact
    with patch.object(shapley, "MOST_EXACT", X.shape[1]):
        exact = explain(model, test.iloc[hardest]).contributions
    errors = np.abs(shares[hardest] - exact).max(axis=1) / np.abs(exact).max(axis=1)
    figure = Figure((12, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    why.plot(int(np.argsort(why.scores)[-100]), ax=left)
    plot_curves(model, ax=right)
    figure.savefig(DOCS / "images" / "explain-adult.png", dpi=90)
    return {"ratio": seconds / fit_seconds, "error": float(errors.max())}


def haberman_formula(folder: Path) -> str:
    X, y = load_set(folder, "haberman")
    classifier = MCMClassifier(n_vectors=4, class_weight="balanced")
    return to_formula(make_pipeline(StandardScaler(), classifier).fit(X, y), digits=3)


def main() -> None:
    asked = arguments(__doc__)
    results = Results("formats", asked.again)
    shares = results.measure("agreement", agreement, asked.data)
    publish(PAGE, "agreement", table(list(shares), [[f"{x:.2%}" for x in shares.values()]]))
    found = results.measure("explain", explanation, asked.data)
    header = ["time, over that of the default fit", "worst error, over the row's largest share"]
    publish(PAGE, "explain", table(header, [[f"{found['ratio']:.2f}", f"{found['error']:.1%}"]]))
    formula = results.measure("formula", haberman_formula, asked.data)
    publish("onnx.md", "formula", f"```\n{formula}```")


if __name__ == "__main__":
    main()
