/* Pieces that several reports share. */
#ifndef MIAI_REPORT_COMMON_H
#define MIAI_REPORT_COMMON_H

#include "core/base/json.h"
#include "core/graph/graph.h"

/* Appends {"name", "dtype", "shape"} to a list. A symbolic size is text, and the shape of an unknown rank is null. */
void report_tensor(json_builder *json, cJSON *list, const graph *g, const char *name, const miai_node *node);

/* Adds "node_count" and "ops" from a count for each op. Inputs and constants are left out. */
void report_op_counts(json_builder *json, cJSON *parent, const size_t counts[OP_CAPACITY]);

/* Fills `object` with the fields of miai_report_session. */
void report_session(json_builder *json, cJSON *object, const miai_session *session);

#endif
