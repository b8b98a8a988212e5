/* Finding where a backend ends or stalls the process. The caller watches from another process. */
#ifndef MIAI_CHECK_LOCALISE_CRASH_H
#define MIAI_CHECK_LOCALISE_CRASH_H

#include "core/check/localise/request.h"

/* Adds "localisation" to the report. `fatal_piece` is as in miai_check_options. */
miai_status localise_crash(const localise_request *request, size_t fatal_piece, json_builder *json, miai_error *error);

#endif
