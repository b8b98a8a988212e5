/* Merging one shape's result into the user's store. */
#ifndef MIAI_TUNE_SAVE_H
#define MIAI_TUNE_SAVE_H

#include "core/tune/search.h"

/* `saved` stays false if the store has an entry that this one may not replace. */
miai_status tuning_save(const tunable *shape, const search_result *result, bool *saved, miai_error *error);

/* The fields that the store and the report have in common. */
void tuning_describe(json_builder *json, cJSON *object, const tunable *shape, const search_result *result);

#endif
