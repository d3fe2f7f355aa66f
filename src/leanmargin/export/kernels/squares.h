/* The inner loop of a few-bit model: the squared gaps between a place and a vector's codes.
 *
 * lm_squares is the reference. Two families have a faster loop with the same result. A model takes
 * it if its `count` vectors of n coordinates repay the longer code.
 */
#ifndef LM_SQUARES_H
#define LM_SQUARES_H

#include "bits.h"

/* Returns sum + n squares, or gives up as soon as that is `enough`. A code takes one read. */
LM_INLINE int32_t lm_squares(const lm_field *field, const lm_cursor *codes, const int16_t *in,
                             int n, int32_t sum, int32_t enough)
{
    const unsigned bits = (unsigned)field->bits, mask = (1u << bits) - 1;
    const unsigned base = (unsigned)field->base, step = (unsigned)field->step;
    const uint8_t *bytes = codes->bytes;
    unsigned at = codes->at;
    for (int k = 0; k < n && sum < enough; k++, at += bits) {
        const int32_t gap =
            (int)((unsigned)in[k] - base - step * (LM_LOOP_BITS(field, bytes, at) & mask));
        sum = LM_ADD(sum, LM_MULTIPLY(gap, gap));
    }
    return sum;
}

#ifdef LM_PAIRED
LM_INLINE int lm_suits_fast_squares(const lm_field *field, int count, int n)
{
    return field->base == 0 && lm_suits_pairs(field, n) && (n % 2 == 0 || count * n >= 512);
}

/* Two codes go through each instruction together. `in` must have room up to an even length. */
LM_INLINE int32_t lm_fast_squares(const lm_field *field, const lm_cursor *codes, const int16_t *in,
                                  int n, int32_t sum, int32_t enough)
{
    const unsigned bits = (unsigned)field->bits, end = codes->at + (unsigned)(n + n % 2) * bits;
    unsigned at = codes->at;
    do {
        uint32_t gaps = lm_two_steps(field, codes->bytes, at);
        __asm__("ssub16 %0, %1, %0" : "+r"(gaps) : "r"(lm_load_32(in)) : "cc");
        in += 2;
        at += 2 * bits;
        if (n % 2 && at == end) gaps &= 0xFFFFu;
        sum = lm_add_pair(sum, gaps, gaps);
    } while (at != end && sum < enough);
    return sum;
}
#endif

#ifdef LM_BYTEWISE
LM_INLINE int lm_suits_fast_squares(const lm_field *field, int count, int n)
{
    return field->base == 0 && lm_suits_bytes(field, n) && (int32_t)count * n >= 128;
}

/* Returns room less n squares, or gives up as soon as that is negative. The codes are read as
 * lm_power_at describes. */
LM_HELPER int32_t lm_subtract_squares(int32_t room, const int16_t *in, unsigned at,
                                      const uint8_t *bytes, uint8_t n, uint8_t bits, uint8_t step)
{
    uint8_t power = lm_power_at(&bytes, at), low, high;
    uint16_t gap;
    /* clang-format off */
    __asm__(
        "   lpm  %[low], Z+           \n"
        "   lpm  %[high], Z+          \n"
        "1: sbrc %D[room], 7          \n"
        "   rjmp 4f                   \n"
        "   mul  %[low], %[power]     \n" /* the code */
        "   mov  %A[gap], r1          \n"
        "   mul  %[high], %[power]    \n"
        "   or   %A[gap], r0          \n"
        "   and  %A[gap], %[mask]     \n"
        "   mul  %A[gap], %[step]     \n" /* gap = |*in++ - code * step| */
        "   ld   %A[gap], X+          \n"
        "   ld   %B[gap], X+          \n"
        "   sub  %A[gap], r0          \n"
        "   sbc  %B[gap], r1          \n"
        "   brpl 2f                   \n"
        "   com  %B[gap]              \n"
        "   neg  %A[gap]              \n"
        "   sbci %B[gap], -1          \n"
        "2: mul  %A[gap], %A[gap]     \n" /* room -= gap * gap, for a gap under 2^15 */
        "   sub  %A[room], r0         \n"
        "   sbc  %B[room], r1         \n"
        "   sbci %C[room], 0          \n"
        "   sbci %D[room], 0          \n"
        "   mul  %B[gap], %B[gap]     \n"
        "   sub  %C[room], r0         \n"
        "   sbc  %D[room], r1         \n"
        "   lsl  %B[gap]              \n"
        "   mul  %A[gap], %B[gap]     \n"
        "   sub  %B[room], r0         \n"
        "   sbc  %C[room], r1         \n"
        "   sbci %D[room], 0          \n"
        "   mul  %[power], %[advance] \n" /* power >>= bits, or on into the next byte */
        "   mov  %[power], r1         \n"
        "   tst  r1                   \n"
        "   brne 3f                   \n"
        "   mov  %[power], r0         \n"
        "   mov  %[low], %[high]      \n"
        "   lpm  %[high], Z+          \n"
        "3: dec  %[n]                 \n"
        "   brne 1b                   \n"
        "4: clr  r1                   \n"
        : [room] "+&d"(room), [power] "+&r"(power), [n] "+&r"(n), "+&x"(in), "+&z"(bytes),
          [low] "=&r"(low), [high] "=&r"(high), [gap] "=&d"(gap)
        : [mask] "r"((uint8_t)((1u << bits) - 1)), [step] "r"(step),
          [advance] "r"((uint8_t)(256 >> bits))
        : "memory");
    /* clang-format on */
    return room;
}

LM_INLINE int32_t lm_fast_squares(const lm_field *field, const lm_cursor *codes, const int16_t *in,
                                  int n, int32_t sum, int32_t enough)
{
    const int32_t room =
        lm_subtract_squares(LM_SUBTRACT(enough, sum), in, codes->at, codes->bytes, (uint8_t)n,
                            (uint8_t)field->bits, (uint8_t)field->step);
    return LM_SUBTRACT(enough, room);
}
#endif

#endif
