/* Recording failures. Every function here accepts a NULL error. */
#ifndef MIAI_BASE_ERROR_H
#define MIAI_BASE_ERROR_H

#include <miai/types.h>
#include <stdarg.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/*
 * Returns `status`. Messages quote users' text, so control characters in the values become '?', newlines too. Only a
 * value that starts a line, as in "It said:\n%s", is a block of text that keeps its lines.
 */
miai_status error_set(miai_error *error, miai_status status, const char *format, ...) MIAI_PRINTF(3, 4);
miai_status error_set_v(miai_error *error, miai_status status, const char *format, va_list values) MIAI_PRINTF(3, 0);
miai_status error_no_memory(miai_error *error);

/* Puts "PLACE: " in front of a recorded message. */
void error_prefix(miai_error *error, const char *format, ...) MIAI_PRINTF(2, 3);
void error_append(miai_error *error, const char *format, ...) MIAI_PRINTF(2, 3);
void error_append_message(miai_error *error, const miai_error *cause); /* with its lines */

/* Copies a failure and returns its status. */
miai_status error_copy(miai_error *error, const miai_error *cause);

/* Reports a NULL handle. If a failure is already recorded, it probably explains the NULL, and is kept. */
miai_status error_null_argument(miai_error *error, const char *what);

/* Reports a NULL string or array of the caller's. No earlier failure explains that, so this one replaces it. */
miai_status error_null_data(miai_error *error, const char *what);

#endif
