/* From scores to a class, and to its calibrated probability. */
#ifndef LM_SOFTMAX_H
#define LM_SOFTMAX_H

#include "half_power.h"

typedef struct {
    int n_scores; /* one for two classes: the second's, where the first's is zero */
    int shift;
    int32_t gain_below; /* a score times its side's gain, shifted, is a base-2 logit times 2^16 */
    int32_t gain_above;
    int32_t cut; /* of two classes, a score above it means the second */
} lm_softmax;

/* Returns the class with the top score. A lone score must pass the cut. */
LM_INLINE int lm_argmax(const int32_t *scores, int n_scores, int32_t cut)
{
    if (n_scores == 1) return scores[0] > cut;
    int best = 0;
    for (int p = 1; p < n_scores; p++) {
        if (scores[p] > scores[best]) best = p;
    }
    return best;
}

LM_INLINE int64_t lm_logit(const lm_softmax *layer, const int32_t *scores, int c)
{
    const int32_t score = layer->n_scores > 1 ? scores[c] : c ? scores[0] : 0;
    return (int64_t)score * (score < 0 ? layer->gain_below : layer->gain_above) >> layer->shift;
}

/* Returns a class's probability, from 0 to 255. A negative index stands for the class that wins. */
LM_INLINE int lm_probability(const lm_softmax *layer, const int32_t *scores, int wanted)
{
    const int n_classes = layer->n_scores > 1 ? layer->n_scores : 2;
    const int64_t top = lm_logit(layer, scores, lm_argmax(scores, layer->n_scores, 0));
    uint32_t total = 0, own = 0;
    if (wanted < 0) wanted = lm_argmax(scores, layer->n_scores, layer->cut);
    for (int c = 0; c < n_classes; c++) {
        const int64_t halvings = top - lm_logit(layer, scores, c);
        const uint32_t odds = halvings >> 16 > 16 ? 0 : lm_half_power((uint32_t)halvings, 0);
        total += odds;
        if (c == wanted) own = odds;
    }
    /* cppcheck-suppress zerodiv ; the top class adds 2^16 */
    return (int)((255 * own + total / 2) / total);
}

#endif
