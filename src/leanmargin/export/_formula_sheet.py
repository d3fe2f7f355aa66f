"""The lines of a formula, and how its numbers and sums are spelled."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from leanmargin._model.encoding import Feature

LINE = 100
LONGEST_CHAIN = 200  # of additions; Python compiles them by recursion, and gives up near 3,000

Product: TypeAlias = tuple[float, str]


@dataclass(frozen=True)
class Term:
    """A value of a stage: `scaling.value_at(text)`, so that text can stay in the table's units.

    Attributes:
        anchor: A reading from which a linear sum counts this term.
    """

    text: str
    scaling: Feature = Feature(0)  # noqa: RUF009 (it is frozen)
    anchor: float = 0.0


class Sheet:
    """Definitions in the order given. Only those that the last lines need are written."""

    def __init__(self, digits: int, columns: list[str]) -> None:
        self.digits, self.columns = digits, columns
        self.definitions: list[tuple[str, str]] = []
        self.names = set(columns)

    def add(self, name: str, text: str) -> str:
        """Record any text that defines a name, or says what it means."""
        self.definitions.append((name, text))
        self.names.add(name)
        return name

    def name(self, name: str, expression: str) -> str:
        """Define a name, or one like it if a column has it."""
        while name in self.names:
            name = f"_{name}"
        return self.add(name, f"{name} = {expression}")

    def define(self, stem: str, expressions: Iterable[str]) -> list[str]:
        """Give each expression a name: the stem and a number."""
        return [self.name(f"{stem}{number}", text) for number, text in enumerate(expressions, 1)]

    def function(self, source: str) -> str:
        """Define a function at the top. No column's name starts with an underscore, as it does."""
        name = source.removeprefix("def ").partition("(")[0]
        if name not in self.names:
            self.definitions.insert(0, (name, source))
            self.names.add(name)
        return name

    def lines(self, last: Sequence[str]) -> list[str]:
        kept = list(reversed(last))
        needed = set(re.findall(r"\w+", " ".join(last)))
        for name, text in reversed(self.definitions):
            if name in needed:
                kept.append(text)
                needed.update(() if text.startswith(("#", "def ")) else re.findall(r"\w+", text))
        return kept[::-1]

    def number(self, value: float) -> str:
        return f"{value:.{self.digits}g}"

    def place(self, reading: float, effect: float) -> float:
        """Round a position as finely as its effect needs, however far from zero it lies."""
        decimals = self.digits - 1 + math.ceil(math.log10(abs(effect) or 1))
        return float(f"{round(float(reading), decimals) + 0.0:.15g}")

    def gap(self, term: Term, value: float, stretch: float) -> str:
        """Return the term's distance from a value, in its text's units."""
        scaling = term.scaling
        return minus(term.text, self.place(scaling.reading_at(value), scaling.factor * stretch))

    def value(self, term: Term) -> str:
        """Return the term's value to the last bit."""
        text, factor = minus(term.text, term.scaling.center, 17), term.scaling.factor
        return text if factor == 1 else f"{text}*{float(factor)!r}"

    def linear(self, terms: Sequence[Term], weights: Iterable[float], constant: float) -> str:
        products = []
        for term, weight in zip(terms, weights, strict=True):
            if weight:
                slope = weight * term.scaling.factor
                anchor = self.place(term.anchor, term.scaling.factor)
                constant += weight * term.scaling.value_at(anchor)
                products.append((slope, minus(term.text, anchor)))
        return self.sum([(constant, ""), *products])

    def sum(self, products: Iterable[Product], digits: int = 0) -> str:
        """Return weights times texts, added up, in parentheses."""
        parts = []
        for weight, text in products:
            size = f"{abs(weight):.{digits or self.digits}g}"
            if weight:
                product = text if text and size == "1" else size + (text and f"*{text}")
                parts.append(f"{'-' if weight < 0 else '+'} {product}")
        while len(parts) > LONGEST_CHAIN:
            starts = range(0, len(parts), LONGEST_CHAIN)
            parts = [f"+ {_chain(parts[start : start + LONGEST_CHAIN])}" for start in starts]
        return _chain(parts or ["+ 0"])


def minus(text: str, number: float, digits: int = 15) -> str:
    if not number:
        return text
    size = f"{abs(number):.15g}"
    size = size if digits == 15 or float(size) == abs(number) else repr(abs(float(number)))
    return f"({text} {'+' if number < 0 else '-'} {size})"


def wrapped(words: Iterable[str]) -> str:
    """Join words by spaces, in lines that leave room for a name in front."""
    lines = [""]
    for word in words:
        if lines[-1] and len(lines[-1]) + len(word) > LINE - 20:
            lines.append("")
        lines[-1] += f" {word}"
    return "\n       ".join(lines)[1:]


def listed(items: Iterable[object]) -> str:
    return wrapped(f"{item}," for item in items)[:-1]


def _chain(parts: list[str]) -> str:
    first = parts[0].removeprefix("+ ")
    return f"({wrapped(['-' + first[2:] if parts[0][0] == '-' else first, *parts[1:]])})"
