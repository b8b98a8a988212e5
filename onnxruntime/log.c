#include "log.h"

#include "exec_link.h"

#include <stdarg.h>
#include <stdio.h>

static void pass_on(const logger *log, OrtLoggingLevel level, const char *message, bool is_printed) {
    if ((int)level < log->level) {
        return;
    }
    if (log->function) {
        log->function(log->user, level, "miai", log->id, "miai", message);
    } else if (!is_printed) {
        fprintf(stderr, "miai: %s\n", message);
    }
}

void log_message(const logger *log, OrtLoggingLevel level, const char *format, ...) {
    char message[MIAI_MESSAGE_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    pass_on(log, level, message, level >= ORT_LOGGING_LEVEL_WARNING && exec_link_log(MIAI_LOG_WARNING, message));
}

static void log_from_miai(void *user, miai_log_level level, const char *message) {
    static const OrtLoggingLevel levels[] = {[MIAI_LOG_DEBUG] = ORT_LOGGING_LEVEL_VERBOSE,
                                             [MIAI_LOG_NOTICE] = ORT_LOGGING_LEVEL_INFO,
                                             [MIAI_LOG_WARNING] = ORT_LOGGING_LEVEL_WARNING};
    pass_on(user, levels[level], message, exec_link_log(level, message));
}

void log_attach(logger *log, miai_config *config) {
    miai_config_set_log(config, log_from_miai, log);
}
