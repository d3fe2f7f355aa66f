/* Weighted sums of the features: a projection, or a linear model's scores. */
#ifndef LM_LINEAR_H
#define LM_LINEAR_H

#include "dot.h"

typedef struct {
    int n_in;
    int n_out;
    int shift; /* of each product */
    int drop;  /* a further shift of a projection's sums */
    lm_table intercept;
    lm_table weight; /* n_out x n_in */
} lm_linear;

LM_SHARED int32_t lm_linear_sum(const lm_linear *layer, const int16_t *in, int p)
{
    return lm_dot(lm_at(&layer->intercept, (size_t)p), &layer->weight, p, in, layer->n_in,
                  layer->shift);
}

LM_INLINE void lm_linear_run(const lm_linear *layer, const int16_t *in, int16_t *out)
{
    for (int p = 0; p < layer->n_out; p++)
        out[p] = (int16_t)lm_requantize(lm_linear_sum(layer, in, p), layer->drop);
}

LM_INLINE void lm_linear_score(const lm_linear *layer, const int16_t *in, int32_t *scores)
{
    for (int p = 0; p < layer->n_out; p++) scores[p] = lm_linear_sum(layer, in, p);
}

#endif
