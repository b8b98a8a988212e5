/* Messages for the program's logger, or for standard error if it has none, as in ONNX Runtime. Under `miai exec`,
 * the command prints them instead. */
#ifndef MIAI_ONNXRUNTIME_LOG_H
#define MIAI_ONNXRUNTIME_LOG_H

#include "abi.h"

#include <miai/miai.h>

typedef struct logger {
    OrtLoggingFunction function;
    void *user;
    char *id;
    int level; /* the lowest OrtLoggingLevel that is passed on */
} logger;

void log_message(const logger *log, OrtLoggingLevel level, const char *format, ...) MIAI_PRINTF(3, 4);

/* Sends miai's own messages to `log`, which must outlive the config's sessions. */
void log_attach(logger *log, miai_config *config);

#endif
