/* Learning classes from a few examples. The model answers first, and some class's examples overrule
 * it if they are near enough. A class's slot holds a count and five embeddings.
 */
#ifndef LM_ADAPTER_H
#define LM_ADAPTER_H

#include "memory.h"

#define LM_KEPT_EXAMPLES 5
#define LM_FARTHEST 4095u /* every sum and cost then fits in 16 bits */

/* What multiplies a distance before the least wins. */
enum {
    LM_TAUGHT_WEIGHT = 7,   /* a trained class's examples, or its training mean if it has some */
    LM_FAVOURED_WEIGHT = 5, /* the examples of the class that was answered */
    LM_NEW_WEIGHT = 4,      /* the examples of a new class */
    LM_UNTAUGHT_WEIGHT = 2  /* the training mean of a class without examples */
};

/* Writes the embedding, which is whitened by the spread within classes. */
LM_INLINE void lm_adapter_run(const lm_adapter *layer, const int16_t *in, uint8_t *out)
{
    size_t at = 0;
    for (uint_fast8_t j = 0; j < (uint_fast8_t)layer->n_out; j++) {
        int32_t sum = 0;
        for (uint_fast8_t i = 0; i <= j; i++) {
            const int16_t input = in[lm_at(&layer->column, i)];
            sum = LM_ADD(sum, LM_MULTIPLY(input, lm_at(&layer->weight, at++)));
        }
        const int32_t level = LM_ADD(sum >> layer->shift, lm_at(&layer->offset, j));
        out[j] = (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
    }
}

/* Returns a sixteenth of the squared distance between two embeddings, or at most LM_FARTHEST. */
LM_HELPER LM_PURE unsigned lm_example_distance(const uint8_t *a, const uint8_t *b, uint_fast8_t n,
                                               uint_fast8_t b_is_in_flash)
{
    uint16_t sum = 0;
    (void)b_is_in_flash;
    for (; n; n--, b++) {
#ifdef LM_FLASH_IS_APART
        const int gap = *a++ - (b_is_in_flash ? LM_READ_8(b) : *b);
#else
        const int gap = *a++ - *b;
#endif
        const uint16_t square = (uint16_t)((unsigned)gap * (unsigned)gap);
        sum = (uint16_t)(sum + square);
        if (sum < square) return LM_FARTHEST;
    }
    return sum >> 4;
}

/* Returns the class, given the model's own answer. A class's distance is that of its nearest
 * example, plus a quarter of the next one's, so a mislabelled example counts for less. */
LM_INLINE int lm_adapter_decide(const lm_adapter *layer, const uint32_t *memory,
                                const uint8_t *embedding, int first)
{
    const uint8_t n = (uint8_t)layer->n_out, is_exported = !lm_memory_is_sound(layer, memory);
    if (is_exported && !layer->is_taught) return first;
    const uint8_t *slot = (const uint8_t *)(is_exported ? layer->start.data : memory + 1);
    unsigned own = (unsigned)layer->limit;
    uint_fast8_t own_weight = LM_TAUGHT_WEIGHT, new_weight = LM_NEW_WEIGHT;
    if (first >= 0) {
        const uint8_t *count = slot + first * layer->step;
        own = lm_example_distance(embedding, (const uint8_t *)layer->mean.data + first * n, n, 1);
        if (!(is_exported ? LM_READ_8(count) : *count)) {
            own_weight = LM_UNTAUGHT_WEIGHT;
            new_weight = (uint_fast8_t)layer->new_weight;
        }
    }
    unsigned least = own * own_weight;
    int answer = first;
    for (int c = 0; c < layer->n_slots; c++, slot += layer->step) {
        uint_fast8_t count = is_exported ? LM_READ_8(slot) : *slot;
        if (!count || count > LM_KEPT_EXAMPLES) continue;
        unsigned nearest = LM_FARTHEST, second = own;
        for (const uint8_t *example = slot + 1; count; count--, example += n) {
            unsigned distance = lm_example_distance(embedding, example, n, is_exported);
            if (distance < nearest) {
                const unsigned former = nearest;
                nearest = distance;
                distance = former;
            }
            if (distance < second) second = distance;
        }
        uint_fast8_t weight = LM_TAUGHT_WEIGHT;
        if (c >= layer->n_classes) weight = new_weight;
        if (c == first) weight = LM_FAVOURED_WEIGHT;
        const unsigned cost = (nearest + (second >> 2)) * weight;
        if (cost < least) {
            least = cost;
            answer = c;
        }
    }
    return answer;
}

/* Keeps an example. In a full slot it moves the nearest one half way to itself instead. */
LM_INLINE void lm_adapter_add(uint8_t *slot, const uint8_t *embedding, uint_fast8_t n)
{
    const uint_fast8_t count = *slot;
    uint8_t *to = slot + 1;
    const uint8_t *from = embedding;
    if (count < LM_KEPT_EXAMPLES) {
        to += count * n;
        *slot = (uint8_t)(count + 1);
    } else {
        unsigned least = LM_FARTHEST;
        for (uint8_t *example = to; example < slot + LM_KEPT_EXAMPLES * n + 1; example += n) {
            const unsigned distance = lm_example_distance(embedding, example, n, 0);
            if (distance < least) {
                least = distance;
                to = example;
            }
        }
        from = to;
    }
    for (; n; n--) *to++ = (uint8_t)((*from++ + *embedding++) >> 1);
}

/* Returns 0, or LM_BAD_LABEL and changes nothing. Memory that is not sound starts afresh. */
LM_INLINE int lm_adapter_learn(const lm_adapter *layer, uint32_t *memory, const uint8_t *embedding,
                               int label)
{
    if ((unsigned)label >= (unsigned)layer->n_slots) return LM_BAD_LABEL;
    if (!lm_memory_is_sound(layer, memory)) lm_memory_clear(layer, memory);
    uint8_t *slot = (uint8_t *)(memory + 1) + label * layer->step;
    lm_adapter_add(slot, embedding, (uint_fast8_t)layer->n_out);
    lm_memory_seal(layer, memory);
    return 0;
}

#endif
