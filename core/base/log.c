#include "core/base/log.h"

#include "core/base/error.h"
#include "core/base/os/host.h"

MIAI_PRINTF(4, 0)
static void deliver(const logger *sink, miai_log_level level, const miai_error *cause, const char *format,
                    va_list values) {
    if (sink && sink->log) {
        miai_error text;
        error_set_v(&text, MIAI_OK, format, values);
        if (cause) {
            error_append_message(&text, cause);
        }
        bool was_entered = system_pause_float_modes();
        sink->log(sink->log_user, level, text.message);
        system_resume_float_modes(was_entered);
    }
}

void log_message_v(const logger *sink, miai_log_level level, const char *format, va_list values) {
    deliver(sink, level, NULL, format, values);
}

void log_message(const logger *sink, miai_log_level level, const char *format, ...) {
    va_list values;
    va_start(values, format);
    log_message_v(sink, level, format, values);
    va_end(values);
}

void log_with_cause(const logger *sink, miai_log_level level, const miai_error *cause, const char *format, ...) {
    va_list values;
    va_start(values, format);
    deliver(sink, level, cause, format, values);
    va_end(values);
}

void log_progress(const logger *sink, const char *task, double fraction_done) {
    if (sink && sink->progress) {
        bool was_entered = system_pause_float_modes();
        sink->progress(sink->progress_user, task, fraction_done);
        system_resume_float_modes(was_entered);
    }
}
