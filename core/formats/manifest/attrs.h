/* The "attrs" object of a manifest's node, by the op table. */
#ifndef MIAI_FORMATS_MANIFEST_ATTRS_H
#define MIAI_FORMATS_MANIFEST_ATTRS_H

#include "core/base/arena.h"
#include "core/base/json.h"
#include "core/graph/ops.h"

#include <stdio.h>

miai_status manifest_read_dtype(const char *name, miai_dtype *dtype, miai_error *error);

/* `object` may be NULL. Lists are kept in `memory`. */
miai_status manifest_read_attrs(const cJSON *object, miai_op op, size_t input_count, arena *memory, miai_attrs *attrs,
                                miai_error *error);

/* Writes `, "attrs": {...}` if any attribute differs from its default. */
void manifest_write_attrs(FILE *stream, const miai_node *node);

/* Writes elements as a JSON list. */
void manifest_write_values(FILE *stream, const void *data, miai_dtype dtype, size_t count);

#endif
