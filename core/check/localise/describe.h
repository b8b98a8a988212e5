/* What a search found, as JSON. */
#ifndef MIAI_CHECK_LOCALISE_DESCRIBE_H
#define MIAI_CHECK_LOCALISE_DESCRIBE_H

#include "core/check/localise/groups.h"

void describe_groups(json_builder *json, cJSON *object, const grouping *parts);
void describe_nodes(json_builder *json, cJSON *object, node_list members);
void describe_fault(json_builder *json, cJSON *object, node_list members, const probe *test);

#endif
