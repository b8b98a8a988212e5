#include "core/runtime/model.h"

#include "core/backend/options.h"
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/config/config.h"
#include "core/runtime/describe.h"
#include "core/runtime/finite.h"
#include "core/runtime/inputs.h"

#include <stdlib.h>
#include <string.h>

#define LARGE_MODEL_BYTES ((size_t)8 << 20) /* of weights */

static size_t weight_bytes(const graph *g) {
    size_t bytes = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        bytes += g->nodes[i]->data ? miai_node_bytes(g->nodes[i]) : 0;
    }
    return bytes;
}

static miai_status read_flag(const network *net, const char *path, bool *flag, miai_error *error) {
    const cJSON *value = json_at(net->metadata, path);
    *flag = cJSON_IsTrue(value);
    return !value || cJSON_IsBool(value)
               ? MIAI_OK
               : error_set(error, MIAI_ERROR_MODEL, "metadata.%s must be true or false", path);
}

/* Reads the keys of metadata.miai that affect how the model runs. */
static miai_status read_hints(miai_model *model, miai_error *error) {
    const network *net = &model->net;
    bool dims_are_labels = false; /* the importer has acted on it */
    if (read_flag(net, "miai.full_precision", &model->full_precision, error) != MIAI_OK ||
        read_flag(net, "miai.dims_are_labels", &dims_are_labels, error) != MIAI_OK ||
        read_flag(net, "miai.independent_rows", &model->independent_rows, error) != MIAI_OK) {
        return MIAI_ERROR_MODEL;
    }
    miai_error cause;
    if (model->independent_rows && inputs_check_all_rows(net->graph, &cause) != MIAI_OK) {
        return error_set(error, MIAI_ERROR_MODEL, "metadata.miai.independent_rows: %s", cause.message);
    }
    return finite_read_declaration(net, model->finite, error);
}

static miai_status describe_optional_inputs(miai_model *model, miai_error *error) {
    size_t count = optional_inputs_count(model->net.optional);
    model->optional_inputs = arena_alloc(&model->memory, count, sizeof *model->optional_inputs);
    for (size_t i = 0; model->optional_inputs && i < count; i++) {
        model->optional_inputs[i] = describe_input(&model->net, model->net.optional->declared, i);
    }
    return model->optional_inputs ? MIAI_OK : error_no_memory(error);
}

static miai_status describe_model(miai_model *model, const char *source, miai_error *error) {
    network *net = &model->net;
    const graph *g = net->graph;
    if (g->input_count > LIMIT_INPUTS) {
        return error_set(error, MIAI_ERROR_LIMIT, "%s: %zu inputs is more than the limit of %d", source, g->input_count,
                         LIMIT_INPUTS);
    }
    net->metadata = net->metadata ? net->metadata : cJSON_CreateObject();
    model->metadata_text = json_print(net->metadata, error);
    model->source = arena_text(&model->memory, source);
    model->inputs = arena_alloc(&model->memory, g->input_count, sizeof *model->inputs);
    model->outputs = arena_alloc(&model->memory, g->result_count, sizeof *model->outputs);
    model->finite = arena_alloc(&model->memory, g->result_count, sizeof *model->finite);
    model->domains = arena_alloc(&model->memory, g->input_count, sizeof *model->domains);
    if (!model->metadata_text || !model->source || !model->inputs || !model->outputs || !model->finite ||
        !model->domains) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < g->input_count; i++) {
        model->inputs[i] = describe_input(net, g, i);
    }
    for (size_t i = 0; i < g->result_count; i++) {
        model->outputs[i] = describe_output(net, i);
    }
    model->weight_bytes = weight_bytes(g);
    model->is_large = model->weight_bytes >= LARGE_MODEL_BYTES;
    miai_status status = read_hints(model, error);
    status = status == MIAI_OK ? describe_optional_inputs(model, error) : status;
    status = status == MIAI_OK ? find_input_domains(g, model->domains, error) : status;
    if (status != MIAI_OK) {
        error_prefix(error, "%s", source);
    }
    return status;
}

miai_model *model_from_network(network *net, const char *format, const char *source, miai_error *error) {
    miai_model *model = calloc(1, sizeof *model);
    if (!model) {
        network_clear(net);
        error_no_memory(error);
        return NULL;
    }
    model->net = *net;
    model->format = format;
    *net = (network){0};
    if (graph_status(model->net.graph, error) != MIAI_OK || describe_model(model, source, error) != MIAI_OK) {
        miai_model_free(model);
        return NULL;
    }
    return model;
}

static const char *option_of(const void *config, const char *key) {
    return config_option_value(config, key);
}

static miai_model *import(import_source *source, const miai_config *config, miai_error *error) {
    config = config_or_defaults(config);
    if (options_check(config, error) != MIAI_OK) {
        return NULL;
    }
    source->log = &config->log;
    source->option = option_of;
    source->option_user = config;
    const char *place = source->path ? source->path : "the model in memory";
    network net = {0};
    const importer *format = NULL;
    if (network_import(source, &net, &format, error) != MIAI_OK) {
        error_prefix(error, "%s", place);
        return NULL;
    }
    return model_from_network(&net, format->name, place, error);
}

miai_model *miai_model_load(const char *path, const miai_config *config, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!path) {
        error_null_data(error, "path");
        return NULL;
    }
    import_source source = {.bytes = network_read_file(path, error), .path = path};
    miai_model *model = source.bytes ? import(&source, config, error) : NULL;
    blob_release(source.bytes);
    return model;
}

miai_model *miai_model_load_memory(const void *data, size_t size, const void *weights, size_t weights_size,
                                   const miai_config *config, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!data) {
        error_null_data(error, "model's data");
        return NULL;
    }
    import_source source = {.bytes = blob_copy(data, size),
                            .weights = weights ? blob_copy(weights, weights_size) : NULL};
    miai_model *model = NULL;
    if (source.bytes && (source.weights || !weights)) {
        model = import(&source, config, error);
    } else {
        error_no_memory(error);
    }
    blob_release(source.bytes);
    blob_release(source.weights);
    return model;
}

static miai_status check_initializer(const miai_tensor *value, size_t index, miai_error *error) {
    size_t bytes = 0;
    miai_status status = shape_check(value->dtype, value->rank, value->shape, &bytes, error);
    if (status == MIAI_OK && (!value->name || (!value->data && bytes > 0))) {
        status = error_set(error, MIAI_ERROR_USAGE, "it has no %s", value->name ? "data" : "name");
    }
    if (status != MIAI_OK) {
        error_prefix(error, "initializer %zu", index);
    }
    return status;
}

static miai_status check_parts(const miai_model_parts *parts, miai_error *error) {
    if (!parts || parts->size < MIAI_MODEL_PARTS_SIZE) {
        return error_set(error, MIAI_ERROR_USAGE, "give a miai_model_parts whose size is MIAI_MODEL_PARTS_SIZE");
    }
    if (!parts->path == !parts->data) {
        return error_set(error, MIAI_ERROR_USAGE, "miai_model_parts must have either `path` or `data`");
    }
    if ((!parts->files && parts->file_count > 0) || (!parts->initializers && parts->initializer_count > 0)) {
        return error_null_data(error, "list of files or of initializers");
    }
    for (size_t i = 0; i < parts->file_count; i++) {
        const miai_memory_file *file = &parts->files[i];
        if (!file->name || (!file->data && file->size > 0)) {
            return error_set(error, MIAI_ERROR_USAGE, "file %zu has no %s", i, file->name ? "data" : "name");
        }
    }
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < parts->initializer_count; i++) {
        status = check_initializer(&parts->initializers[i], i, error);
    }
    return status;
}

miai_model *miai_model_load_parts(const miai_model_parts *parts, const miai_config *config, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (check_parts(parts, error) != MIAI_OK) {
        return NULL;
    }
    import_source source = {.path = parts->path, .parts = parts};
    source.bytes = parts->path ? network_read_file(parts->path, error) : blob_copy(parts->data, parts->data_size);
    if (!source.bytes && !parts->path) {
        error_no_memory(error);
    }
    miai_model *model = source.bytes ? import(&source, config, error) : NULL;
    blob_release(source.bytes);
    return model;
}

void miai_model_free(miai_model *model) {
    if (model) {
        network_clear(&model->net);
        free(model->metadata_text);
        arena_free(&model->memory);
        free(model);
    }
}

const char *miai_model_name(const miai_model *model) {
    if (!model) {
        return NULL;
    }
    return model->net.name ? model->net.name : path_file_name(model->source);
}

size_t miai_model_input_count(const miai_model *model) {
    return model ? model->net.graph->input_count : 0;
}

size_t miai_model_output_count(const miai_model *model) {
    return model ? model->net.graph->result_count : 0;
}

const miai_tensor_info *miai_model_input(const miai_model *model, size_t index) {
    return index < miai_model_input_count(model) ? &model->inputs[index] : NULL;
}

size_t miai_model_optional_input_count(const miai_model *model) {
    return model ? optional_inputs_count(model->net.optional) : 0;
}

const miai_tensor_info *miai_model_optional_input(const miai_model *model, size_t index) {
    return index < miai_model_optional_input_count(model) ? &model->optional_inputs[index] : NULL;
}

const miai_tensor_info *miai_model_output(const miai_model *model, size_t index) {
    return index < miai_model_output_count(model) ? &model->outputs[index] : NULL;
}

const char *miai_model_metadata_json(const miai_model *model) {
    return model ? model->metadata_text : NULL;
}

double miai_model_metadata_number(const miai_model *model, const char *path, double fallback) {
    const cJSON *value = model && path ? json_at(model->net.metadata, path) : NULL;
    if (cJSON_IsBool(value)) {
        return cJSON_IsTrue(value);
    }
    return cJSON_IsNumber(value) ? cJSON_GetNumberValue(value) : fallback;
}

const char *miai_model_metadata_text(const miai_model *model, const char *path) {
    return model && path ? cJSON_GetStringValue(json_at(model->net.metadata, path)) : NULL;
}

miai_status miai_model_input_shapes(const miai_model *model, const miai_dim *dims, size_t dim_count,
                                    miai_tensor *inputs, miai_error *error) {
    if (!model) {
        return error_null_argument(error, "model");
    }
    miai_status status = inputs_from_dims(model->net.graph, dims, dim_count, inputs, error);
    if (status != MIAI_OK) {
        error_prefix(error, "%s", model->source);
    }
    return status;
}
