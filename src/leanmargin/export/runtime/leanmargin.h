/* The leanmargin runtime: it runs any model that `leanmargin export -o model.bin` has written.
 *
 *     static uint8_t arena[1024];
 *     static lm_model m;
 *     if (lm_load(&m, bytes, size, arena, sizeof arena) != LM_OK) ...
 *     answer = lm_predict_raw(&m, counts);   for a table's row
 *     answer = lm_push_raw(&m, sample);      for a stream
 *
 * It is C99 and C++, and needs only to be included. It computes in integers, allocates nothing and
 * has no global state. The bytes stay where they are: on AVR and ESP8266, in LM_FLASH. The
 * functions to call are in the sections load.h, predict.h, adapt.h, stream.h and describe.h,
 * near the end.
 *
 * Define LM_FEW_BITS_ONLY first, for a smaller runtime that takes only few-bit classifiers of
 * tables.
 */
#ifndef LM_LEANMARGIN_H
#define LM_LEANMARGIN_H

/* These descriptors are not constant, so forcing the kernels inline would only copy them. */
#ifndef LM_INLINE
#define LM_INLINE static inline
#define LM_SHARED LM_HELPER
#endif

#include "load.h"
#include "predict.h"
#include "adapt.h"
#include "stream.h"
#include "describe.h"

#endif
