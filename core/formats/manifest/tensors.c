#include "core/formats/manifest/tensors.h"

#include "core/base/error.h"
#include "core/base/suggest.h"
#include "core/formats/fields.h"
#include "core/formats/manifest/attrs.h"

#define SHOWN_CYCLE_NODES 12

static const field node_fields[] = {
    {"op", cJSON_String, true},     {"name", cJSON_String, false},  {"inputs", cJSON_Array, true},
    {"outputs", cJSON_Array, true}, {"attrs", cJSON_Object, false}, {0},
};

/* ---- Names and places ---- */

static const char *title_of(const cJSON *item) {
    const cJSON *outputs = field_value(item, "outputs");
    const char *name = field_text(item, "name");
    return name || !cJSON_IsArray(outputs) ? name : cJSON_GetStringValue(outputs->child);
}

void manifest_add_place(const manifest_reader *r, const char *section, size_t index, const cJSON *item) {
    const char *title = title_of(item);
    if (item->string) {
        error_prefix(r->error, "%s '%s'", section, item->string);
    } else if (title) {
        error_prefix(r->error, "%s[%zu] '%s'", section, index, title);
    } else {
        error_prefix(r->error, "%s[%zu]", section, index);
    }
}

miai_status manifest_define(manifest_reader *r, definition made) {
    if (made.name[0] == '\0') {
        return error_set(r->error, MIAI_ERROR_MODEL, "a tensor's name must not be empty");
    }
    const definition *earlier = map_get_text(&r->by_name, made.name);
    if (earlier) {
        return error_set(r->error, MIAI_ERROR_MODEL, "the tensor '%s' is already defined, by %s[%zu]", made.name,
                         earlier->section, earlier->index);
    }
    definition *kept = arena_copy(&r->memory, &made, sizeof made);
    if (!kept || !map_put_text(&r->by_name, kept->name, kept)) {
        return error_no_memory(r->error);
    }
    *(r->last ? &r->last->next : &r->first) = kept;
    r->last = kept;
    return graph_status(r->g, r->error);
}

static miai_status refuse_unknown_tensor(const manifest_reader *r, const char *name) {
    suggestion best = suggest_for(name);
    for (const definition *known = r->first; known; known = known->next) {
        if (!known->in_progress) {
            suggest_offer(&best, known->name);
        }
    }
    for (const cJSON *entry = r->weights.header ? r->weights.header->child : NULL; entry; entry = entry->next) {
        if (safetensors_has(&r->weights, entry->string)) {
            suggest_offer(&best, entry->string);
        }
    }
    error_set(r->error, MIAI_ERROR_MODEL, "unknown tensor '%s': no input, constant or node defines it", name);
    if (r->weights_name) {
        error_append(r->error, ", and it is not in %s", r->weights_name);
    }
    suggest_append(&best, r->error);
    return MIAI_ERROR_MODEL;
}

static miai_status define_from_weights(manifest_reader *r, const char *name) {
    if (!safetensors_has(&r->weights, name)) {
        return refuse_unknown_tensor(r, name);
    }
    miai_tensor tensor;
    size_t offset = 0;
    miai_status status = safetensors_find(&r->weights, name, &tensor, &offset, r->error);
    if (status != MIAI_OK) {
        error_prefix(r->error, "%s", r->weights_name);
        return status;
    }
    const miai_node *node = graph_constant_in(r->g, tensor.dtype, tensor.rank, tensor.shape, r->weights.bytes, offset);
    return manifest_define(
        r, (definition){.name = name, .section = "weights", .node = graph_name(r->g, node, name, NULL)});
}

definition *manifest_look_up(manifest_reader *r, const cJSON *name) {
    if (fields_expect(name, cJSON_String, "a tensor's name", MIAI_ERROR_MODEL, r->error) != MIAI_OK) {
        return NULL;
    }
    definition *found = map_get_text(&r->by_name, name->valuestring);
    if (found) {
        return found;
    }
    return define_from_weights(r, name->valuestring) == MIAI_OK ? r->last : NULL;
}

/* ---- Nodes ---- */

static miai_status read_op(const manifest_reader *r, const char *name, miai_op *op) {
    if (op_from_name(name, op)) {
        return MIAI_OK;
    }
    suggestion best = suggest_for(name);
    for (unsigned known = OP_FIRST; known < op_count(); known++) {
        suggest_offer(&best, op_name((miai_op)known));
    }
    error_set(r->error, MIAI_ERROR_MODEL, "unknown op '%s'", name);
    suggest_append(&best, r->error);
    return MIAI_ERROR_MODEL;
}

miai_status manifest_declare_node(manifest_reader *r, const cJSON *item, size_t index) {
    miai_op op = OP_FIRST;
    if (fields_check(item, node_fields, r->error) != MIAI_OK || read_op(r, field_text(item, "op"), &op) != MIAI_OK) {
        return r->error->status;
    }
    const cJSON *outputs = field_value(item, "outputs");
    if (field_count(outputs) != 1 || !cJSON_IsString(outputs->child)) {
        return error_set(r->error, MIAI_ERROR_MODEL, "outputs must be a list of exactly one name");
    }
    return manifest_define(r, (definition){.name = outputs->child->valuestring,
                                           .section = "nodes",
                                           .index = index,
                                           .json = item,
                                           .next_operand = field_value(item, "inputs")->child});
}

/* Every operand is in the graph by now. */
static miai_status build_node(manifest_reader *r, definition *current) {
    const cJSON *operands = field_value(current->json, "inputs");
    const miai_node **inputs = arena_alloc(&r->memory, field_count(operands), sizeof(const miai_node *));
    if (!inputs) {
        return error_no_memory(r->error);
    }
    size_t count = 0;
    for (const cJSON *operand = operands->child; operand; operand = operand->next) {
        inputs[count++] = ((const definition *)map_get_text(&r->by_name, operand->valuestring))->node;
    }
    miai_op op = OP_FIRST;
    miai_attrs attrs;
    if (read_op(r, field_text(current->json, "op"), &op) != MIAI_OK ||
        manifest_read_attrs(field_value(current->json, "attrs"), op, count, &r->memory, &attrs, r->error) != MIAI_OK) {
        return r->error->status;
    }
    const miai_node *node = graph_add(r->g, op, inputs, count, &attrs);
    current->node = graph_name(r->g, node, current->name, field_text(current->json, "name"));
    current->in_progress = false;
    return graph_status(r->g, r->error);
}

/* Reports a cycle: `current` reads `start`, which depends on `current` through other nodes. */
static miai_status refuse_cycle(const manifest_reader *r, const definition *current, const definition *start) {
    error_set(r->error, MIAI_ERROR_MODEL, "the nodes form a cycle: '%s'", title_of(start->json));
    size_t length = 1;
    for (const definition *link = current; link != start; link = link->waiting, length++) {
        if (length < SHOWN_CYCLE_NODES) {
            error_append(r->error, " -> '%s'", title_of(link->json));
        }
    }
    if (length > SHOWN_CYCLE_NODES) {
        error_append(r->error, " -> %zu more", length - SHOWN_CYCLE_NODES);
    }
    error_append(r->error, " -> '%s'", title_of(start->json));
    return MIAI_ERROR_MODEL;
}

/* One step of a depth-first search: looks at the next operand of `*current`, or builds it if none is left. */
static miai_status advance(manifest_reader *r, definition **current) {
    definition *user = *current;
    user->in_progress = true;
    if (!user->next_operand) {
        miai_status status = build_node(r, user);
        *current = status == MIAI_OK ? user->waiting : user;
        return status;
    }
    definition *operand = manifest_look_up(r, user->next_operand);
    if (!operand) {
        return r->error->status;
    }
    if (operand->in_progress) {
        return refuse_cycle(r, user, operand);
    }
    user->next_operand = user->next_operand->next;
    if (!operand->node) {
        operand->waiting = user;
        *current = operand;
    }
    return MIAI_OK;
}

miai_status manifest_build_nodes(manifest_reader *r) {
    for (definition *next = r->first; next; next = next->next) {
        for (definition *current = next->node ? NULL : next; current;) {
            if (advance(r, &current) != MIAI_OK) {
                manifest_add_place(r, current->section, current->index, current->json);
                return r->error->status;
            }
        }
    }
    return MIAI_OK;
}
