/* Finding the first node at which the two sides of a check differ. docs/checking.md lists the verdicts. */
#ifndef MIAI_CHECK_LOCALISE_LOCALISE_H
#define MIAI_CHECK_LOCALISE_LOCALISE_H

#include "core/check/localise/request.h"

typedef struct localise_result {
    bool has_fault;
    bool has_evidence; /* some step has a result for which zeros would not pass */
    bool trespassed;   /* the fault is a write out of bounds */
} localise_result;

/* Adds "localisation" to the report. */
miai_status localise(const localise_request *request, json_builder *json, localise_result *result, miai_error *error);

#endif
