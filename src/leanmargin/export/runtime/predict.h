/* Answers for one row. A _raw function takes counts, and its twin takes floats in the table's
 * units, which it rounds to counts. Each returns LM_WRONG_CALL if the model has no such answer. */
#ifndef LM_PREDICT_H
#define LM_PREDICT_H

#include "model.h"

/* Runs a step that writes scores, and returns them. Prototypes can answer without theirs, so those
 * are left to lm_latest_scores. */
LM_HELPER const int32_t *lm_run_scoring(const lm_step *step)
{
    const int kernel = step->kernel;
    const void *layer = step->layer;
    const int16_t *in = (const int16_t *)step->in;
    int32_t *out = (int32_t *)step->out;
    if (!LM_HAS_ALL_KERNELS) return out;
    if (kernel == LM_LINEAR) lm_linear_score((const lm_linear *)layer, in, out);
    if (kernel == LM_MIXTURE) lm_mixture_score((const lm_mixture *)layer, in, out);
    if (kernel == LM_KERNEL_SUM) lm_kernel_sum_score((const lm_kernel_sum *)layer, in, out);
    if (kernel == LM_DETECTOR) lm_detector_score((const lm_detector *)layer, in, out);
    if (kernel == LM_CENTRES) lm_centres_score((const lm_centres *)layer, in, out);
    if (kernel == LM_EXPONENTIAL)
        lm_exponential_score((const lm_exponential *)layer, (const int32_t *)step->in, out);
    return out;
}

/* Runs any step on the output of the step before it, or on the counts. */
static inline void lm_run_step(const lm_step *step, const int32_t *counts)
{
    const int kernel = step->kernel;
    const void *layer = step->layer, *in = step->in ? step->in : counts;
    int16_t *out = (int16_t *)step->out;
    if (kernel == LM_EMBEDDING) lm_embed((const lm_embedding *)layer, 0, 0, in, out, step->scratch);
    if (!LM_HAS_ALL_KERNELS) return;
    if (kernel == LM_ENCODING) lm_encode((const lm_encoding *)layer, 1, in, out);
    if (kernel == LM_CURVES) lm_curves_run((const lm_curves *)layer, (const int16_t *)in, out);
    if (kernel == LM_PROJECTION) lm_linear_run((const lm_linear *)layer, (const int16_t *)in, out);
    if (kernel == LM_CURVED_PROJECTION) {
        lm_curved_projection_run((const lm_curved_projection *)layer, (const int16_t *)in, out,
                                 step->scratch);
    }
    if (kernel == LM_UNIT_LENGTH)
        lm_unit_length_run((const lm_unit_length *)layer, (const int16_t *)in, out);
    if (kernel >= LM_LINEAR) lm_run_scoring(step);
}

/* Returns a chain's last step. With counts, it runs the steps before that on the way. */
LM_HELPER const lm_step *lm_last_step(const lm_step *step, const int32_t *counts)
{
    for (; step && step->next; step = step->next) {
        if (counts) lm_run_step(step, counts);
    }
    return step;
}

/* Keeps a row, in case its confidence is wanted. Few-bit models find that from their tensors. */
static inline void lm_keep(lm_model *m, const int32_t *counts)
{
    volatile int32_t *kept = m->x; /* a plain loop would link memcpy */
    for (int j = LM_HAS_ALL_KERNELS ? m->n_inputs : 0; j--;) kept[j] = counts[j];
}

/* Makes a row the latest, so that only each chain's last step is left to run. */
static inline void lm_enter(lm_model *m, const int32_t *counts)
{
    lm_last_step(m->scoring, counts);
    if (LM_HAS_ALL_KERNELS && m->detector != m->scoring) lm_last_step(m->detector, counts);
    m->has_row = m->scoring && counts;
    if (m->has_row) lm_keep(m, counts);
}

static inline const int32_t *lm_latest_scores(const lm_step *chain)
{
    const lm_step *last = lm_last_step(chain, 0);
    if (last->kernel == LM_PROTOTYPES) {
        lm_prototypes_score((const lm_prototypes *)last->layer, (const int16_t *)last->in,
                            (int32_t *)last->out);
    }
    return lm_run_scoring(last);
}

/* Returns the nearest counts. A stream's model has no row of floats. */
static inline const int32_t *lm_counts_of(lm_model *m, const float *x)
{
    if (m->window) return 0;
    lm_counts_run(&m->counts, x, m->x);
    return m->x;
}

/* Returns the answer of the trained layers, whatever examples say. */
static inline int32_t lm_predict_trained(lm_model *m, const int32_t *counts)
{
    m->has_row = m->scoring && counts && m->output != LM_LABELS;
    if (!m->has_row) return LM_WRONG_CALL;
    lm_keep(m, counts);
    if (LM_HAS_ALL_KERNELS && m->detector) {
        if (*lm_run_scoring(lm_last_step(m->detector, counts)) > 0) return LM_UNKNOWN;
        if (m->output == LM_NOVELTY) return 0;
    }
    const lm_step *last = lm_last_step(m->scoring, counts);
    if (last->kernel == LM_PROTOTYPES) {
        return lm_prototypes_decide((const lm_prototypes *)last->layer, (const int16_t *)last->in);
    }
    if (!LM_HAS_ALL_KERNELS) return LM_WRONG_CALL;
    const int32_t *scores = lm_run_scoring(last);
    return m->output == LM_VALUE ? scores[0] : lm_argmax(scores, m->n_scores, m->cut);
}

/* Returns the index of the class or LM_UNKNOWN; for a detector, 0 or LM_UNKNOWN; for a regressor,
 * its first prediction, in units of lm_score_unit. A classifier that was adapted before its export
 * answers only through lm_predict_adapted_raw, so that other firmware need not link that. */
static inline int32_t lm_predict_raw(lm_model *m, const int32_t *counts)
{
    return lm_predict_trained(m, LM_HAS_ALL_KERNELS && m->is_taught ? 0 : counts);
}

/* Writes lm_n_scores scores, or a regressor's predictions, and returns LM_OK. As in scikit-learn,
 * an anomaly's score is below zero. */
static inline int lm_scores_raw(lm_model *m, const int32_t *counts, int32_t *scores)
{
    lm_enter(m, counts);
    if (!m->has_row) return LM_WRONG_CALL;
    const int32_t *own = lm_latest_scores(m->scoring);
    for (int p = 0; p < m->n_scores; p++)
        scores[p] = m->output == LM_NOVELTY ? LM_SUBTRACT(0, own[p]) : own[p];
    return LM_OK;
}

/* Sets each of a multilabel model's lm_n_scores labels to 0 or 1, and returns LM_OK. */
static inline int lm_predict_labels_raw(lm_model *m, const int32_t *counts, uint8_t *labels)
{
    lm_enter(m, counts);
    if (!m->has_row || m->output != LM_LABELS) return LM_WRONG_CALL;
    const int32_t *scores = lm_latest_scores(m->scoring);
    for (int p = 0; p < m->n_scores; p++) labels[p] = scores[p] > 0;
    return LM_OK;
}

/* Returns the probability of the latest answer's class, from 0 to 255, or 0 before any answer.
 * For LM_UNKNOWN it is that of the class that would have won. */
static inline int lm_latest_confidence(lm_model *m)
{
    if (!m->scoring || m->softmax.n_scores != m->n_scores) return LM_WRONG_CALL;
    if (!m->has_row) return 0;
    const lm_step *chain = m->confidence ? m->confidence : m->scoring;
    /* An unknown row has not been scored. */
    if (LM_HAS_ALL_KERNELS && (m->confidence || m->detector)) lm_last_step(chain, m->x);
    const int32_t *scores = lm_latest_scores(chain);
    const int is_voted = m->is_started && !m->adapting;
    const int voted = is_voted ? lm_window_answer(m->window, m->state) : LM_UNKNOWN;
    return lm_probability(&m->softmax, scores, voted);
}

/* Returns the latest row's or window's distance less its limit, in units of lm_anomaly_unit. It is
 * above zero for an unknown one, and 0 before any answer or if the model has no detector. */
static inline int32_t lm_latest_anomaly_score(lm_model *m)
{
    return m->detector && m->has_row ? *lm_latest_scores(m->detector) : 0;
}

/* Returns the position of the latest row's most unusual value, or of a window's feature. */
static inline int lm_latest_most_unusual(lm_model *m)
{
    const lm_step *last = lm_last_step(m->detector, 0);
    if (!m->has_row || !last || last->kernel != LM_DETECTOR) return LM_WRONG_CALL;
    const int input =
        lm_detector_decide((const lm_detector *)last->layer, (const int16_t *)last->in);
    return input >= 0 && input < m->n_inputs ? input : LM_WRONG_CALL;
}

static inline int lm_confidence_raw(lm_model *m, const int32_t *counts)
{
    lm_enter(m, counts);
    return lm_latest_confidence(m);
}

static inline int32_t lm_anomaly_score_raw(lm_model *m, const int32_t *counts)
{
    lm_enter(m, counts);
    return lm_latest_anomaly_score(m);
}

static inline int lm_is_unknown_raw(lm_model *m, const int32_t *counts)
{
    return lm_anomaly_score_raw(m, counts) > 0;
}

static inline int lm_most_unusual_raw(lm_model *m, const int32_t *counts)
{
    lm_enter(m, counts);
    return lm_latest_most_unusual(m);
}

static inline int32_t lm_predict(lm_model *m, const float *x)
{
    return lm_predict_raw(m, lm_counts_of(m, x));
}

static inline int lm_scores(lm_model *m, const float *x, int32_t *scores)
{
    return lm_scores_raw(m, lm_counts_of(m, x), scores);
}

static inline int lm_predict_labels(lm_model *m, const float *x, uint8_t *labels)
{
    return lm_predict_labels_raw(m, lm_counts_of(m, x), labels);
}

static inline int lm_is_unknown(lm_model *m, const float *x)
{
    return lm_is_unknown_raw(m, lm_counts_of(m, x));
}

static inline int lm_most_unusual(lm_model *m, const float *x)
{
    return lm_most_unusual_raw(m, lm_counts_of(m, x));
}

static inline int lm_row_confidence(lm_model *m, const float *x)
{
    return lm_confidence_raw(m, lm_counts_of(m, x));
}

static inline int32_t lm_row_anomaly_score(lm_model *m, const float *x)
{
    return lm_anomaly_score_raw(m, lm_counts_of(m, x));
}

/* As in an inline header, these take a row, as in lm_confidence(&m, x), or else speak of the latest
 * answer, as in lm_confidence(&m). */
#define LM_THIRD(first, second, third, ...) third
#define lm_confidence(...)                                                                         \
    LM_THIRD(__VA_ARGS__, lm_row_confidence, lm_latest_confidence, 0)(__VA_ARGS__)
#define lm_anomaly_score(...)                                                                      \
    LM_THIRD(__VA_ARGS__, lm_row_anomaly_score, lm_latest_adapted_score, 0)(__VA_ARGS__)

#endif
