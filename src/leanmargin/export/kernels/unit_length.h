/* A row divided by its length. A row of zeros stays. */
#ifndef LM_UNIT_LENGTH_H
#define LM_UNIT_LENGTH_H

#include "ratio.h"

typedef struct {
    int n_in;
    int n_out;
    int norm;          /* 1 or 2, or 0 for the largest value */
    lm_table position; /* an output is in[position] / length * gain / 2 - offset */
    lm_table gain;
    lm_table offset;
} lm_unit_length;

/* Returns the Euclidean length of in * up, rounded down. */
static inline int32_t lm_euclidean_length(const int16_t *in, int n, int32_t up)
{
    uint64_t squares = 0;
    uint32_t root = 0;
    for (int j = 0; j < n; j++) squares += (uint32_t)(in[j] * up * in[j] * up);
    for (uint32_t bit = (uint32_t)1 << 27; bit; bit >>= 1) {
        if ((uint64_t)(root | bit) * (root | bit) <= squares) root |= bit;
    }
    return (int32_t)root;
}

LM_INLINE void lm_unit_length_run(const lm_unit_length *layer, const int16_t *in, int16_t *out)
{
    int32_t largest = 1, sum = 0, up = 1;
    for (int j = 0; j < layer->n_in; j++) {
        const int32_t size = (int32_t)lm_gap(in[j], 0);
        if (size > largest) largest = size;
        sum += size;
    }
    while (largest * up < 16384) up *= 2; /* so that the length has 14 bits at least */
    int32_t length = layer->norm == 2 ? lm_euclidean_length(in, layer->n_in, up)
                                      : (layer->norm == 1 ? sum : largest) * up;
    if (!length) length = 1;
    for (size_t j = 0; j < (size_t)layer->n_out; j++) {
        const int32_t share = lm_ratio_32(in[lm_at(&layer->position, j)] * up, length, 15);
        const int32_t value = lm_scale(share, lm_at(&layer->gain, j), 16);
        out[j] = (int16_t)lm_requantize(LM_SUBTRACT(value, lm_at(&layer->offset, j)), 0);
    }
}

#endif
