/* The op table as JSON. */
#include "core/base/json.h"
#include "core/base/os/host.h"
#include "core/passes/lower/lower.h"

static const char *const kind_names[] = {"int", "flag", "real", "ints", "dtype", "choice"};

static void add_attribute(json_builder *json, cJSON *list, const attr_spec *spec) {
    cJSON *entry = json_add_object(json, list, NULL);
    json_add_text(json, entry, "name", spec->name);
    json_add_text(json, entry, "kind", kind_names[spec->kind]);
    json_add_bool(json, entry, "required", spec->required);
    if (spec->kind == ATTR_CHOICE) {
        json_add_text(json, entry, "default", spec->choices[(size_t)spec->fallback]);
        cJSON *choices = json_add_array(json, entry, "choices");
        for (const char *const *choice = spec->choices; *choice; choice++) {
            json_add_text(json, choices, NULL, *choice);
        }
    } else if (!spec->required && spec->kind != ATTR_INTS) {
        json_add_number(json, entry, "default", spec->fallback);
    }
    if (spec->as_input) {
        json_add_number(json, entry, "as_input", (double)spec->as_input);
    }
}

static bool has_lowering(miai_op op, miai_dtype dtype) {
    miai_attrs attrs = op_default_attrs(op);
    miai_node operand = {.op = MIAI_OP_INPUT, .dtype = dtype, .attrs = &attrs};
    const miai_node *operands[] = {&operand, &operand, &operand, &operand, &operand};
    miai_node node = {.op = op,
                      .family = op_spec_of(op)->family,
                      .dtype = dtype,
                      .input_count = op_spec_of(op)->min_inputs,
                      .inputs = operands,
                      .attrs = &attrs};
    return lowering_for(&node, MIAI_PRECISION_FULL) != NULL;
}

static void add_op(json_builder *json, cJSON *list, miai_op op) {
    const op_spec *spec = op_spec_of(op);
    cJSON *entry = json_add_object(json, list, NULL);
    json_add_text(json, entry, "name", spec->name);
    json_add_text(json, entry, "family", op_group_name(op));
    json_add_text(json, entry, "meaning", spec->meaning);
    json_add_text(json, entry, "signature", spec->signature);
    json_add_number(json, entry, "min_inputs", (double)spec->min_inputs);
    json_add(json, entry, "max_inputs",
             spec->max_inputs == SIZE_MAX ? cJSON_CreateNull() : cJSON_CreateNumber((double)spec->max_inputs));
    cJSON *attributes = json_add_array(json, entry, "attributes");
    for (const attr_spec *attribute = spec->attrs; attribute->name; attribute++) {
        add_attribute(json, attributes, attribute);
    }
    cJSON *types = json_add_array(json, entry, "types");
    cJSON *lowered = json_add_array(json, entry, "lowered_types");
    for (miai_dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (spec->types & TYPE_BIT(dtype)) {
            json_add_text(json, types, NULL, miai_dtype_name(dtype));
            if (has_lowering(op, dtype)) {
                json_add_text(json, lowered, NULL, miai_dtype_name(dtype));
            }
        }
    }
}

char *miai_report_ops(miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    json_builder json = json_begin();
    cJSON *list = json_add_array(&json, json.root, "ops");
    for (miai_op op = OP_FIRST; op < op_count(); op++) {
        add_op(&json, list, op);
    }
    return json_finish_text(&json, error);
}
