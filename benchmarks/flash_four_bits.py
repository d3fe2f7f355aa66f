"""A rival that gets our own tricks: a network of 4-bit weights, trained with rounding in the loop.

It computes in integers, folds its scaler away, reads floats by their bits, and can drop columns.
"""

from string import Template

import numpy as np
from scipy.special import softmax

STEPS, BATCH_ROWS, RATE, UNROUNDED_SHARE = 4000, 256, 0.04, 0.15
SPREAD = 64  # of a whole input
NORMAL_STEP = 0.335  # the uniform step that rounds a unit normal best to 4 bits
IN_FLASH = "#ifdef __AVR__\n#define TABLE const __flash\n#else\n#define TABLE const\n#endif\n"

SOURCE = Template("""
#include <stdint.h>
$tables
static inline int weight(unsigned i) { return 2 * (weights[i >> 1] >> 4 * (i & 1) & 15) - 15; }
static inline int model_predict(const float *x)
{
    int32_t hidden[$h], top = INT32_MIN;
    unsigned at = 0;
    int best = 0;
    for (int i = 0; i < $h; i++) hidden[i] = (int32_t)bias[i] * $bias_unit;
    for (int j = 0; j < $n; j++) {
        union { float real; uint32_t word; } u = {x[$column]};
        const int down = $down - (int)(u.word >> 23 & 255);
        int32_t t = (int32_t)((u.word << 8 | 0x80000000u) >> 2);
        if (u.word >> 31) t = -t;
        t >>= down < 0 ? 0 : down > 31 ? 31 : down;
        t = t > 32767 ? 32767 : t < -32768 ? -32768 : t;
        for (int i = 0; i < $h; i++) hidden[i] += (int32_t)(int16_t)t * weight(at++);
    }
    for (int p = 0; p < $p; p++) {
        int32_t score = (int32_t)bias[$h + p] * $intercept_unit;
        for (int i = 0; i < $h; i++, at++) if (hidden[i] > 0) score += hidden[i] * weight(at);
        if ($p == 1) return score > 0;
        if (score > top) top = score, best = p;
    }
    return best;
}
""")


def source(X: np.ndarray, y: np.ndarray, kept: np.ndarray, units: int, noise: float, steps: int):
    """Train on these columns, and return the C."""
    spreads = X[:, kept].std(axis=0) + 1e-9
    if spreads.max() < 3 * spreads.min() or (X[:, kept].max(axis=0) == X.max()).mean() > 0.5:
        spreads[:] = np.sqrt(np.mean(spreads**2))  # one unit, so one scale
    shifts = np.round(np.log2(SPREAD / spreads)).astype(int)
    t = np.floor(X[:, kept] * 2.0**shifts)
    rows = ((t - t.mean(axis=0)) / SPREAD).astype(np.float32)
    first, second, bias, intercept, (first_unit, second_unit) = _train(rows, y, units, noise, steps)
    bias = bias * SPREAD / first_unit - t.mean(axis=0) @ first
    intercept = intercept * SPREAD / first_unit / second_unit
    bias_unit, intercept_unit = (int(np.abs(b).max() / 32767) + 1 for b in (bias, intercept))
    codes = (np.concatenate([first.ravel(), second.T.ravel(), [1]]).astype(int) + 15) // 2
    tables = {
        "uint8_t weights": codes[:-1:2] + 16 * codes[1::2],
        "int16_t bias": np.round([*bias / bias_unit, *intercept / intercept_unit]).astype(int),
        "uint8_t column": kept,
        "uint8_t downs": 156 - shifts,
    }
    return IN_FLASH + SOURCE.substitute(
        tables=declared(tables),
        column="j" if len(kept) == X.shape[1] else "column[j]",
        down="downs[j]" if np.ptp(shifts) else 156 - shifts[0],
        bias_unit=bias_unit,
        intercept_unit=intercept_unit,
        n=len(kept),
        h=units,
        p=len(intercept),
    )


def declared(tables: dict) -> str:
    return "\n".join(
        f"static TABLE {name}[] = {{{', '.join(map(repr, values.ravel().tolist()))}}};"
        for name, values in tables.items()
    )


def _train(X: np.ndarray, y: np.ndarray, units: int, noise: float, steps: int) -> tuple:
    """Adam, with gradients passed straight through the rounding. Weights end as odd integers."""
    rng, width = np.random.default_rng(0), X.shape[1]
    targets = np.eye(y.max() + 1, dtype=np.float32)[y][:, int(y.max() == 1) :]
    shapes = [(width, units), (units, targets.shape[1])]
    values = [rng.standard_normal(shape, np.float32) / shape[0] ** 0.5 for shape in shapes]
    values += [np.zeros(shape[1], np.float32) for shape in shapes]
    means, squares = ([np.zeros_like(v) for v in values] for _ in range(2))
    jitter = noise * rng.standard_normal((16 * BATCH_ROWS, width), np.float32)
    for step in range(steps):
        rows, start = rng.integers(len(X), size=BATCH_ROWS), rng.integers(15 * BATCH_ROWS)
        x = X[rows] + jitter[start : start + BATCH_ROWS]
        grains = [NORMAL_STEP / 2 * np.sqrt(np.vdot(w, w) / w.size) for w in values[:2]]
        odd = [2 * np.floor(w / (2 * g)).clip(-8, 7) + 1 for w, g in zip(values, grains)]  # noqa: B905
        first, second = values[:2]
        if step >= UNROUNDED_SHARE * steps:
            first, second = odd[0] * grains[0], odd[1] * grains[1]
        hidden = np.maximum(x @ first + values[2], 0)
        scores = hidden @ second + values[3]
        scores = np.maximum(scores - scores.max(axis=1, keepdims=True) * (y.max() > 1), -30)
        chances = softmax(scores, axis=1) if y.max() > 1 else 1 / (1 + np.exp(-scores))
        errors = (chances - targets[rows]) / BATCH_ROWS
        back = errors @ second.T * (hidden > 0)
        gradients = [x.T @ back + 1e-4 * first, hidden.T @ errors + 1e-4 * second]
        gradients += [back.sum(axis=0), errors.sum(axis=0)]
        pace = RATE * min(1, (step + 1) / 30, 2 * (1 - step / steps)) * min(1, 4 / width**0.5)
        for value, gradient, mean, square in zip(values, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            value -= pace * mean / (np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-8)
    return *odd, *values[2:], grains
