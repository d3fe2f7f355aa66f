"""The rivals of the flash benchmark: emlearn's trees and networks, and bare networks."""

import warnings
from contextlib import chdir
from functools import cache
from itertools import pairwise
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks import flash_four_bits
from benchmarks.flash_four_bits import IN_FLASH, declared
from tests.toolchain import Host, link

with np.errstate():  # importing it makes every underflow an error
    import emlearn

INCLUDE = f"-I{emlearn.includedir}"
CHIP = "cortex-m4f"
TREE_COLUMNS = 127  # the most that emlearn's trees take
FOREST_SIZES = (3, 7, 15)
PENALTIES = (0.001, 0.1)
NOISES = (0.0, 0.15, 0.6)
STEPS, BATCH_ROWS = 5000, 200

INT8_NETWORK = """
#include <stdint.h>
{tables}
static inline int model_predict(const float *x)
{{
    float t[{n}], scores[{p}];
#ifdef __AVR__
    const float *sums = scores;
    for (int p = 0; p < {p}; p++) scores[p] = intercept[p];
#else
    const float *sums = intercept;
#endif
    for (int j = 0; j < {n}; j++) t[j] = (x[{column}] - center[j]) * factor[j];
    for (int i = 0; i < {h}; i++) {{
        float u = bias[i];
        for (int j = 0; j < {n}; j++) u += t[j] * first[i * {n} + j];
        if (u < 0) u = 0;
        for (int p = 0; p < {p}; p++) scores[p] = sums[p] + u * second[i * {p} + p];
        sums = scores;
    }}
    if ({p} == 1) return scores[0] > 0;
    int best = 0;
    for (int p = 1; p < {p}; p++) if (scores[p] > scores[best]) best = p;
    return best;
}}
"""


class Candidate(NamedTuple):
    recipe: list  # the arguments that build it again
    source: str
    dtype: str
    flash: int
    merit: float  # accuracy on the validation rows


class Peers:
    """Each public `*_candidates` method returns the models to choose among for some budgets."""

    def __init__(self, train: tuple, validation: tuple, seed: int) -> None:
        self.train, self.validation, self.seed = train, validation, seed
        self.scaler = StandardScaler().fit(train[0])
        self.width, n_classes = train[0].shape[1], len(np.unique(train[1]))
        self.n_scores = 1 if n_classes == 2 else n_classes
        self.network, self.ranking = cache(self._network), cache(self._ranking)
        self.four_bit_network = cache(self.four_bit_network)

    def inputs(self, X: np.ndarray, dtype: str) -> np.ndarray:
        """The trees take int16. Scaling and choosing columns happen here, and cost no flash."""
        if dtype == "float32":
            return X.astype(np.float32)
        low, high = self.train[0].min(axis=0), self.train[0].max(axis=0)
        scaled = np.round((X - low) / (high - low) * 30_000).clip(-32767, 32767)
        return scaled[:, self._kept(min(self.width, TREE_COLUMNS))].astype(np.int16)

    def trees(self, count: int, leaves: int) -> Candidate:
        settings = {"max_leaf_nodes": leaves, "random_state": self.seed}
        model = DecisionTreeClassifier(**settings)
        if count > 1:
            model = RandomForestClassifier(count, max_features=0.5, **settings)
        model.fit(self.inputs(self.train[0], "int16"), self.train[1])
        rows = self.inputs(self.validation[0], "int16")
        if count > 1:  # emlearn takes a vote, where scikit-learn averages probabilities
            votes = np.array([tree.predict(rows) for tree in model.estimators_], dtype=int)
            answers = np.eye(len(model.classes_))[votes].sum(axis=0).argmax(axis=1)
        else:
            answers = model.predict(rows)
        merit = float(np.mean(answers == self.validation[1]))
        # Its table of nodes has a fixed cost, which only larger models pay back.
        methods = ["inline", "loadable"] if count * leaves > 100 else ["inline"]
        sources = [self._wrapped(emlearn.convert(model, method=m), "int16_t") for m in methods]
        flash, source = min((link(s, "int16", CHIP, INCLUDE)["flash"], s) for s in sources)
        return Candidate([count, leaves], source, "int16", flash, merit)

    def tree_candidates(self, budgets: tuple, counts: tuple = (1,)) -> list[Candidate]:
        found = []
        for count in counts:
            per_leaf = 9.0
            for budget in budgets:
                for _ in range(4):
                    if (leaves := int(budget / per_leaf / count)) < 3:
                        break
                    found.append(self.trees(count, leaves))
                    per_leaf = 1.02 * found[-1].flash / count / leaves
                    if 0.9 * budget <= found[-1].flash <= budget:
                        break
        return found

    def forest_candidates(self, budgets: tuple) -> list[Candidate]:
        return self.tree_candidates(budgets, FOREST_SIZES)

    def emlearn_network(self, layers: list, penalty: float, steps: int = STEPS) -> Candidate:
        model, merit = self._network(tuple(layers), self.width, penalty, steps)
        model.coefs_[0] = model.coefs_[0] / self.scaler.scale_[:, None]  # a scaler for free
        model.intercepts_[0] = model.intercepts_[0] - self.scaler.mean_ @ model.coefs_[0]
        with TemporaryDirectory() as folder, chdir(folder):  # it builds in the current folder
            source = self._wrapped(emlearn.convert(model, method="loadable"), "float")
        flash = link(source, "float32", CHIP, INCLUDE)["flash"]
        return Candidate([layers, penalty], source, "float32", flash, merit)

    def emlearn_network_candidates(self, budgets: tuple) -> list[Candidate]:
        def weights(layers: list) -> int:
            sizes = [self.width, *layers, self.n_scores]
            return 4 * sum((a + 1) * b for a, b in pairwise(sizes))

        runtime = self.emlearn_network([2], 1.0, steps=1).flash - weights([2])
        shapes = {
            (units,) * depth
            for budget in budgets
            for depth in (1, 2)
            if (units := _most(lambda h, d=depth: runtime + 32 * d + weights([h] * d), budget))
        }
        return [self.emlearn_network(list(shape), self._penalty()) for shape in sorted(shapes)]

    def int8_network(self, units: int, width: int, penalty: float, steps: int = STEPS) -> Candidate:
        model, merit = self.network((units,), width, penalty, steps)
        first, second = model.coefs_
        # A rectifier's two layers can trade scale. Even them out, then scale each feature's row.
        balance = np.sqrt((abs(second).max(axis=1) + 1e-9) / (abs(first).max(axis=0) + 1e-9))
        first, second = first * balance, second / balance[:, None]
        rows, last = abs(first).max(axis=1) / 127 + 1e-30, abs(second).max() / 127
        bias = model.intercepts_[0] * balance
        unit, kept = abs(bias).max() / 32767, self._kept(width)
        tables = {
            "float center": self.scaler.mean_[kept],
            "float factor": rows / self.scaler.scale_[kept] / unit,
            "float intercept": model.intercepts_[1] / unit / last,
            "int16_t bias": np.round(bias / unit).astype(int),
            "int8_t first": np.round(first.T / rows).astype(int),
            "int8_t second": np.round(second / last).astype(int),
            "uint8_t column": kept,
        }
        source = IN_FLASH + INT8_NETWORK.format(
            tables=declared(tables),
            column="j" if width == self.width else "column[j]",
            n=width,
            h=units,
            p=self.n_scores,
        )
        return Candidate([units, width, penalty], source, "float32", link(source)["flash"], merit)

    def int8_network_candidates(self, budgets: tuple) -> list[Candidate]:
        """Fill each budget. Where that leaves few units, also try the more important features."""
        shapes = {(16, self.width)}
        for width in self._widths():
            unit = width + 2 + self.n_scores
            rest = self.int8_network(8, width, 1.0, steps=1).flash - 8 * unit + 8
            for budget in budgets:
                is_tight = budget < rest + 12 * (self.width + 2 + self.n_scores)
                if budget >= rest + 2 * unit and (width == self.width or is_tight):
                    shapes.add((min(192, (budget - rest) // unit), width))
        return [self.int8_network(*shape, self._penalty()) for shape in sorted(shapes)]

    def four_bit_network(
        self, units: int, width: int, noise: float, steps: int = flash_four_bits.STEPS
    ) -> Candidate:
        source = flash_four_bits.source(*self.train, self._kept(width), units, noise, steps)
        X, y = self.validation
        merit = float(np.mean(Host(source).predict(X) == y)) if steps > 1 else 0.0
        return Candidate([units, width, noise], source, "float32", link(source)["flash"], merit)

    def four_bit_network_candidates(self, budgets: tuple) -> list[Candidate]:
        """As for int8, with the best of three levels of noise on the inputs."""
        noise = max(NOISES, key=lambda noise: self.four_bit_network(24, self.width, noise).merit)
        found = [self.four_bit_network(24, self.width, noise)]
        for width in self._widths():
            unit = (width + self.n_scores) / 2 + 2
            rest = self.four_bit_network(9, width, 0.0, steps=1).flash - 9 * unit + 8
            for budget in budgets:
                units = min(256, int((budget - rest) / unit))
                is_tight = budget < rest + 12 * (self.width + self.n_scores)
                if units >= 1 and (width == self.width or (is_tight and units <= 48)):
                    # A network with few units has no need of noise.
                    found += [self.four_bit_network(units, width, noise * min(1, units / 12))]
                    if (excess := found[-1].flash - budget) > 0 and units > 1 + excess / unit:
                        units -= 1 + int(excess / unit)
                        found += [self.four_bit_network(units, width, found[-1].recipe[2])]
        return found

    def _widths(self) -> list[int]:
        shares = (1, 2 / 3, 1 / 3, 1 / 6, 1 / 12)
        return [int(self.width * share + 1e-9) for share in shares[: 5 if self.width > 100 else 3]]

    def _penalty(self) -> float:
        return max(PENALTIES, key=lambda value: self.network((16,), self.width, value, STEPS)[1])

    def _network(self, layers: tuple, width: int, penalty: float, steps: int) -> tuple:
        X, held = (
            self.scaler.transform(rows)[:, self._kept(width)].astype(np.float32)
            for rows, _ in (self.train, self.validation)
        )
        model = MLPClassifier(
            layers,
            alpha=penalty,
            batch_size=BATCH_ROWS,
            n_iter_no_change=STEPS,
            warm_start=True,
            random_state=self.seed,
        )
        with warnings.catch_warnings(action="ignore"):  # each stage ends at its step limit
            for rate, share in ((0.01, 0.8), (0.001, 0.2)):
                epochs = max(1, round(share * steps * BATCH_ROWS / len(X)))
                model.set_params(learning_rate_init=rate, max_iter=epochs).fit(X, self.train[1])
        return model, model.score(held, self.validation[1])

    def _kept(self, width: int) -> np.ndarray:
        return np.arange(width) if width == self.width else np.sort(self.ranking()[:width])

    def _ranking(self) -> np.ndarray:
        forest = RandomForestClassifier(20, random_state=self.seed).fit(*self.train)
        return np.argsort(-forest.feature_importances_)

    def _wrapped(self, converted, kind: str) -> str:
        width = self.width if kind == "float" else min(self.width, TREE_COLUMNS)
        return (
            f"#include <stdint.h>\n{converted.save(name='peer')}\n"
            f"static int model_predict(const {kind} *x) {{ return peer_predict(x, {width}); }}"
        )


def _most(size_of, budget: int) -> int:
    return sum(size_of(units) <= budget for units in range(1, 512))
