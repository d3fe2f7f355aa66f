/* Reading a file that is not trusted, by the rules of the schema.
 *
 * After a fault every word reads as zero, so callers go on without a test, but must not look into
 * a table.
 */
#ifndef LM_READER_H
#define LM_READER_H

#include "schema.h"

#define LM_MOST_ARENA ((uint32_t)1 << 30) /* bytes */
#define LM_ALIGNMENT 8u

/* A build with a sanitiser can fence off each part of the arena. */
#ifndef LM_GAP
#define LM_GAP 0
#define LM_ON_RESERVE(start, size)
#endif

/* What a step takes or writes. */
enum { LM_COUNTS, LM_TENSOR, LM_SCORES };

typedef struct {
    int is_invalid;
    int is_unsupported; /* which also makes it invalid, to end the reading */
    const uint8_t *bytes;
    uint32_t size; /* without the checksum */
    uint32_t at;
    uint8_t *arena;
    uint32_t room;
    uint32_t used;
    int holds; /* what the latest step writes */
    int width; /* and how many values */
    union {    /* where descriptors go once the arena is full, so that all are measured */
        lm_step step;
        lm_encoding encoding;
        lm_embedding embedding;
        lm_kernel_sum kernel_sum;
        lm_window window;
    } spare;
} lm_reader;

LM_ALWAYS_INLINE void lm_require(lm_reader *r, int condition)
{
    if (!condition) r->is_invalid = 1;
}

static inline void lm_refuse(lm_reader *r)
{
    r->is_unsupported |= !r->is_invalid;
    r->is_invalid = 1;
}

static inline uint32_t lm_word(const uint8_t *bytes, uint32_t at)
{
    return LM_READ_32((const uint32_t *)(const void *)(bytes + at));
}

/* Takes a word from zero up and under 2^bits, or with no bits any word. */
LM_HELPER int32_t lm_take(lm_reader *r, int bits)
{
    if (!r->is_invalid && r->at < r->size) {
        const uint32_t word = lm_word(r->bytes, r->at);
        r->at += 4;
        if (!bits || !(word >> bits)) return (int32_t)word;
    }
    r->is_invalid = 1;
    return 0;
}

/* Returns cleared room in the arena. Once that is full, it only counts, and returns the spare. */
LM_HELPER void *lm_reserve(lm_reader *r, uint32_t size)
{
    const uint32_t start = r->used;
    lm_require(r, size < LM_MOST_ARENA && start < LM_MOST_ARENA);
    if (r->is_invalid) return &r->spare;
    r->used += (size + LM_GAP + LM_ALIGNMENT - 1) & ~(uint32_t)(LM_ALIGNMENT - 1);
    if (r->used > r->room) return &r->spare;
    LM_ON_RESERVE(r->arena + start, size);
    lm_clear(r->arena + start, (size_t)size);
    return r->arena + start;
}

/* Returns the int that a rule names, or 1 if it names none. */
LM_HELPER uint32_t lm_named(const void *part, unsigned field)
{
    return field ? (uint32_t)((const int *)part)[field - 1] : 1;
}

/* Takes a table of one of these types. A stored one has `count` entries or more, all in the file.
 */
static inline void lm_take_table(lm_reader *r, lm_table *table, int types, uint32_t count)
{
    const int type = table->type = (int)lm_take(r, 3);
    const uint32_t length = (uint32_t)(table->constant = lm_take(r, 0));
    const uint32_t offset = (uint32_t)lm_take(r, 0);
    lm_require(r, types >> type & 1);
    if (type < LM_INT8) return;
    if (length >= count && offset % 4 == 0 && offset <= r->size &&
        length <= (r->size - offset) >> ((type - LM_INT8) >> 1)) {
        table->data = r->bytes + offset;
    } else {
        r->is_invalid = 1;
    }
}

/* Requires a table's entries to lie from zero up and under `end`. */
static inline void lm_check_entries(lm_reader *r, const lm_table *table, size_t count, uint32_t end)
{
    while (count-- && !r->is_invalid) lm_require(r, (uint32_t)lm_at(table, count) < end);
}

/* Takes a field by a rule of this kind, and returns its size. */
static inline size_t lm_follow(lm_reader *r, int kind, const lm_rule *rule, void *part, void *field)
{
    const uint8_t a = LM_READ_8(&rule->a), b = LM_READ_8(&rule->b);
    if (kind < LM_RULE_FIELD) {
        const int32_t value = lm_take(r, b);
        lm_require(r, kind == LM_RULE_WIDTH ? value == r->width : (uint32_t)value >= a);
        if (kind == LM_RULE_LONG) {
            *(int32_t *)field = value;
            return sizeof(int32_t);
        }
        *(int *)field = (int)value;
        return sizeof(int);
    }
    uint32_t count = lm_named(part, a);
    if (kind == LM_RULE_FIELD) {
        lm_field *bits = (lm_field *)field;
        bits->at = (int)lm_take(r, 14);
        bits->bits = (int)lm_take(r, b);
        bits->base = lm_take(r, 0);
        bits->step = lm_take(r, 0);
        lm_require(r, !a || (uint32_t)(bits->at + bits->bits) <= count);
        return sizeof(lm_field);
    }
    int types = kind == LM_RULE_TABLE ? LM_ANY_TYPE : 1 << LM_INT16;
    if (kind >= LM_RULE_STORED) {
        types = kind - LM_RULE_STORED;
        count *= lm_named(part, b);
    }
    lm_take_table(r, (lm_table *)field, types, count);
    if (LM_HAS_ALL_KERNELS && kind < LM_RULE_STORED && b) {
        lm_check_entries(r, (lm_table *)field, (size_t)count,
                         b < LM_BITS(0) ? lm_named(part, b) : (uint32_t)1 << (b - LM_BITS(0)));
    }
    return sizeof(lm_table);
}

/* Reads a part into its struct, or without one into the arena, and returns that. For a kernel,
 * the width becomes that of its output. */
LM_HELPER const void *lm_read(lm_reader *r, int number, void *part)
{
    const lm_rule *rule = lm_rules;
    if (LM_HAS_ALL_KERNELS && number == LM_PROJECTION) number = LM_LINEAR;
    for (; LM_READ_8(&rule->kind) != LM_RULE_PART || LM_READ_8(&rule->a) != number; rule++) {
        if (LM_READ_8(&rule->kind) != LM_RULE_END) continue;
        lm_refuse(r);
        return 0;
    }
    const uint8_t out = LM_READ_8(&rule->b);
    if (!part) part = lm_reserve(r, LM_READ_8(&rule->field) * (uint32_t)sizeof(int));
    for (rule++; LM_READ_8(&rule->kind) > LM_RULE_PART; rule++) {
        int kind = LM_READ_8(&rule->kind), more = 0;
        if (kind < LM_RULE_STORED) {
            more = kind >> 3;
            kind &= 7;
        }
        char *field = (char *)((int *)part + LM_READ_8(&rule->field) - 1);
        do {
            field += lm_follow(r, kind, rule, part, field);
        } while (more--);
    }
    if (number < LM_PART_MODEL) r->width = (int)lm_named(part, out);
    return part;
}

#endif
