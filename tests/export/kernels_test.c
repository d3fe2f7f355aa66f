/* The kernels' own tests, against results worked out by hand or with libm. It prints each failure.
 */
#include "counts.h"
#include "curves.h"
#include "detector.h"
#include "encoding.h"
#include "exponential.h"
#include "float_mixture.h"
#include "kernel_sum.h"
#include "linear.h"
#include "mixture.h"
#include "prototypes.h"
#include "softmax.h"
#include "unit_length.h"
#include "window.h"

#include <math.h>
#include <stdio.h>

static int failures;

static void check(int holds, int line)
{
    if (!holds) printf("The check in line %d fails.\n", line);
    failures += !holds;
}

#define CHECK(condition) check(condition, __LINE__)
#define TABLE(kind, type, ...)                                                                     \
    {                                                                                              \
        kind, (const type[]){__VA_ARGS__}, 0                                                       \
    }
#define ALL(value)                                                                                 \
    {                                                                                              \
        LM_CONSTANT, 0, value                                                                      \
    }
#define IN_ORDER                                                                                   \
    {                                                                                              \
        LM_INDEX, 0, 0                                                                             \
    }

static void test_a_shift_rounds_down_and_then_saturates(void)
{
    CHECK(lm_requantize(7, 1) == 3 && lm_requantize(-7, 1) == -4);
    CHECK(lm_requantize(65536, 1) == 32767 && lm_requantize(LM_MIN_32, 0) == -32768);
    CHECK(lm_gap(-32768, 32767) == 65535);
}

static void test_each_type_of_table_keeps_its_sign(void)
{
    const lm_table tables[] = {TABLE(LM_INT8, int8_t, 0, -2),
                               TABLE(LM_UINT8, uint8_t, 0, 254),
                               TABLE(LM_INT16, int16_t, 0, -300),
                               TABLE(LM_UINT16, uint16_t, 0, 65000),
                               TABLE(LM_INT32, int32_t, 0, -70000),
                               ALL(9),
                               IN_ORDER};
    const int32_t expected[] = {-2, 254, -300, 65000, -70000, 9, 1};
    for (int k = 0; k < 7; k++)
        CHECK(lm_at(tables + k, 1) == expected[k] && LM_OFTEN_AT(tables + k, 1) == expected[k]);
}

static void test_powers_logarithms_and_ratios(void)
{
    for (uint32_t x = 0; x < 5u << 16; x += 777)
        CHECK(fabs(lm_half_power(x, 0) - 65536 * exp2(x / -65536.0)) < 2.5);
    for (int32_t x = 0; x < 1 << 24; x += 1 + x / 3)
        CHECK(fabs(lm_logarithm(x) - 256 * log2(1.0 + x)) < 24);
    CHECK(lm_ratio_32(-7, 2, 0) == -3 && lm_ratio_32(1, 3, 12) == 1365);
    CHECK(lm_ratio_64(-((int64_t)3 << 40), 1 << 20, 3) == -(3 << 23));
    for (float gap = 0; gap < 20; gap += 0.3f)
        CHECK(fabs(lm_float_log_add(0, -gap) - log1p(exp(-gap))) < 2e-5);
}

static void test_an_encoding_scales_fills_and_flags(void)
{
    const lm_encoding layer = {.n_out = 3,
                               .n_numbers = 1,
                               .n_categories = 1,
                               .is_raw = 1,
                               .is_shifted = 1,
                               .has_origins = 1,
                               .takes_missing = 1,
                               .missing = LM_MIN_32,
                               .column = TABLE(LM_UINT8, uint8_t, 1, 0, 1),
                               .place = IN_ORDER,
                               .blank = ALL(-5),
                               .origin = ALL(1000000),
                               .up = ALL(2),
                               .center = ALL(8),
                               .factor = ALL(-16384),
                               .height = ALL(64),
                               .code = ALL(2)};
    int16_t out[3];
    lm_encoding_run(&layer, (const int32_t[]){2, 1000010}, out);
    CHECK(out[0] == 16 && out[1] == 64 && out[2] == -5);
    lm_encoding_run(&layer, (const int32_t[]){1, LM_MIN_32}, out);
    CHECK(out[0] == -5 && out[1] == -5 && out[2] == 64);
}

static void test_counts_round_halves_up_and_saturate(void)
{
    const lm_counts layer = {6, -99, ALL(1 << 29), ALL(27)}; /* four in a unit */
    int32_t counts[6];
    lm_counts_run(&layer, (const float[]){0.625f, -0.625f, 0.0f, NAN, 1e30f, -INFINITY}, counts);
    CHECK(counts[0] == 3 && counts[1] == -2 && counts[2] == 0 && counts[3] == -99);
    CHECK(counts[4] == LM_MAX_32 && counts[5] == -LM_MAX_32);
}

static void test_a_curve_is_flat_beyond_its_knots(void)
{
    const lm_curves layer = {2, 3, TABLE(LM_UINT8, uint8_t, 3, 0),
                             TABLE(LM_INT16, int16_t, -100, 0, 400),
                             TABLE(LM_INT16, int16_t, 50, 0, 100)};
    const int16_t in[][2] = {{-32768, 7}, {-50, 7}, {100, 7}, {32767, 7}},
                  expected[] = {50, 25, 25, 100};
    for (int k = 0; k < 4; k++) {
        int16_t out[2];
        lm_curves_run(&layer, in[k], out);
        CHECK(out[0] == expected[k] && out[1] == 7);
    }
}

static void test_a_projection_saturates_and_scores_do_not(void)
{
    const lm_linear layer = {2, 2, 1, 2, ALL(10), TABLE(LM_INT8, int8_t, 3, -1, 127, 127)};
    const int16_t in[] = {3001, 5};
    int16_t out[2];
    int32_t scores[2];
    lm_linear_run(&layer, in, out);
    lm_linear_score(&layer, in, scores);
    CHECK(scores[0] == 10 + 4501 - 3 && scores[1] == 10 + 190563 + 317);
    CHECK(out[0] == 1127 && out[1] == 32767);
}

static void test_a_row_gets_unit_length(void)
{
    const int expected[] = {-750, -429, -600};
    for (int norm = 0; norm < 3; norm++) {
        const lm_unit_length layer = {2, 2, norm, IN_ORDER, ALL(2000), ALL(0)};
        int16_t out[2];
        lm_unit_length_run(&layer, (const int16_t[]){-3, 4}, out);
        CHECK(out[0] == expected[norm]);
    }
}

static void test_a_gaussian_halves_at_its_distance(void)
{
    const lm_kernel_sum layer = {.n_in = 1,
                                 .n_out = 1,
                                 .n_vectors = 1,
                                 .power = 2,
                                 .spacing = 2,
                                 .reach = 17 * 16,
                                 .gain = 4096,
                                 .intercept = ALL(5),
                                 .vector = TABLE(LM_INT8, int8_t, 10),
                                 .weight = TABLE(LM_INT8, int8_t, -3)};
    const int16_t in[] = {20, 24, -32768};
    const int32_t expected[] = {5 - 3 * 65536, 5 - 3 * 32768, 5};
    for (int k = 0; k < 3; k++) {
        int32_t score;
        lm_kernel_sum_score(&layer, in + k, &score);
        CHECK(score == expected[k]);
    }
}

static void test_a_mixture_adds_a_vectors_of_a_class(void)
{
    const lm_mixture layer = {1,
                              3,
                              2,
                              0,
                              0,
                              3,
                              4,
                              TABLE(LM_INT16, int16_t, 11, 5, 0),
                              TABLE(LM_UINT8, uint8_t, 0, 2),
                              ALL(0),
                              TABLE(LM_INT8, int8_t, -1, 2, 1)};
    int32_t score;
    lm_mixture_score(&layer, (const int16_t[]){8}, &score);
    CHECK(score == (16 + 8) + 8); /* a gap of 8 lies halfway from the gain 11 to 5 */
}

static void test_an_exponential_halves(void)
{
    const lm_exponential layer = {3, 0, ALL(100), ALL(31), ALL(65536), ALL(1)};
    int32_t out[3];
    lm_exponential_score(&layer, (const int32_t[]){500, 98, LM_MIN_32}, out);
    CHECK(out[0] == (1 << 30) - 1 && out[1] == (1 << 28) - 1 && out[2] == -1);
}

static void test_a_detector_names_the_farthest_input(void)
{
    const lm_detector layer = {2,
                               2,
                               1,
                               0,
                               100,
                               ALL(-20),
                               ALL(2),
                               TABLE(LM_UINT8, uint8_t, 4, 7),
                               TABLE(LM_INT8, int8_t, 0, 0, 50, 50)};
    int32_t score;
    lm_detector_score(&layer, (const int16_t[]){47, 58}, &score);
    CHECK(score == 2 * (9 + 64) - 100 &&
          lm_detector_decide(&layer, (const int16_t[]){47, 58}) == 7);
    lm_detector_score(&layer, (const int16_t[]){-21, 30}, &score);
    CHECK(score == 2 * (441 + 900) && lm_detector_decide(&layer, (const int16_t[]){-21, 30}) == 4);
}

static void test_fields_lie_across_bytes(void)
{
    const uint8_t bytes[] = {0xB4, 0xFF, 0x12, 0x80, 0};
    const lm_cursor record = {bytes, 2};
    CHECK(lm_short(&(lm_field){0, 3, -3, 2}, &record) == -3 + 2 * 5);
    CHECK(lm_long(&(lm_field){2, 28, 0, 1}, &record) == 0x8012FFB);
    CHECK(lm_long(&(lm_field){0, 0, 41, 1}, &record) == 41);
}

static void test_the_nearest_prototype_wins(void)
{
    /* Three records of a flag and two codes of two bits: (0, 0); (3, 0), last; (0, 3), last. */
    const lm_prototypes layer = {2,
                                 3,
                                 2,
                                 0,
                                 5,
                                 0,
                                 0,
                                 0,
                                 TABLE(LM_UINT8, uint8_t, 0xE0, 0x64, 0),
                                 {0, 1, 0, 1},
                                 {1, 0, 7, 1},
                                 {1, 2, 0, 10}};
    int32_t score;
    lm_prototypes_score(&layer, (const int16_t[]){28, 1}, &score);
    CHECK(score == (4 + 1) - (784 + 841));
    CHECK(lm_prototypes_decide(&layer, (const int16_t[]){28, 1}) == 0);
    CHECK(lm_prototypes_decide(&layer, (const int16_t[]){2, 16}) == 1);
}

static void test_probabilities_follow_the_odds(void)
{
    const lm_softmax two = {1, 0, 65536, 2 * 65536, 1}, three = {3, 0, 65536, 65536, 0};
    CHECK(lm_probability(&two, (const int32_t[]){1}, 1) == 204); /* odds of 4 */
    CHECK(lm_probability(&two, (const int32_t[]){1}, -1) == 51); /* which is not above the cut */
    CHECK(lm_probability(&two, (const int32_t[]){-1}, 1) == 85);
    CHECK(lm_probability(&three, (const int32_t[]){LM_MIN_32, LM_MAX_32, LM_MAX_32}, 2) == 128);
}

static void test_windows_overlap_and_vote(void)
{
    const lm_window window = {.n_channels = 1,
                              .n_out = 2,
                              .n_used = 1,
                              .length = 4,
                              .hop = 2,
                              .n_open = 2,
                              .n_votes = 3,
                              .n_means = 1,
                              .n_maxima = 1,
                              .n_at = 4,
                              .reach_at = 6,
                              .size = 8,
                              .bottom = ALL(-LM_TOP_LEVEL)};
    int32_t state[6], x[2];
    int16_t level, moments[2];
    lm_window_reset(&window, state);
    for (int32_t sample = 1; sample <= 8; sample++) {
        CHECK(lm_window_levels(&window, &sample, &level, 0) && level == sample);
        const int has_ended = lm_window_push(&window, state, &level, moments, x);
        CHECK(has_ended == (sample > 2 && sample % 2 == 0));
        CHECK(!has_ended || (x[0] == 8 * sample - 12 && x[1] == 8 * sample));
    }
    CHECK(lm_window_answer(&window, state) == LM_PENDING);
    CHECK(lm_window_vote(&window, state, 2) == 2 &&
          lm_window_vote(&window, state, LM_UNKNOWN) == LM_UNKNOWN);
    CHECK(lm_window_vote(&window, state, 0) == 0 &&
          lm_window_vote(&window, state, LM_UNKNOWN) == LM_UNKNOWN);
    CHECK(lm_window_vote(&window, state, 0) == 0 && lm_window_vote(&window, state, 1) == 1);
}

int main(void)
{
    test_a_shift_rounds_down_and_then_saturates();
    test_each_type_of_table_keeps_its_sign();
    test_powers_logarithms_and_ratios();
    test_an_encoding_scales_fills_and_flags();
    test_counts_round_halves_up_and_saturate();
    test_a_curve_is_flat_beyond_its_knots();
    test_a_projection_saturates_and_scores_do_not();
    test_a_row_gets_unit_length();
    test_a_gaussian_halves_at_its_distance();
    test_a_mixture_adds_a_vectors_of_a_class();
    test_an_exponential_halves();
    test_a_detector_names_the_farthest_input();
    test_fields_lie_across_bytes();
    test_the_nearest_prototype_wins();
    test_probabilities_follow_the_odds();
    test_windows_overlap_and_vote();
    return failures > 0;
}
