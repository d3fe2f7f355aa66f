/* A few-bit model is one string of bits, lowest first, in records of small fields. */
#ifndef LM_BITS_H
#define LM_BITS_H

#include "base.h"

#define LM_READ_BITS 9 /* two bytes hold this many from any position on */

/* A field's value is base + step * code. Its code lies `at` bits into a record. */
typedef struct {
    int at;
    int bits; /* none if every record has the same value */
    int32_t base;
    int32_t step;
} lm_field;

/* A position in the string. */
typedef struct {
    const uint8_t *bytes;
    unsigned at;
} lm_cursor;

/* Returns at least LM_READ_BITS bits, from a position on. A spare byte ends the string. */
LM_ALWAYS_INLINE unsigned lm_bits_inline(const uint8_t *bytes, unsigned at)
{
    bytes += at >> 3;
    return ((unsigned)LM_READ_8(bytes) | (unsigned)LM_READ_8(bytes + 1) << 8) >> (at & 7u);
}

/* The same as a call, which is shorter. */
LM_PURE static inline unsigned lm_bits(const uint8_t *bytes, unsigned at)
{
    return lm_bits_inline(bytes, at);
}

/* An inner loop reads without the call in the runtime, which has flash to spare, and where one load
 * fetches both bytes. */
#ifdef LM_PAIRED
#define LM_LOOP_BITS(field, bytes, at) lm_bits_inline(bytes, at)
#else
#define LM_LOOP_BITS(field, bytes, at)                                                             \
    (LM_IS_KNOWN((field)->bits) ? lm_bits(bytes, at) : lm_bits_inline(bytes, at))
#endif

#ifdef LM_PAIRED
LM_INLINE int lm_suits_pairs(const lm_field *field, int n)
{
    return n > 1 && field->bits <= 8 && (uint32_t)field->step < 256;
}

/* Returns two codes times their step, one in each half. Codes of over four bits take a longer read,
 * for which the string has two more spare bytes. */
LM_INLINE uint32_t lm_two_steps(const lm_field *field, const uint8_t *bytes, unsigned at)
{
    const uint32_t codes = 2 * field->bits <= LM_READ_BITS
                               ? lm_bits_inline(bytes, at)
                               : lm_load_32(bytes + (at >> 3)) >> (at & 7u);
    uint32_t both = (codes & 0xFFFFu) | codes >> field->bits << 16;
    if (LM_IS_KNOWN(field->bits))
        __asm__("pkhbt %0, %1, %1, lsl %2" : "=r"(both) : "r"(codes), "i"(16 - field->bits));
    return (both & ((1u << field->bits) - 1) * 0x10001u) * (uint32_t)field->step;
}
#endif

#ifdef LM_BYTEWISE
LM_INLINE int lm_suits_bytes(const lm_field *field, int n)
{
    return n < 256 && field->bits && field->bits <= 8 && (uint32_t)field->step < 256;
}

/* A code starts s bits into a byte, for s from 1 to 8, and runs on into the next. Their products
 * with 2^(8 - s) bring its two parts together. Returns that power, and moves to the first byte. */
LM_INLINE uint8_t lm_power_at(const uint8_t **bytes, unsigned at)
{
    at += 7;
    *bytes += (at >> 3) - 1;
    uint8_t power = (uint8_t)(at & 2 ? 0x20 : 0x80);
    if (at & 1) power >>= 1;
    if (at & 4) power >>= 4;
    return power;
}
#endif

/* Moves on. In a string too long for an unsigned to count, the bytes move too. */
LM_INLINE void lm_skip(lm_cursor *cursor, uint32_t bits, int is_long)
{
    if (sizeof(unsigned) < sizeof bits && is_long) {
        bits += cursor->at;
        cursor->bytes += bits >> 3;
        cursor->at = (unsigned)bits & 7u;
    } else {
        cursor->at += (unsigned)bits;
    }
}

/* Returns a field's code, with other bits above it. */
LM_INLINE uint32_t lm_code(const lm_field *field, const lm_cursor *record)
{
    const unsigned at = record->at + (unsigned)field->at;
    uint32_t code = 0;
    if (!LM_IS_KNOWN(field->at)) { /* most fields lie in one byte */
        const uint8_t *byte = record->bytes + (at >> 3);
        code = (unsigned)LM_READ_8(byte) >> (at & 7u);
        for (unsigned have = 8 - (at & 7u); have < (unsigned)field->bits; have += 8)
            code |= (uint32_t)LM_READ_8(++byte) << have;
        return code;
    }
    if (field->at + field->bits <= LM_READ_BITS) { /* the first fields share one read */
        return lm_bits(record->bytes, record->at) >> field->at;
    }
    unsigned first = 0;
    do {
        code |= (uint32_t)lm_bits(record->bytes, at + first) << first;
    } while ((first += LM_READ_BITS) < (unsigned)field->bits);
    return code;
}

/* Returns a field's value. It has at most 31 bits. */
LM_INLINE int32_t lm_long(const lm_field *field, const lm_cursor *record)
{
    if (!field->bits) return field->base;
    const uint32_t code = lm_code(field, record) & (((uint32_t)1 << field->bits) - 1);
    return LM_ADD(field->base, LM_MULTIPLY(field->step, code));
}

/* Returns a value that fits in 16 bits, with half the work on an 8-bit chip. */
LM_INLINE int lm_short(const lm_field *field, const lm_cursor *record)
{
    if (sizeof(int) > 2 || !field->bits) return (int)lm_long(field, record);
    const unsigned code =
        (unsigned)lm_code(field, record) & (unsigned)(((uint32_t)1 << field->bits) - 1);
    return (int)((unsigned)field->base + (unsigned)field->step * code);
}

#endif
