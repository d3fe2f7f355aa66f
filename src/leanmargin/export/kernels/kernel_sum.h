/* Shared centres: weighted sums of a Gaussian, Laplacian or polynomial kernel's values. */
#ifndef LM_KERNEL_SUM_H
#define LM_KERNEL_SUM_H

#include "dot.h"
#include "half_power.h"

typedef struct {
    int n_in;
    int n_out;
    int n_vectors;
    int is_polynomial;
    int power;     /* a polynomial's degree; 2 for a Gaussian, 1 for a Laplacian */
    int shift;     /* of each weighted value */
    int spacing;   /* radial: the features' steps in one of a vector's */
    int32_t reach; /* radial: from this distance on, the kernel is zero */
    int32_t gain;  /* radial: distance * gain >> gain_shift is -log2(kernel), times 2^16 */
    int gain_shift;
    int dot_shift;   /* polynomial: of each product in its base */
    int base_bits;   /* polynomial: its base saturates at 2^base_bits, which counts as one */
    lm_table offset; /* polynomial: added to each vector's base */
    lm_table intercept;
    lm_table vector; /* n_vectors x n_in */
    lm_table weight; /* n_vectors x n_out */
} lm_kernel_sum;

/* Returns vector i's kernel value, times 2^16. */
LM_INLINE int32_t lm_radial(const lm_kernel_sum *layer, const int16_t *in, int i)
{
    const uint32_t reach = (uint32_t)layer->reach;
    const size_t first = (size_t)i * (size_t)layer->n_in;
    uint32_t distance = 0;
    for (int j = 0; j < layer->n_in && distance < reach; j++) {
        const int16_t coordinate =
            LM_WEIGHT(layer->vector.type, layer->vector.data, first + (size_t)j);
        const unsigned gap = lm_gap(in[j], coordinate * layer->spacing);
        distance += layer->power == 2 ? (uint32_t)gap * gap : gap;
    }
    return (int32_t)lm_decay(distance, layer->reach, layer->gain, layer->gain_shift, 0);
}

/* Returns vector i's kernel value, times 2^30. */
LM_INLINE int32_t lm_polynomial(const lm_kernel_sum *layer, const int16_t *in, int i)
{
    const int32_t high = LM_SHIFT_LEFT(1, layer->base_bits), low = LM_SUBTRACT(0, high);
    int32_t base = lm_dot(lm_at(&layer->offset, (size_t)i), &layer->vector, i, in, layer->n_in,
                          layer->dot_shift);
    base = base > high ? high : base < low ? low : base;
    int32_t value = (int32_t)1 << 30;
    for (int n = 0; n < layer->power; n++) value = lm_scale(value, base, layer->base_bits);
    return value;
}

LM_INLINE void lm_kernel_sum_score(const lm_kernel_sum *layer, const int16_t *in, int32_t *scores)
{
    const size_t n_out = (size_t)layer->n_out;
    const int type = layer->weight.type, shift = layer->shift,
              is_long = layer->is_polynomial || shift > 31;
    /* A plain loop would link memcpy. */
    for (size_t p = 0; p < n_out; p++)
        ((volatile int32_t *)scores)[p] = lm_at(&layer->intercept, p);
    for (int i = 0; i < layer->n_vectors; i++) {
        const int32_t value =
            layer->is_polynomial ? lm_polynomial(layer, in, i) : lm_radial(layer, in, i);
        const uint8_t *weights =
            (const uint8_t *)layer->weight.data + (size_t)i * n_out * (type == LM_INT8 ? 1 : 2);
        for (size_t p = 0; p < n_out; p++) {
            const int16_t weight = LM_WEIGHT(type, (const void *)weights, p);
            const int32_t term = is_long ? lm_scale(value, weight, shift) : value * weight >> shift;
            scores[p] = LM_ADD(scores[p], term);
        }
    }
}

#endif
