/* What the schema cannot say: the relations between fields that keep a kernel within its arrays.
 * Each function takes a descriptor that has passed the schema. */
#ifndef LM_CHECKS_H
#define LM_CHECKS_H

#include "reader.h"

/* Records in a string of bits. */
typedef struct {
    const lm_table *bits;
    uint32_t start;
    int stride;
    int count;
} lm_records;

/* Requires the records to end before the string's spare byte, and a field to lie in each from `low`
 * up and under `end`. Returns the sum of its values. */
LM_HELPER int32_t lm_check_records(lm_reader *r, const lm_records *records, const lm_field *field,
                                   int low, int end)
{
    const uint32_t length = records->start + (uint32_t)records->count * (uint32_t)records->stride;
    lm_require(r, (length + 7) / 8 < (uint32_t)records->bits->constant);
    lm_cursor record = {(const uint8_t *)records->bits->data, 0};
    lm_skip(&record, records->start, 1);
    int32_t sum = 0;
    for (int i = 0; i < records->count && !r->is_invalid; i++) {
        const int value = lm_short(field, &record);
        lm_require(r, value >= low && value < end);
        sum = LM_ADD(sum, value);
        lm_skip(&record, (uint32_t)records->stride, 1);
    }
    return sum;
}

/* Requires a field that stands `times` over to lie within its record. */
static inline void lm_check_repeated(lm_reader *r, const lm_field *field, int times, int stride)
{
    lm_require(r, field->at + (int32_t)field->bits * times <= stride);
}

static inline void lm_check_embedding(lm_reader *r, const lm_embedding *layer)
{
    lm_records columns = {&layer->bits, 0, layer->stride, layer->n_turns};
    if (layer->projects) {
        columns.start = (uint32_t)(layer->n_out * layer->offset.bits);
        lm_require(r, !layer->offset.at);
        lm_check_repeated(r, &layer->weight, layer->n_out, layer->stride);
    } else {
        lm_require(r, layer->n_turns == layer->n_out);
        lm_check_repeated(r, &layer->offset, 1, layer->stride);
    }
    lm_require(r, layer->is_listed || layer->n_turns <= layer->n_in);
    lm_check_records(r, &columns, &layer->column, 0, layer->n_in);
    lm_check_records(r, &columns, &layer->down, -LM_COUNT_BITS, 32);
}

/* Every class ends, and the last one with the last vector. */
static inline void lm_check_prototypes(lm_reader *r, const lm_prototypes *layer)
{
    lm_records vectors = {&layer->bits, (uint32_t)layer->start, layer->stride, layer->n_vectors};
    lm_check_repeated(r, &layer->coordinate, layer->n_in, layer->stride);
    const int32_t n_ends = lm_check_records(r, &vectors, &layer->last, 0, 2);
    vectors.count--;
    lm_require(r, n_ends == layer->n_classes);
    lm_require(r, n_ends != lm_check_records(r, &vectors, &layer->last, 0, 2));
}

static inline void lm_check_curves(lm_reader *r, const lm_curves *layer)
{
    int32_t n_knots = 0;
    for (size_t j = 0; j < (size_t)layer->n_out; j++) {
        const int32_t count = lm_at(&layer->count, j);
        lm_require(r, count != 1);
        n_knots += count;
    }
    lm_require(r, n_knots == layer->n_knots);
}

static inline void lm_check_curved_projection(lm_reader *r, const lm_curved_projection *layer)
{
    int32_t n_knots = 0;
    for (size_t j = 0; j < (size_t)layer->n_curves; j++) {
        const int32_t count = lm_at(&layer->count, j);
        lm_require(r, count > 1);
        n_knots += count;
    }
    lm_require(r, n_knots == layer->n_knots && layer->n_trends <= layer->n_out &&
                      layer->n_rows - n_knots == layer->n_in - layer->n_curves &&
                      layer->n_curves <= layer->n_in);
}

/* Also requires the kernel to take what the step before it writes. */
static inline void lm_check_layer(lm_reader *r, int kernel, const void *layer)
{
    int takes = LM_TENSOR;
    if (kernel == LM_EMBEDDING) {
        lm_check_embedding(r, (const lm_embedding *)layer);
        if (((const lm_embedding *)layer)->source != LM_FROM_INT16) takes = LM_COUNTS;
    } else if (kernel == LM_PROTOTYPES) {
        lm_check_prototypes(r, (const lm_prototypes *)layer);
    } else if (!LM_HAS_ALL_KERNELS) {
        return;
    } else if (kernel == LM_ENCODING) {
        const lm_encoding *encoding = (const lm_encoding *)layer;
        lm_require(r, encoding->n_out - encoding->n_numbers == encoding->n_indicators);
        takes = LM_COUNTS;
    } else if (kernel == LM_CURVES) {
        lm_check_curves(r, (const lm_curves *)layer);
    } else if (kernel == LM_CURVED_PROJECTION) {
        lm_check_curved_projection(r, (const lm_curved_projection *)layer);
    } else if (kernel == LM_CENTRES) {
        const lm_centres *centres = (const lm_centres *)layer;
        lm_require(r, centres->n_in - centres->n_out == centres->n_coordinates &&
                          centres->logit_bits <= 16);
    } else if (kernel == LM_EXPONENTIAL) {
        takes = LM_SCORES;
    }
    lm_require(r, r->holds == takes);
    if ((kernel == LM_PROTOTYPES || kernel == LM_MIXTURE) && r->width == 2) r->width = 1;
}

#endif
