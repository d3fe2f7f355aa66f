/* A loaded model. Its descriptors and tensors lie in the caller's arena, and its tables in the
 * file. */
#ifndef LM_MODEL_H
#define LM_MODEL_H

#include "../kernels/adapter.h"
#include "../kernels/base.h"
#include "../kernels/baseline.h"
#include "../kernels/centres.h"
#include "../kernels/counts.h"
#include "../kernels/curved_projection.h"
#include "../kernels/curves.h"
#include "../kernels/detector.h"
#include "../kernels/embedding.h"
#include "../kernels/encoding.h"
#include "../kernels/events.h"
#include "../kernels/exponential.h"
#include "../kernels/filters.h"
#include "../kernels/kernel_sum.h"
#include "../kernels/linear.h"
#include "../kernels/mixture.h"
#include "../kernels/prototypes.h"
#include "../kernels/softmax.h"
#include "../kernels/spectrogram.h"
#include "../kernels/unit_length.h"
#include "../kernels/window.h"

#define LM_VERSION 1 /* the latest format of file that this runtime reads */

#ifdef LM_FEW_BITS_ONLY
#define LM_HAS_ALL_KERNELS 0
#else
#define LM_HAS_ALL_KERNELS 1
#endif

/* An AVR is too slow for sound, and has no flash to spare for that kernel or for filters. */
#if LM_HAS_ALL_KERNELS && !defined __AVR__
#define LM_HAS_SOUND 1
#else
#define LM_HAS_SOUND 0
#endif
#define LM_HAS_FILTERS LM_HAS_SOUND
#define LM_FILTERS(m) (LM_HAS_FILTERS && (m)->filters)
#define LM_HEARS(m) (LM_HAS_SOUND && (m)->spectrogram)

/* Every push would link the adapter, and the runtime for streams nearly fills an ATmega328P. */
#if !defined __AVR__ || defined LM_ADAPTING_STREAMS
#define LM_STREAMS_ADAPT 1
#else
#define LM_STREAMS_ADAPT 0
#endif

/* What lm_load returns. */
enum {
    LM_OK,
    LM_NOT_A_MODEL,    /* the bytes do not start as a model does */
    LM_TRUNCATED,      /* there are fewer than the file says */
    LM_MISALIGNED,     /* their address is not a multiple of four */
    LM_TOO_NEW,        /* a later format */
    LM_BAD_CHECKSUM,   /* they were damaged */
    LM_INVALID,        /* the checksum holds, but they describe no model */
    LM_UNSUPPORTED,    /* the model needs a kernel that this build lacks */
    LM_ARENA_TOO_SMALL /* lm_arena_size tells how much it takes */
};

#define LM_WRONG_CALL (-3) /* no model is loaded, or this one has no such answer */
#define LM_OTHER (-1)      /* a category that the model does not know */

#define LM_SOUND 2 /* a stream with a spectrogram before its window */

/* What a model answers. */
enum { LM_CLASS, LM_LABELS, LM_VALUE, LM_NOVELTY };

/* The kernels' numbers in a file. Those from LM_LINEAR on write scores. */
enum {
    LM_ENCODING = 1,
    LM_CURVES,
    LM_PROJECTION,
    LM_UNIT_LENGTH,
    LM_EMBEDDING,
    LM_CURVED_PROJECTION,
    LM_LINEAR = 64,
    LM_MIXTURE,
    LM_KERNEL_SUM,
    LM_PROTOTYPES,
    LM_EXPONENTIAL,
    LM_DETECTOR,
    LM_CENTRES,
    LM_ADAPTER /* which writes an embedding in their place */
};

/* A table that is stored has no use for a constant, so once loaded it keeps its length there. */
#define LM_LENGTH(table) ((size_t)(table).constant)

/* One layer in a chain, from a row of counts to scores. */
typedef struct lm_step {
    int kernel;
    const void *layer; /* its descriptor */
    const void *in;    /* the output of the step before it, if there is one */
    void *out;
    int32_t *scratch;
    const struct lm_step *next;
} lm_step;

/* Read it through the functions of describe.h. Floats are held as their bits. */
typedef struct {
    int output;
    int n_values; /* in a row or a sample */
    int n_inputs; /* of the chains: a row's values, or a window's features */
    int n_scores;
    int n_labels;
    int n_categories;
    int is_stream;  /* 0, 1 or LM_SOUND */
    int n_memory;   /* bytes */
    int is_taught;  /* the file holds a classifier's examples */
    int is_started; /* a stream has been checked and reset */
    int has_row;    /* x holds a row, and the steps that have run hold its tensors */
    const lm_step *scoring;
    const lm_step *confidence; /* the same in 16 bits, if probabilities need that */
    const lm_step *detector;
    const lm_spectrogram *spectrogram;
    const lm_step *adapting;
    uint32_t *memory;
    const lm_window *window;
    const lm_filters *filters;
    void *filter_state;
    int32_t *x;      /* a row's counts, or the latest window's features */
    int32_t *sample; /* a sample's counts, and then room for its levels and the moments */
    int16_t *frame;  /* the spectrogram's state, and then its scratch */
    void *state;     /* the windows' sums and the votes */
    uint32_t arena_size;
    int32_t cut;
    int32_t anomaly_unit;
    int32_t microseconds;
    int32_t rate;
    int32_t test_hash;
    lm_table score_unit;
    lm_table input_scale;
    lm_table category_input;
    lm_table category_code;
    lm_table text; /* the labels, the inputs' names and the categories, each ending in a zero */
    lm_counts counts;
    lm_softmax softmax; /* of no scores if the model has no probabilities */
    lm_events events;
    lm_event_state event_state;
    int has_event; /* the adapter's step holds the latest one's embedding */
} lm_model;

#endif
