/* Localising in a model that runs in stages: each stage is searched like a model of its own. */
#ifndef MIAI_CHECK_LOCALISE_STAGES_H
#define MIAI_CHECK_LOCALISE_STAGES_H

#include "core/check/localise/localise.h"

/* As localise. The groups of the stages that were searched follow each other. */
miai_status localise_in_stages(const localise_request *request, json_builder *json, localise_result *result,
                               miai_error *error);

#endif
