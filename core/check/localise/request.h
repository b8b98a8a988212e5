/* What a search is asked to explain. */
#ifndef MIAI_CHECK_LOCALISE_REQUEST_H
#define MIAI_CHECK_LOCALISE_REQUEST_H

#include "core/check/fragment.h"

typedef struct localise_request {
    harness_pair sides;        /* on the two sessions of the model */
    double model_tolerance;    /* which may be wider than that of a step */
    const miai_tensor *inputs; /* in the graph's order; of one slice, if the tested side runs the batch in slices */
    bool mismatch;             /* the check has failed */
    size_t not_finite; /* an output that is declared finite but has NaN or infinity on both sides, or SIZE_MAX */
    bool whole_series; /* measure the groups past the first fault too */
    const char *reproducer_dir; /* or NULL */
    const miai_model *model;    /* a reproducer must not replace its files, or those that the config protects */
} localise_request;

#endif
