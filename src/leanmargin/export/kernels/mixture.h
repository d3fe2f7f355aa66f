/* Class prototypes: the logarithm of each class's share of the Gaussian kernels' values.
 *
 * A vector's logit is linear in the features, since the square that all vectors share cancels.
 * Logits are merged one at a time, so nothing underflows. Two classes have the one score
 * log(second / first).
 */
#ifndef LM_MIXTURE_H
#define LM_MIXTURE_H

#include "dot.h"

typedef struct {
    int n_in;
    int n_vectors;
    int n_classes;
    int shift; /* of each product */
    int drop;  /* a further shift of each logit */
    int n_gains;
    int gain_shift; /* gain's entries lie 2^gain_shift apart */
    lm_table gain;  /* log(1 + exp(-gap)) */
    lm_table last;  /* each class's last vector */
    lm_table bias;
    lm_table vector; /* vectors x n_in */
} lm_mixture;

/* Returns log(exp(a) + exp(b)). */
static inline int32_t lm_log_add(int32_t a, int32_t b, const int16_t *gains, int n_gains, int shift)
{
    const int32_t top = a > b ? a : b;
    const uint32_t gap = (uint32_t)top - (uint32_t)(a > b ? b : a);
    if (gap >= (uint32_t)(n_gains - 1) << shift) return top;
    const int16_t *entry = gains + (gap >> shift);
    const int32_t gain = (int16_t)LM_READ_16(entry), fall = gain - (int16_t)LM_READ_16(entry + 1);
    return LM_ADD(top, gain - (fall * (int)((unsigned)gap & ((1u << shift) - 1)) >> shift));
}

LM_SHARED int32_t lm_mixture_merge(const lm_mixture *layer, int32_t a, int32_t b)
{
    return lm_log_add(a, b, (const int16_t *)layer->gain.data, layer->n_gains, layer->gain_shift);
}

LM_INLINE void lm_mixture_score(const lm_mixture *layer, const int16_t *in, int32_t *scores)
{
    int32_t total = 0;
    for (int c = 0, i = 0; c < layer->n_classes; c++) {
        int32_t sum = 0;
        for (const int first = i, last = (int)lm_at(&layer->last, (size_t)c); i <= last; i++) {
            const int32_t bias = lm_at(&layer->bias, (size_t)i);
            const int32_t logit =
                lm_dot(bias, &layer->vector, i, in, layer->n_in, layer->shift) >> layer->drop;
            sum = i == first ? logit : lm_mixture_merge(layer, sum, logit);
        }
        if (layer->n_classes == 2) {
            total = LM_SUBTRACT(sum, total);
        } else {
            scores[c] = sum;
            total = c ? lm_mixture_merge(layer, total, sum) : sum;
        }
    }
    if (layer->n_classes == 2) {
        scores[0] = total;
    } else {
        for (int c = 0; c < layer->n_classes; c++) scores[c] = LM_SUBTRACT(scores[c], total);
    }
}

#endif
