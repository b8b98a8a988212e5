#include "core/formats/onnx/nested.h"

#include "core/base/utf8.h"
#include "core/formats/onnx/attributes.h"
#include "core/formats/onnx/convert.h"
#include "core/formats/onnx/nodes.h"

#include <string.h>

#define LONGEST_PATH 200

bool onnx_is_default_domain(const char *domain) {
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

int onnx_default_opset(onnx_reader *reader, Pb__Opset *const *opsets, size_t count, int fallback) {
    int64_t version = 0;
    for (size_t i = 0; i < count; i++) {
        if (onnx_is_default_domain(opsets[i]->domain) && opsets[i]->version > version) {
            version = opsets[i]->version;
        }
    }
    if (version > ONNX_NEWEST_OPSET) {
        graph_fail(reader->g, MIAI_ERROR_MODEL,
                   "its ONNX opset is %lld, and this miai reads 1 to %d: upgrade miai, or export to an older opset",
                   (long long)version, ONNX_NEWEST_OPSET);
        return fallback;
    }
    return version > 0 ? (int)version : fallback;
}

const char *onnx_function_key(onnx_reader *reader, const char *domain, const char *name, const char *overload) {
    domain = onnx_is_default_domain(domain) ? "" : domain;
    return reader_checked(reader, arena_format(&reader->file.memory, "%zu %zu %s%s%s", strlen(domain),
                                               strlen(text_or_empty(name)), domain, text_or_empty(name),
                                               text_or_empty(overload)));
}

/* Each node of a function gets the call's path in front of its name, so only the end of a long one is kept. */
static const char *end_of_path(const char *path) {
    size_t length = strlen(path);
    if (length <= LONGEST_PATH) {
        return path;
    }
    const char *slash = strchr(path + length - LONGEST_PATH - 1, '/');
    return slash ? slash + 1 : path + utf8_fitting_length(path, length - LONGEST_PATH);
}

void onnx_read_call(const onnx_site *site, const Pb__Function *function, const onnx_value *inputs,
                    onnx_value *outputs) {
    onnx_reader *reader = site->scope->reader;
    const Pb__Node *message = site->message;
    if (message->n_inputs > function->n_inputs || message->n_outputs > function->n_outputs) {
        graph_fail(reader->g, MIAI_ERROR_MODEL, "it has more inputs or outputs than the function that it calls");
        return;
    }
    onnx_scope body = scope_inside(site->scope);
    body.call = site;
    body.function = function;
    body.opset = onnx_default_opset(reader, function->opsets, function->n_opsets, body.opset);
    body.prefix = reader_checked(reader, arena_format(&reader->file.memory, "%s/", end_of_path(site->title)));
    reader->visits += (function->n_inputs + function->n_opsets) / 8;
    for (size_t i = 0; i < function->n_inputs; i++) {
        scope_define(&body, function->inputs[i], i < message->n_inputs ? inputs[i] : (onnx_value){.omitted = true});
    }
    onnx_read_nodes(&body, order_of_function(reader, function));
    for (size_t i = 0; i < message->n_outputs; i++) {
        outputs[i] = *message->outputs[i] ? scope_read(&body, function->outputs[i]) : (onnx_value){0};
    }
    map_free(&body.values);
}

const Pb__Graph *onnx_graph_attr(onnx_call *call, const char *name, size_t input_count, size_t output_count) {
    const Pb__Attribute *attribute = site_attribute(call->site, name, ATTRIBUTE_GRAPH);
    const Pb__Graph *message = attribute ? graph_of_attribute(call->site->scope->reader, attribute) : NULL;
    if (!message || message->n_inputs != input_count || message->n_outputs != output_count) {
        onnx_refuse(call, "%s must be a graph with %zu inputs and %zu outputs", name, input_count, output_count);
        return NULL;
    }
    return message;
}

void onnx_read_subgraph(onnx_call *call, const Pb__Graph *message, const branch_guard *guard, const onnx_value *inputs,
                        onnx_value *outputs) {
    if (onnx_failed(call)) {
        return;
    }
    onnx_scope branch = scope_inside(call->site->scope);
    branch.sees_parent = true;
    branch.condition = guard ? guard->condition : NULL;
    branch.taken_if = guard && guard->taken_if;
    branch.reader->visits +=
        1 + (message->n_inputs + message->n_outputs + message->n_initializers + message->n_sparse_initializers) / 4;
    scope_define_initializers(&branch, message);
    for (size_t i = 0; i < message->n_inputs; i++) {
        scope_define(&branch, message->inputs[i]->name, inputs ? inputs[i] : (onnx_value){0});
    }
    onnx_read_nodes(&branch, order_of_graph(branch.reader, message));
    for (size_t i = 0; outputs && i < message->n_outputs; i++) {
        outputs[i] = scope_read(&branch, text_or_empty(message->outputs[i]->name));
        const Pb__Type *type = message->outputs[i]->type;
        outputs[i].declared = type && type->tensor && type->tensor->shape ? type->tensor->shape : outputs[i].declared;
        if (outputs[i].omitted) {
            onnx_refuse(call, "nothing computes output %zu of its graph", i);
        }
    }
    map_free(&branch.values);
    call->g->scope = call->site->title;
}

void onnx_survey_subgraphs(onnx_call *call) {
    for (size_t i = 0; i < call->site->attribute_count; i++) {
        const Pb__Attribute *attribute = call->site->attributes[i].value;
        if (attribute->kind == ATTRIBUTE_GRAPH) {
            onnx_read_subgraph(call, graph_of_attribute(call->site->scope->reader, attribute), NULL, NULL, NULL);
        }
    }
}
