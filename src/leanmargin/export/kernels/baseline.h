/* Learning another machine's normal running. The examples' mean takes the place of the detector's
 * vectors. Each example is measured before it moves that mean, and the limit is the largest of
 * those distances but for the share of false alarms. It is never under the trained limit.
 */
#ifndef LM_BASELINE_H
#define LM_BASELINE_H

#include "memory.h"

#define LM_SETTLING 4     /* examples that only place the mean */
#define LM_FULL_COUNT 128 /* where the count stops */
#define LM_KEPT 16        /* of the largest distances */
#define LM_RANK_BITS 12

/* The memory's words. The rank is the share of false alarms times the distances seen, and the mean
 * is in 256ths. */
enum { LM_COUNT_AT = 1, LM_RANK_AT, LM_LARGEST_AT, LM_MEAN_AT = LM_LARGEST_AT + LM_KEPT };

LM_INLINE uint32_t lm_baseline_distance(const lm_adapter *layer, const uint32_t *memory,
                                        const int16_t *in)
{
    uint32_t distance = 0;
    for (size_t j = 0; j < (size_t)layer->n_in; j++) {
        unsigned gap = lm_gap(in[j], (int16_t)(memory[LM_MEAN_AT + j] >> 8));
        if (gap > 255) gap = 255;
        distance += (uint32_t)(gap * gap) * (uint8_t)lm_at(&layer->weight, j);
    }
    return distance;
}

/* Returns whether the memory has enough examples to answer in the detector's place. */
LM_INLINE int lm_baseline_is_ready(const lm_adapter *layer, const uint32_t *memory)
{
    return lm_memory_is_sound(layer, memory) && memory[LM_COUNT_AT] > LM_SETTLING;
}

/* Returns the distance less the limit. */
LM_INLINE int32_t lm_baseline_score(const lm_adapter *layer, const uint32_t *memory,
                                    const int16_t *in)
{
    const unsigned rank = (unsigned)memory[LM_RANK_AT] >> LM_RANK_BITS & (LM_KEPT - 1);
    const int32_t limit = (int32_t)memory[LM_LARGEST_AT + (rank ? rank - 1 : 0)];
    return LM_SUBTRACT(lm_baseline_distance(layer, memory, in),
                       limit > layer->limit ? limit : layer->limit);
}

LM_INLINE void lm_baseline_rank(const lm_adapter *layer, uint32_t *memory, uint32_t distance)
{
    uint32_t *const largest = memory + LM_LARGEST_AT;
    for (uint8_t i = 0; i < LM_KEPT; i++) {
        const uint32_t other = largest[i];
        if (distance <= other) continue;
        largest[i] = distance;
        distance = other;
    }
    unsigned rank = (unsigned)memory[LM_RANK_AT] + (unsigned)layer->step;
    if (rank >= (unsigned)(LM_KEPT / 2) << LM_RANK_BITS) { /* every other one stands for the past */
        rank >>= 1;
        for (uint8_t i = 0; i < LM_KEPT; i++) largest[i] = i < LM_KEPT / 2 ? largest[2 * i + 1] : 0;
    }
    memory[LM_RANK_AT] = rank;
}

/* Returns 0, or LM_BAD_LABEL and changes nothing. Memory that is not sound starts afresh. */
LM_INLINE int lm_baseline_learn(const lm_adapter *layer, uint32_t *memory, const int16_t *in,
                                int label)
{
    if (label) return LM_BAD_LABEL;
    if (!lm_memory_is_sound(layer, memory)) lm_memory_clear(layer, memory);
    uint8_t count = (uint8_t)memory[LM_COUNT_AT], shift = 0;
    if (count >= LM_SETTLING)
        lm_baseline_rank(layer, memory, lm_baseline_distance(layer, memory, in));
    if (count < LM_FULL_COUNT) count++;
    memory[LM_COUNT_AT] = count;
    while (count >>= 1) shift++;
    for (int j = 0; j < layer->n_in; j++) {
        uint32_t *const mean = memory + LM_MEAN_AT + j;
        *mean += (uint32_t)(LM_SUBTRACT((int32_t)in[j] * 256 + 128, *mean) >> shift);
    }
    lm_memory_seal(layer, memory);
    return 0;
}

#endif
