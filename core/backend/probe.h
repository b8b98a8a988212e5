/* Listing a plugin's devices through its probe: a separate program that starts the driver in its own process. */
#ifndef MIAI_BACKEND_PROBE_H
#define MIAI_BACKEND_PROBE_H

#include "core/backend/backend.h"

bool backend_has_probe(const backend *loaded);

/* Fills the kinds and names of `devices` without starting a driver in this process. Finding none is no error. */
miai_status backend_probe_devices(backend *loaded, miai_error *error);

#endif
