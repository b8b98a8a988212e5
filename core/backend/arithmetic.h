/* Whether a backend may serve reproducible mode: it must say that it can, and its device must show it. */
#ifndef MIAI_BACKEND_ARITHMETIC_H
#define MIAI_BACKEND_ARITHMETIC_H

#include "core/backend/backend.h"

/* Both give MIAI_OK in the ordinary mode, and otherwise refuse with MIAI_ERROR_BACKEND and the reason. */
miai_status arithmetic_check_version(const backend *loaded, miai_error *error);

/* Runs a small graph with known results on the open device. */
miai_status arithmetic_check_device(backend *opened, miai_error *error);

#endif
