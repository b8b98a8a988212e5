/* Reading manifests; docs/manifest.md describes them. */
#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/os/path.h"
#include "core/base/suggest.h"
#include "core/formats/fields.h"
#include "core/formats/manifest/attrs.h"
#include "core/formats/manifest/manifest.h"
#include "core/formats/manifest/tensors.h"
#include "core/formats/number.h"

#include <stdlib.h>
#include <string.h>

static const field top_fields[] = {
    {"miai", cJSON_Number, true},       {"$schema", cJSON_String, false},  {"name", cJSON_String, false},
    {"weights", cJSON_String, false},   {"inputs", cJSON_Array, true},     {"dims", cJSON_Object, false},
    {"constants", cJSON_Object, false}, {"nodes", cJSON_Array, true},      {"outputs", cJSON_Array, true},
    {"requires", cJSON_Array, false},   {"metadata", cJSON_Object, false}, {0},
};
static const field input_fields[] = {{"name", cJSON_String, true},
                                     {"dtype", cJSON_String, true},
                                     {"shape", cJSON_Array | cJSON_NULL, true},
                                     {"default", cJSON_String, false},
                                     {0}};
static const field constant_fields[] = {
    {"dtype", cJSON_String, true}, {"shape", cJSON_Array, true}, {"values", cJSON_Array, true}, {0}};
static const field requirement_fields[] = {{"tensor", cJSON_String, true}, {"message", cJSON_String, true}, {0}};

typedef miai_status (*item_reader)(manifest_reader *r, const cJSON *item, size_t index);

static miai_status read_section(manifest_reader *r, const cJSON *root, const char *section, size_t limit,
                                item_reader read) {
    const cJSON *list = field_value(root, section);
    if (field_count(list) > limit) {
        return error_set(r->error, MIAI_ERROR_LIMIT, "there are %zu %s; the limit is %zu", field_count(list), section,
                         limit);
    }
    size_t index = 0;
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next, index++) {
        miai_status status = read(r, item, index);
        if (status != MIAI_OK) {
            manifest_add_place(r, section, index, item);
            return status;
        }
    }
    return MIAI_OK;
}

/* ---- Inputs and constants ---- */

static miai_status read_dim(manifest_reader *r, const cJSON *item, int64_t *dim) {
    if (cJSON_IsString(item) && item->valuestring[0] != '\0') {
        *dim = (r->dims_are_labels ? dim_labelled_symbol : dim_symbol)(&r->g->dims, item->valuestring);
        return r->g->dims.out_of_memory ? error_no_memory(r->error) : MIAI_OK;
    }
    if (!cJSON_IsNumber(item) || item->valuedouble < 0) {
        return error_set(r->error, MIAI_ERROR_MODEL,
                         "a size must be a whole number, 0 or more, or a name such as \"batch\" if it varies");
    }
    return number_read_size(item, dim, r->error);
}

static miai_status read_input(manifest_reader *r, const cJSON *item, size_t index) {
    miai_dtype dtype = MIAI_F32;
    if (fields_check(item, input_fields, r->error) != MIAI_OK ||
        manifest_read_dtype(field_text(item, "dtype"), &dtype, r->error) != MIAI_OK) {
        return r->error->status;
    }
    int64_t shape[MIAI_MAX_RANK] = {0};
    int rank = cJSON_IsNull(field_value(item, "shape")) ? RANK_UNKNOWN : 0;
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
    return manifest_define(r, (definition){.name = name, .section = "inputs", .index = index, .node = node});
}

static miai_status read_required_input(manifest_reader *r, const cJSON *item, size_t index) {
    return field_value(item, "default") ? MIAI_OK : read_input(r, item, index);
}

static miai_status read_optional_input(manifest_reader *r, const cJSON *item, size_t index) {
    return field_value(item, "default") ? read_input(r, item, index) : MIAI_OK;
}

static bool is_default_of(const miai_node *value, const miai_node *input) {
    bool fits = value->op == MIAI_OP_CONSTANT && value->dtype == input->dtype && value->rank == input->rank;
    for (int axis = 0; fits && axis < input->rank; axis++) {
        fits = !dim_is_number(input->shape[axis]) || input->shape[axis] == value->shape[axis];
    }
    return fits;
}

static miai_status read_default(manifest_reader *r, const cJSON *item, size_t index) {
    (void)index;
    const cJSON *name = field_value(item, "default");
    const definition *value = name ? manifest_look_up(r, name) : NULL;
    if (!value) {
        return name ? r->error->status : MIAI_OK;
    }
    const miai_node *input = manifest_look_up(r, field_value(item, "name"))->node;
    if (!is_default_of(value->node, input)) {
        return error_set(r->error, MIAI_ERROR_MODEL, "its default '%s' must be a constant that fits %s", value->name,
                         node_describe(r->g, input).text);
    }
    if (!r->optional) {
        r->optional = optional_inputs_new(r->error);
        if (!r->optional) {
            return MIAI_ERROR_MEMORY;
        }
        dim_table_copy(&r->optional->declared->dims, &r->g->dims, r->g->dims.count);
    }
    graph *declared = r->optional->declared;
    const miai_node *copy = graph_add_like(declared, input, NULL);
    optional_inputs_add(r->optional, copy, graph_add_like(declared, value->node, NULL));
    return graph_status(declared, r->error);
}

/*
 * The graph as read has the optional inputs as inputs. This makes the model's graph, which has their defaults instead.
 */
static miai_status bind_defaults(manifest_reader *r, network *result) {
    if (!r->optional) {
        return MIAI_OK;
    }
    r->optional->whole = result->graph;
    result->graph = optional_inputs_bind(r->optional, NULL, r->error);
    return result->graph ? MIAI_OK : r->error->status;
}

static miai_status refuse_unknown_symbol(const manifest_reader *r, const char *name) {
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

static miai_status read_default_size(manifest_reader *r, const cJSON *item, size_t index) {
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

static miai_status read_values(manifest_reader *r, const cJSON *values, miai_dtype dtype, void *data) {
    size_t index = 0;
    for (const cJSON *value = values->child; value; value = value->next, index++) {
        if (number_read(value, data, dtype, index, r->error) != MIAI_OK) {
            error_prefix(r->error, "values[%zu]", index);
            return r->error->status;
        }
    }
    return MIAI_OK;
}

static miai_status read_constant(manifest_reader *r, const cJSON *item, size_t index) {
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
        status = manifest_define(
            r, (definition){.name = item->string, .section = "constants", .index = index, .node = node});
    }
    blob_release(storage);
    return status;
}

/* ---- Outputs ---- */

static miai_status read_output(manifest_reader *r, const cJSON *item, size_t index) {
    const definition *output = manifest_look_up(r, item);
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

static miai_status read_requirement(manifest_reader *r, const cJSON *item, size_t index) {
    (void)index;
    if (fields_check(item, requirement_fields, r->error) != MIAI_OK) {
        return r->error->status;
    }
    const definition *condition = manifest_look_up(r, field_value(item, "tensor"));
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
static blob *fetch_weights(manifest_reader *r, const import_source *source, const char *name) {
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
    return blob_from_regular_file(r->weights_name, r->sources, r->error);
}

static miai_status open_weights(manifest_reader *r, const import_source *source, const char *name) {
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

static miai_status read_document(manifest_reader *r, const import_source *source, cJSON *root, network *result) {
    r->dims_are_labels = cJSON_IsTrue(json_at(root, "metadata.miai.dims_are_labels"));
    if (check_version(root, r->error) != MIAI_OK || fields_check(root, top_fields, r->error) != MIAI_OK ||
        open_weights(r, source, field_text(root, "weights")) != MIAI_OK ||
        read_section(r, root, "inputs", LIMIT_INPUTS, read_required_input) != MIAI_OK ||
        read_section(r, root, "inputs", LIMIT_INPUTS, read_optional_input) != MIAI_OK ||
        read_section(r, root, "dims", LIMIT_NODES, read_default_size) != MIAI_OK ||
        read_section(r, root, "constants", LIMIT_NODES, read_constant) != MIAI_OK ||
        read_section(r, root, "nodes", LIMIT_NODES, manifest_declare_node) != MIAI_OK ||
        manifest_build_nodes(r) != MIAI_OK || read_section(r, root, "outputs", LIMIT_INPUTS, read_output) != MIAI_OK ||
        read_section(r, root, "requires", LIMIT_INPUTS, read_requirement) != MIAI_OK ||
        read_section(r, root, "inputs", LIMIT_INPUTS, read_default) != MIAI_OK) {
        return r->error->status;
    }
    if (r->g->result_count == 0) {
        return error_set(r->error, MIAI_ERROR_MODEL, "outputs must name at least one tensor");
    }
    const char *name = field_text(root, "name");
    result->name = name ? strdup(name) : NULL;
    result->metadata = cJSON_DetachItemFromObjectCaseSensitive(root, "metadata");
    return name && !result->name ? error_no_memory(r->error) : bind_defaults(r, result);
}

static miai_status read_manifest(const import_source *source, network *result, miai_error *error) {
    miai_error cause = {0};
    manifest_reader r = {.g = result->graph, .sources = &result->sources, .error = &cause};
    cJSON *root = fields_parse(source->bytes->data, source->bytes->size, MIAI_ERROR_MODEL, &cause);
    bool done = root && read_document(&r, source, root, result) == MIAI_OK;
    result->optional = r.optional;
    safetensors_close(&r.weights);
    map_free(&r.by_name);
    arena_free(&r.memory);
    cJSON_Delete(root);
    return done ? MIAI_OK : error_copy(error, &cause);
}

/* The position after the first `mark` from `at` on, or `size`. */
static size_t skip_past(const uint8_t *data, size_t size, size_t at, const char *mark) {
    for (size_t length = strlen(mark); at + length <= size; at++) {
        if (memcmp(data + at, mark, length) == 0) {
            return at + length;
        }
    }
    return size;
}

/* Comments are skipped here, so that the parser sees the file and reports them. */
static bool starts_like_json_object(const uint8_t *data, size_t size) {
    /* The length that starts a safetensors file may look like a brace, but has zero bytes too. */
    if (memchr(data, 0, size < sizeof(uint64_t) ? size : sizeof(uint64_t))) {
        return false;
    }
    size_t at = size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (at + 1 < size) {
        if (data[at] == ' ' || data[at] == '\t' || data[at] == '\r' || data[at] == '\n') {
            at++;
        } else if (data[at] == '#' || memcmp(data + at, "//", 2) == 0) {
            at = skip_past(data, size, at, "\n");
        } else if (memcmp(data + at, "/*", 2) == 0) {
            at = skip_past(data, size, at + 2, "*/");
        } else {
            break;
        }
    }
    return at < size && data[at] == '{';
}

const importer manifest_importer = {
    .name = "manifest",
    .description = "a miai manifest, which is UTF-8 JSON",
    .recognises = starts_like_json_object,
    .read = read_manifest,
};
