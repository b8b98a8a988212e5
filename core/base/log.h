/* The user's callbacks for messages and progress. A zeroed logger discards both. */
#ifndef MIAI_BASE_LOG_H
#define MIAI_BASE_LOG_H

#include <miai/miai.h>
#include <stdarg.h>

typedef struct logger {
    miai_log_fn log;
    void *log_user;
    miai_progress_fn progress;
    void *progress_user;
} logger;

void log_message(const logger *sink, miai_log_level level, const char *format, ...) MIAI_PRINTF(3, 4);
void log_message_v(const logger *sink, miai_log_level level, const char *format, va_list values) MIAI_PRINTF(3, 0);

/* Appends the message of `cause`, with its line breaks. */
void log_with_cause(const logger *sink, miai_log_level level, const miai_error *cause, const char *format, ...)
    MIAI_PRINTF(4, 5);

void log_progress(const logger *sink, const char *task, double fraction_done);

#endif
