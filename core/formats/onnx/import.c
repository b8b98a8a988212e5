/* The ONNX importer: a model's inputs, outputs and metadata. */
#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/formats/importer.h"
#include "core/formats/onnx/containers.h"
#include "core/formats/onnx/metadata.h"
#include "core/formats/onnx/nested.h"
#include "core/formats/onnx/nodes.h"
#include "core/formats/onnx/sequence.h"
#include "core/passes/fold.h"
#include "core/passes/rewrite.h"

#include <stdio.h>
#include <string.h>

/* Larger constants are computed when a session opens, so that `miai convert` does not store them. */
#define LARGEST_FOLDED_BYTES 65536
#define FIRST_IR_WITH_DEFAULTS 4

/* Protobuf writes fields in order, so a model starts with its IR version, followed by a length-delimited field. */
static bool recognises(const uint8_t *data, size_t size) {
    static const uint8_t next_tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42};
    return size >= 3 && data[0] == 0x08 && data[1] > 0 && data[1] < 0x80 &&
           memchr(next_tags, data[2], sizeof next_tags);
}

/* Folding would round such a node to 16 bits, where a session keeps it in f32. */
static bool is_kept_wide(const miai_node *node) {
    bool is_exact = node->op == MIAI_OP_CAST ? !node->attrs->approximate : op_only_moves(node->op);
    return dtype_is_half(node->dtype) && !is_exact;
}

/* Converters often need a value, such as a shape that other nodes compute, so small ones are folded at once. */
static const miai_node *fold_if_small(graph *g, const miai_node *node) {
    if (!node_is_sized(node) || miai_node_bytes(node) > LARGEST_FOLDED_BYTES || is_kept_wide(node)) {
        return node;
    }
    return fold_with_known(g, node, NULL);
}

static int64_t read_dimension(onnx_reader *reader, const char *input, size_t axis, const Pb__Dimension *dimension) {
    if (dimension->has_size && dimension->size >= 0) {
        return dimension->size;
    }
    const char *name = text_or_empty(dimension->name);
    if (!*name || onnx_label_is_placeholder(name)) {
        name = onnx_name_of_axis(reader, input, axis);
    }
    if (!name || !reader_check_name(reader, name)) {
        return 1;
    }
    return (reader->ties_labels ? dim_symbol : dim_labelled_symbol)(&reader->g->dims, name);
}

static const miai_node *read_tensor_input(onnx_reader *reader, const char *name, const Pb__TensorType *type) {
    graph *g = reader->g;
    miai_dtype dtype = MIAI_F32;
    if (!onnx_dtype(type->element_type, &dtype, &g->error)) {
        return NULL;
    }
    const Pb__Shape *declared = type->shape;
    if (!declared) {
        return graph_input(g, name, dtype, RANK_UNKNOWN, NULL);
    }
    if (declared->n_dimensions > MIAI_MAX_RANK) {
        return graph_fail(g, MIAI_ERROR_MODEL, "its rank is past the limit of %d", MIAI_MAX_RANK);
    }
    int64_t shape[MIAI_MAX_RANK] = {0};
    for (size_t axis = 0; axis < declared->n_dimensions; axis++) {
        shape[axis] = read_dimension(reader, name, axis, declared->dimensions[axis]);
    }
    return graph_input(g, name, dtype, (int)declared->n_dimensions, shape);
}

static onnx_value value_of_input(const miai_node *input, const Pb__Type *type) {
    return (onnx_value){.node = input,
                        .narrow = input && type && type->tensor ? narrow_type_of(type->tensor->element_type) : NULL};
}

static onnx_value read_input(onnx_scope *scope, const char *name, const Pb__Type *declared) {
    onnx_reader *reader = scope->reader;
    value_type type = value_type_of(reader, declared);
    if (!*name || !type.tensor) {
        graph_fail(reader->g, MIAI_ERROR_MODEL,
                   "it needs a name, and must be a tensor, a sequence of them or an optional");
    }
    if (!type.tensor || !reader_check_name(reader, name)) {
        return (onnx_value){0};
    }
    const miai_node *tensor = type.is_sequence ? NULL : read_tensor_input(reader, name, type.tensor);
    return declared->tensor ? value_of_input(tensor, declared) : container_read_input(scope, name, type, tensor);
}

static void collect_at(onnx_reader *reader, const char *kind, const char *name) {
    if (reader_failed(reader)) {
        char subject[96];
        (void)snprintf(subject, sizeof subject, "%s '%.64s'", kind, name);
        refusals_collect(&reader->refusals, reader->g, subject, NULL);
    }
}

static bool has_foreign_elements(const Pb__Type *type) {
    miai_dtype dtype;
    return type && type->tensor && !onnx_dtype(type->tensor->element_type, &dtype, NULL);
}

/* An input that nothing reads stays an input, unless miai has no type for it. */
static void read_inputs(onnx_scope *scope, const Pb__Graph *message, const node_order *order) {
    onnx_reader *reader = scope->reader;
    for (size_t i = 0; i < message->n_inputs && !reader_failed(reader); i++) {
        const char *name = text_or_empty(message->inputs[i]->name);
        const onnx_value *earlier = map_get_text(&scope->values, name);
        bool is_optional = earlier && earlier->stored;
        if (!is_optional && (order->input_is_read[i] || !has_foreign_elements(message->inputs[i]->type))) {
            scope_define(scope, name, read_input(scope, name, message->inputs[i]->type));
            collect_at(reader, "input", name);
        }
    }
}

/* An optional input has the type and rank of its default. A size is symbolic only where the model declares it so. */
static const miai_node *read_optional_input(onnx_reader *reader, const char *name, const Pb__Type *type,
                                            const miai_node *value) {
    const Pb__Shape *declared = type && type->tensor ? type->tensor->shape : NULL;
    bool has_sizes = declared && declared->n_dimensions == (size_t)value->rank;
    int64_t shape[MIAI_MAX_RANK] = {0};
    for (int axis = 0; axis < value->rank; axis++) {
        int64_t size = has_sizes ? read_dimension(reader, name, (size_t)axis, declared->dimensions[axis]) : 0;
        shape[axis] = dim_is_number(size) ? value->shape[axis] : size;
    }
    return graph_input(reader->g, name, value->dtype, value->rank, shape);
}

/* Makes inputs of the initializers that `optional` lists, in its order. */
static void read_optional_inputs(onnx_scope *scope, const Pb__Graph *message, const optional_inputs *optional) {
    for (size_t i = 0, position = 0; optional && i < message->n_inputs && !reader_failed(scope->reader); i++) {
        const char *name = text_or_empty(message->inputs[i]->name);
        onnx_value *value = map_get_text(&scope->values, name);
        if (value && value->stored && optional_inputs_find(optional, name, &position)) {
            const miai_node *fallback = optional->declared->outputs[position].node;
            const Pb__Type *type = message->inputs[i]->type;
            *value = value_of_input(read_optional_input(scope->reader, name, type, fallback), type);
        }
    }
}

/* ONNX Runtime reports the labels that an If's branches agree on, where the model's output has none of its own. */
static void adopt_labels(Pb__Shape *own, const Pb__Shape *of_branches) {
    for (size_t axis = 0; own->n_dimensions == of_branches->n_dimensions && axis < own->n_dimensions; axis++) {
        if (!*text_or_empty(own->dimensions[axis]->name)) {
            own->dimensions[axis]->name = of_branches->dimensions[axis]->name;
        }
    }
}

static void read_output(onnx_scope *scope, const char *name, const Pb__Type *type) {
    graph *g = scope->reader->g;
    onnx_value value = scope_read(scope, name);
    if (value.omitted) {
        graph_fail(g, MIAI_ERROR_MODEL, "nothing computes it");
    }
    if (!value_exists(value) || !reader_check_name(scope->reader, name)) {
        return;
    }
    value_type kind = value_type_of(scope->reader, type);
    miai_dtype made = value.node ? value.node->dtype : value.sequence->dtype;
    miai_dtype declared = made;
    if (kind.tensor && kind.tensor->element_type != 0) {
        onnx_dtype(kind.tensor->element_type, &declared, &g->error);
    }
    if (declared != made) {
        graph_fail(g, MIAI_ERROR_MODEL, "it is declared as %s, but its nodes make it %s", miai_dtype_name(declared),
                   miai_dtype_name(made));
    }
    if (value.declared && type && type->tensor) {
        type->tensor->shape = type->tensor->shape ? type->tensor->shape : value.declared;
        adopt_labels(type->tensor->shape, value.declared);
    }
    container_add_results(scope, name, kind, value);
}

/* An output that is listed twice is given once. */
static void read_outputs(onnx_scope *scope, const Pb__Graph *message) {
    onnx_reader *reader = scope->reader;
    map listed = {0};
    for (size_t i = 0; i < message->n_outputs && !reader_failed(reader); i++) {
        const char *name = text_or_empty(message->outputs[i]->name);
        if (!map_get_text(&listed, name) &&
            reader_checked(reader, map_put_text(&listed, name, name) ? &listed : NULL)) {
            read_output(scope, name, message->outputs[i]->type);
            collect_at(reader, "output", name);
        }
    }
    map_free(&listed);
}

static void read_functions(onnx_reader *reader, const Pb__Model *model) {
    for (size_t i = 0; i < model->n_functions; i++) {
        const Pb__Function *function = model->functions[i];
        const char *key = onnx_function_key(reader, function->domain, function->name, function->overload);
        if (key && !map_put_text(&reader->functions, key, function)) {
            reader_checked(reader, NULL);
        }
    }
}

/* Reads into reader->g. The inputs that `optional` lists are inputs; with NULL their defaults are constants. */
static void read_graph(onnx_reader *reader, const Pb__Model *model, const optional_inputs *optional) {
    onnx_scope scope = {.reader = reader, .prefix = ""};
    reader->g->after_add = fold_if_small;
    scope.opset = onnx_default_opset(reader, model->opsets, model->n_opsets, 1);
    scope_define_initializers(&scope, model->graph);
    const node_order *order = order_of_graph(reader, model->graph);
    read_inputs(&scope, model->graph, order);
    read_optional_inputs(&scope, model->graph, optional);
    onnx_read_nodes(&scope, order);
    reader->g->scope = NULL;
    read_outputs(&scope, model->graph);
    map_free(&scope.values);
}

static miai_status status_of(const onnx_reader *reader, miai_error *error) {
    miai_status status = graph_status(reader->g, error);
    return status == MIAI_OK ? refusals_report(&reader->refusals, error) : status;
}

/* ---- Inputs with defaults ---- */

/* A sparse initializer is no input. Nor is one that miai cannot hold: nothing reads it, or the model was refused. */
static void declare_optional_inputs(onnx_reader *reader, const Pb__Graph *message, optional_inputs *optional) {
    graph *g = reader->g = optional->declared;
    onnx_scope scope = {.reader = reader, .prefix = ""};
    scope_define_initializers(&scope, message);
    for (size_t i = 0; i < message->n_inputs && !reader_failed(reader); i++) {
        const char *name = text_or_empty(message->inputs[i]->name);
        const onnx_value *known = map_get_text(&scope.values, name);
        const miai_node *value = known && known->stored && !known->sparse ? scope_read(&scope, name).node : NULL;
        if (value) {
            optional_inputs_add(optional, read_optional_input(reader, name, message->inputs[i]->type, value), value);
        }
        g->error.status = g->error.status == MIAI_ERROR_MEMORY ? MIAI_ERROR_MEMORY : MIAI_OK;
    }
    map_free(&scope.values);
}

/* Converters fold constants and branch on them, so the model is read a second time with its optional inputs as inputs.
 * If that form is refused, the model still runs with the defaults. */
static miai_status read_whole_graph(onnx_reader *reader, const Pb__Model *model, optional_inputs *optional,
                                    miai_error *error) {
    onnx_reader again = {.g = graph_new(error),
                         .file = reader->file,
                         .functions = reader->functions,
                         .ties_labels = reader->ties_labels};
    if (!again.g) {
        return MIAI_ERROR_MEMORY;
    }
    read_graph(&again, model, optional);
    if (again.g->input_count > LIMIT_INPUTS) {
        graph_fail(again.g, MIAI_ERROR_LIMIT, "the model has more inputs than the limit of %d", LIMIT_INPUTS);
    }
    if (status_of(&again, &optional->refusal) == MIAI_OK) {
        optional->whole = graph_rewrite(again.g, &(rewrite){0}, &optional->refusal);
    }
    reader->file = again.file;
    reader->g->dims.repeats_labels |= optional->whole && again.g->dims.repeats_labels;
    map_free(&again.constants);
    refusals_free(&again.refusals);
    graph_free(again.g);
    return optional->refusal.status == MIAI_ERROR_MEMORY ? error_no_memory(error) : MIAI_OK;
}

static miai_status read_defaults(onnx_reader *reader, const Pb__Model *model, network *result, miai_error *error) {
    /* Older IR versions list every initializer as an input, and ONNX Runtime treats those as constants. */
    bool all_are_required = !reader->containers && model->graph->n_inputs == reader->g->input_count;
    if (model->ir_version < FIRST_IR_WITH_DEFAULTS || all_are_required) {
        return MIAI_OK;
    }
    result->optional = optional_inputs_new(error);
    if (!result->optional) {
        return MIAI_ERROR_MEMORY;
    }
    declare_optional_inputs(reader, model->graph, result->optional);
    miai_status status = graph_status(reader->g, error);
    reader->g = result->graph;
    return status == MIAI_OK ? read_whole_graph(reader, model, result->optional, error) : status;
}

/* ---- The model ---- */

/* A few models can be read only if their labels are trusted: a rank, say, may follow from two sizes being equal. */
static miai_status read_with_tied_labels(onnx_reader *reader, const Pb__Model *model, network *result,
                                         miai_error *error) {
    graph *g = graph_new(error);
    if (!g) {
        return MIAI_ERROR_MEMORY;
    }
    graph_free(result->graph);
    map_free(&reader->constants);
    refusals_free(&reader->refusals);
    result->graph = g;
    *reader = (onnx_reader){.g = g, .file = reader->file, .functions = reader->functions, .ties_labels = true};
    read_graph(reader, model, NULL);
    return status_of(reader, error);
}

static miai_status read_model(onnx_reader *reader, const Pb__Model *model, const logger *log, network *result,
                              miai_error *error) {
    if (!model->graph || model->graph->n_outputs == 0 || model->n_opsets == 0) {
        return error_set(error, MIAI_ERROR_MODEL,
                         "the ONNX model lacks a graph with outputs, or its opsets: the file is truncated or damaged");
    }
    (void)onnx_replace_initializers(&reader->file, model->graph, log, &reader->g->error);
    read_functions(reader, model);
    read_graph(reader, model, NULL);
    bool may_be_tied = status_of(reader, NULL) == MIAI_ERROR_MODEL && reader->g->dims.repeats_labels;
    miai_status status = may_be_tied ? read_with_tied_labels(reader, model, result, error) : status_of(reader, error);
    status = status == MIAI_OK ? read_defaults(reader, model, result, error) : status;
    if (status != MIAI_OK) {
        return status;
    }
    result->metadata = onnx_metadata(reader, model, error);
    if (!result->metadata) {
        return MIAI_ERROR_MEMORY;
    }
    miai_error cause;
    graph *pruned = graph_rewrite(reader->g, &(rewrite){0}, &cause);
    if (!pruned) {
        return error_copy(error, &cause);
    }
    graph_free(reader->g);
    result->graph = reader->g = pruned;
    return status_of(reader, error);
}

static miai_status read_onnx(const import_source *source, network *result, miai_error *error) {
    onnx_reader reader = {.g = result->graph, .file = onnx_file_open(source->path, source->bytes, source->weights)};
    reader.file.sources = &result->sources;
    reader.file.parts = source->parts;
    const Pb__Model *model = onnx_unpack_model(&reader.file, source->bytes, &reader.g->error);
    miai_status status = model ? read_model(&reader, model, source->log, result, error) : status_of(&reader, error);
    map_free(&reader.functions);
    map_free(&reader.constants);
    refusals_free(&reader.refusals);
    onnx_file_close(&reader.file);
    return status;
}

const importer onnx_importer = {
    .name = "onnx",
    .description = "an ONNX model",
    .recognises = recognises,
    .read = read_onnx,
};
