/* Knob values and node signatures, and how the tuning store writes them. */
#ifndef MIAI_BACKEND_KNOBS_H
#define MIAI_BACKEND_KNOBS_H

#include "core/base/arena.h"
#include "core/base/json.h"

#include <miai/backend.h>

/* A value for each knob, and zeros after them. */
typedef struct knob_values {
    int64_t of[MIAI_MAX_KNOBS];
} knob_values;

typedef struct knob_list {
    const miai_knob *knobs;
    size_t count;
    knob_values defaults;
} knob_list;

/* Wraps the arguments of miai_host.choose without copying the knobs. More than MIAI_MAX_KNOBS gives an empty list. */
knob_list knobs_offered(const miai_knob *knobs, size_t count, const int64_t *defaults);

/* The position of `value` among the choices, or choice_count. */
size_t knob_position(const miai_knob *knob, int64_t value);
bool knobs_equal(const knob_values *a, const knob_values *b);

/* A value is written as its label, if it has one. */
void knob_write(json_builder *json, cJSON *parent, const char *key, const miai_knob *knob, int64_t value);
void knobs_write(json_builder *json, cJSON *parent, const char *key, const knob_list *list, const knob_values *values);

/* A knob that `object` leaves out keeps its default. */
miai_status knobs_read(const cJSON *object, const knob_list *list, knob_values *values, miai_error *error);

/* Whether axis 0 of this input is the batch, that is, the same axis as the node's axis 0. */
bool input_is_batched(const miai_node *node, size_t position);

/* The node's batch size; 1 if it has no batch axis. */
int64_t node_batch(const miai_node *node);

/* Describes all that a kernel can depend on, with N for the batch: "MatMul(f32[N,64], const f32[64,32])".
 * NULL when out of memory. */
const char *node_signature(const miai_node *node, arena *memory);

#endif
