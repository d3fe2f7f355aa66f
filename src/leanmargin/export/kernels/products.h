/* The inner loop of a few-bit projection: a column's input times its weights.
 *
 * lm_products is the reference. Two families have a faster loop with the same result. A model takes
 * it if its `count` columns of n weights repay the longer code.
 */
#ifndef LM_PRODUCTS_H
#define LM_PRODUCTS_H

#include "bits.h"

/* Adds a product to each of n sums, which are one or more. A code takes one read. */
LM_INLINE void lm_products(const lm_field *field, const lm_cursor *codes, int16_t input,
                           int32_t *sums, int n)
{
    const unsigned bits = (unsigned)field->bits, mask = (1u << bits) - 1;
    const unsigned base = (unsigned)field->base, step = (unsigned)field->step;
    const uint8_t *bytes = codes->bytes;
    unsigned at = codes->at;
    int k = 0;
    do {
        const int16_t weight = (int16_t)(base + step * (LM_LOOP_BITS(field, bytes, at) & mask));
        sums[k] = LM_ADD(sums[k], (int32_t)input * weight);
        at += bits;
    } while (++k < n);
}

#ifdef LM_PAIRED
LM_INLINE int lm_suits_fast_products(const lm_field *field, int count, int n)
{
    return n > 2 && lm_suits_pairs(field, n) && count * n >= 512;
}

/* Two weights are decoded together. The sums must have room up to an even length. */
LM_INLINE void lm_fast_products(const lm_field *field, const lm_cursor *codes, int16_t input,
                                int32_t *sums, int n)
{
    const uint32_t bases = (uint16_t)field->base * 0x10001u;
    const int32_t *end = sums + n;
    unsigned at = codes->at;
    do {
        uint32_t weights = lm_two_steps(field, codes->bytes, at);
        int32_t first = sums[0], second = sums[1];
        __asm__("sadd16 %2, %2, %4\n smlabb %0, %3, %2, %0\n smlabt %1, %3, %2, %1"
                : "+&r"(first), "+&r"(second), "+&r"(weights)
                : "r"((int32_t)input), "r"(bases)
                : "cc");
        *sums++ = first;
        *sums++ = second;
        at += 2 * (unsigned)field->bits;
    } while (sums < end);
}
#endif

#ifdef LM_BYTEWISE
LM_INLINE int lm_suits_fast_products(const lm_field *field, int count, int n)
{
    return n > 1 && lm_suits_bytes(field, n) && (int32_t)count * n >= 96;
}

/* The codes are read as lm_power_at describes. */
LM_HELPER void lm_add_products(int32_t *sums, int16_t input, unsigned at, const uint8_t *bytes,
                               uint8_t n, uint8_t bits, uint8_t step, int16_t base)
{
    uint8_t power = lm_power_at(&bytes, at), low, high, zero;
    uint16_t weight;
    uint32_t sum;
    /* clang-format off */
    __asm__ volatile(
        "   clr   %[zero]              \n"
        "   lpm   %[low], Z+           \n"
        "   lpm   %[high], Z+          \n"
        "1: mul   %[low], %[power]     \n" /* the code */
        "   mov   %A[weight], r1       \n"
        "   mul   %[high], %[power]    \n"
        "   or    %A[weight], r0       \n"
        "   and   %A[weight], %[mask]  \n"
        "   mul   %A[weight], %[step]  \n" /* weight = base + code * step */
        "   movw  %A[weight], r0       \n"
        "   add   %A[weight], %A[base] \n"
        "   adc   %B[weight], %B[base] \n"
        "   muls  %B[weight], %B[input]\n" /* sum = weight * input */
        "   movw  %C[sum], r0          \n"
        "   mul   %A[weight], %A[input]\n"
        "   movw  %A[sum], r0          \n"
        "   mulsu %B[weight], %A[input]\n"
        "   sbc   %D[sum], %[zero]     \n"
        "   add   %B[sum], r0          \n"
        "   adc   %C[sum], r1          \n"
        "   adc   %D[sum], %[zero]     \n"
        "   mulsu %B[input], %A[weight]\n"
        "   sbc   %D[sum], %[zero]     \n"
        "   add   %B[sum], r0          \n"
        "   adc   %C[sum], r1          \n"
        "   adc   %D[sum], %[zero]     \n"
        "   ld    r0, X                \n" /* *sums++ += sum */
        "   add   r0, %A[sum]          \n"
        "   st    X+, r0               \n"
        "   ld    r0, X                \n"
        "   adc   r0, %B[sum]          \n"
        "   st    X+, r0               \n"
        "   ld    r0, X                \n"
        "   adc   r0, %C[sum]          \n"
        "   st    X+, r0               \n"
        "   ld    r0, X                \n"
        "   adc   r0, %D[sum]          \n"
        "   st    X+, r0               \n"
        "   mul   %[power], %[advance] \n" /* power >>= bits, or on into the next byte */
        "   mov   %[power], r1         \n"
        "   tst   r1                   \n"
        "   brne  2f                   \n"
        "   mov   %[power], r0         \n"
        "   mov   %[low], %[high]      \n"
        "   lpm   %[high], Z+          \n"
        "2: dec   %[n]                 \n"
        "   brne  1b                   \n"
        "   clr   r1                   \n"
        : [power] "+&r"(power), [n] "+&r"(n), "+&x"(sums), "+&z"(bytes), [low] "=&r"(low),
          [high] "=&r"(high), [zero] "=&r"(zero), [weight] "=&a"(weight), [sum] "=&r"(sum)
        : [input] "a"(input), [mask] "r"((uint8_t)((1u << bits) - 1)), [step] "r"(step),
          [base] "r"(base), [advance] "r"((uint8_t)(256 >> bits))
        : "memory");
    /* clang-format on */
}

LM_INLINE void lm_fast_products(const lm_field *field, const lm_cursor *codes, int16_t input,
                                int32_t *sums, int n)
{
    lm_add_products(sums, input, codes->at, codes->bytes, (uint8_t)n, (uint8_t)field->bits,
                    (uint8_t)field->step, (int16_t)field->base);
}
#endif

#endif
