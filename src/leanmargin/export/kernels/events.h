/* One answer for each event: a trigger before the windows, and a rule after their scores.
 *
 * A window's lead is how much nearer its class is than the background. While one class keeps
 * winning, its leads add up, and it is answered when they reach the threshold.
 */
#ifndef LM_EVENTS_H
#define LM_EVENTS_H

#include "prototypes.h"
#include "window.h"

typedef struct {
    int32_t background; /* the class that is never answered */
    int32_t trigger;    /* a greater step of the sum of the levels is movement */
    int32_t most_lead;  /* that one window adds */
    int32_t threshold;  /* zero in a model that answers for every window */
    int32_t quiet;      /* windows to ignore after an answer: one or more */
} lm_events;

/* It starts as zeros. */
typedef struct {
    uint16_t anchor; /* the sum of the levels at the latest movement, modulo 65,536 */
    uint16_t still;  /* the samples since then */
    uint32_t evidence;
    int16_t candidate;
    uint16_t quiet;
} lm_event_state;

/* Returns whether the windows are to take this sample. After a window's length without movement
 * they take none, and so hold rest when the next movement comes. */
LM_INLINE int lm_events_are_awake(const lm_events *layer, const lm_window *window,
                                  lm_event_state *state, const int16_t *level)
{
    const unsigned trigger = (unsigned)layer->trigger;
    unsigned sum = 0;
    for (int c = 0; c < window->n_used; c++) sum += (unsigned)level[c];
    if ((uint16_t)(sum - state->anchor + trigger) > 2 * trigger) {
        state->anchor = (uint16_t)sum;
        state->still = 0;
    }
    if (state->still == (unsigned)window->length) return 0;
    state->still++;
    return 1;
}

/* Returns the class whose vectors lie nearest, and writes its lead. It keeps no scores. */
LM_INLINE int lm_events_nearest(const lm_events *layer, const lm_prototypes *prototypes,
                                const int16_t *in, uint32_t *lead)
{
    lm_cursor record = lm_first_vector(prototypes);
    int32_t least = LM_FAR, own = LM_FAR, background = 0;
    int winner = 0;
    for (int c = 0; c < prototypes->n_classes;) {
        own = lm_join(prototypes, &record, in, own);
        if (lm_short(&prototypes->last, &record)) {
            if (c == layer->background) background = own;
            if (own < least) {
                least = own;
                winner = c;
            }
            own = LM_FAR;
            c++;
        }
        lm_skip(&record, (uint32_t)prototypes->stride, prototypes->is_long);
    }
    *lead = (uint32_t)background - (uint32_t)least;
    return winner;
}

/* Returns whether to answer the class that has won this window. It may be LM_UNKNOWN. */
LM_INLINE int lm_events_decide(const lm_events *layer, lm_event_state *state, int winner,
                               uint32_t lead)
{
    uint32_t evidence = 0;
    int is_answered = 0;
    if (state->quiet) {
        state->quiet--;
    } else if (winner >= 0 && winner != layer->background) {
        evidence = lead < (uint32_t)layer->most_lead ? lead : (uint32_t)layer->most_lead;
        if (winner == state->candidate) evidence += state->evidence;
        is_answered = evidence >= (uint32_t)layer->threshold;
        if (is_answered) state->quiet = (uint16_t)layer->quiet;
    }
    state->candidate = (int16_t)winner;
    state->evidence = evidence;
    return is_answered;
}

#endif
