/* Finding where two sides part. docs/checking.md describes the search and its verdicts. */
#ifndef MIAI_CHECK_LOCALISE_H
#define MIAI_CHECK_LOCALISE_H

#include "core/check/fragment.h"

typedef struct localise_request {
    rig_pair rigs;
    const miai_context *expected; /* has run the whole model: it gives the graph and the inputs */
    bool mismatch;                /* the check has failed */
    size_t not_finite;            /* the position of an output that should be finite and is not, or SIZE_MAX */
    bool whole_series;            /* measure the groups past the first fault too */
    const char *reproducer_dir;   /* or NULL */
    const miai_model *model;      /* with `config`, it tells the files that a reproducer must not replace */
    const miai_config *config;
} localise_request;

/* Adds "localisation" to the report. `trespassed` is set if the fault is a write out of bounds. */
miai_status localise(const localise_request *request, json_builder *json, bool *trespassed, miai_error *error);

#endif
