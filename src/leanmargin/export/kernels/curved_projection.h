/* A projection in which a feature adds a piecewise-linear curve, or a line, to every output.
 *
 * The features with curves come first. Each has a row of values for each of its knots, and is flat
 * beyond them but for its trends. Each other feature has one row, which it multiplies.
 */
#ifndef LM_CURVED_PROJECTION_H
#define LM_CURVED_PROJECTION_H

#include "curves.h"

#define LM_WHOLE_ROW 1024 /* the input, or the share of a segment, that adds a row once */
#define LM_TREND_SHIFT 2  /* a trend takes a larger input to be added once */
#define LM_GAIN_BITS 24

typedef struct {
    int n_in;
    int n_out;
    int n_curves;
    int n_knots;
    int n_rows;
    int n_trends;   /* the last outputs, which have them */
    int shift;      /* of each feature's term */
    lm_table count; /* each curve's knots: two or more */
    lm_table knot;  /* the curves, end to end */
    lm_table gain;  /* an output is its sum * gain / 2^LM_GAIN_BITS + intercept */
    lm_table intercept;
    lm_table value; /* n_rows x n_out */
    lm_table trend; /* n_curves x n_trends */
} lm_curved_projection;

/* `sums` is room for n_out numbers. */
LM_INLINE void lm_curved_projection_run(const lm_curved_projection *layer, const int16_t *in,
                                        int16_t *out, int32_t *sums)
{
    const size_t n_out = (size_t)layer->n_out, first_trend = n_out - (size_t)layer->n_trends;
    const int type = layer->value.type, shift = layer->shift;
    const void *values = layer->value.data;
    size_t end = 0, trend = 0;
    for (int j = 0; j < layer->n_in; j++) {
        const int16_t x = in[j];
        const int is_curved = j < layer->n_curves;
        size_t upper = end++;
        int16_t lower_share = 0, upper_share = x;
        if (is_curved) {
            end = upper + (size_t)lm_at(&layer->count, (size_t)j);
            do {
                upper++;
            } while (upper + 1 < end && x >= (int16_t)LM_OFTEN_AT(&layer->knot, upper));
            const int32_t knot = (int16_t)lm_at(&layer->knot, upper - 1);
            const int32_t span = (int16_t)lm_at(&layer->knot, upper) - knot;
            upper_share = (int16_t)lm_interpolate(LM_WHOLE_ROW, x - knot, span);
            lower_share = (int16_t)(LM_WHOLE_ROW - upper_share);
        } else if (j && !x) {
            continue; /* as most indicators are */
        }
        for (size_t p = 0; p < n_out; p++) {
            int32_t term = (int32_t)upper_share * LM_WEIGHT(type, values, upper * n_out + p);
            if (is_curved) {
                term += (int32_t)lower_share * LM_WEIGHT(type, values, (upper - 1) * n_out + p);
                if (p >= first_trend)
                    term += (int32_t)x * (int16_t)lm_at(&layer->trend, trend++) >> LM_TREND_SHIFT;
            }
            term = LM_ADD(term, (uint32_t)1 << shift >> 1) >> shift;
            sums[p] = j ? LM_ADD(sums[p], term) : term;
        }
    }
    for (size_t p = 0; p < n_out; p++) {
        const int32_t scaled = lm_scale(sums[p], lm_at(&layer->gain, p), LM_GAIN_BITS);
        out[p] = (int16_t)lm_requantize(LM_ADD(scaled, lm_at(&layer->intercept, p)), 0);
    }
}

#endif
