/* From the caller's row to features: scaled numbers, then indicators of categories, then
 * indicators of missing values. */
#ifndef LM_ENCODING_H
#define LM_ENCODING_H

#include "base.h"

typedef struct {
    int n_in;
    int n_out;
    int n_numbers;
    int n_indicators; /* of which the first are of categories */
    int n_categories;
    int is_raw;        /* the row is int32_t counts, and not int16_t */
    int is_shifted;    /* origin, down and up apply */
    int has_origins;   /* any is not zero */
    int is_clipped;    /* low and high apply */
    int takes_missing; /* a missing number becomes its blank */
    int32_t missing;   /* the cell that means missing */
    lm_table column;   /* each feature's position in the row */
    lm_table place;    /* and in the output */
    lm_table blank;    /* a missing number's value, or an indicator's when it is off */
    lm_table origin;   /* a number is (((cell - origin) >> down << up) - center) * -factor / 2^15 */
    lm_table down;
    lm_table up;
    lm_table center;
    lm_table factor; /* negated, so that one fits in 16 bits */
    lm_table low;
    lm_table high;
    lm_table height;    /* each indicator's value when it is on */
    lm_table code;      /* each category's cell */
    lm_table stands_in; /* whether a missing cell counts as that category */
} lm_encoding;

/* A loadable file takes counts, and stores as LM_INT16 the tables that are read for each feature.
 * The runtime says so with `is_loaded`, which leaves out the code for all other cases. */
#define LM_FEATURE(table, j) (is_loaded ? LM_AT_16(&layer->table, j) : lm_at(&layer->table, j))

LM_INLINE int32_t lm_encoding_cell(const lm_encoding *layer, int is_loaded, const void *row,
                                   size_t j)
{
    const size_t column = (size_t)LM_FEATURE(column, j);
    if (is_loaded || layer->is_raw) return ((const int32_t *)row)[column];
    return ((const int16_t *)row)[column];
}

LM_INLINE int16_t lm_encoding_number(const lm_encoding *layer, int is_loaded, int32_t cell,
                                     size_t j)
{
    int32_t value = cell;
    if (is_loaded || layer->is_shifted) {
        if (layer->has_origins) value = LM_SUBTRACT(value, lm_at(&layer->origin, j));
        value = lm_requantize(value, (int)LM_FEATURE(down, j));
        value = LM_SHIFT_LEFT(value, LM_FEATURE(up, j));
    }
    value = lm_requantize(LM_SUBTRACT(value, LM_FEATURE(center, j)), 0);
    int16_t number = (int16_t)(LM_SUBTRACT(16384, LM_MULTIPLY(value, LM_FEATURE(factor, j))) >> 15);
    if (layer->is_clipped) {
        const int16_t low = (int16_t)LM_FEATURE(low, j), high = (int16_t)LM_FEATURE(high, j);
        if (number < low) number = low;
        if (number > high) number = high;
    }
    if (layer->takes_missing && cell == layer->missing) number = (int16_t)LM_FEATURE(blank, j);
    return number;
}

LM_INLINE void lm_encode(const lm_encoding *layer, int is_loaded, const void *row, int16_t *out)
{
    const size_t n_numbers = (size_t)layer->n_numbers, n_categories = (size_t)layer->n_categories;
    for (size_t j = 0; j < n_numbers; j++) {
        const int32_t cell = lm_encoding_cell(layer, is_loaded, row, j);
        out[LM_FEATURE(place, j)] = lm_encoding_number(layer, is_loaded, cell, j);
    }
    for (size_t j = n_numbers; j < (size_t)layer->n_out; j++) {
        const size_t k = j - n_numbers;
        const int32_t cell = lm_encoding_cell(layer, is_loaded, row, j);
        int is_on = cell == layer->missing;
        if (k < n_categories)
            is_on = cell == lm_at(&layer->code, k) || (is_on && lm_at(&layer->stands_in, k));
        out[LM_FEATURE(place, j)] = (int16_t)(is_on ? LM_FEATURE(height, k) : LM_FEATURE(blank, j));
    }
}

LM_INLINE void lm_encoding_run(const lm_encoding *layer, const void *row, int16_t *out)
{
    lm_encode(layer, 0, row, out);
}

#endif
