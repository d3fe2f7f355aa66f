/* The fields of a file, in its order, and what the loader admits for each. */
#ifndef LM_SCHEMA_H
#define LM_SCHEMA_H

#include "model.h"

/* The parts of a file that are no kernel of a chain. */
enum {
    LM_PART_MODEL = 128,
    LM_PART_COUNTS,
    LM_PART_WINDOW,
    LM_PART_SOFTMAX,
    LM_PART_SPECTROGRAM,
    LM_PART_FILTERS,
    LM_PART_EVENTS
};

/* A rule's kind has three bits, and above those how many more fields the rule is for. From
 * LM_RULE_STORED on it is for one stored table, and its low bits are the types allowed. */
enum {
    LM_RULE_END,
    LM_RULE_PART,
    LM_RULE_INT,
    LM_RULE_LONG,
    LM_RULE_WIDTH,
    LM_RULE_FIELD,
    LM_RULE_TABLE,
    LM_RULE_TABLE_16,
    LM_RULE_STORED = 128
};

/* Fields are named by their place in the struct, counted in ints from one. */
typedef struct {
    uint8_t kind;
    uint8_t field;
    uint8_t a;
    uint8_t b;
} lm_rule;

#define LM_PLACE(field) (offsetof(LM_STRUCT, field) / sizeof(int) + 1)
#define LM_BITS(bits) (128 + (bits)) /* in place of a field: 2^bits */
#define LM_ANY_TYPE ((1 << LM_FLOAT32) - 1)
#define LM_WEIGHTS (1 << LM_INT8 | 1 << LM_INT16)

/* clang-format off */
/* Starts a struct's rules. `out` is the field that holds how many values a kernel writes. */
#define LM_PART(number, out) {LM_RULE_PART, sizeof(LM_STRUCT) / sizeof(int), number, out}
/* One rule for each field from `first` to `last`, 16 at most. */
#define LM_RUN(kind, type, first, last, a, b) \
    {kind | (offsetof(LM_STRUCT, last) - offsetof(LM_STRUCT, first)) / sizeof(type) << 3, LM_PLACE(first), a, b}

/* Ints from `least` up, under 2^bits. */
#define LM_INTS(first, last, least, bits) LM_RUN(LM_RULE_INT, int, first, last, least, bits)
#define LM_FLAGS(first, last) LM_INTS(first, last, 0, 1)
#define LM_SHIFTS(first, last) LM_INTS(first, last, 0, 5)
#define LM_COUNTS_OF(first, last) LM_INTS(first, last, 1, 15)
#define LM_INT(field, least, bits) LM_INTS(field, field, least, bits)
#define LM_FLAG(field) LM_FLAGS(field, field)
#define LM_SHIFT(field) LM_SHIFTS(field, field)
#define LM_COUNT(field) LM_INT(field, 1, 15)
#define LM_COUNT_OR_NONE(field) LM_INT(field, 0, 15)
/* An int that equals the width of what comes before. */
#define LM_WIDTH_UNDER(field, bits) {LM_RULE_WIDTH, LM_PLACE(field), 0, bits}
#define LM_WIDTH(field) LM_WIDTH_UNDER(field, 15)
/* As LM_INTS, for int32_t. With no bits, any will do. */
#define LM_LONGS(first, last, least, bits) LM_RUN(LM_RULE_LONG, int32_t, first, last, least, bits)
#define LM_ANYS(first, last) LM_LONGS(first, last, 0, 0)
#define LM_LONG(field, least, bits) LM_LONGS(field, field, least, bits)
#define LM_ANY(field) LM_ANYS(field, field)
/* Tables of `count` entries: any, or from zero up and under 2^bits, or under a field. */
#define LM_TABLES(first, last, count) LM_RUN(LM_RULE_TABLE, lm_table, first, last, LM_PLACE(count), 0)
#define LM_TABLE(field, count) LM_TABLES(field, field, count)
#define LM_SMALL(field, count, bits) {LM_RULE_TABLE, LM_PLACE(field), LM_PLACE(count), LM_BITS(bits)}
#define LM_INDICES(field, count, end) {LM_RULE_TABLE, LM_PLACE(field), LM_PLACE(count), LM_PLACE(end)}
/* The same in LM_INT16. `end` is LM_BITS, LM_PLACE, or 0 for none. */
#define LM_TABLES_16(first, last, count, end) LM_RUN(LM_RULE_TABLE_16, lm_table, first, last, LM_PLACE(count), end)
/* A stored table of these types, with rows x columns entries. A size of 0 stands for one. */
#define LM_STORED(field, types, rows, columns) {LM_RULE_STORED | (types), LM_PLACE(field), rows, columns}
#define LM_MATRIX(field, rows, columns) LM_STORED(field, LM_WEIGHTS, LM_PLACE(rows), LM_PLACE(columns))
#define LM_BYTES(field) LM_STORED(field, 1 << LM_UINT8, 0, 0)
/* Bit fields that lie within the stride. One of an inner loop is short, and checks.h places it. */
#define LM_FIELDS(first, last) LM_RUN(LM_RULE_FIELD, lm_field, first, last, LM_PLACE(stride), 5)
#define LM_SHORT_FIELD(field) {LM_RULE_FIELD, LM_PLACE(field), LM_PLACE(stride), 4}
#define LM_FREE_FIELD(field) {LM_RULE_FIELD, LM_PLACE(field), 0, 5}

static const lm_rule lm_rules[] LM_FLASH = {
#define LM_STRUCT lm_model
    LM_PART(LM_PART_MODEL, 0),
    LM_INT(output, 0, 2), LM_COUNTS_OF(n_values, n_scores), LM_INTS(n_labels, is_taught, 0, 15),
    LM_ANYS(cut, test_hash),
    LM_TABLE(score_unit, n_scores), LM_TABLE(input_scale, n_values),
    LM_TABLES(category_input, category_code, n_categories), LM_BYTES(text),
#undef LM_STRUCT
#define LM_STRUCT lm_counts
    LM_PART(LM_PART_COUNTS, 0),
    LM_WIDTH(n_out), LM_ANY(missing), LM_TABLES(gain, shift, n_out),
#undef LM_STRUCT
#define LM_STRUCT lm_softmax
    LM_PART(LM_PART_SOFTMAX, 0),
    LM_COUNT_OR_NONE(n_scores), LM_INT(shift, 0, 6), LM_LONGS(gain_below, gain_above, 0, 30),
    LM_ANY(cut),
#undef LM_STRUCT
#define LM_STRUCT lm_embedding /* a field may have no bits, so only a limit bounds the loops */
    LM_PART(LM_EMBEDDING, LM_PLACE(n_out)),
    LM_WIDTH(n_in), LM_COUNT(n_turns), LM_INT(n_out, 1, 10), LM_INT(source, 0, 2),
    LM_INTS(is_long, shifts_up, 1, 1), LM_FLAGS(is_masked, has_curves),
    LM_SHIFT(drop), LM_COUNT_OR_NONE(stride),
    LM_BYTES(bits), LM_FREE_FIELD(offset), LM_FIELDS(column, curved), LM_SHORT_FIELD(weight),
#undef LM_STRUCT
#define LM_STRUCT lm_prototypes
    LM_PART(LM_PROTOTYPES, LM_PLACE(n_classes)),
    LM_WIDTH_UNDER(n_in, 10), LM_COUNT(n_vectors), LM_INT(n_classes, 2, 15), LM_INT(is_long, 1, 1),
    LM_COUNT_OR_NONE(stride), LM_LONG(start, 0, 30), LM_ANYS(softness, cut), LM_BYTES(bits),
    LM_FIELDS(last, bias), LM_SHORT_FIELD(coordinate),
#undef LM_STRUCT
#if LM_HAS_ALL_KERNELS
#define LM_STRUCT lm_encoding
    LM_PART(LM_ENCODING, LM_PLACE(n_out)),
    LM_WIDTH(n_in), LM_COUNT(n_out), LM_INTS(n_numbers, takes_missing, 0, 15), LM_ANY(missing),
    LM_TABLES_16(column, column, n_out, LM_PLACE(n_in)), LM_TABLES_16(place, place, n_out, LM_PLACE(n_out)),
    LM_TABLES_16(blank, blank, n_out, 0), LM_TABLE(origin, n_numbers),
    LM_TABLES_16(down, up, n_numbers, LM_BITS(5)), LM_TABLES_16(center, high, n_numbers, 0),
    LM_TABLES_16(height, height, n_indicators, 0), LM_TABLES(code, stands_in, n_categories),
#undef LM_STRUCT
#define LM_STRUCT lm_curves
    LM_PART(LM_CURVES, LM_PLACE(n_out)),
    LM_WIDTH(n_out), LM_COUNT_OR_NONE(n_knots),
    LM_SMALL(count, n_out, 15), LM_TABLES(knot, value, n_knots),
#undef LM_STRUCT
#define LM_STRUCT lm_linear /* a projection's too */
    LM_PART(LM_LINEAR, LM_PLACE(n_out)),
    LM_WIDTH(n_in), LM_COUNT(n_out), LM_SHIFTS(shift, drop),
    LM_TABLE(intercept, n_out), LM_MATRIX(weight, n_out, n_in),
#undef LM_STRUCT
#define LM_STRUCT lm_curved_projection
    LM_PART(LM_CURVED_PROJECTION, LM_PLACE(n_out)),
    LM_WIDTH(n_in), LM_COUNT(n_out), LM_INTS(n_curves, n_trends, 0, 15), LM_SHIFT(shift),
    LM_SMALL(count, n_curves, 15), LM_TABLE(knot, n_knots), LM_TABLES(gain, intercept, n_out),
    LM_MATRIX(value, n_rows, n_out),
    LM_STORED(trend, LM_WEIGHTS | 1 << LM_CONSTANT, LM_PLACE(n_curves), LM_PLACE(n_trends)),
#undef LM_STRUCT
#define LM_STRUCT lm_centres
    LM_PART(LM_CENTRES, LM_PLACE(n_out)),
    LM_WIDTH(n_in), LM_COUNTS_OF(n_out, n_vectors), LM_SHIFTS(shift, mean_bits),
    LM_TABLES(skip_gain, intercept, n_out), LM_TABLE(bias, n_vectors),
    LM_MATRIX(vector, n_vectors, n_coordinates), LM_MATRIX(value, n_out, n_vectors),
#undef LM_STRUCT
#define LM_STRUCT lm_unit_length
    LM_PART(LM_UNIT_LENGTH, LM_PLACE(n_out)),
    LM_WIDTH(n_in), LM_COUNT(n_out), LM_INT(norm, 0, 2),
    LM_INDICES(position, n_out, n_in), LM_TABLES(gain, offset, n_out),
#undef LM_STRUCT
#define LM_STRUCT lm_mixture
    LM_PART(LM_MIXTURE, LM_PLACE(n_classes)),
    LM_WIDTH(n_in), LM_COUNT(n_vectors), LM_INT(n_classes, 2, 15), LM_SHIFTS(shift, drop),
    LM_COUNT(n_gains), LM_INT(gain_shift, 0, 4), LM_TABLES_16(gain, gain, n_gains, 0),
    LM_INDICES(last, n_classes, n_vectors), LM_TABLE(bias, n_vectors),
    LM_MATRIX(vector, n_vectors, n_in),
#undef LM_STRUCT
#define LM_STRUCT lm_kernel_sum
    LM_PART(LM_KERNEL_SUM, LM_PLACE(n_out)),
    LM_WIDTH(n_in), LM_COUNTS_OF(n_out, n_vectors), LM_INTS(is_polynomial, shift, 0, 6),
    LM_COUNT_OR_NONE(spacing), LM_ANYS(reach, gain), LM_INT(gain_shift, 0, 6),
    LM_SHIFTS(dot_shift, base_bits), LM_TABLE(offset, n_vectors), LM_TABLE(intercept, n_out),
    LM_MATRIX(vector, n_vectors, n_in), LM_MATRIX(weight, n_vectors, n_out),
#undef LM_STRUCT
#define LM_STRUCT lm_exponential
    LM_PART(LM_EXPONENTIAL, LM_PLACE(n_out)),
    LM_WIDTH(n_out), LM_INT(shift, 0, 6), LM_TABLES(top, offset, n_out),
#undef LM_STRUCT
#define LM_STRUCT lm_detector
    LM_PART(LM_DETECTOR, 0),
    LM_WIDTH(n_in), LM_COUNT(n_vectors), LM_FLAGS(has_floors, has_runner_up), LM_ANY(limit),
    LM_TABLES(floor, input, n_in),
    LM_STORED(vector, 1 << LM_INT8, LM_PLACE(n_vectors), LM_PLACE(n_in)),
#undef LM_STRUCT
#if LM_HAS_SOUND
#define LM_STRUCT lm_spectrogram
    LM_PART(LM_PART_SPECTROGRAM, 0),
    LM_INT(size, 8, 12), LM_INT(step, 1, 12), LM_INT(skip, 0, 12), LM_INT(first_bin, 1, 12),
    LM_INT(n_bins, 1, 12), LM_INT(n_out, 1, 8), LM_COUNT(n_cosines),
    LM_STORED(cosine, 1 << LM_INT16, LM_PLACE(n_cosines), 0),
    LM_STORED(rise, 1 << LM_UINT8, LM_PLACE(n_bins), 0),
#undef LM_STRUCT
#endif
#define LM_STRUCT lm_adapter /* adapt.h checks the rest */
    LM_PART(LM_ADAPTER, LM_PLACE(n_out)),
    LM_WIDTH(n_in), LM_INT(n_out, 1, 7), LM_INTS(n_classes, step, 0, 15), LM_FLAG(is_taught),
    LM_ANYS(seed, limit),
    LM_INDICES(column, n_out, n_in), LM_TABLE(offset, n_out), LM_TABLE(weight, n_out),
    LM_BYTES(mean), LM_BYTES(start),
#undef LM_STRUCT
#define LM_STRUCT lm_window
    LM_PART(LM_PART_WINDOW, 0),
    LM_WIDTH(n_channels), LM_COUNT(n_out), LM_INT(n_used, 1, 8), LM_INT(n_marked, 0, 8),
    LM_FLAG(is_wide), LM_LONG(length, 0, 20), LM_LONG(hop, 1, 20), LM_COUNT(n_open),
    LM_INT(n_votes, 1, 8), LM_FLAGS(shifts_down, has_zones),
    LM_INTS(n_means, n_filters, 0, 12),
    LM_ANYS(square_at, halvings_at), LM_LONG(size, 0, 17),
    LM_INDICES(used, n_used, n_channels), LM_TABLE(shift, n_used), LM_TABLE(bottom, n_used),
    LM_INDICES(channel, n_out, n_used), LM_SMALL(detail, n_out, 8), LM_SMALL(block, n_bands, 8),
#undef LM_STRUCT
#define LM_STRUCT lm_events
    LM_PART(LM_PART_EVENTS, 0), LM_LONGS(background, quiet, 0, 30),
#undef LM_STRUCT
#if LM_HAS_FILTERS
#define LM_STRUCT lm_filters
    LM_PART(LM_PART_FILTERS, 0),
    LM_INT(n_layers, 1, 4), LM_COUNT(n_columns), LM_COUNT(n_gains), LM_FLAG(has_depthwise),
    LM_LONG(size, 1, 30),
    LM_STORED(shapes, 1 << LM_INT16 | 1 << LM_INT32, LM_PLACE(n_layers), LM_PLACE(n_columns)),
    LM_BYTES(weights), LM_TABLE(gain, n_gains), LM_TABLE(bias, n_gains),
#undef LM_STRUCT
#endif
#endif
    {LM_RULE_END, 0, 0, 0},
};
/* clang-format on */

#endif
