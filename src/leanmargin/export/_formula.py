"""A model as a formula in the columns' own units, which is also valid Python."""

import keyword
import math
from collections.abc import Iterable, Iterator

import numpy as np

from leanmargin._device.network import Network
from leanmargin._model.encoding import Feature, Reading
from leanmargin._model.head import Output
from leanmargin.export._spelling import identifiers

LINE = 100
_RESERVED = (*keyword.kwlist, "exp", "isnan", "abs", "min", "max", "score", "scores", "prediction")


def write_formula(network: Network, digits: int) -> str:
    if not isinstance(digits, int) or not 1 <= digits <= 17:
        raise ValueError(f"digits must be a whole number from 1 to 17; got {digits!r}.")
    return "\n".join(_Writer(network, digits).lines()) + "\n"


class _Writer:
    def __init__(self, network: Network, digits: int) -> None:
        self.network, self.digits = network, digits
        self.inputs = network.source.encoding.inputs
        # A linear regressor's features are in its target's units, which may be tiny.
        self.unit = min(1.0, network.stretches.max()) if network.kind == "linear" else 1.0
        self.marker = network.source.encoding.marker
        self.kernels = [f"k{number + 1}" for number in range(len(network.vectors))]
        plain = identifiers((entry.name for entry in self.inputs), "x")
        lettered = (f"x_{word}" if word[0].isdigit() else word for word in plain)
        self.names = identifiers(lettered, "x", (*_RESERVED, *self.kernels))

    def lines(self) -> Iterator[str]:
        yield from self._legend()
        if self.network.kind == "linear":
            yield from self._decision([self._centred(f) for f in self.network.features])
        else:
            for index, name in enumerate(self.kernels):
                yield self._kernel(name, index)
            yield from self._decision([(1.0, name) for name in self.kernels])

    def _legend(self) -> Iterator[str]:
        for column in sorted({feature.column for feature in self.network.features}):
            entry, name = self.inputs[column], self.names[column]
            if name != entry.name or entry.is_date:
                yield (
                    f"# {name} is the column {entry.name!r}"
                    + entry.is_date * ", in days since 1970"
                )
        for feature in self.network.reading(Reading.ABSENCE):
            yield f"_no_{self.names[feature.column]} = {self._is_missing(feature)}"
        for feature in self.network.reading(Reading.NUMBER):
            name = value = self.names[feature.column]
            if math.isfinite(feature.low):
                low, high = (self._place(end, feature) for end in (feature.low, feature.high))
                value = f"min(max({name}, {low}), {high})"
            if feature.fill is not None:
                fill = self._place(feature.fill, feature)
                value = f"{fill} if {self._is_missing(feature)} else {value}"
            if value != name:
                yield f"{name} = {value}"

    def _is_missing(self, feature: Feature) -> str:
        name = self.names[feature.column]
        if self.inputs[feature.column].categories is not None:
            return f"{name} is None"
        return f"isnan({name})" if math.isnan(self.marker) else f"{name} == {self.marker!r}"

    def _reading(self, feature: Feature) -> str:
        name = self.names[feature.column]
        if feature.reading is Reading.CATEGORY:
            return f"({name} == {self.inputs[feature.column].codes[feature.code]!r})"
        return f"_no_{name}" if feature.reading is Reading.ABSENCE else name

    def _centred(self, feature: Feature, at: float = 0.0) -> tuple[float, str]:
        """Return the factor and the text of the feature's distance from its value `at`."""
        reading, center = self._reading(feature), self._place(feature.reading_at(at), feature)
        if float(center) == 0:
            return feature.factor, reading
        return (
            feature.factor,
            f"({reading} {'+' if center[0] == '-' else '-'} {center.lstrip('-')})",
        )

    def _kernel(self, name: str, index: int) -> str:
        network, terms = self.network, []
        for feature, z in zip(network.features, network.vectors[index], strict=True):
            factor, text = self._centred(feature, 0 if network.kind == "poly" else z)
            if network.kind == "poly":
                terms.append((factor * z, text))
            elif network.kind == "rbf":
                terms.append((-(factor**2), f"{text}**2"))
            else:
                terms.append((-factor, f"abs({text})"))
        if network.kind == "poly":
            base = self._sum([(network.offsets[index], ""), *terms], f"{name} = (")
            return f"{base})**{network.degree}"
        return self._sum(terms, f"{name} = exp(") + ")"

    def _decision(self, units: list[tuple[float, str]]) -> Iterator[str]:
        network, source = self.network, self.network.source
        sums = [
            [
                (intercept, ""),
                *((w * size, text) for w, (size, text) in zip(row, units, strict=True)),
            ]
            for row, intercept in zip(network.weights, network.intercept, strict=True)
        ]
        if source.head.classes is None:
            yield self._sum(sums[0], "prediction = (") + ")"
            return
        labels = [
            repr(x if isinstance(x, int | float) else str(x)) for x in source.head.classes.tolist()
        ]
        if source.head.output is Output.CLASS and len(sums) == 1:
            yield self._sum(sums[0], "score = (") + ")"
            cut = f"{source.head.cut:.{self.digits}g}"
            yield f"prediction = {labels[1]} if score > {cut} else {labels[0]}"
            return
        yield "scores = {"
        # Of equal scores `max` takes the first, and the model the one with the larger intercept.
        by_intercept = np.argsort(-network.intercept, kind="stable")
        for p in by_intercept if source.head.output is Output.CLASS else range(len(sums)):
            yield self._sum(sums[p], f"    {labels[p]}: ") + ","
        yield "}"
        if source.head.output is Output.CLASS:
            yield "prediction = max(scores, key=scores.get)"
        else:
            yield "prediction = [label for label in scores if scores[label] > 0]"

    def _sum(self, terms: Iterable[tuple[float, str]], opening: str) -> str:
        lines = [opening]
        for position, (weight, text) in enumerate(term for term in terms if term[0]):
            product = f"{abs(weight):.{self.digits}g}" + (text and f"*{text}")
            if not position:
                lines[-1] += "-" * int(weight < 0) + product
                continue
            if len(lines[-1]) + len(product) + 6 > LINE:
                lines.append(" " * 7)
            lines[-1] += f" {'-' if weight < 0 else '+'} {product}"
        return f"{opening}0" if lines == [opening] else "\n".join(lines)

    def _place(self, reading: float, feature: Feature) -> str:
        """Write a position as finely as its feature needs, however far from zero it lies."""
        decimals = self.digits - 1 + math.ceil(math.log10(feature.factor / self.unit))
        return f"{round(float(reading), decimals) + 0.0:.15g}"
