"""Learning classes from a few examples, in the integer arithmetic of kernels/adapter.h."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from leanmargin._data.arrays import Array, Matrix, dense

KEPT_EXAMPLES = 5  # of each class
LEVELS_IN_DEVIATION = 6  # so a byte spans 21 deviations within a class, either side
MAX_COORDINATES = 32
DISTANCE_SHIFT, FARTHEST = 4, 4095  # every sum and cost then fits in 16 bits
UNKNOWN = -2

# What multiplies a distance before the least wins.
TAUGHT_WEIGHT = 7  # a trained class's examples, or the training mean of one that has examples
FAVOURED_WEIGHT = 5  # the examples of the class that the model answered
NEW_WEIGHT = 4  # the examples of a new class, which the model can never answer
UNTAUGHT_WEIGHT = 2  # the training mean of a class without examples, or others would swallow it


@dataclass(frozen=True)
class Whitening:
    """A byte for each of d coordinates, in which a class is about as wide in every direction.

        t = clip(floor((z[columns] - origins) * gains), -32768, 32767)
        embedding = clip((matrix @ t >> shift) + offsets, 0, 255)

    Attributes:
        weights: The matrix's lower triangle, row by row, from -127 to 127.
    """

    columns: Array
    origins: Array
    gains: Array
    weights: Array
    shift: int
    offsets: Array

    @property
    def matrix(self) -> Array:
        matrix = np.zeros((len(self.columns), len(self.columns)))
        matrix[np.tril_indices(len(matrix))] = self.weights
        return matrix

    def apply(self, X: Matrix) -> Array:
        t = np.floor((dense(X[:, self.columns]) - self.origins) * self.gains)
        return self.embed(np.nan_to_num(t).clip(-(2**15), 2**15 - 1))

    def embed(self, t: Array) -> Array:
        sums = (t @ self.matrix.T).astype(np.int64)  # doubles hold them exactly
        return np.asarray(((sums >> self.shift) + self.offsets).clip(0, 255))


@dataclass(frozen=True)
class Adapter:
    """The model answers first, and some class's examples may then overrule it.

    Attributes:
        class_means: K x d embeddings of the training rows' means.
        new_weight: Replaces `NEW_WEIGHT` if the class that was answered has no examples.
        room: How many new classes the C can learn. None if it is not to learn at all.
        counts: Of kept examples, for none of the classes or for all, with any new ones last.
        examples: Classes x 5 x d embeddings.
    """

    whitening: Whitening
    class_means: Array
    new_weight: int
    room: int | None
    counts: Array
    examples: Array

    @classmethod
    def untaught(
        cls, whitening: Whitening, class_means: Array, new_weight: int, room: int | None
    ) -> "Adapter":
        examples = np.zeros((0, KEPT_EXAMPLES, class_means.shape[1]), np.int64)
        return cls(whitening, class_means, new_weight, room, np.zeros(0, np.int64), examples)

    @property
    def is_taught(self) -> bool:
        return bool(self.counts.any())

    @property
    def reach(self) -> int:
        """What stands for the distance from a training mean, when the answer is "unknown".

        Over 95% of a Gaussian class lies this near to five of its examples.
        """
        width = self.class_means.shape[1]
        variances = 1.75 * (width + 3 * width**0.5 + 2)
        return int(LEVELS_IN_DEVIATION**2 * variances) >> DISTANCE_SHIFT

    def apply(self, X: Matrix) -> Array:
        return self.whitening.apply(X)

    def with_slots(self, count: int) -> "Adapter":
        """Return a copy that can hold the examples of at least so many classes."""
        extra = max(0, count - len(self.counts))
        counts, examples = (
            np.concatenate([own, np.zeros((extra, *own.shape[1:]), np.int64)])
            for own in (self.counts, self.examples)
        )
        return replace(self, counts=counts, examples=examples)

    def taught(self, embeddings: Array, labels: Array) -> "Adapter":
        """Return the adapter after these examples, in order. Labels are class indices.

        Once a class has five, each further one moves the nearest of them half way to itself.
        """
        new = self.with_slots(max(len(self.class_means), labels.max(initial=0) + 1))
        for embedding, label in zip(embeddings, labels, strict=True):
            kept, count = new.examples[label], new.counts[label]
            if count < KEPT_EXAMPLES:
                kept[count], new.counts[label] = embedding, count + 1
            else:
                nearest = _distances(embedding[None], kept).argmin()
                kept[nearest] = (kept[nearest] + embedding) >> 1
        return new

    def answers(self, embeddings: Array, first: Array) -> Array:
        """Return class indices, given the model's own, among which may be `UNKNOWN`.

        A class's distance is that of its nearest example, plus a quarter of the next one's. So an
        example that stands alone, as a mislabelled one does, counts for less. The next is taken to
        be no farther than the training mean of the first answer.
        """
        rows, is_known = np.arange(len(first)), first != UNKNOWN
        known = np.maximum(first, 0)
        own = np.where(is_known, _distances(embeddings, self.class_means)[rows, known], self.reach)
        is_untaught = is_known & ~np.isin(first, np.flatnonzero(self.counts))
        answers, least = first.copy(), own * np.where(is_untaught, UNTAUGHT_WEIGHT, TAUGHT_WEIGHT)
        new_weights = np.where(is_untaught, self.new_weight, NEW_WEIGHT)
        for label in np.flatnonzero(self.counts):
            distances = np.sort(_distances(embeddings, self.examples[label, : self.counts[label]]))
            second = np.column_stack([distances[:, 1:], own]).min(axis=1)
            weight = TAUGHT_WEIGHT if label < len(self.class_means) else new_weights
            costs = distances[:, 0] + (second >> 2)
            costs *= np.where(first == label, FAVOURED_WEIGHT, weight)
            answers[costs < least], least = label, np.minimum(costs, least)
        return answers


def _distances(rows: Array, others: Array) -> Array:
    squares = cdist(rows, others, "sqeuclidean").astype(np.int64)
    return np.asarray(np.minimum(squares >> DISTANCE_SHIFT, FARTHEST))


def promoted(scores: Array, cut: float, answers: Array, n_classes: int) -> Array:
    """Return scores under which these answers win: each trades places with the former winner."""
    if scores.shape[1] == 1:
        leads = scores[:, 0] - cut
        if n_classes == 2:
            is_overruled = (answers != UNKNOWN) & (answers != (leads > 0))
            mirrored = np.where(leads > 0, cut - leads, np.nextafter(cut - leads, np.inf))
            return np.where(is_overruled, mirrored, scores[:, 0])[:, None]
        scores = np.column_stack([np.zeros(len(leads)), leads])
    lowest = scores.min(axis=1, keepdims=True) - 20  # leaves a new class next to no probability
    scores = np.hstack([scores, lowest.repeat(n_classes - scores.shape[1], axis=1)])
    winners = scores.argmax(axis=1)
    rows = np.flatnonzero((answers != UNKNOWN) & (answers != winners))
    top = scores[rows, winners[rows]]
    scores[rows, winners[rows]] = scores[rows, answers[rows]]
    scores[rows, answers[rows]] = top + 1e-9 * (1 + np.abs(top))  # it must also win a tie
    return scores
