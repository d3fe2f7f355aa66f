"""The report, as a browser shows it."""

import base64
import html
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_wine

from leanmargin import MCMClassifier
from leanmargin._evaluation.report.figures import calibration_bins

QUICK = ("--no-curves", "--no-projection")

# The report may run no script, so a page around it measures what the browser laid out.
PROBE = """<iframe src="report.html" width="1100"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  const drawn = [...page.images].filter(image => image.naturalWidth > 0).length;
  const overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
  document.querySelector("pre").textContent =
    [drawn, overflow, page.querySelectorAll("script, b").length, page.body.innerText].join("\\n");
};</script>"""


@pytest.fixture
def report(run):

    def report(table, *arguments):
        run("train", "-", "--report", "report.html", *arguments, stdin=table.to_csv(index=False))
        return Path("report.html").read_text(encoding="utf-8")

    return report


def in_browser():
    """Return the figures drawn, pixels of overflow, injected elements and the visible text."""
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
    Path("probe.html").write_text(PROBE)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    profile, page = f"--user-data-dir={Path.cwd() / 'profile'}", Path("probe.html").resolve()
    command = [chromium, *flags.split(), *as_root, profile, page.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=120)
    found = html.unescape(re.search("<pre>(.*)</pre>", dom.stdout, re.DOTALL)[1])
    *counts, text = found.split("\n", 3)
    return *map(int, counts), text


def table_rows(page, name):
    body = re.search(f'<table id="{name}".*?</table>', page, re.DOTALL)[0]
    rows = re.findall("<tr>(.*?)</tr>", body, re.DOTALL)
    return [re.findall("<t[hd][^>]*>([^<]*)", row) for row in rows]


def test_a_browser_draws_the_page_and_users_markup_stays_text(report, clinic):
    label, column, site = "<b>$\\ill$</b>", "<script>dose()</script>", '"><b>Süd'
    clinic = clinic.replace({"ill": label, "Süd": site}).rename(columns={"dose": column})
    clinic["record"] = "<b>" + clinic["record"]
    page = report(clinic, "--target", "outcome", "--id", "record", "--membership", "center", *QUICK)

    n_drawn, overflow, n_injected, text = in_browser()
    assert (n_drawn, overflow, n_injected) == (5, 0, 0)
    for expected in (label, column, "<b>0", "is better than guessing", "Logistic regression"):
        assert expected in text
    assert "real records" not in text
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(address.startswith("data:image/svg+xml;base64,") for address in addresses)
    figures = [ElementTree.fromstring(base64.b64decode(a.partition(",")[2])) for a in addresses]
    assert any(label in figure.itertext() for figure in figures)


def test_random_labels_are_called_no_better_than_guessing(report, clinic):
    clinic["outcome"] = np.random.default_rng(1).permutation(clinic["outcome"])
    page = report(clinic, "--target", "outcome", "--id", "record", *QUICK)
    assert re.search('id="verdict" class="box bad">[^<]*no better than guessing', page)


def test_vectors_that_are_rows_are_shown_as_those_rows_with_a_warning(report, clinic):
    page = report(clinic, "--target", "outcome", "--id", "record", "--n-vectors", "none")
    assert "hold real records" in page
    shown = {name: cells for name, *cells in table_rows(page, "vectors-1")}
    rows = clinic.set_index("record").loc[shown["record"]]
    assert shown["Row in the file"] == [str(int(record) + 2) for record in rows.index]
    assert shown["site"] == rows["site"].tolist()
    assert shown["income"] == [f"{income:,}" for income in rows["income"]]
    assert shown["visit"] == rows["visit"].astype(str).tolist()


def test_an_outlier_heads_the_doubtful_rows(report, clinic):
    clinic.loc[50, ["dose", "outcome"]] = 60, "ill"
    flags = ("--id", "record", "--kernel", "linear", "--membership", "center")
    page = report(clinic, "--target", "outcome", *flags)
    assert table_rows(page, "doubtful")[1][:3] == ["52", "0050", "ill"]


def test_learned_vectors_beyond_a_columns_range_are_marked(report, clinic, monkeypatch):
    fit = MCMClassifier.fit

    def straying(self, *arguments, **named):
        fit(self, *arguments, **named).vectors_[:, 2] = -50
        return self

    monkeypatch.setattr(MCMClassifier, "fit", straying)
    flags = ("--id", "record", "--kernel", "rbf", "--n-vectors", 2)
    page = report(clinic, "--target", "outcome", *flags)
    shown = {name: cells for name, *cells in table_rows(page, "vectors-1")}
    assert set(shown["income"]) == {f"&lt; {clinic['income'].min():,}"}


def test_calibration_resolves_a_rate_of_one_in_a_hundred():
    rng = np.random.default_rng(0)
    stated = expit(rng.normal(-5.5, 1.5, 20_000))
    said, hits, rows = calibration_bins(stated, rng.random(20_000) < stated, np.ones(20_000))
    assert (said > 0.01).sum() >= 5  # bins of equal rows would give two
    np.testing.assert_allclose(np.log(hits / rows)[3:], np.log(said)[3:], atol=0.5)


@pytest.mark.parametrize(
    ("task", "target", "titles"),
    [
        ("regression", "income", ["Predicted against true", "Residuals", "Ridge regression"]),
        ("multilabel", "high,south", ["Precision against recall", "<td>south</td>", "Micro F1"]),
    ],
)
def test_other_tasks_have_a_report(report, clinic, task, target, titles):
    clinic = clinic.assign(high=clinic["dose"] > 5, south=clinic["site"] == "Süd")
    page = report(
        clinic, "--task", task, "--target", target, "--id", "record", "--kernel", "linear"
    )
    assert [title for title in titles if title not in page] == []


def test_many_classes_get_scores_each_and_the_columns_that_matter(report):
    wine = load_wine(as_frame=True).frame[["flavanoids", "alcohol", "target"]]
    wine["noise"] = np.random.default_rng(0).normal(size=len(wine))
    page = report(wine, "--target", "target", "--kernel", "linear")
    counts = np.array([row[1:] for row in table_rows(page, "confusion")[2:]], dtype=float)
    assert counts.sum(axis=1).tolist() == [59, 71, 48]
    sensitivities = [row[1] for row in table_rows(page, "per-class")[1:]]
    assert sensitivities == [f"{share:.1%}" for share in counts.diagonal() / counts.sum(axis=1)]
    assert {row[0] for row in table_rows(page, "importances")[:2]} == {"flavanoids", "alcohol"}
