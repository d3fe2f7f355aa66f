/* A few-bit model's first half: from a row to its place among the vectors.
 *
 * The string of bits starts with a mask of the inputs that are used, if it has one. A projection's
 * offsets follow, and then a record for each column.
 */
#ifndef LM_EMBEDDING_H
#define LM_EMBEDDING_H

#include "products.h"

#define LM_KNEE 64       /* where a curved column turns from a line into a logarithm */
#define LM_SPARE_BITS 5  /* of 16, that a place does not use */
#define LM_COUNT_BITS 29 /* a count saturates here when it is shifted up */
#define LM_COUNT_GAIN_BITS 30

/* What the row holds. Counts are shifted if each is worth a power of two, and else multiplied. */
enum { LM_FROM_INT16, LM_FROM_SHIFTED_COUNTS, LM_FROM_MULTIPLIED_COUNTS, LM_FROM_FLOATS };

typedef struct {
    int n_in;
    int n_turns; /* the mask's bits, or without one the columns */
    int n_out;
    int source;
    int is_long;       /* the string has 2^16 bits or more */
    int shifts_up;     /* some column's `down` is zero or less */
    int is_masked;     /* never in a loadable file */
    int is_listed;     /* each record names its column */
    int projects;      /* else each column has one weight and offset, and its own output */
    int takes_missing; /* a missing number becomes its fill */
    int has_origins;   /* without these three, their fields are not read */
    int has_indicators;
    int has_curves;
    int drop;   /* the shift of each sum */
    int stride; /* bits in a column's record */
    lm_table bits;
    lm_field offset;
    lm_field column;
    lm_field down;   /* the shift that leaves twice the whole input */
    lm_field gain;   /* of multiplied counts, rounded down */
    lm_field origin; /* twice what is then subtracted */
    lm_field fill;
    lm_field height; /* an indicator's value when it is on; zero for a number */
    lm_field code;   /* an indicator's category, or -1 for a missing value */
    lm_field curved;
    lm_field weight; /* the last of a record, n_out times over in a projection */
} lm_embedding;

/* Returns twice a float on the model's grid, before its origin, as value >> *down. Taken apart, a
 * float needs no floating point. */
LM_INLINE int32_t lm_from_float(float cell, int *down, int *is_missing)
{
    const uint32_t word = lm_float_bits(cell);
    int32_t digits = (int32_t)((word << 8 | 0x80000000u) >> 2);
    *is_missing = LM_IS_NAN(word);
    *down -= (int)(word << 1 >> 24);
    *down = *down < 0 ? 0 : *down > 31 ? 31 : *down;
    if (word >> 31) digits = -digits;
#ifdef LM_BYTEWISE
    if (*down >= 16) { /* whole bytes move at once */
        digits >>= 16;
        *down -= 16;
    }
#endif
    return digits;
}

/* The same for a count. */
LM_INLINE int32_t lm_from_count(const lm_embedding *layer, const lm_cursor *record, int32_t count,
                                int *down)
{
    if (layer->shifts_up && *down <= 0) {
        const int up = -*down;
        const int32_t limit = (int32_t)1 << LM_COUNT_BITS >> up;
        *down = 0;
        count = LM_SHIFT_LEFT(count > limit ? limit : count < -limit ? -limit : count, up);
    }
    if (layer->source != LM_FROM_MULTIPLIED_COUNTS) return count;
    /* A positive count takes the gain rounded up, so that halves round up. */
    const int32_t gain = LM_ADD(lm_long(&layer->gain, record), count > 0);
    return (int32_t)((int64_t)count * gain >> LM_COUNT_GAIN_BITS);
}

/* Returns twice row[j] on the model's grid. */
LM_INLINE int lm_embedding_twice(const lm_embedding *layer, const lm_cursor *record,
                                 const void *row, int is_float, int j, int *is_missing)
{
    if (layer->source == LM_FROM_INT16) {
        const int16_t cell = ((const int16_t *)row)[j];
        *is_missing = cell == LM_MIN_16;
        return lm_requantize((int32_t)cell * 2, 0);
    }
    int down = lm_short(&layer->down, record);
    int32_t value;
    if (is_float) {
        value = lm_from_float(((const float *)row)[j], &down, is_missing);
    } else {
        value = ((const int32_t *)row)[j];
        *is_missing = value == LM_MIN_32;
        value = lm_from_count(layer, record, value, &down);
    }
    if (!layer->has_origins) return lm_requantize(value, down);
    return lm_requantize(LM_SUBTRACT(value >> down, lm_long(&layer->origin, record)), 0);
}

/* Returns a column's whole input: its number, fill or indicator, after its curve. */
LM_INLINE int16_t lm_embedding_input(const lm_embedding *layer, const lm_cursor *record,
                                     const void *row, int is_float, int j)
{
    int is_missing;
    const int32_t twice = lm_embedding_twice(layer, record, row, is_float, j, &is_missing);
    int value = (int)((twice + 1) >> 1);
    if (layer->takes_missing && is_missing) value = lm_short(&layer->fill, record);
    if (layer->has_indicators) {
        const int height = lm_short(&layer->height, record), code = lm_short(&layer->code, record);
        if (height) value = (code < 0 ? is_missing : value == code && !is_missing) ? height : 0;
    }
    if (layer->has_curves && lm_short(&layer->curved, record)) { /* each doubling adds the same */
        int rise = 0;
        for (; value >= LM_KNEE; value >>= 1) rise += LM_KNEE / 2;
        value += rise;
    }
    return (int16_t)value;
}

/* Adds a column's part to each of a projection's sums. */
LM_INLINE void lm_embedding_add(const lm_embedding *layer, const lm_cursor *record, int16_t input,
                                int32_t *sums)
{
    const lm_field *field = &layer->weight;
    const lm_cursor codes = {record->bytes, record->at + (unsigned)field->at};
#if defined LM_PAIRED || defined LM_BYTEWISE
    if (lm_suits_fast_products(field, layer->n_turns, layer->n_out)) {
        lm_fast_products(field, &codes, input, sums, layer->n_out);
        return;
    }
#endif
    lm_products(field, &codes, input, sums, layer->n_out);
}

/* Returns whether zeros are too rare to repay a test. Skewed columns and indicators have many. */
LM_INLINE int lm_is_dense(const lm_embedding *layer)
{
    return LM_IS_KNOWN(layer->has_curves) && !layer->has_curves && !layer->has_indicators;
}

/* The runtime leaves out the code for floats and for a mask, by passing zeros. */
LM_INLINE void lm_embed(const lm_embedding *layer, int is_float, int is_masked, const void *row,
                        int16_t *out, int32_t *sums)
{
    const uint8_t *mask = (const uint8_t *)layer->bits.data;
    lm_cursor record = {mask, is_masked ? (unsigned)layer->n_turns : 0};
    for (int k = 0; layer->projects && k < layer->n_out; k++) {
        sums[k] = lm_long(&layer->offset, &record);
        record.at += (unsigned)layer->offset.bits;
    }
    for (int turn = 0, i = 0; turn < layer->n_turns; turn++) {
        if (is_masked && !(lm_bits(mask, (unsigned)turn) & 1u)) continue;
        const int j = layer->is_listed ? lm_short(&layer->column, &record) : turn;
        const int16_t input = lm_embedding_input(layer, &record, row, is_float, j);
        if (layer->projects) {
            if (input || lm_is_dense(layer)) lm_embedding_add(layer, &record, input, sums);
        } else {
            const int32_t product = LM_MULTIPLY(input, lm_short(&layer->weight, &record));
            const int32_t sum = LM_ADD(product, lm_long(&layer->offset, &record));
            out[i] = (int16_t)(lm_requantize(sum, layer->drop) >> LM_SPARE_BITS);
        }
        lm_skip(&record, (uint32_t)layer->stride, layer->is_long);
        i++;
    }
    for (int k = 0; layer->projects && k < layer->n_out; k++) {
        out[k] = (int16_t)(lm_requantize(sums[k], layer->drop) >> LM_SPARE_BITS);
    }
}

/* A projection needs room for n_out sums, up to an even length. */
LM_INLINE void lm_embedding_run(const lm_embedding *layer, const void *row, int16_t *out,
                                int32_t *sums)
{
    lm_embed(layer, layer->source == LM_FROM_FLOATS, layer->is_masked, row, out, sums);
}

#endif
