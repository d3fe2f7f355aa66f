/* Answers for a stream. A push returns the index of a class, LM_UNKNOWN or LM_PENDING; for a
 * detector 0 is normal, and for a regressor it says that lm_value has a new prediction. A model of
 * events gives a class once for each. With a table's model, or one that lm_reset refuses, a push
 * returns LM_WRONG_CALL. */
#ifndef LM_STREAM_H
#define LM_STREAM_H

#include "adapt.h"
#include "check_window.h"

/* Starts a recording, as the first push does. Call it after each gap. Returns LM_OK, or LM_INVALID
 * for a file whose checksum holds but whose windows make no sense. */
static inline int lm_reset(lm_model *m)
{
    m->has_row = m->has_event = 0;
    if (!m->window) return LM_OK;
    if (m->output == LM_LABELS) return LM_INVALID;
    if (!m->is_started && !lm_is_window_sound(m->window)) return LM_INVALID;
    if (LM_HEARS(m)) {
        if (!lm_is_spectrogram_valid(m->spectrogram, m->window)) return LM_INVALID;
        lm_spectrogram_reset(m->spectrogram, m->frame);
    }
    if (LM_FILTERS(m) && !lm_are_filters_valid(m->filters, m->window)) return LM_INVALID;
    if (m->events.threshold && lm_last_step(m->scoring, 0)->kernel != LM_PROTOTYPES)
        return LM_INVALID;
    m->is_started = 1;
    lm_clear(&m->event_state, sizeof m->event_state);
    lm_window_reset(m->window, m->state);
    if (LM_FILTERS(m)) lm_clear(m->filter_state, (size_t)m->filters->size);
    return LM_OK;
}

static inline int lm_start(lm_model *m)
{
    if (m->window && !m->is_started) lm_reset(m);
    return m->is_started;
}

static inline int16_t *lm_levels(const lm_model *m)
{
    return (int16_t *)(void *)(m->sample + m->window->n_channels);
}

/* Returns the class of an event, if the window that has just ended settles one. */
static inline int lm_answer_event(lm_model *m)
{
    lm_enter(m, m->x);
    const lm_step *last = lm_last_step(m->scoring, 0);
    uint32_t lead;
    int answer = lm_events_nearest(&m->events, (const lm_prototypes *)last->layer,
                                   (const int16_t *)last->in, &lead);
    if (lm_latest_anomaly_score(m) > 0) answer = LM_UNKNOWN;
    lm_window_vote(m->window, m->state, answer);
    if (!lm_events_decide(&m->events, &m->event_state, answer, lead)) return LM_PENDING;
    if (!LM_STREAMS_ADAPT || !m->adapting) return answer;
    m->has_event = 1;
    answer = (int)lm_predict_adapted_raw(m, m->x);
    return answer == m->events.background ? LM_PENDING : answer;
}

static inline int lm_answer_window(lm_model *m)
{
    if (m->events.threshold) return lm_answer_event(m);
    const int32_t answer =
        LM_STREAMS_ADAPT ? lm_predict_adapted_raw(m, m->x) : lm_predict_raw(m, m->x);
    return lm_window_vote(m->window, m->state, m->output == LM_VALUE ? 0 : (int)answer);
}

/* Returns a regressor's latest prediction, in units of lm_score_unit, or 0 before any answer. */
static inline int32_t lm_value(lm_model *m)
{
    return m->has_row ? *lm_latest_scores(m->scoring) : 0;
}

LM_HELPER int lm_advance(lm_model *m, const int32_t *sample, int is_fine)
{
    const lm_window *window = m->window;
    if (!lm_start(m)) return LM_WRONG_CALL;
    int16_t *levels = lm_levels(m);
    if (!lm_window_levels(window, sample, levels, is_fine)) {
        if (window->length) lm_reset(m);
        return LM_PENDING;
    }
    if (m->events.threshold && !lm_events_are_awake(&m->events, window, &m->event_state, levels))
        return LM_PENDING;
    if (LM_FILTERS(m)) lm_filters_push(m->filters, window, m->state, m->filter_state, levels, m->x);
    const int has_ended = lm_window_push(window, m->state, levels, levels + window->n_used, m->x);
    return has_ended ? lm_answer_window(m) : LM_PENDING;
}

/* Takes samples of sound, and returns the last answer that their frames gave. */
LM_HELPER int lm_listen(lm_model *m, const int16_t *samples, size_t count)
{
    const lm_spectrogram *layer = m->spectrogram;
    int latest = LM_PENDING;
    for (;;) {
        const size_t taken = lm_spectrogram_fill(layer, m->frame, samples, count);
        if (!lm_spectrogram_is_full(layer, m->frame)) return latest;
        samples += taken;
        count -= taken;
        lm_spectrogram_run(layer, m->frame, m->frame + 1 + layer->size, m->sample);
        const int answer = lm_advance(m, m->sample, 0);
        if (answer != LM_PENDING) latest = answer;
    }
}

static inline int lm_listen_to_count(lm_model *m, int32_t count)
{
    if (!lm_start(m)) return LM_WRONG_CALL;
    const int16_t clipped = (int16_t)lm_requantize(count, 0);
    if (count != LM_MIN_32) return lm_listen(m, &clipped, 1);
    if (m->window->length) lm_reset(m);
    return LM_PENDING;
}

/* Takes a count for each channel, or INT32_MIN for a missing one, which starts the windows afresh.
 */
static inline int lm_push_raw(lm_model *m, const int32_t *sample)
{
    return LM_HEARS(m) ? lm_listen_to_count(m, *sample) : lm_advance(m, sample, 0);
}

/* Takes a value for each channel, or NaN for a missing one. */
static inline int lm_push(lm_model *m, const float *sample)
{
    if (m->window) lm_counts_run(&m->counts, sample, m->sample);
    return LM_HEARS(m) ? lm_listen_to_count(m, *m->sample) : lm_advance(m, m->sample, 1);
}

/* Takes `count` samples of interleaved counts, and returns the last answer that they gave. */
static inline int lm_push_block(lm_model *m, const int16_t *samples, size_t count)
{
    if (!lm_start(m)) return LM_WRONG_CALL;
    if (LM_HEARS(m)) return lm_listen(m, samples, count);
    int latest = LM_PENDING;
    while (count--) {
        for (int c = 0; c < m->window->n_channels; c++) m->sample[c] = *samples++;
        const int answer = lm_push_raw(m, m->sample);
        if (answer != LM_PENDING) latest = answer;
    }
    return latest;
}

/* Ends a whole recording, and is ready for the next. An empty one gives LM_PENDING. */
static inline int lm_finish(lm_model *m)
{
    if (!lm_start(m) || m->window->length) return LM_WRONG_CALL;
    if (LM_HEARS(m)) lm_spectrogram_reset(m->spectrogram, m->frame);
    return lm_window_close(m->window, m->state, lm_levels(m) + m->window->n_used, m->x)
               ? lm_answer_window(m)
               : LM_PENDING;
}

/* Returns the position in a sample of the latest window's most unusual channel, or for sound that
 * of its band. */
static inline int lm_most_unusual_channel(lm_model *m)
{
    const int feature = m->is_started ? lm_latest_most_unusual(m) : LM_WRONG_CALL;
    return feature < 0 ? feature : lm_window_channel(m->window, feature);
}

#endif
