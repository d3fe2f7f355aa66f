/* The one exponential of the integer kernels. */
#ifndef LM_HALF_POWER_H
#define LM_HALF_POWER_H

#include "base.h"

/* Returns 2^-x times 2^(16 + bits), within 2e-5, for x = halvings / 2^16 under 32.
 * A series gives the power of x's fraction, and a shift that of its whole part. */
static inline uint32_t lm_half_power(uint32_t halvings, int bits)
{
    const uint32_t fraction = halvings & 0xFFFFu;
    uint32_t series = fraction * 455u >> 16;
    series = fraction * (3500u - series) >> 16;
    series = fraction * (15699u - series) >> 16;
    series = fraction * (45421u - series) >> 16;
    return (65536u - series) << bits >> (halvings >> 16 & 31u);
}

/* The same for x = gap * gain / 2^(16 + shift). A gap beyond `reach` counts as that. */
LM_INLINE uint32_t lm_decay(uint32_t gap, int32_t reach, int32_t gain, int shift, int bits)
{
    const int32_t held = gap < (uint32_t)reach ? (int32_t)gap : reach;
    return lm_half_power((uint32_t)lm_scale(held, gain, shift), bits);
}

#endif
