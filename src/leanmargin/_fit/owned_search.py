"""Choosing the form of a model of owned vectors, and training it on all rows."""

import time
from dataclasses import replace

import numpy as np
from scipy.stats import entropy

from leanmargin._data.arrays import Array
from leanmargin._fit.clock import Clock
from leanmargin._fit.form_search import FormSearch, Trial
from leanmargin._fit.forms import Arena, Form, Wishes
from leanmargin._vectors.owned import FAINTEST, OwnedLearner

MOST_VECTORS = 1024  # beyond it a model is no handful, unless the classes are as many
ROWS_FOR_A_VECTOR = 8
LEAST_FIRST_NOISE = 0.06
NOISE_SHARES = 0.45, 1.4  # of the spacing between rows, to start from, on few columns and on many
NOISES = (0.02, 3.0)  # the least and the most, in deviations
PACE, FINAL_PACE = 2.5, 1.0  # on the learner's rates: short runs must be bolder
LONG_RUN = 4  # short runs' worth of steps, for the finalists
LONG_RUN_SIZE = 256  # a larger model gets a long run only if it won the short ones
LONG_RUN_NOISE, AMPLE_ROWS = 1.25, 150
"""With fewer rows for each vector, a long run would learn them by heart at a short run's noise."""
PATIENT_ROWS = 600, 5000
"""Between these, a long run may or may not help, and is tried. On more rows it always does."""
MANY_ROWS = 20_000  # beyond this, runs grow with the rows
TRAINING_SHARE = 0.8  # of max_time, by the end of which the vectors are placed
TEMPERATURES = 2.0 ** np.arange(-1.5, 2.1, 0.25)
GUESSED = 0.03
"""The share of a forecast that is judged as a guess. It bounds what one wrong label can cost, and
keeps tiny gains on easy data from buying vectors."""
BRIER_UNIT = 1.7  # the log loss of a calibrated model is about this many times its Brier score
VECTOR_PRICE = 2.5e-5  # in loss: a hundred vectors must gain about 0.08 points of accuracy
RUNS_DIFFER = 0.011
"""By this share of their loss, on any number of rows. With two classes many doublings gain less."""
TREND_SIZE = 20  # below it, gains come in jumps, and one says little of the next
PLATEAU_SIZE = 32  # up to here a doubling often gains nothing, though the next one would


class OwnedSearch(FormSearch[OwnedLearner]):
    """Picks the input map at a middling size, then the size, the noise and the dimension."""

    def __init__(self, arena: Arena, wishes: Wishes, clock: Clock, doubt: float) -> None:
        super().__init__(arena, wishes, clock)
        self.doubt, self.n_classes = doubt, arena.task.n_classes
        self.labels = arena.task.labels[arena.held]
        self.shares = arena.costs[arena.held] / arena.costs[arena.held].sum()
        self.guessed = max(GUESSED, doubt)
        self.priors = np.bincount(arena.task.labels, arena.costs) / arena.costs.sum()
        guessing = float(entropy(self.priors))
        self.price = VECTOR_PRICE * min(1, 2 * guessing)
        self.tolerance = float(np.clip(0.25 / arena.telling**0.5, 0.012, 0.05))
        self.doubling_share = max(self.tolerance / 2, RUNS_DIFFER * (self.n_classes == 2))
        noise = LEAST_FIRST_NOISE + NOISE_SHARES[arena.is_wide] * arena.spacing
        self.first_noise = min(NOISES[1], noise)
        n_rows = len(arena.rows)
        self.steps = int(np.clip(n_rows / 8, 100, 300) * max(1, n_rows / MANY_ROWS) ** 0.5)
        most = max(min(MOST_VECTORS, n_rows // ROWS_FOR_A_VECTOR), 2 * self.n_classes)
        self.least_size = 0
        sizes = [self.n_classes * 2**k for k in range(10)]
        self.sizes = [wishes.size] if wishes.size else [size for size in sizes if size <= most]

    def rank(self, trial: Trial[OwnedLearner]) -> float:
        """Each doubling of the size must earn its place, and so must any other noise."""
        form = trial.form
        departure = np.log2(max(form.noise, NOISES[0]) / self.first_noise)
        dues = self.doubling_share * np.log2(form.size) + self.tolerance * abs(departure) * 3 / 4
        priced = replace(trial, loss=trial.loss + self.price * form.size)
        rank = float(super().rank(priced) + dues)
        return rank if form.size >= self.least_size else np.inf

    def run(self, form: Form) -> Trial[OwnedLearner]:
        """Train a form, from where its short run ended if it had one."""
        arena, started = self.arena, time.monotonic()
        short = self.trials.get(replace(form, steps=self.steps))
        learner = short.learner.copy() if short else self._learner(form, arena.fold_costs)
        learner.train(form.steps - self.steps * bool(short), pace=PACE)
        scores = arena.held_out(learner.scores(arena.held))
        return Trial(form, learner, scores, self.loss(scores), time.monotonic() - started)

    def glance(self) -> Trial[OwnedLearner]:
        """Try only a projection and only curves: the two things that signed vectors lack."""
        forms = self._first_forms()
        self.attempt([form for form in forms if form.curves != bool(form.dimension)] or forms)
        return self.best

    def choose_map(self) -> Trial[OwnedLearner]:
        """Choose the input map."""
        self.attempt(self._first_forms())
        return self.best

    def choose(self) -> Trial[OwnedLearner]:
        self.choose_map()
        self.attempt(self._sizes_near(self.best.form))
        self.attempt(self._dimensions_near(self.best.form))
        while self.attempt(self._sizes_near(self.best.form)):
            pass
        self._follow_trend()
        while self.attempt(self._noises_near(self.best.form)):
            pass
        if PATIENT_ROWS[0] <= len(self.arena.rows) <= PATIENT_ROWS[1]:
            long = replace(self.best.form, steps=LONG_RUN * self.steps)
            forms = [long, *self._larger(long)]
            while self.attempt(forms):
                forms = self._larger(self.best.form) * (self.best.form.size > long.size)
        return self.best

    def finish(self, chosen: Trial[OwnedLearner]) -> OwnedLearner:
        """Train the chosen form on every row of the sample, for as long as there is time."""
        arena, form = self.arena, chosen.form
        steps = float(form.steps)
        if len(arena.rows) > PATIENT_ROWS[1]:
            # A large model is still gaining when a small one has settled.
            steps *= LONG_RUN * np.clip((form.size / 64) ** 0.25, 0.75, 2)
            steps *= max(1, len(arena.rows) / MANY_ROWS) ** 0.5
            if self.wishes.noise is None and len(arena.rows) < AMPLE_ROWS * form.size:
                form = replace(form, noise=LONG_RUN_NOISE * form.noise)
        seconds = min(chosen.seconds * steps / form.steps, self.clock.until(TRAINING_SHARE))
        done = 0.8 * self.clock.elapsed / (self.clock.elapsed + max(0, seconds))
        self.clock.report(done, f"training {form} on all rows")
        if self.clock.limit is not None:
            steps = form.steps * seconds / chosen.seconds
        if steps < form.steps / 2:  # so short a run would shake the model more than mend it
            return chosen.learner
        if arena.is_flat:
            learner = self._learner(form, arena.costs[None])
        else:
            learner = chosen.learner.replica(0, arena.costs)
            learner.inputs.noise = form.noise
        learner.train(round(steps), pace=FINAL_PACE)
        return learner

    def size_curve(self) -> dict[str, Array]:
        """Return the held-out accuracy of the best form tried at each size."""
        ranked = sorted(self.trials.values(), key=self.rank, reverse=True)
        best = dict(sorted({trial.form.size: trial for trial in ranked}.items()))
        shares = self.arena.weights[self.arena.held] / self.arena.weights[self.arena.held].sum()
        hits = [trial.scores.argmax(axis=1) == self.labels for trial in best.values()]
        accuracy = (np.array(hits) @ shares).clip(0, 1)
        error = np.sqrt(accuracy * (1 - accuracy) * (shares @ shares))
        return {"n_vectors": np.array(list(best)), "accuracy": accuracy, "accuracy_error": error}

    def _first_forms(self) -> list[Form]:
        noise = self.first_noise if self.wishes.noise is None else self.wishes.noise
        least, most = 2 * self.n_classes, max(16, 6 * self.n_classes)
        middling = np.clip(len(self.arena.rows) ** 0.5 / 3, least, most)
        size = min(self.sizes, key=lambda size: abs(np.log(size / middling)))
        dimension = self.first_dimension(int(np.clip(3 * self.n_classes, 8, 32)))
        return self.input_forms(Form(size, dimension, False, noise, self.steps))

    def _losses_by_size(self, form: Form) -> dict[int, float]:
        alike = [other for other in self.trials if replace(other, size=form.size) == form]
        return {other.size: self.trials[other].loss for other in alike}

    def _follow_trend(self) -> None:
        """Take the next size if it lost only by chance: a doubling gains about half the last."""
        best = self.best
        size, losses = best.form.size, self._losses_by_size(best.form)
        if size >= TREND_SIZE and size // 2 in losses and size * 2 in losses:
            expected, seen = (losses[size // 2] - best.loss) / 2, best.loss - losses[size * 2]
            if (2 * expected + seen) / 3 > self.price * size + self.doubling_share * best.loss:
                self.least_size = size * 2

    def _sizes_near(self, form: Form) -> list[Form]:
        """Gains shrink with size, so a doubling is tried only if the last would pay for it."""
        losses = self._losses_by_size(form)
        gain = losses.get(form.size // 2, np.inf) - losses.get(form.size, 0)
        if form.size <= PLATEAU_SIZE:
            sizes = [form.size // 2, form.size * 2, form.size * 4]
        else:
            sizes = [form.size // 2, form.size * 2 * (gain > self.price * form.size)]
        is_climbing = any(size < form.size for size in losses)
        return [replace(form, size=size) for size in sizes[is_climbing:] if size in self.sizes]

    def _larger(self, form: Form) -> list[Form]:
        """Return a larger form for a long run. It can follow single rows, so it gets more noise."""
        noise = form.noise * (1.4 if self.wishes.noise is None else 1)
        is_cheap = form.size * 2 in self.sizes and form.size * 2 <= LONG_RUN_SIZE
        return [replace(form, size=form.size * 2, noise=noise)] * is_cheap

    def _noises_near(self, form: Form) -> list[Form]:
        noises = [form.noise / 2, form.noise * 2] * (self.wishes.noise is None)
        return [replace(form, noise=noise) for noise in noises if NOISES[0] <= noise <= NOISES[1]]

    def _dimensions_near(self, form: Form) -> list[Form]:
        if not form.dimension or not isinstance(self.wishes.projection, bool | None):
            return []
        larger = min(self.arena.X.shape[1], form.dimension * 3 // 2)
        return [replace(form, dimension=d) for d in (max(1, form.dimension // 2), larger)]

    def _learner(self, form: Form, costs: Array) -> OwnedLearner:
        inputs = self.arena.input_map(form, costs)
        learner = OwnedLearner(inputs, self.arena.task.labels, costs, inputs.rng, self.doubt)
        learner.seed(form.size)
        return learner

    def loss(self, scores: Array) -> float:
        """Return the log loss, blended with the Brier score unless all but one class are rare.

        The first follows the ranking and the second the accuracy. Both are taken at the best
        temperature, since noise leaves a model too unsure.
        """
        leads = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T, np.float32)
        own, losses = (self.labels, np.arange(len(self.labels))), []
        guesses, blend = self.guessed * self.priors[self.labels], min(0.5, 1 - self.priors.max())
        for temperature in TEMPERATURES.astype(np.float32):
            chances = np.exp((temperature * leads).clip(FAINTEST, 0))
            chances /= chances.sum(axis=0)
            surprise = -self.shares @ np.log((1 - self.guessed) * chances[own] + guesses)
            brier = self.shares @ (np.square(chances).sum(axis=0) - 2 * chances[own] + 1)
            losses.append((1 - blend) * surprise + blend * BRIER_UNIT * brier)
        return float(min(losses)) + 1e-6
