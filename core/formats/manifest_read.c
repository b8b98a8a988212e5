/* Reading manifests; docs/manifest.md describes them. */
#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/suggest.h"
#include "core/formats/fields.h"
#include "core/formats/manifest.h"
#include "core/formats/manifest_attrs.h"
#include "core/formats/number.h"
#include "core/formats/path.h"
#include "core/formats/safetensors.h"

#include <stdlib.h>
#include <string.h>

#define SHOWN_CYCLE_NODES 12

/* A named tensor. For a node, it is also that node's frame in the search that puts nodes in order. */
typedef struct definition definition;
struct definition {
    const char *name;
    const char *section; /* with `index`, the place for messages */
    size_t index;
    const cJSON *json;
    const miai_node *node; /* once it is in the graph */
    definition *next;      /* in the order of definition */

    bool in_progress;
    const cJSON *next_operand;
    definition *waiting; /* the node that goes on when this one is built */
};

typedef struct reader {
    graph *g;
    map by_name;
    definition *first;
    definition *last;
    safetensors weights;
    const char *weights_name; /* for messages */
    region memory;
    miai_error *error;
} reader;

static const field top_fields[] = {
    {"miai", cJSON_Number, true},       {"$schema", cJSON_String, false},  {"name", cJSON_String, false},
    {"weights", cJSON_String, false},   {"inputs", cJSON_Array, true},     {"dims", cJSON_Object, false},
    {"constants", cJSON_Object, false}, {"nodes", cJSON_Array, true},      {"outputs", cJSON_Array, true},
    {"requires", cJSON_Array, false},   {"metadata", cJSON_Object, false}, {0},
};
static const field input_fields[] = {
    {"name", cJSON_String, true}, {"dtype", cJSON_String, true}, {"shape", cJSON_Array, true}, {0}};
static const field constant_fields[] = {
    {"dtype", cJSON_String, true}, {"shape", cJSON_Array, true}, {"values", cJSON_Array, true}, {0}};
static const field node_fields[] = {
    {"op", cJSON_String, true},     {"name", cJSON_String, false},  {"inputs", cJSON_Array, true},
    {"outputs", cJSON_Array, true}, {"attrs", cJSON_Object, false}, {0},
};
static const field requirement_fields[] = {{"tensor", cJSON_String, true}, {"message", cJSON_String, true}, {0}};

/* ---- Names and places ---- */

static const char *title_of(const cJSON *item) {
    const cJSON *outputs = field_value(item, "outputs");
    const char *name = field_text(item, "name");
    return name || !cJSON_IsArray(outputs) ? name : cJSON_GetStringValue(outputs->child);
}

static void add_place(const reader *r, const char *section, size_t index, const cJSON *item) {
    const char *title = title_of(item);
    if (item->string) {
        error_prefix(r->error, "%s '%s'", section, item->string);
    } else if (title) {
        error_prefix(r->error, "%s[%zu] '%s'", section, index, title);
    } else {
        error_prefix(r->error, "%s[%zu]", section, index);
    }
}

typedef miai_status (*item_reader)(reader *r, const cJSON *item, size_t index);

static miai_status read_section(reader *r, const cJSON *root, const char *section, size_t limit, item_reader read) {
    const cJSON *list = field_value(root, section);
    if (field_count(list) > limit) {
        return error_set(r->error, MIAI_ERROR_LIMIT, "there are %zu %s; the limit is %zu", field_count(list), section,
                         limit);
    }
    size_t index = 0;
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next, index++) {
        miai_status status = read(r, item, index);
        if (status != MIAI_OK) {
            add_place(r, section, index, item);
            return status;
        }
    }
    return MIAI_OK;
}

static miai_status define(reader *r, definition made) {
    if (made.name[0] == '\0') {
        return error_set(r->error, MIAI_ERROR_MODEL, "a tensor's name must not be empty");
    }
    const definition *earlier = map_get_text(&r->by_name, made.name);
    if (earlier) {
        return error_set(r->error, MIAI_ERROR_MODEL, "the tensor '%s' is already defined, by %s[%zu]", made.name,
                         earlier->section, earlier->index);
    }
    definition *kept = region_copy(&r->memory, &made, sizeof made);
    if (!kept || !map_put_text(&r->by_name, kept->name, kept)) {
        return error_no_memory(r->error);
    }
    *(r->last ? &r->last->next : &r->first) = kept;
    r->last = kept;
    return graph_status(r->g, r->error);
}

static miai_status refuse_unknown_tensor(const reader *r, const char *name) {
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

static miai_status define_from_weights(reader *r, const char *name) {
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
    return define(r, (definition){.name = name, .section = "weights", .node = graph_name(r->g, node, name, NULL)});
}

/* NULL on failure. Call it only once every input, constant and node is defined. */
static definition *look_up(reader *r, const cJSON *name) {
    if (fields_expect(name, cJSON_String, "a tensor's name", MIAI_ERROR_MODEL, r->error) != MIAI_OK) {
        return NULL;
    }
    definition *found = map_get_text(&r->by_name, name->valuestring);
    if (found) {
        return found;
    }
    return define_from_weights(r, name->valuestring) == MIAI_OK ? r->last : NULL;
}

/* ---- Inputs and constants ---- */

static miai_status read_dim(reader *r, const cJSON *item, int64_t *dim) {
    if (cJSON_IsString(item) && item->valuestring[0] != '\0') {
        *dim = dim_symbol(&r->g->dims, item->valuestring);
        return r->g->dims.out_of_memory ? error_no_memory(r->error) : MIAI_OK;
    }
    if (!cJSON_IsNumber(item) || item->valuedouble < 0) {
        return error_set(r->error, MIAI_ERROR_MODEL,
                         "a size must be a whole number, 0 or more, or a name such as \"batch\" if it varies");
    }
    return number_read_size(item, dim, r->error);
}

static miai_status read_input(reader *r, const cJSON *item, size_t index) {
    miai_dtype dtype = MIAI_F32;
    if (fields_check(item, input_fields, r->error) != MIAI_OK ||
        manifest_read_dtype(field_text(item, "dtype"), &dtype, r->error) != MIAI_OK) {
        return r->error->status;
    }
    int64_t shape[MIAI_MAX_RANK] = {0};
    int rank = 0;
    for (const cJSON *size = field_value(item, "shape")->child; size; size = size->next, rank++) {
        if (rank == MIAI_MAX_RANK) {
            return error_set(r->error, MIAI_ERROR_LIMIT, "the shape has more axes than the limit of %d", MIAI_MAX_RANK);
        }
        if (read_dim(r, size, &shape[rank]) != MIAI_OK) {
            error_prefix(r->error, "shape[%d]", rank);
            return r->error->status;
        }
    }
    const char *name = field_text(item, "name");
    const miai_node *node = graph_input(r->g, name, dtype, rank, shape);
    return define(r, (definition){.name = name, .section = "inputs", .index = index, .node = node});
}

static miai_status refuse_unknown_symbol(const reader *r, const char *name) {
    suggestion best = suggest_for(name);
    for (size_t i = 0; i < r->g->input_count; i++) {
        const miai_node *input = r->g->inputs[i];
        for (int axis = 0; axis < input->rank; axis++) {
            if (!dim_is_number(input->shape[axis])) {
                suggest_offer(&best, dim_name(&r->g->dims, input->shape[axis]));
            }
        }
    }
    error_set(r->error, MIAI_ERROR_MODEL, "no input has a dimension of this name");
    suggest_append(&best, r->error);
    return MIAI_ERROR_MODEL;
}

static miai_status read_default_size(reader *r, const cJSON *item, size_t index) {
    (void)index;
    int64_t symbol = dim_find(&r->g->dims, item->string);
    if (symbol == DIM_UNKNOWN) {
        return refuse_unknown_symbol(r, item->string);
    }
    int64_t size = 0;
    if (number_read_size(item, &size, r->error) != MIAI_OK) {
        return r->error->status;
    }
    if (size == 0) {
        return error_set(r->error, MIAI_ERROR_MODEL, "a default size must be 1 or more");
    }
    dim_set_default(&r->g->dims, symbol, size);
    return MIAI_OK;
}

static miai_status read_values(reader *r, const cJSON *values, miai_dtype dtype, void *data) {
    size_t index = 0;
    for (const cJSON *value = values->child; value; value = value->next, index++) {
        if (number_read(value, data, dtype, index, r->error) != MIAI_OK) {
            error_prefix(r->error, "values[%zu]", index);
            return r->error->status;
        }
    }
    return MIAI_OK;
}

static miai_status read_constant(reader *r, const cJSON *item, size_t index) {
    miai_tensor tensor = {0};
    size_t bytes = 0;
    if (fields_check(item, constant_fields, r->error) != MIAI_OK ||
        manifest_read_dtype(field_text(item, "dtype"), &tensor.dtype, r->error) != MIAI_OK ||
        number_read_shape(field_value(item, "shape"), tensor.dtype, &tensor.rank, tensor.shape, &bytes, r->error) !=
            MIAI_OK) {
        return r->error->status;
    }
    const cJSON *values = field_value(item, "values");
    if (field_count(values) != tensor_count(&tensor)) {
        return error_set(r->error, MIAI_ERROR_MODEL, "%s needs a flat list of %zu values, but there are %zu",
                         shape_describe(tensor.dtype, tensor.rank, tensor.shape).text, tensor_count(&tensor),
                         field_count(values));
    }
    blob *storage = blob_new(bytes);
    miai_status status = storage ? read_values(r, values, tensor.dtype, storage->data) : error_no_memory(r->error);
    if (status == MIAI_OK) {
        const miai_node *node = graph_constant_in(r->g, tensor.dtype, tensor.rank, tensor.shape, storage, 0);
        node = graph_name(r->g, node, item->string, NULL);
        status = define(r, (definition){.name = item->string, .section = "constants", .index = index, .node = node});
    }
    blob_release(storage);
    return status;
}

/* ---- Nodes ---- */

static miai_status read_op(const reader *r, const char *name, miai_op *op) {
    if (op_from_name(name, op) && *op >= OP_FIRST) {
        return MIAI_OK;
    }
    suggestion best = suggest_for(name);
    for (int known = OP_FIRST; known < OP_COUNT; known++) {
        suggest_offer(&best, op_name((miai_op)known));
    }
    error_set(r->error, MIAI_ERROR_MODEL, "unknown op '%s'", name);
    suggest_append(&best, r->error);
    return MIAI_ERROR_MODEL;
}

static miai_status declare_node(reader *r, const cJSON *item, size_t index) {
    miai_op op = OP_FIRST;
    if (fields_check(item, node_fields, r->error) != MIAI_OK || read_op(r, field_text(item, "op"), &op) != MIAI_OK) {
        return r->error->status;
    }
    const cJSON *outputs = field_value(item, "outputs");
    if (field_count(outputs) != 1 || !cJSON_IsString(outputs->child)) {
        return error_set(r->error, MIAI_ERROR_MODEL, "outputs must be a list of exactly one name");
    }
    return define(r, (definition){.name = outputs->child->valuestring,
                                  .section = "nodes",
                                  .index = index,
                                  .json = item,
                                  .next_operand = field_value(item, "inputs")->child});
}

/* Every operand is in the graph by now. */
static miai_status build_node(reader *r, definition *current) {
    const cJSON *operands = field_value(current->json, "inputs");
    const miai_node **inputs = region_alloc(&r->memory, field_count(operands), sizeof(const miai_node *));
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

/* `current` reads `start`, which waits for it through a chain of other nodes. */
static miai_status refuse_cycle(const reader *r, const definition *current, const definition *start) {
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
static miai_status advance(reader *r, definition **current) {
    definition *user = *current;
    user->in_progress = true;
    if (!user->next_operand) {
        miai_status status = build_node(r, user);
        *current = status == MIAI_OK ? user->waiting : user;
        return status;
    }
    definition *operand = look_up(r, user->next_operand);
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

static miai_status build_nodes(reader *r) {
    for (definition *next = r->first; next; next = next->next) {
        for (definition *current = next->node ? NULL : next; current;) {
            if (advance(r, &current) != MIAI_OK) {
                add_place(r, current->section, current->index, current->json);
                return r->error->status;
            }
        }
    }
    return MIAI_OK;
}

/* ---- Outputs ---- */

static miai_status read_output(reader *r, const cJSON *item, size_t index) {
    const definition *output = look_up(r, item);
    if (!output) {
        return r->error->status;
    }
    for (size_t earlier = 0; earlier < index; earlier++) {
        if (r->g->outputs[earlier].node == output->node) {
            return error_set(r->error, MIAI_ERROR_MODEL, "'%s' is listed twice", output->name);
        }
    }
    graph_add_result(r->g, output->name, output->node);
    return graph_status(r->g, r->error);
}

static miai_status read_requirement(reader *r, const cJSON *item, size_t index) {
    (void)index;
    if (fields_check(item, requirement_fields, r->error) != MIAI_OK) {
        return r->error->status;
    }
    const definition *condition = look_up(r, field_value(item, "tensor"));
    if (!condition) {
        return r->error->status;
    }
    if (condition->node->dtype != MIAI_BOOL) {
        return error_set(r->error, MIAI_ERROR_MODEL, "the tensor '%s' must be of type bool, not %s", condition->name,
                         miai_dtype_name(condition->node->dtype));
    }
    graph_add_requirement(r->g, condition->node, field_text(item, "message"));
    return graph_status(r->g, r->error);
}

/* ---- The whole file ---- */

static miai_status check_version(const cJSON *root, miai_error *error) {
    const cJSON *version = field_value(root, "miai");
    if (!version) {
        return error_set(error, MIAI_ERROR_MODEL, "this JSON is not a miai manifest: it lacks \"miai\": %d",
                         MANIFEST_VERSION);
    }
    if (cJSON_IsNumber(version) && version->valuedouble > MANIFEST_VERSION) {
        return error_set(error, MIAI_ERROR_MODEL,
                         "the manifest is of version %s, and this miai supports only version %d: upgrade miai",
                         number_write_real(version->valuedouble).text, MANIFEST_VERSION);
    }
    if (!cJSON_IsNumber(version) || version->valuedouble != MANIFEST_VERSION) {
        return error_set(error, MIAI_ERROR_MODEL, "\"miai\" is the format's version, and must be the number %d",
                         MANIFEST_VERSION);
    }
    return MIAI_OK;
}

/* Returns a new reference, or NULL on failure. */
static blob *fetch_weights(reader *r, const import_source *source, const char *name) {
    if (name && !path_stays_in_folder(name)) {
        error_set(r->error, MIAI_ERROR_MODEL, "'%s' must be a path relative to the manifest, without '..'", name);
        return NULL;
    }
    if (source->weights) {
        r->weights_name = "the given weights";
        return blob_retain(source->weights);
    }
    if (!source->path) {
        error_set(r->error, MIAI_ERROR_MODEL, "a manifest in memory needs the content of '%s' passed with it", name);
        return NULL;
    }
    r->weights_name = path_beside(&r->memory, source->path, name);
    if (!r->weights_name) {
        error_no_memory(r->error);
        return NULL;
    }
    return blob_from_file(r->weights_name, r->error);
}

static miai_status open_weights(reader *r, const import_source *source, const char *name) {
    if (!name && !source->weights) {
        return MIAI_OK;
    }
    blob *bytes = fetch_weights(r, source, name);
    if (!bytes) {
        error_prefix(r->error, "weights");
        return r->error->status;
    }
    miai_status status = safetensors_open(bytes, &r->weights, r->error);
    if (status != MIAI_OK) {
        error_prefix(r->error, "%s", r->weights_name);
    }
    blob_release(bytes);
    return status;
}

static miai_status read_document(reader *r, const import_source *source, cJSON *root, network *result) {
    if (check_version(root, r->error) != MIAI_OK || fields_check(root, top_fields, r->error) != MIAI_OK ||
        open_weights(r, source, field_text(root, "weights")) != MIAI_OK ||
        read_section(r, root, "inputs", LIMIT_INPUTS, read_input) != MIAI_OK ||
        read_section(r, root, "dims", LIMIT_NODES, read_default_size) != MIAI_OK ||
        read_section(r, root, "constants", LIMIT_NODES, read_constant) != MIAI_OK ||
        read_section(r, root, "nodes", LIMIT_NODES, declare_node) != MIAI_OK || build_nodes(r) != MIAI_OK ||
        read_section(r, root, "outputs", LIMIT_INPUTS, read_output) != MIAI_OK ||
        read_section(r, root, "requires", LIMIT_INPUTS, read_requirement) != MIAI_OK) {
        return r->error->status;
    }
    if (r->g->result_count == 0) {
        return error_set(r->error, MIAI_ERROR_MODEL, "outputs must name at least one tensor");
    }
    const char *name = field_text(root, "name");
    result->name = name ? strdup(name) : NULL;
    result->metadata = cJSON_DetachItemFromObjectCaseSensitive(root, "metadata");
    return name && !result->name ? error_no_memory(r->error) : MIAI_OK;
}

static miai_status read_manifest(const import_source *source, network *result, miai_error *error) {
    miai_error cause = {0};
    reader r = {.g = result->graph, .error = &cause};
    cJSON *root = fields_parse(source->bytes->data, source->bytes->size, MIAI_ERROR_MODEL, &cause);
    bool done = root && read_document(&r, source, root, result) == MIAI_OK;
    safetensors_close(&r.weights);
    map_free(&r.by_name);
    region_free(&r.memory);
    cJSON_Delete(root);
    return done ? MIAI_OK : error_copy(error, &cause);
}

static bool starts_like_json_object(const uint8_t *data, size_t size) {
    /* The length that starts a safetensors file may look like a brace, but has zero bytes too. */
    if (memchr(data, 0, size < sizeof(uint64_t) ? size : sizeof(uint64_t))) {
        return false;
    }
    size_t at = size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (at < size && (data[at] == ' ' || data[at] == '\t' || data[at] == '\r' || data[at] == '\n')) {
        at++;
    }
    return at < size && data[at] == '{';
}

const importer manifest_importer = {
    .name = "manifest",
    .description = "a miai manifest, which is UTF-8 JSON",
    .recognises = starts_like_json_object,
    .read = read_manifest,
};
