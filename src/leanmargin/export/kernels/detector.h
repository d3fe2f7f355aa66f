/* The out-of-distribution detector: a row's distance from the nearest vector, less a limit. */
#ifndef LM_DETECTOR_H
#define LM_DETECTOR_H

#include "base.h"

typedef struct {
    int n_in;
    int n_vectors;
    int has_floors;    /* a row with a feature under its floor is allowed no limit */
    int has_runner_up; /* a quarter of the distance from the next vector counts too */
    int32_t limit;
    lm_table floor;
    lm_table weight;
    lm_table input;  /* the position in the caller's row that each feature comes from */
    lm_table vector; /* n_vectors x n_in, LM_INT8 */
} lm_detector;

/* Returns what feature j adds to the distance from vector i. */
LM_INLINE int32_t lm_detector_term(const lm_detector *layer, const int16_t *in, int i, int j)
{
    const int8_t *vector = (const int8_t *)layer->vector.data + (size_t)i * (size_t)layer->n_in;
    unsigned gap = lm_gap(in[j], (int8_t)LM_READ_8(vector + j));
    if (gap > 255) gap = 255;
    return (int32_t)((uint32_t)(gap * gap) * (uint8_t)LM_OFTEN_AT(&layer->weight, (size_t)j));
}

LM_INLINE int lm_detector_is_under(const lm_detector *layer, const int16_t *in, int j)
{
    return layer->has_floors && in[j] < (int16_t)lm_at(&layer->floor, (size_t)j);
}

/* Writes one score, which is above zero for an unknown row. */
LM_INLINE void lm_detector_score(const lm_detector *layer, const int16_t *in, int32_t *score)
{
    int32_t least = LM_MAX_32, next = LM_MAX_32, limit = layer->limit;
    for (int i = 0; i < layer->n_vectors; i++) {
        int32_t distance = 0;
        for (int j = 0; j < layer->n_in; j++) {
            distance = LM_ADD(distance, lm_detector_term(layer, in, i, j));
            if (lm_detector_is_under(layer, in, j)) limit = 0;
        }
        if (distance < next) next = distance < least ? least : distance;
        if (distance < least) least = distance;
    }
    if (layer->has_runner_up) least = LM_ADD(least, next >> 2);
    *score = LM_SUBTRACT(least, limit);
}

/* Returns the first input under its floor, or else the farthest from the nearest vector. */
LM_INLINE int lm_detector_decide(const lm_detector *layer, const int16_t *in)
{
    int32_t least = LM_MAX_32;
    int found = 0;
    for (int i = 0; i < layer->n_vectors; i++) {
        int32_t distance = 0, largest = -1;
        int farthest = 0;
        for (int j = 0; j < layer->n_in; j++) {
            if (lm_detector_is_under(layer, in, j)) return (int)lm_at(&layer->input, (size_t)j);
            const int32_t term = lm_detector_term(layer, in, i, j);
            distance = LM_ADD(distance, term);
            if (term > largest) {
                largest = term;
                farthest = j;
            }
        }
        if (distance < least) {
            least = distance;
            found = farthest;
        }
    }
    return (int)lm_at(&layer->input, (size_t)found);
}

#endif
