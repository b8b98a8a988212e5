/* The environment: a default logger, and threads that sessions may share. A process has at most one at a time. */
#ifndef MIAI_ONNXRUNTIME_ENV_H
#define MIAI_ONNXRUNTIME_ENV_H

#include "functions.h"
#include "log.h"

/* The environment owns the logger's id. */
logger env_logger(const OrtEnv *env);

/* NULL unless the environment was made with global thread pools. */
miai_pool *env_pool(const OrtEnv *env);

#endif
