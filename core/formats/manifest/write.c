#include "core/base/error.h"
#include "core/base/os/path.h"
#include "core/formats/manifest/attrs.h"
#include "core/formats/manifest/files.h"
#include "core/formats/manifest/manifest.h"
#include "core/formats/number.h"
#include "core/formats/tensors/safetensors.h"
#include "core/passes/rewrite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_INLINE_COUNT 16

typedef struct writer {
    const network *net;
    const graph *g;
    size_t default_count; /* the last nodes of `g` are the defaults of its last inputs */
    const char **names;   /* by node index */
    map taken;            /* each name in use, to its node */
    tensor_list weights;
    manifest_files files;
    arena memory;
} writer;

/* ---- Names ---- */

/* JSON cannot carry a NaN's bits. */
static bool goes_to_weights(const miai_node *node) {
    if (node->op != MIAI_OP_CONSTANT) {
        return false;
    }
    size_t count = miai_node_count(node);
    bool goes = count > LARGEST_INLINE_COUNT;
    for (size_t i = 0; i < count && !goes; i++) {
        goes = isnan(element_get(node->data, node->dtype, i));
    }
    return goes;
}

static bool can_bear(const miai_node *node, const char *name) {
    return name && name[0] != '\0' && !(strcmp(name, SAFETENSORS_METADATA_KEY) == 0 && goes_to_weights(node));
}

/* Reserves a name that users rely on. If the node already has another, an Identity node carries this one. */
static miai_status keep_name(writer *w, const miai_node *node, const char *name, miai_error *error) {
    const miai_node *owner = map_get_text(&w->taken, name);
    if (name[0] == '\0' || (owner && owner != node)) {
        return error_set(error, MIAI_ERROR_MODEL,
                         "a manifest needs a name of its own for each input and output, which '%s' is not", name);
    }
    if (!w->names[node->index] && can_bear(node, name)) {
        w->names[node->index] = name;
    }
    return map_put_text(&w->taken, name, node) ? MIAI_OK : error_no_memory(error);
}

static miai_status make_up_name(writer *w, const miai_node *node, miai_error *error) {
    const char *name = node->name && node->name[0] != '\0' ? node->name : op_name(node->op);
    do {
        name = arena_format(&w->memory, "%s_%zu", name, node->index);
    } while (name && map_get_text(&w->taken, name));
    return name ? keep_name(w, node, name, error) : error_no_memory(error);
}

/* Inputs and outputs get their names first. Generated names come last, so that they take none that a node has. */
static miai_status name_nodes(writer *w, miai_error *error) {
    const graph *g = w->g;
    w->names = arena_alloc(&w->memory, g->node_count, sizeof *w->names);
    if (!w->names) {
        return error_no_memory(error);
    }
    miai_status status = MIAI_OK;
    for (size_t i = 0; i < g->input_count && status == MIAI_OK; i++) {
        status = keep_name(w, g->inputs[i], g->inputs[i]->name, error);
    }
    for (size_t i = 0; i < g->result_count && status == MIAI_OK; i++) {
        status = keep_name(w, g->outputs[i].node, g->outputs[i].name, error);
    }
    for (size_t i = 0; i < g->node_count && status == MIAI_OK; i++) {
        const miai_node *node = g->nodes[i];
        if (!w->names[i] && can_bear(node, node->name) && !map_get_text(&w->taken, node->name)) {
            status = keep_name(w, node, node->name, error);
        }
    }
    for (size_t i = 0; i < g->node_count && status == MIAI_OK; i++) {
        status = w->names[i] ? MIAI_OK : make_up_name(w, g->nodes[i], error);
    }
    return status;
}

/* ---- JSON, with one node a line ---- */

static void put(FILE *stream, const char *text) {
    (void)fputs(text, stream);
}

static void put_string(FILE *stream, const char *before, const char *text) {
    (void)fprintf(stream, "%s\"", before);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ') {
            (void)fprintf(stream, "\\u%04x", *at);
        } else {
            (void)fprintf(stream, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        }
    }
    put(stream, "\"");
}

/* A top-level list or object with one item a line. */
typedef struct section {
    FILE *stream;
    const char *key;
    const char *brackets;
    size_t count;
} section;

static FILE *next_line(section *part) {
    if (part->count++ == 0) {
        (void)fprintf(part->stream, ",\n  \"%s\": %c\n    ", part->key, part->brackets[0]);
    } else {
        put(part->stream, ",\n    ");
    }
    return part->stream;
}

static void end_section(const section *part, bool required) {
    if (part->count > 0) {
        (void)fprintf(part->stream, "\n  %c", part->brackets[1]);
    } else if (required) {
        (void)fprintf(part->stream, ",\n  \"%s\": %s", part->key, part->brackets);
    }
}

/* ---- The manifest's parts ---- */

static void put_type_and_shape(FILE *stream, const graph *g, const miai_node *node) {
    (void)fprintf(stream, "\"dtype\": \"%s\", \"shape\": ", miai_dtype_name(node->dtype));
    if (node->rank == RANK_UNKNOWN) {
        put(stream, "null");
        return;
    }
    put(stream, "[");
    for (int axis = 0; axis < node->rank; axis++) {
        put(stream, axis ? ", " : "");
        if (dim_is_number(node->shape[axis])) {
            put(stream, number_write(node->shape, MIAI_I64, (size_t)axis).text);
        } else {
            put_string(stream, "", dim_name(&g->dims, node->shape[axis]));
        }
    }
    put(stream, "]");
}

static void put_inputs(FILE *stream, const writer *w) {
    const graph *g = w->g;
    section part = {stream, "inputs", "[]", 0};
    for (size_t i = 0; i < g->input_count; i++) {
        put_string(next_line(&part), "{\"name\": ", g->inputs[i]->name);
        put(stream, ", ");
        put_type_and_shape(stream, g, g->inputs[i]);
        size_t from_end = g->input_count - i;
        if (from_end <= w->default_count) {
            put_string(stream, ", \"default\": ", w->names[g->node_count - from_end]);
        }
        put(stream, "}");
    }
    end_section(&part, true);
}

static miai_status put_default_sizes(FILE *stream, const graph *g, miai_error *error) {
    section part = {stream, "dims", "{}", 0};
    map written = {0};
    bool has_memory = true;
    for (size_t i = 0; i < g->input_count; i++) {
        for (int axis = 0; axis < g->inputs[i]->rank && has_memory; axis++) {
            int64_t dim = g->inputs[i]->shape[axis];
            int64_t size = dim_default(&g->dims, dim);
            const char *name = size > 0 ? dim_name(&g->dims, dim) : NULL;
            if (name && !map_get_text(&written, name)) {
                put_string(next_line(&part), "", name);
                (void)fprintf(stream, ": %s", number_write(&size, MIAI_I64, 0).text);
                has_memory = map_put_text(&written, name, name);
            }
        }
    }
    map_free(&written);
    end_section(&part, false);
    return has_memory ? MIAI_OK : error_no_memory(error);
}

static void put_constants(FILE *stream, const writer *w) {
    section part = {stream, "constants", "{}", 0};
    for (size_t i = 0; i < w->g->node_count; i++) {
        const miai_node *node = w->g->nodes[i];
        if (node->op == MIAI_OP_CONSTANT && !goes_to_weights(node)) {
            put_string(next_line(&part), "", w->names[i]);
            put(stream, ": {");
            put_type_and_shape(stream, w->g, node);
            put(stream, ", \"values\": ");
            manifest_write_values(stream, node->data, node->dtype, miai_node_count(node));
            put(stream, "}");
        }
    }
    end_section(&part, false);
}

static void put_node(FILE *stream, const writer *w, const miai_node *node, const char *name, const char *label) {
    put_string(stream, "{\"op\": ", op_name(node->op));
    if (label) {
        put_string(stream, ", \"name\": ", label);
    }
    put(stream, ", \"inputs\": [");
    for (size_t i = 0; i < node->input_count; i++) {
        put_string(stream, i ? ", " : "", w->names[node->inputs[i]->index]);
    }
    put_string(stream, "], \"outputs\": [", name);
    put(stream, "]");
    manifest_write_attrs(stream, node);
    put(stream, "}");
}

static void put_nodes(FILE *stream, const writer *w) {
    section part = {stream, "nodes", "[]", 0};
    for (size_t i = 0; i < w->g->node_count; i++) {
        const miai_node *node = w->g->nodes[i];
        if (node->family != MIAI_FAMILY_SOURCE) {
            put_node(next_line(&part), w, node, w->names[i], notes_of(node)->label);
        }
    }
    for (size_t i = 0; i < w->g->result_count; i++) {
        const graph_output *output = &w->g->outputs[i];
        if (strcmp(output->name, w->names[output->node->index]) != 0) {
            miai_node alias = {.op = MIAI_OP_IDENTITY, .input_count = 1, .inputs = &output->node};
            put_node(next_line(&part), w, &alias, output->name, NULL);
        }
    }
    end_section(&part, true);
}

static void put_outputs(FILE *stream, const writer *w) {
    const graph *g = w->g;
    put(stream, ",\n  \"outputs\": [");
    for (size_t i = 0; i < g->result_count; i++) {
        put_string(stream, i ? ", " : "", g->outputs[i].name);
    }
    put(stream, "]");
    section part = {stream, "requires", "[]", 0};
    for (size_t i = g->result_count; i < g->output_count; i++) {
        put_string(next_line(&part), "{\"tensor\": ", w->names[g->outputs[i].node->index]);
        put_string(stream, ", \"message\": ", g->outputs[i].unmet_message);
        put(stream, "}");
    }
    end_section(&part, false);
}

static miai_status put_metadata(FILE *stream, const cJSON *metadata, miai_error *error) {
    section part = {stream, "metadata", "{}", 0};
    for (const cJSON *item = metadata ? metadata->child : NULL; item; item = item->next) {
        char *text = json_print_line(item);
        if (!text) {
            return error_no_memory(error);
        }
        put_string(next_line(&part), "", item->string);
        (void)fprintf(stream, ": %s", text);
        free(text);
    }
    end_section(&part, false);
    return MIAI_OK;
}

static miai_status put_manifest(FILE *stream, const void *user, miai_error *error) {
    const writer *w = user;
    (void)fprintf(stream, "{\n  \"miai\": %d", MANIFEST_VERSION);
    if (w->net->name) {
        put_string(stream, ",\n  \"name\": ", w->net->name);
    }
    if (w->weights.count > 0) {
        put_string(stream, ",\n  \"weights\": ", path_file_name(w->files.weights.path));
    }
    put_inputs(stream, w);
    miai_status status = put_default_sizes(stream, w->g, error);
    put_constants(stream, w);
    put_nodes(stream, w);
    put_outputs(stream, w);
    status = status == MIAI_OK ? put_metadata(stream, w->net->metadata, error) : status;
    put(stream, "\n}\n");
    return status;
}

/* ---- Files ---- */

static miai_status list_weights(writer *w, miai_error *error) {
    miai_tensor *tensors = arena_alloc(&w->memory, w->g->node_count, sizeof *tensors);
    if (!tensors) {
        return error_no_memory(error);
    }
    w->weights.tensors = tensors;
    for (size_t i = 0; i < w->g->node_count; i++) {
        const miai_node *node = w->g->nodes[i];
        if (goes_to_weights(node)) {
            miai_tensor *tensor = &tensors[w->weights.count++];
            *tensor = (miai_tensor){.name = w->names[i], .dtype = node->dtype, .rank = node->rank, .data = node->data};
            memcpy(tensor->shape, node->shape, sizeof tensor->shape);
        }
    }
    return MIAI_OK;
}

static miai_status write_files(writer *w, const manifest_target *target, const file_list *inputs, miai_error *error) {
    output_file *files = arena_alloc(&w->memory, target->companion_count + 2, sizeof *files);
    if (!files) {
        return error_no_memory(error);
    }
    size_t count = 0;
    for (; count < target->companion_count; count++) {
        files[count] = target->companions[count];
    }
    if (w->files.weights.path) {
        files[count++] = w->files.weights;
    }
    files[count] = w->files.manifest;
    files[count].fill = put_manifest;
    files[count++].user = w;
    return system_write_files(files, count, inputs, error);
}

static miai_status write_graph(writer w, const manifest_target *target, json_builder *report, miai_error *error) {
    const network *net = w.net;
    miai_error cause = {0};
    file_list inputs = {0};
    if (!file_list_add_all(&inputs, &net->sources) || (target->inputs && !file_list_add_all(&inputs, target->inputs))) {
        error_no_memory(&cause);
    } else if (name_nodes(&w, &cause) == MIAI_OK && list_weights(&w, &cause) == MIAI_OK &&
               manifest_choose_files(net, target, &inputs, &w.weights, &w.memory, &w.files, &cause) == MIAI_OK) {
        if (report) {
            json_add_text(report, report->root, "weights", w.weights.count > 0 ? w.files.weights.path : NULL);
        }
        (void)(report && report->failed ? error_no_memory(&cause) : write_files(&w, target, &inputs, &cause));
    }
    file_list_free(&inputs);
    map_free(&w.taken);
    arena_free(&w.memory);
    return cause.status == MIAI_OK ? MIAI_OK : error_copy(error, &cause);
}

/* The graph that has the optional inputs, followed by their defaults. */
static graph *graph_with_defaults(const optional_inputs *optional, miai_error *error) {
    graph *g = graph_rewrite(optional->whole, &(rewrite){0}, error);
    for (size_t i = 0; g && i < optional_inputs_count(optional); i++) {
        graph_add_like(g, optional->declared->outputs[i].node, NULL);
    }
    if (g && graph_status(g, error) != MIAI_OK) {
        graph_free(g);
        return NULL;
    }
    return g;
}

miai_status manifest_write(const network *net, const manifest_target *target, json_builder *report, miai_error *error) {
    if (!net->optional || !net->optional->whole) {
        return write_graph((writer){.net = net, .g = net->graph}, target, report, error);
    }
    miai_error cause;
    graph *g = graph_with_defaults(net->optional, &cause);
    writer w = {.net = net, .g = g, .default_count = optional_inputs_count(net->optional)};
    miai_status status = g ? write_graph(w, target, report, error) : error_copy(error, &cause);
    graph_free(g);
    return status;
}
