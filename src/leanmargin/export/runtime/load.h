/* From a file's bytes to a model. No file can make a function of the runtime leave its arrays. */
#ifndef LM_LOAD_H
#define LM_LOAD_H

#include "checks.h"

#define LM_MAGIC 0x4D434D4CUL /* "LMCM", as a little-endian chip reads it */

/* Returns the CRC-32 of zlib and Ethernet. */
static inline uint32_t lm_checksum(const uint8_t *bytes, size_t size)
{
    uint32_t crc = 0xFFFFFFFFUL;
    for (size_t i = 0; i < size; i++) {
        crc ^= LM_READ_8(bytes + i);
        for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xEDB88320UL : crc >> 1;
    }
    return ~crc;
}

/* Checks the file's first three words and its last. */
static inline int lm_open(lm_reader *r, const uint8_t *bytes, size_t size)
{
    if (!bytes || size < 16) return LM_TRUNCATED;
#ifndef __AVR__
    if ((uintptr_t)bytes % 4) return LM_MISALIGNED;
#endif
    if (lm_word(bytes, 0) != LM_MAGIC || lm_word(bytes, 4) == 0) return LM_NOT_A_MODEL;
    if (lm_word(bytes, 4) > LM_VERSION) return LM_TOO_NEW;
    const uint32_t stated = lm_word(bytes, 8);
    if (stated > size) return LM_TRUNCATED;
    if (stated < 16 || stated % 4) return LM_BAD_CHECKSUM;
    r->bytes = bytes;
    r->size = stated - 4;
    r->at = 12;
    return lm_word(bytes, r->size) == lm_checksum(bytes, (size_t)r->size) ? LM_OK : LM_BAD_CHECKSUM;
}

/* Reads the steps from a row of counts to n_out scores, if there are any. 0 allows any number. */
LM_HELPER void lm_read_chain(lm_reader *r, const lm_step **link, int n_inputs, int n_out)
{
    const void *in = 0;
    r->holds = LM_COUNTS;
    r->width = n_inputs;
    for (int32_t left = lm_take(r, 4); left; left--) {
        const int kernel = (int)lm_take(r, 7);
        const void *layer = lm_read(r, kernel, 0);
        if (r->is_invalid) break;
        lm_check_layer(r, kernel, layer);
        lm_step *step = (lm_step *)lm_reserve(r, sizeof(lm_step));
        *link = step;
        link = &step->next;
        step->kernel = kernel;
        step->layer = layer;
        step->in = in;
        r->holds = kernel < LM_LINEAR ? LM_TENSOR : LM_SCORES;
        in = step->out = lm_reserve(r, (uint32_t)r->width * (kernel < LM_LINEAR ? 2 : 4));
        if (kernel == LM_EMBEDDING || (LM_HAS_ALL_KERNELS && kernel == LM_CURVED_PROJECTION))
            step->scratch = (int32_t *)lm_reserve(r, 4 * (uint32_t)r->width);
    }
    lm_require(r, !in || !n_out || (r->holds == LM_SCORES && r->width == n_out));
}

static inline void lm_read_spectrogram(lm_reader *r, lm_model *m)
{
    m->spectrogram = (const lm_spectrogram *)lm_read(r, LM_PART_SPECTROGRAM, 0);
    if (!LM_HAS_SOUND) return;
    lm_require(r, r->width == 1);
    r->width = m->spectrogram->n_out;
    m->frame = (int16_t *)lm_reserve(r, 4 * (uint32_t)m->spectrogram->size + 2);
}

static inline void lm_read_window(lm_reader *r, lm_model *m)
{
    if (LM_HAS_ALL_KERNELS && m->is_stream == LM_SOUND) lm_read_spectrogram(r, m);
    const uint32_t n_channels = (uint32_t)r->width;
    const lm_window *window = m->window = (const lm_window *)lm_read(r, LM_PART_WINDOW, 0);
    if (!LM_HAS_ALL_KERNELS) return;
    /* The schema's limits keep this within 32 bits. */
    const uint32_t sums = (uint32_t)window->size * (unsigned)window->n_open;
    r->width = window->n_out;
    m->state = lm_reserve(r, sums + 2 * (uint32_t)window->n_votes);
    m->sample = (int32_t *)lm_reserve(r, (4 + 3 * 2) * n_channels); /* and its levels */
    lm_read(r, LM_PART_EVENTS, &m->events);
    if (!window->n_filters) return;
    m->filters = (const lm_filters *)lm_read(r, LM_PART_FILTERS, 0);
    if (LM_HAS_FILTERS) m->filter_state = lm_reserve(r, (uint32_t)m->filters->size);
}

static inline void lm_read_model(lm_reader *r, lm_model *m)
{
    lm_read(r, LM_PART_MODEL, m);
    m->x = (int32_t *)lm_reserve(r, 4 * (uint32_t)m->n_inputs);
    r->width = m->n_values;
    lm_read(r, LM_PART_COUNTS, &m->counts);
    lm_read(r, LM_PART_SOFTMAX, &m->softmax);
    if (m->is_stream) lm_read_window(r, m);
    lm_require(r, r->width == m->n_inputs);
    lm_read_chain(r, &m->scoring, m->n_inputs, m->n_scores);
    lm_require(r, m->scoring != 0);
    lm_read_chain(r, &m->confidence, m->n_inputs, m->n_scores);
    lm_read_chain(r, &m->detector, m->n_inputs, 1);
    lm_read_chain(r, &m->adapting, m->n_inputs, 0);
    if (!LM_STREAMS_ADAPT && m->is_stream && m->adapting) lm_refuse(r);
    if (LM_HAS_ALL_KERNELS) m->memory = (uint32_t *)lm_reserve(r, (uint32_t)m->n_memory);
    if (LM_HAS_ALL_KERNELS && m->output == LM_NOVELTY) m->detector = m->scoring;
}

/* Loads a model, and returns LM_OK or why it cannot. After a failure `m` holds no model.
 *
 * The bytes must start at a multiple of four, and may run on past the file's end. They and the
 * arena must stay as they are while the model is in use. Each model needs an arena of its own.
 */
static inline int lm_load(lm_model *m, const void *bytes, size_t size, void *arena,
                          size_t arena_size)
{
    lm_reader r;
    lm_clear(&r, sizeof r);
    lm_clear(m, sizeof *m);
    const size_t skipped = (size_t)(0 - (uintptr_t)arena) % LM_ALIGNMENT;
    if (arena && arena_size >= skipped) {
        r.arena = (uint8_t *)arena + skipped;
        arena_size -= skipped;
        r.room = arena_size >> 15 >> 15 ? LM_MOST_ARENA : (uint32_t)arena_size;
    }
    int status = lm_open(&r, (const uint8_t *)bytes, size);
    if (status != LM_OK) return status;
    lm_read_model(&r, m);
    if (r.used > r.room) status = LM_ARENA_TOO_SMALL;
    if (r.is_invalid) status = r.is_unsupported ? LM_UNSUPPORTED : LM_INVALID;
    if (status != LM_OK) lm_clear(m, sizeof *m);
    if (!r.is_invalid) m->arena_size = r.used + LM_ALIGNMENT - 1;
    return status;
}

/* Returns the bytes of arena that a file needs at any address, or 0 if no arena would do. */
static inline uint32_t lm_arena_size(const void *bytes, size_t size)
{
    lm_model m;
    lm_load(&m, bytes, size, 0, 0);
    return m.arena_size;
}

/* Returns the name of what lm_load has returned. */
static inline const char *lm_status_name(int status)
{
    static const char *const names[] = {"LM_OK",         "LM_NOT_A_MODEL", "LM_TRUNCATED",
                                        "LM_MISALIGNED", "LM_TOO_NEW",     "LM_BAD_CHECKSUM",
                                        "LM_INVALID",    "LM_UNSUPPORTED", "LM_ARENA_TOO_SMALL"};
    return status < LM_OK || status > LM_ARENA_TOO_SMALL ? "" : names[status];
}

#endif
