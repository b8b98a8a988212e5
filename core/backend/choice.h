/* Which backends and devices a session opens. */
#ifndef MIAI_BACKEND_CHOICE_H
#define MIAI_BACKEND_CHOICE_H

#include "core/backend/backend.h"

/* Opens the backends that the config lists, or those that `auto` picks. Free `*count` of them, after a failure too. */
miai_status backends_open(const miai_config *config, miai_pool *pool, backend *opened[LIMIT_BACKENDS], size_t *count,
                          miai_error *error);

#endif
