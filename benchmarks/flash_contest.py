"""One split of the flash benchmark: every method's C, linked, scored and run on emulated chips."""

from functools import cache
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import leanmargin
from benchmarks.datasets import load
from benchmarks.flash_peers import INCLUDE, Candidate, Peers
from tests.toolchain import Host, link, run

OURS, INT8, FOUR_BITS = "leanmargin", "int8 MLP", "4-bit MLP"
PEERS = {  # the methods of `Peers` that list its candidates, and that build one
    "emlearn tree": (Peers.tree_candidates, Peers.trees),
    "emlearn forest": (Peers.forest_candidates, Peers.trees),
    "emlearn MLP": (Peers.emlearn_network_candidates, Peers.emlearn_network),
    INT8: (Peers.int8_network_candidates, Peers.int8_network),
    FOUR_BITS: (Peers.four_bit_network_candidates, Peers.four_bit_network),
}
CHIPS, COUNTED_ROWS = ("cortex-m0", "cortex-m4f", "atmega328p"), 20
ATMEGA_RAM = 1950  # bytes that the firmware around a model leaves
loaded = cache(load)


class Contest:
    """A set's customary test rows test, or else a quarter drawn by the seed.

    A peer is chosen on a fifth of the other rows, and then fitted on all of them, as ours is.
    """

    def __init__(self, folder: Path, name: str, seed: int) -> None:
        frame, y = loaded(folder, name)
        X, self.seed = frame.drop(columns="split", errors="ignore").to_numpy(float), seed
        if "split" in frame:
            is_test = (frame["split"] == "test").to_numpy()
            X, self.X, y, self.y = X[~is_test], X[is_test], y[~is_test], y[is_test]
        else:
            X, self.X, y, self.y = train_test_split(
                X, y, test_size=0.25, stratify=y, random_state=seed
            )
        self.train = X, y
        X, X_held, y, y_held = train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)
        self.choosing = Peers((X, y), (X_held, y_held), seed)
        self.refitting = Peers(self.train, (X_held, y_held), seed)

    def recipes(self, method: str, budgets: tuple) -> list:
        """Return, for each budget, what builds the peer that validated best. None if none fits."""
        found = PEERS[method][0](self.choosing, budgets)
        found.sort(key=lambda candidate: (-candidate.merit, candidate.flash))
        return [next((c.recipe for c in found if c.flash <= budget), None) for budget in budgets]

    def peer(self, method: str, recipe: list, budget: int) -> dict:
        """A tree that outgrows its budget on all rows stays as it was chosen."""
        for peers in (self.refitting, self.choosing):
            if (candidate := PEERS[method][1](peers, *recipe)).flash <= budget:
                break
        x = peers.inputs(self.X, candidate.dtype)
        return self._tested(candidate, x, counted=method in (INT8, FOUR_BITS))

    def ours(self, budget: int) -> dict:
        model = leanmargin.AutoMCMClassifier(max_bytes=budget, random_state=self.seed)
        source = leanmargin.export.to_c(model.fit(*self.train))
        stage = model.predictor_.stages[-1]
        columns = len(getattr(stage, "columns", self.X.T))
        shape = [type(stage).__name__, columns, *getattr(stage, "vectors", np.zeros((0, 0))).shape]
        candidate = Candidate(shape, source, "float32", link(source)["flash"], 0.0)
        assert candidate.flash <= budget
        x = self.X.astype(np.float32)
        agreement = float(np.mean(Host(source).predict(x) == model.predict(self.X)))
        return self._tested(candidate, x, counted=True) | {"agreement": agreement}

    def _tested(self, candidate: Candidate, x: np.ndarray, counted: bool) -> dict:
        answers = Host(candidate.source, candidate.dtype, INCLUDE).predict(x)
        accuracy = 100 * float(np.mean(answers == self.y))
        result = {"accuracy": accuracy, "flash": candidate.flash, "recipe": candidate.recipe}
        if counted and not self.seed:
            rows = np.linspace(0, len(x) - 1, COUNTED_ROWS, dtype=int)
            for chip in CHIPS if _fits_an_atmega(candidate.source, x[0]) else CHIPS[:2]:
                ran = run(candidate.source, x[rows], chip)
                assert np.mean(ran.out[:, 0] == answers[rows]) > 0.9
                result[chip] = float(ran.work.mean())
        return result


def _fits_an_atmega(source: str, row: np.ndarray) -> bool:
    """An image in floats can leave a model no RAM."""
    room = ATMEGA_RAM - row.nbytes
    return room > 0 and link(source, chip=CHIPS[2])["stack"] < room
