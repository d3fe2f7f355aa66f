/* A few-bit model's second half: the class whose vectors lie nearest to a place.
 *
 * A vector's distance is its bias plus the squared gaps. The vectors are records in the string of
 * bits, sorted by class.
 */
#ifndef LM_PROTOTYPES_H
#define LM_PROTOTYPES_H

#include "squares.h"

#define LM_FAR ((int32_t)0x78000000L) /* beyond any distance, with room to add the softness */

typedef struct {
    int n_in;
    int n_vectors;
    int n_classes;
    int is_long;      /* the string has 2^16 bits or more */
    int stride;       /* bits in a record */
    int32_t start;    /* the first record's bit */
    int32_t softness; /* a class's vectors add up if their distances are closer than this */
    int32_t cut;      /* the threshold, added to the second class's distance */
    lm_table bits;
    lm_field last; /* whether the vector ends its class */
    lm_field bias;
    lm_field coordinate; /* n_in times over */
} lm_prototypes;

/* Returns a vector's distance, or gives up as soon as that is `enough`. */
LM_INLINE int32_t lm_distance(const lm_prototypes *layer, const lm_cursor *record,
                              const int16_t *in, int32_t enough)
{
    const lm_field *field = &layer->coordinate;
    const int32_t bias = lm_long(&layer->bias, record);
    const lm_cursor codes = {record->bytes, record->at + (unsigned)field->at};
#if defined LM_PAIRED || defined LM_BYTEWISE
    if (lm_suits_fast_squares(field, layer->n_vectors, layer->n_in))
        return lm_fast_squares(field, &codes, in, layer->n_in, bias, enough);
#endif
    return lm_squares(field, &codes, in, layer->n_in, bias, enough);
}

/* Returns a class's distance once a further vector has joined it. */
LM_INLINE int32_t lm_join(const lm_prototypes *layer, const lm_cursor *record, const int16_t *in,
                          int32_t own)
{
    const int32_t distance = lm_distance(layer, record, in, LM_ADD(own, layer->softness));
    const uint32_t gap =
        (uint32_t)(distance < own ? LM_SUBTRACT(own, distance) : LM_SUBTRACT(distance, own));
    if (distance < own) own = distance;
    if (gap < (uint32_t)layer->softness) { /* close to the logarithm of a sum of exponentials */
        own = LM_SUBTRACT(own, ((uint32_t)layer->softness - gap) >> 2);
    }
    return own;
}

LM_INLINE lm_cursor lm_first_vector(const lm_prototypes *layer)
{
    lm_cursor record = {(const uint8_t *)layer->bits.data, 0};
    lm_skip(&record, (uint32_t)layer->start, layer->is_long);
    return record;
}

/* Writes the least distance less each class's own; for two classes, the first's less the second's.
 */
LM_INLINE void lm_prototypes_score(const lm_prototypes *layer, const int16_t *in, int32_t *scores)
{
    lm_cursor record = lm_first_vector(layer);
    int32_t least = LM_FAR, first = 0;
    for (int c = 0; c < layer->n_classes; c++) {
        int32_t own = LM_FAR;
        for (int is_last = 0; !is_last; lm_skip(&record, (uint32_t)layer->stride, layer->is_long)) {
            own = lm_join(layer, &record, in, own);
            is_last = lm_short(&layer->last, &record);
        }
        if (own < least) least = own;
        if (c == 0) first = own;
        scores[layer->n_classes == 2 ? 0 : c] =
            layer->n_classes == 2 ? LM_SUBTRACT(first, own) : own;
    }
    for (int c = 0; layer->n_classes > 2 && c < layer->n_classes; c++)
        scores[c] = LM_SUBTRACT(least, scores[c]);
}

/* Returns the class, with less work and memory than the scores take. */
LM_INLINE int lm_prototypes_decide(const lm_prototypes *layer, const int16_t *in)
{
    lm_cursor record = lm_first_vector(layer);
    int32_t least = LM_FAR, own = LM_FAR;
    int answer = 0, owner = 0;
    for (int i = 0; i < layer->n_vectors; i++) {
        const int is_last = lm_short(&layer->last, &record);
        if (!layer->softness && !layer->cut) { /* the nearest vector decides */
            const int32_t distance = lm_distance(layer, &record, in, least);
            if (distance < least) {
                least = distance;
                answer = owner;
            }
            owner += is_last;
        } else {
            own = lm_join(layer, &record, in, own);
            if (is_last) {
                if (owner) own = LM_ADD(own, layer->cut);
                if (own < least) {
                    least = own;
                    answer = owner;
                }
                owner++;
                own = LM_FAR;
            }
        }
        lm_skip(&record, (uint32_t)layer->stride, layer->is_long);
    }
    return answer;
}

#endif
