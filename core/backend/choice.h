/* Which backends and devices a session opens. */
#ifndef MIAI_BACKEND_CHOICE_H
#define MIAI_BACKEND_CHOICE_H

#include "core/backend/backend.h"

/* backend_open, which in reproducible mode refuses a backend or a device that cannot serve it. */
miai_status backend_open_checked(backend *loaded, const miai_device_info *device, miai_pool *pool, miai_error *error);

/* Opens the backends that the config lists, or those that `auto` picks. Free `*count` of them, after a failure too. */
miai_status backends_open(const miai_config *config, miai_pool *pool, backend *opened[LIMIT_BACKENDS], size_t *count,
                          miai_error *error);

#endif
