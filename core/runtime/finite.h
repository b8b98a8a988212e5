/* Outputs that a model declares finite, in metadata.miai.finite_outputs. */
#ifndef MIAI_RUNTIME_FINITE_H
#define MIAI_RUNTIME_FINITE_H

#include "core/formats/network.h"

#include <miai/miai.h>

/* Sets the flag of each output that is declared finite. `declared` has room for all of the network's results. */
miai_status finite_read_declaration(const network *net, bool *declared, miai_error *error);

/* The position of the first NaN or infinity, or SIZE_MAX. */
size_t finite_find_fault(const miai_tensor *tensor);

/* Fails with MIAI_ERROR_NOT_FINITE and a message such as: output "value" is NaN at [3, 0] */
miai_status finite_check(const miai_tensor *output, miai_error *error);

#endif
