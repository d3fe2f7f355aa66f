/* Learning from examples. The memory lies in the arena. Each function returns LM_WRONG_CALL if the
 * model was not trained to learn. */
#ifndef LM_ADAPT_H
#define LM_ADAPT_H

#include "predict.h"

/* Returns the adapter's step, if there is one whose fields keep it within its arrays. That is
 * checked here, so that firmware which never adapts does not pay for it. */
LM_HELPER const lm_step *lm_adapter_step(const lm_model *m)
{
    const lm_step *step = lm_last_step(m->adapting, 0);
    if (!step || step->kernel != LM_ADAPTER) return 0;
    const lm_adapter *layer = (const lm_adapter *)step->layer;
    const int32_t size = layer->size, n = layer->n_out;
    int holds = !m->n_memory || m->n_memory >= 4 + size;
    holds &= !layer->is_taught || layer->start.constant >= size;
    const int32_t n_weights = m->output == LM_NOVELTY ? layer->n_in : n * (n + 1) / 2;
    holds &= layer->weight.type < LM_INT8 || layer->weight.constant >= n_weights;
    if (m->output == LM_NOVELTY) {
        holds &= m->n_memory && size >= 4 * ((int32_t)LM_MEAN_AT - 1 + layer->n_in);
    } else {
        holds &= m->output == LM_CLASS && layer->n_slots >= layer->n_classes;
        holds &= layer->n_classes == (m->n_scores == 1 ? 2 : m->n_scores);
        holds &= layer->step > LM_KEPT_EXAMPLES * n && layer->shift < 31;
        holds &= size >= (int32_t)layer->n_slots * layer->step;
        holds &= layer->mean.constant >= layer->n_classes * n;
    }
    return holds ? step : 0;
}

/* Returns the bytes of the memory, or 0 if the model cannot learn. */
static inline size_t lm_memory_size(const lm_model *m)
{
    return (size_t)m->n_memory;
}

/* Returns the memory, to be copied to an EEPROM and back. lm_load leaves it blank. */
static inline void *lm_memory(const lm_model *m)
{
    return m->n_memory ? m->memory : 0;
}

/* Returns how many labels lm_learn takes: the classes, and then the room for new ones. */
static inline int lm_n_labels(const lm_model *m)
{
    const lm_step *step = lm_adapter_step(m);
    if (!step || !m->n_memory) return 0;
    return m->output == LM_NOVELTY ? 1 : ((const lm_adapter *)step->layer)->n_slots;
}

/* Forgets what was learned since the export, and returns LM_OK. */
static inline int lm_forget(lm_model *m)
{
    if (!lm_n_labels(m)) return LM_WRONG_CALL;
    lm_memory_clear((const lm_adapter *)lm_adapter_step(m)->layer, m->memory);
    return LM_OK;
}

/* Runs the adapter's chain, and returns its last step. */
static inline const lm_step *lm_embed_example(lm_model *m, const int32_t *counts)
{
    const lm_step *step = counts ? lm_adapter_step(m) : 0;
    if (!step) return 0;
    lm_last_step(m->adapting, counts);
    if (m->output == LM_CLASS) {
        lm_adapter_run((const lm_adapter *)step->layer, (const int16_t *)step->in,
                       (uint8_t *)step->out);
    }
    return step;
}

/* Learns a row. Returns LM_OK, or LM_BAD_LABEL from lm_n_labels on. */
static inline int lm_learn_raw(lm_model *m, const int32_t *counts, int label)
{
    const lm_step *step = lm_embed_example(m, counts);
    if (!step || !m->n_memory) return LM_WRONG_CALL;
    const lm_adapter *layer = (const lm_adapter *)step->layer;
    if (m->output == LM_NOVELTY)
        return lm_baseline_learn(layer, m->memory, (const int16_t *)step->in, label);
    return lm_adapter_learn(layer, m->memory, (const uint8_t *)step->out, label);
}

/* The same as lm_predict_raw, after the examples in the memory and in the file. */
static inline int32_t lm_predict_adapted_raw(lm_model *m, const int32_t *counts)
{
    const int32_t first = lm_predict_trained(m, counts);
    if (!m->adapting || !m->has_row) return first;
    const lm_step *step = lm_embed_example(m, counts);
    if (!step) return LM_WRONG_CALL;
    const lm_adapter *layer = (const lm_adapter *)step->layer;
    const uint32_t *memory = (const uint32_t *)lm_memory(m);
    if (m->output == LM_CLASS)
        return lm_adapter_decide(layer, memory, (const uint8_t *)step->out, (int)first);
    if (!lm_baseline_is_ready(layer, memory)) return first;
    return lm_baseline_score(layer, memory, (const int16_t *)step->in) > 0 ? LM_UNKNOWN : 0;
}

/* The same as lm_anomaly_score_raw, after the examples in a detector's memory. */
static inline int32_t lm_anomaly_score_adapted_raw(lm_model *m, const int32_t *counts)
{
    const lm_step *step = m->output == LM_NOVELTY ? lm_embed_example(m, counts) : 0;
    if (!step || !lm_baseline_is_ready((const lm_adapter *)step->layer, m->memory))
        return lm_anomaly_score_raw(m, counts);
    return lm_baseline_score((const lm_adapter *)step->layer, m->memory, (const int16_t *)step->in);
}

static inline int32_t lm_predict_adapted(lm_model *m, const float *x)
{
    return lm_predict_adapted_raw(m, lm_counts_of(m, x));
}

static inline int32_t lm_anomaly_score_adapted(lm_model *m, const float *x)
{
    return lm_anomaly_score_adapted_raw(m, lm_counts_of(m, x));
}

static inline int lm_learn_row(lm_model *m, const float *x, int label)
{
    return lm_learn_raw(m, lm_counts_of(m, x), label);
}

/* Learns a stream's latest window or event, or returns LM_PENDING before the first. */
static inline int lm_learn_latest(lm_model *m, int label)
{
    if (!m->window) return LM_WRONG_CALL;
    if (!m->events.threshold) return m->has_row ? lm_learn_raw(m, m->x, label) : LM_PENDING;
    if (!lm_n_labels(m) || m->output != LM_CLASS) return LM_WRONG_CALL;
    if (!m->has_event) return LM_PENDING;
    const lm_step *step = lm_adapter_step(m);
    return lm_adapter_learn((const lm_adapter *)step->layer, m->memory, (const uint8_t *)step->out,
                            label);
}

static inline int32_t lm_latest_adapted_score(lm_model *m)
{
    const int is_adapted = LM_STREAMS_ADAPT && m->window && m->has_row && m->output == LM_NOVELTY;
    return is_adapted ? lm_anomaly_score_adapted_raw(m, m->x) : lm_latest_anomaly_score(m);
}

/* As in an inline header: lm_learn(&m, x, label) for a row, and lm_learn(&m, label) for a stream.
 */
#define LM_FOURTH(first, second, third, fourth, ...) fourth
#define lm_learn(...) LM_FOURTH(__VA_ARGS__, lm_learn_row, lm_learn_latest, 0, 0)(__VA_ARGS__)

#endif
