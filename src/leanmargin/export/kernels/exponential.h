/* Undoes the logarithm of a regressor's target. It follows the scores, so it takes 32 bits. */
#ifndef LM_EXPONENTIAL_H
#define LM_EXPONENTIAL_H

#include "half_power.h"

typedef struct {
    int n_out;
    int shift;
    lm_table top;   /* the input that gives 2^30, where the output saturates */
    lm_table reach; /* how far under the top the output is zero */
    lm_table gain;  /* (top - input) * gain >> shift counts halvings, times 2^16 */
    lm_table offset;
} lm_exponential;

LM_INLINE void lm_exponential_score(const lm_exponential *layer, const int32_t *in, int32_t *scores)
{
    for (size_t p = 0; p < (size_t)layer->n_out; p++) {
        const int32_t top = lm_at(&layer->top, p);
        const uint32_t gap = in[p] < top ? (uint32_t)top - (uint32_t)in[p] : 0;
        const uint32_t power =
            lm_decay(gap, lm_at(&layer->reach, p), lm_at(&layer->gain, p), layer->shift, 14);
        scores[p] = LM_SUBTRACT(power, lm_at(&layer->offset, p));
    }
}

#endif
