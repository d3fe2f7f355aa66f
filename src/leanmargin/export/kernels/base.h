/* What every kernel builds on: tables in flash, and the rule of quantisation.
 *
 * A kernel is a function of a descriptor, which holds one layer's sizes and tables. It allocates
 * nothing, keeps no state, and calls no library.
 *
 * A quantised value is an integer times a step, plus an origin. Only the exporter knows those two.
 * Layers pass on int16_t, add products in 32 bits, change the step by a right shift, which rounds
 * down, and saturate. The last layer writes int32_t scores. The exporter picks shifts under which
 * no sum overflows. Sums wrap all the same, so that a false descriptor has a defined result.
 *
 * The C assumes two's complement, and that a right shift keeps a number's sign.
 */
#ifndef LM_BASE_H
#define LM_BASE_H

#include <stddef.h>
#include <stdint.h>

#if defined __GNUC__ && defined __OPTIMIZE__
#define LM_ALWAYS_INLINE static inline __attribute__((always_inline))
#else
#define LM_ALWAYS_INLINE static inline
#endif

/* Inlining every function that sees a constant descriptor lets the compiler fold it away. */
#ifndef LM_INLINE
#define LM_INLINE LM_ALWAYS_INLINE
#endif

/* The same, for a function that the runtime had better keep as one copy. */
#ifndef LM_SHARED
#define LM_SHARED LM_ALWAYS_INLINE
#endif

/* For a helper that takes only scalars, and is smallest as one copy. */
#ifdef __GNUC__
#define LM_HELPER static __attribute__((noinline, unused))
#define LM_PURE __attribute__((pure))
#define LM_IS_KNOWN(value) __builtin_constant_p(value) /* it chooses between equal results */
#else
#define LM_HELPER static
#define LM_PURE
#define LM_IS_KNOWN(value) 0
#endif

/* These two families copy ordinary constants to RAM, and read flash in a way of their own. */
#if defined __AVR__ || defined ESP8266 || defined ARDUINO_ARCH_ESP8266
#ifdef __AVR__
#include <avr/pgmspace.h>
#else
#include <pgmspace.h>
#endif
#define LM_FLASH_IS_APART
#define LM_FLASH PROGMEM
#define LM_READ_8(pointer) pgm_read_byte(pointer)
#define LM_READ_16(pointer) pgm_read_word(pointer)
#define LM_READ_32(pointer) pgm_read_dword(pointer)
#define LM_READ_FLOAT(pointer) pgm_read_float(pointer)
#else
#define LM_FLASH
#define LM_READ_8(pointer) (*(pointer))
#define LM_READ_16(pointer) (*(pointer))
#define LM_READ_32(pointer) (*(pointer))
#define LM_READ_FLOAT(pointer) (*(pointer))
#endif

/* A few inner loops have a faster form for one family. LM_PORTABLE keeps the plain one. */
#if defined __ARM_FEATURE_SIMD32 && defined __ARM_FEATURE_UNALIGNED && defined __GNUC__ &&         \
    !defined __ARM_BIG_ENDIAN && !defined LM_PORTABLE
#define LM_PAIRED /* multiply-adds on two int16_t at once */
#elif defined __AVR_HAVE_MUL__ && defined __OPTIMIZE__ && !defined LM_PORTABLE
#define LM_BYTEWISE /* a byte is multiplied in two cycles, but shifted one bit at a time */
#endif

#define LM_PENDING (-1) /* no window has ended */
#define LM_UNKNOWN (-2) /* the input is unlike any that was trained on */

/* Spelled out, since C++98 hides the limits of stdint.h. */
#define LM_MAX_32 ((int32_t)0x7FFFFFFFL)
#define LM_MIN_32 (-LM_MAX_32 - 1)
#define LM_MIN_16 (-32767 - 1)

/* How a table is stored. Every entry of the first is `constant`, and of the second its index. */
enum { LM_CONSTANT, LM_INDEX, LM_INT8, LM_UINT8, LM_INT16, LM_UINT16, LM_INT32, LM_FLOAT32 };

typedef struct {
    int type;
    const void *data;
    int32_t constant;
} lm_table;

LM_INLINE int32_t lm_at(const lm_table *table, size_t i)
{
    const int type = table->type;
    if (type < LM_INT8) return type == LM_CONSTANT ? table->constant : (int32_t)i;
    if (type < LM_INT16) {
        const uint8_t entry = LM_READ_8((const uint8_t *)table->data + i);
        return type == LM_INT8 ? (int8_t)entry : entry;
    }
    if (type < LM_INT32) {
        const uint16_t entry = LM_READ_16((const uint16_t *)table->data + i);
        return type == LM_INT16 ? (int32_t)(int16_t)entry : (int32_t)entry;
    }
    return (int32_t)LM_READ_32((const uint32_t *)table->data + i);
}

/* Reads a table that is LM_INT16. */
#define LM_AT_16(table, i) ((int32_t)(int16_t)LM_READ_16((const int16_t *)(table)->data + (i)))

/* Reads any table, and one that is LM_INT16 without a call. */
#define LM_OFTEN_AT(table, i) ((table)->type == LM_INT16 ? LM_AT_16(table, i) : lm_at(table, i))

/* Reads an inner loop's table, which is LM_INT8 or LM_INT16. */
#define LM_WEIGHT(type, data, i)                                                                   \
    ((type) == LM_INT8 ? (int16_t)(int8_t)LM_READ_8((const int8_t *)(data) + (i))                  \
                       : (int16_t)LM_READ_16((const int16_t *)(data) + (i)))

/* Arithmetic that wraps. */
#define LM_ADD(a, b) ((int32_t)((uint32_t)(a) + (uint32_t)(b)))
#define LM_SUBTRACT(a, b) ((int32_t)((uint32_t)(a) - (uint32_t)(b)))
#define LM_MULTIPLY(a, b) ((int32_t)((uint32_t)(a) * (uint32_t)(b)))
#define LM_SHIFT_LEFT(a, bits) ((int32_t)((uint32_t)(a) << (bits)))

/* Returns value >> shift, saturated to 16 bits. */
LM_HELPER int lm_requantize(int32_t value, int shift)
{
    /* cppcheck-suppress shiftNegativeLHS ; every supported compiler keeps the sign */
    value >>= shift;
    return value < LM_MIN_16 ? LM_MIN_16 : value > 32767 ? 32767 : (int)value;
}

/* Returns value * gain >> shift, for a result that fits. */
LM_SHARED int32_t lm_scale(int32_t value, int32_t gain, int shift)
{
    return (int32_t)((int64_t)value * gain >> shift);
}

#ifdef LM_PAIRED
/* Returns four bytes from any address. */
LM_INLINE uint32_t lm_load_32(const void *address)
{
    uint32_t word;
    __builtin_memcpy(&word, address, sizeof word);
    return word;
}

/* Returns sum + the products of a's and b's lower halves and of their upper ones. */
LM_INLINE int32_t lm_add_pair(int32_t sum, uint32_t a, uint32_t b)
{
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
#endif

/* Missing values are found by their bits, which -ffast-math cannot assume away. */
#define LM_IS_NAN(word) ((word) << 1 > 0xFF000000u)

LM_INLINE uint32_t lm_float_bits(float value)
{
    union {
        float real;
        uint32_t word;
    } both;
    both.real = value;
    return both.word;
}

/* Returns |a - b|, which fits even where an int has 16 bits. */
LM_INLINE unsigned lm_gap(int a, int b)
{
    return a > b ? (unsigned)a - (unsigned)b : (unsigned)b - (unsigned)a;
}

#endif
