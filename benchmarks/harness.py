"""What every benchmark shares: its arguments, stored results, and its place in the docs."""

import argparse
import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from leanmargin._data.files import atomic_path

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parent.parent / "docs"


def arguments(description: str, needs_data: bool = True) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    if needs_data:
        parser.add_argument("data", type=Path, help="the folder that holds paper/ and large/")
    parser.add_argument(
        "--again",
        metavar="PATTERN",
        help="first forget the stored results whose name matches this regular expression",
    )
    return parser.parse_args()


class Results:
    """Measurements by name. Each is saved as it is made, so an interrupted run resumes."""

    def __init__(self, name: str, again: str | None = None) -> None:
        self.path = RESULTS / f"{name}.json"
        self.stored = json.loads(self.path.read_text()) if self.path.exists() else {}
        if again is not None:
            self.stored = {k: v for k, v in self.stored.items() if not re.search(again, k)}

    def measure(self, name: str, run: Callable[..., Any], *args: Any) -> Any:
        """Return the stored result, or run and store it."""
        if name not in self.stored:
            print(f"{name} ...", end="", file=sys.stderr, flush=True)
            started = time.perf_counter()
            self.stored[name] = json.loads(json.dumps(run(*args)), parse_float=_six_digits)
            print(f" {time.perf_counter() - started:.1f} s", file=sys.stderr)
            self._save()
        return self.stored[name]

    def _save(self) -> None:
        RESULTS.mkdir(exist_ok=True)
        lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(self.stored.items()))
        with atomic_path(self.path) as draft:
            draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _six_digits(text: str) -> float:
    return float(f"{float(text):.6g}")


def timed(run: Callable[[], Any], budget: float = 2.0, most: int = 9) -> tuple[float, Any]:
    """Return the least time of as many runs as start within `budget` seconds, and the result."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        started = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - started)
    return min(times), result


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page: str, name: str, text: str) -> None:
    """Print `text`, and put it between `<!-- name -->` and `<!-- /name -->` in a docs page."""
    print(f"\n{text}")
    path = DOCS / page
    before, opening, rest = path.read_text(encoding="utf-8").partition(f"<!-- {name} -->")
    _, closing, after = rest.partition(f"<!-- /{name} -->")
    if not closing:
        raise SystemExit(f"{page} has no <!-- {name} --> ... <!-- /{name} --> to fill.")
    with atomic_path(path) as draft:
        draft.write_text(f"{before}{opening}\n{text}\n{closing}{after}", encoding="utf-8")
