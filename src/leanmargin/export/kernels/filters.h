/* Learned filters over a stream, one sample at a time.
 *
 * A layer keeps its latest taps, and writes its outputs into the next layer's. Each output is
 * worked out once, and added to the sums of every open window that it lies in. A feature is the
 * logarithm of such a sum.
 *
 * The caller's state holds n_filters sums for each open window, as uint32_t if the window is wide
 * and else as uint16_t. Each layer then has a byte that counts the taps that it holds and one that
 * counts its outputs; its taps, as int16_t in the first layer and as bytes in the others, padded to
 * an even size; and a uint16_t for each filter, if it pools. Two spare bytes and the last layer's
 * outputs end the state.
 */
#ifndef LM_FILTERS_H
#define LM_FILTERS_H

#include "window.h"

#define LM_MOST_PRODUCTS 512 /* in a sum, which times a gain then fits in 32 bits */
#define LM_MANY_FILTERS 80   /* in all layers: fewer do not repay a faster loop's code and stack */

/* The columns of a layer's row in `shapes`. */
enum {
    LM_FILTER_COUNT,
    LM_TAPS,
    LM_STRIDE,
    LM_IS_DEPTHWISE, /* each filter reads only its own input */
    LM_GAIN_SHIFT,
    LM_POOL_BITS,    /* 2^bits outputs are averaged into one */
    LM_PARTS,        /* of a window, that each give a feature for every filter */
    LM_FIRST_SAMPLE, /* of a window, with which the first part gets its first output */
    LM_PART_SAMPLES,
    LM_FLOOR, /* added to each sum before the logarithm */
    LM_SHAPE_COLUMNS
};

typedef struct {
    int n_layers;
    int n_columns; /* LM_SHAPE_COLUMNS */
    int n_gains;   /* the filters of all layers */
    int has_depthwise;
    int32_t size; /* of the state */
    lm_table shapes;
    lm_table weights; /* bytes of two weights from -8 to 7, the low half first. Each filter starts a
                         byte, and lists its earliest tap's inputs first */
    lm_table gain;    /* an output is (sum * gain >> shift) + bias, held from 0 to 255 */
    lm_table bias;
} lm_filters;

#define LM_SHAPE(layer, column)                                                                    \
    lm_at(&filters->shapes, (size_t)(layer)*LM_SHAPE_COLUMNS + (size_t)(column))

/* Returns the sum of n weights times inputs that lie `step` apart: int16_t, or else bytes. */
LM_INLINE int32_t lm_filter_sum(const uint8_t *weights, const uint8_t *in, int is_16, int n,
                                int step)
{
    const uint8_t *const end = weights + (n >> 1);
    const int size = is_16 ? 2 * step : step;
    int32_t sum = 0;
    /* A level times a weight fits in 16 bits, which saves an 8-bit chip much work. */
#define LM_INPUT(at) (is_16 ? *(const int16_t *)(const void *)(at) : *(at))
#define LM_LOW_WEIGHT(pair) ((int8_t)(uint8_t)((pair) << 4) >> 4)
    for (; weights != end; weights++, in += 2 * size) {
        const uint8_t pair = LM_READ_8(weights);
        sum += LM_LOW_WEIGHT(pair) * LM_INPUT(in);
        sum += ((int8_t)pair >> 4) * LM_INPUT(in + size);
    }
    return n & 1 ? sum + LM_LOW_WEIGHT(LM_READ_8(weights)) * LM_INPUT(in) : sum;
#undef LM_INPUT
#undef LM_LOW_WEIGHT
}

#ifdef LM_PAIRED
LM_INLINE uint32_t lm_odd_bytes(uint32_t four)
{
    __asm__("uxtb16 %0, %0, ror #8" : "+r"(four));
    return four;
}

/* Returns such a sum for 8 * n adjacent inputs, each paired with the fourth after it. Their weights
 * lie 16 bits apart, so one shift takes both to the tops of their halves, which is 4096 times. */
LM_HELPER int32_t lm_sum_by_eights(const uint8_t *weights, const uint8_t *in, int is_16, int n)
{
    const uint8_t *const end = weights + 4 * n;
    int64_t sum = 0;
    uint32_t eight, low, high, two;
#define LM_PAIR_UP(a, b)                                                                           \
    __asm__("pkhbt %0, %2, %3, lsl #16\n\tpkhtb %1, %3, %2, asr #16"                               \
            : "=&r"(low), "=r"(high)                                                               \
            : "r"(lm_load_32(in + (a))), "r"(lm_load_32(in + (b))))
#define LM_ADD_TWO(inputs, shift)                                                                  \
    __asm__("and %1, %3, %4, lsl #" #shift "\n\tsmlald %Q0, %R0, %1, %2"                           \
            : "+r"(sum), "=&r"(two)                                                                \
            : "r"(inputs), "r"(0xF000F000u), "r"(eight))
    if (!n) return 0;
    if (is_16) {
        do {
            eight = lm_load_32(weights);
            LM_PAIR_UP(0, 8);
            LM_ADD_TWO(low, 12);
            LM_ADD_TWO(high, 8);
            LM_PAIR_UP(4, 12);
            LM_ADD_TWO(low, 4);
            LM_ADD_TWO(high, 0);
            in += 16;
        } while ((weights += 4) != end);
    } else {
        do {
            eight = lm_load_32(weights);
            LM_PAIR_UP(0, 4);
            LM_ADD_TWO(low & 0xFF00FFu, 12);
            LM_ADD_TWO(lm_odd_bytes(low), 8);
            LM_ADD_TWO(high & 0xFF00FFu, 4);
            LM_ADD_TWO(lm_odd_bytes(high), 0);
            in += 8;
        } while ((weights += 4) != end);
    }
#undef LM_PAIR_UP
#undef LM_ADD_TWO
    return (int32_t)(sum >> 12);
}
#endif

LM_INLINE size_t lm_filter_sums_size(const lm_window *window)
{
    return (size_t)window->n_filters * (window->is_wide ? 4u : 2u);
}

/* Returns how many samples the k-th window has, without the one that is being pushed. */
LM_INLINE int32_t lm_earlier_samples(const lm_window *window, void *windows, int k)
{
    return lm_get_count(window, (uint8_t *)windows + (size_t)k * (size_t)window->size, window->n_at,
                        0);
}

/* Adds a layer's outputs to its sums, from the `first` on, in each window that they lie in. */
LM_INLINE void lm_add_outputs(const lm_filters *filters, const lm_window *window, void *windows,
                              void *state, int layer, size_t first, const uint8_t *out)
{
    const size_t width = (size_t)LM_SHAPE(layer, LM_FILTER_COUNT);
    for (int k = 0; k < window->n_open; k++, first += (size_t)window->n_filters) {
        int32_t since = lm_earlier_samples(window, windows, k) - LM_SHAPE(layer, LM_FIRST_SAMPLE);
        size_t at = first;
        if (since < 0) continue;
        while ((since -= LM_SHAPE(layer, LM_PART_SAMPLES)) >= 0) at += width;
        for (size_t i = 0; i < width; i++, at++) {
            if (window->is_wide) {
                ((uint32_t *)state)[at] += out[i];
            } else {
                ((uint16_t *)state)[at] = (uint16_t)(((uint16_t *)state)[at] + out[i]);
            }
        }
    }
}

/* Passes a sample's levels through as many layers as then have an output. */
LM_INLINE void lm_run_layers(const lm_filters *filters, const lm_window *window, void *windows,
                             void *state, const int16_t *level)
{
    uint8_t *counts = (uint8_t *)state + (size_t)window->n_open * lm_filter_sums_size(window);
    const uint8_t *weights = (const uint8_t *)filters->weights.data;
    int n_in = window->n_channels, row = 2 * n_in; /* the bytes of one tap's inputs */
    size_t filter = 0, feature = 0;
    volatile int16_t *newest = LM_MEMBER(int16_t, counts, 2 + counts[0] * row); /* else memcpy */
    for (int c = 0; c < n_in; c++) newest[c] = level[c];

    for (int layer = 0; layer < filters->n_layers; layer++) {
        const int width = (int)LM_SHAPE(layer, LM_FILTER_COUNT),
                  n_taps = (int)LM_SHAPE(layer, LM_TAPS);
        if (++counts[0] < n_taps) return;
        const int pool_bits = (int)LM_SHAPE(layer, LM_POOL_BITS);
        const int is_depthwise = filters->has_depthwise && LM_SHAPE(layer, LM_IS_DEPTHWISE);
        const int n = is_depthwise ? n_taps : n_taps * n_in, step = is_depthwise ? n_in : 1;
        const int is_pooled = !(++counts[1] & ((1 << pool_bits) - 1));
        uint8_t *const taps = counts + 2;
        uint16_t *const pool = LM_MEMBER(uint16_t, taps, (n_taps * row + 1) & ~1);
        uint8_t *const next = (uint8_t *)(pool + (pool_bits ? width : 0));
        uint8_t *const out = next + 2 + next[0] * width;

        for (int i = 0; i < width; i++, filter++, weights += (n + 1) >> 1) {
            int first = is_depthwise ? i : 0, done = 0;
            int32_t sum = 0;
#ifdef LM_PAIRED
            if (filters->n_gains >= LM_MANY_FILTERS && !is_depthwise) {
                sum = lm_sum_by_eights(weights, taps, !layer, n >> 3);
                first = done = n & ~7;
            }
#endif
            sum += layer ? lm_filter_sum(weights + done / 2, taps + first, 0, n - done, step)
                         : lm_filter_sum(weights + done / 2, taps + 2 * first, 1, n - done, step);
            sum = LM_MULTIPLY(sum, lm_at(&filters->gain, filter)) >> LM_SHAPE(layer, LM_GAIN_SHIFT);
            sum = LM_ADD(sum, lm_at(&filters->bias, filter));
            unsigned value = sum < 0 ? 0 : sum > 255 ? 255 : (unsigned)sum;
            if (pool_bits) {
                value += pool[i];
                pool[i] = (uint16_t)(is_pooled ? 0 : value);
                value = (value + (1u << pool_bits >> 1)) >> pool_bits;
            }
            out[i] = (uint8_t)value;
        }

        const int stride = (int)LM_SHAPE(layer, LM_STRIDE), parts = (int)LM_SHAPE(layer, LM_PARTS);
        counts[0] = (uint8_t)(n_taps - stride);
        volatile uint8_t *kept = taps; /* else memmove */
        for (const uint8_t *from = taps + stride * row; from != taps + n_taps * row; from++)
            *kept++ = *from;
        if (!is_pooled) return;
        if (parts) lm_add_outputs(filters, window, windows, state, layer, feature, out);
        feature += (size_t)parts * (size_t)width;
        n_in = row = width;
        counts = next;
    }
}

/* Writes the features of the k-th window, and empties its sums. */
LM_INLINE void lm_filters_close(const lm_filters *filters, const lm_window *window, void *state,
                                int k, int32_t *x)
{
    uint8_t *const sums = (uint8_t *)state + (size_t)k * lm_filter_sums_size(window);
    size_t i = 0;
    for (int layer = 0; layer < filters->n_layers; layer++) {
        for (int32_t left = LM_SHAPE(layer, LM_PARTS) * LM_SHAPE(layer, LM_FILTER_COUNT); left;
             left--, i++) {
            const int32_t sum = window->is_wide ? LM_MEMBER(int32_t, sums, 0)[i]
                                                : (int32_t)LM_MEMBER(uint16_t, sums, 0)[i];
            x[LM_FIRST_FILTER(window) + i] = lm_logarithm(sum + LM_SHAPE(layer, LM_FLOOR));
        }
    }
    /* Windows that do not overlap need not lie a whole number of strides apart, so all restarts. */
    lm_clear(sums, window->n_open == 1 ? (size_t)filters->size : lm_filter_sums_size(window));
}

/* Takes a sample's levels, just before lm_window_push does. If they end a window, it writes the
 * filters' features into their places in x. */
LM_INLINE void lm_filters_push(const lm_filters *filters, const lm_window *window, void *windows,
                               void *state, const int16_t *level, int32_t *x)
{
    if (window->n_open == 1 && lm_earlier_samples(window, windows, 0) < 0) return;
    lm_run_layers(filters, window, windows, state, level);
    for (int k = 0; k < window->n_open; k++) {
        if (lm_earlier_samples(window, windows, k) == window->length - 1)
            lm_filters_close(filters, window, state, k, x);
    }
}

#endif
