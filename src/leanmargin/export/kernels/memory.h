/* What a model learns after shipping: plain words that the caller keeps, as in an EEPROM.
 *
 * The first word is a hash of the others, which starts from a number of the model's own. Memory
 * that is blank, half written or another model's fails that check, and counts as none.
 */
#ifndef LM_MEMORY_H
#define LM_MEMORY_H

#include "base.h"

#define LM_BAD_LABEL (-4) /* the memory has no room for such a class */

typedef struct {
    int n_in;
    int n_out;      /* coordinates in an embedding */
    int n_classes;  /* that were trained; none for a detector */
    int n_slots;    /* the classes, with any new ones */
    int new_weight; /* of a new class's examples, against a class without any */
    int shift;      /* of the embedding's sums */
    int size;       /* bytes after the hash */
    int step;       /* bytes for each slot; for a detector, its false alarms in 4096 */
    int is_taught;  /* `start` holds the memory that the model was exported with */
    int32_t seed;
    int32_t limit;   /* the distance that stands for LM_UNKNOWN; for a detector, its least limit */
    lm_table column; /* where each coordinate is in the input */
    lm_table offset;
    lm_table weight; /* a lower triangle, row by row; for a detector, one for each input */
    lm_table mean;   /* n_classes x n_out, LM_UINT8 */
    lm_table start;
} lm_adapter;

/* Returns the FNV-1a hash. */
LM_HELPER LM_PURE uint32_t lm_memory_hash(const uint32_t *memory, int size, uint32_t hash)
{
    for (const uint8_t *byte = (const uint8_t *)(memory + 1); size; size--)
        hash = (hash ^ *byte++) * 16777619UL;
    return hash;
}

LM_INLINE int lm_memory_is_sound(const lm_adapter *layer, const uint32_t *memory)
{
    return memory && *memory == lm_memory_hash(memory, layer->size, (uint32_t)layer->seed);
}

LM_INLINE void lm_memory_seal(const lm_adapter *layer, uint32_t *memory)
{
    *memory = lm_memory_hash(memory, layer->size, (uint32_t)layer->seed);
}

LM_HELPER void lm_memory_fill(uint32_t *memory, int size, const uint8_t *start)
{
    volatile uint8_t *bytes = (uint8_t *)(memory + 1); /* else memset */
    while (size--) bytes[size] = start ? LM_READ_8(start + size) : 0;
}

/* Goes back to the model as it was exported. That needs no seal, since unsound memory does too. */
LM_INLINE void lm_memory_clear(const lm_adapter *layer, uint32_t *memory)
{
    lm_memory_fill(memory, layer->size, layer->is_taught ? (const uint8_t *)layer->start.data : 0);
}

#endif
