/* Saving a suspect as a model that fails by itself. */
#ifndef MIAI_CHECK_LOCALISE_REPRODUCER_H
#define MIAI_CHECK_LOCALISE_REPRODUCER_H

#include "core/check/localise/request.h"
#include "core/check/localise/shrink.h"

/* Writes the suspect to the request's folder as a model with its inputs, and adds "reproducer" to `parent`. It is tried
 * on `sides` first, unless that is NULL. */
miai_status reproducer_write(const localise_request *request, const suspect *held, const harness_pair *sides,
                             json_builder *json, cJSON *parent, miai_error *error);

#endif
