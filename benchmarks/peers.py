"""The default classifier beside its peers: accuracy and size. Fills docs/results/peers.md."""

from pathlib import Path

from benchmarks import peers_report
from benchmarks.datasets import LARGE, MANY, SMALL, divisions
from benchmarks.harness import Results, arguments
from benchmarks.isolation import isolated
from benchmarks.methods import TITLES, build, rows_for, score, tune_svc

RVM_SECONDS = 90
SLOW = ("svc", "svc_tuned", "svc_calibrated", "rvm")
FIRST_SPLIT_ONLY = ("adult", "magic")  # for the slow peers, which take minutes on each


def splits_for(folder: Path, name: str, method: str) -> list:
    found = divisions(folder, name)
    return found[:1] if name in FIRST_SPLIT_ONLY and method in SLOW else found


def tune(folder: Path, name: str) -> list[dict]:
    return [tune_svc(division.prepared()) for division in splits_for(folder, name, "svc_tuned")]


def scores(folder: Path, name: str, method: str, tuned: list[dict], ours: list[dict]) -> list[dict]:
    # On 60,000 rows plain SVC takes a quarter of an hour, and intelex solves the same problem.
    method = "intelex" if (name, method) == ("mnist", "svc_tuned") else method
    records = []
    for index, division in enumerate(splits_for(folder, name, method)):
        split, size = rows_for(method, division), ours[index]["vectors"] if ours else 0
        model = build(method, tuned[index % len(tuned)], max(1, size), len(split.y_train))
        records.append(score(method, model, split))
    return records


def run(folder: Path, name: str, method: str, *others) -> list[dict] | str:
    if method == "rvm":
        return isolated(RVM_SECONDS, scores, folder, name, method, *others)
    return scores(folder, name, method, *others)


def applies(method: str, name: str) -> bool:
    if name in MANY:
        return method in ("auto", "svc_tuned")
    if method in ("mcm", "nystroem", "mlp", "lightgbm"):
        return name not in ("letter", "covertype_15k", "shuttle")
    return method != "svc_calibrated" or name in (*SMALL, "banana", "phoneme", "spambase")


def main() -> None:
    options = arguments(__doc__)
    results, folder = Results("peers", options.again), options.data
    runs: dict[str, dict] = {name: {} for name in (*SMALL, *LARGE, *MANY)}
    for name, found in runs.items():
        tuned = results.measure(f"tune/{name}", tune, folder, name)
        for method in (method for method in TITLES if applies(method, name)):
            inputs = (folder, name, method, tuned, found.get("auto"))
            found[method] = results.measure(f"score/{name}/{method}", run, *inputs)
    peers_report.publish_all(runs)


if __name__ == "__main__":
    main()
