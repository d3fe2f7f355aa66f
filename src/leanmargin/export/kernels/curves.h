/* A piecewise-linear function of each feature, flat beyond its first and last knots. */
#ifndef LM_CURVES_H
#define LM_CURVES_H

#include "base.h"

#define LM_SHARE_BITS 14 /* of the position between two knots; more would overflow */

typedef struct {
    int n_out;
    int n_knots;
    lm_table count; /* each feature's knots: two or more, or none if it passes unchanged */
    lm_table knot;  /* the curves, end to end */
    lm_table value;
} lm_curves;

/* Returns rise * run / span, with run held between 0 and span. It divides by hand, since some
 * chips would link a long routine. */
LM_SHARED int32_t lm_interpolate(int32_t rise, int32_t run, int32_t span)
{
    int32_t sum = 1 << (LM_SHARE_BITS - 1);
    rise *= 1 << LM_SHARE_BITS;
    for (int bit = 0; bit < LM_SHARE_BITS; bit++) {
        run = LM_ADD(run, run);
        rise >>= 1;
        if (run >= span) {
            run = LM_SUBTRACT(run, span);
            sum += rise;
        }
    }
    return sum >> LM_SHARE_BITS;
}

LM_INLINE void lm_curves_run(const lm_curves *layer, const int16_t *in, int16_t *out)
{
    size_t end = 0;
    for (int j = 0; j < layer->n_out; j++) {
        int16_t x = in[j];
        size_t k = end;
        end += (size_t)lm_at(&layer->count, (size_t)j);
        if (k < end) {
            while (k + 2 < end && x >= (int16_t)LM_OFTEN_AT(&layer->knot, k + 1)) k++;
            const int32_t knot = (int16_t)lm_at(&layer->knot, k),
                          value = (int16_t)lm_at(&layer->value, k);
            const int32_t span = (int16_t)lm_at(&layer->knot, k + 1) - knot;
            x = (int16_t)(value + lm_interpolate((int16_t)lm_at(&layer->value, k + 1) - value,
                                                 x - knot, span));
        }
        out[j] = x;
    }
}

#endif
