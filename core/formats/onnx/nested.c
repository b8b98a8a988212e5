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
                   "its ONNX opset is %lld, and this miai reads 7 to %d: upgrade miai, or export to an older opset",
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
    onnx_read_nodes(&body, function->nodes, function->n_nodes);
    for (size_t i = 0; i < message->n_outputs; i++) {
        outputs[i] = *message->outputs[i] ? scope_read(&body, function->outputs[i]) : (onnx_value){0};
    }
    map_free(&body.values);
}

/* `condition` is NULL if the choice is already made. */
static void read_branch(const onnx_site *site, const Pb__Attribute *attribute, const miai_node *condition,
                        bool taken_if, onnx_value *outputs) {
    onnx_reader *reader = site->scope->reader;
    graph *g = reader->g;
    const Pb__Graph *message = reader_failed(reader)
                                   ? NULL
                                   : onnx_unpack(&reader->file, &pb__graph__descriptor, attribute->graph.data,
                                                 attribute->graph.len, &g->error);
    if (!message || message->n_inputs > 0 || message->n_outputs != site->message->n_outputs) {
        graph_fail(g, MIAI_ERROR_MODEL, "each branch must have no inputs, and as many outputs as the node");
        return;
    }
    onnx_scope branch = scope_inside(site->scope);
    branch.sees_parent = true;
    branch.condition = condition;
    branch.taken_if = taken_if;
    scope_define_initializers(&branch, message);
    onnx_read_nodes(&branch, message->nodes, message->n_nodes);
    for (size_t i = 0; i < message->n_outputs; i++) {
        outputs[i] = scope_read(&branch, text_or_empty(message->outputs[i]->name));
        const Pb__Type *type = message->outputs[i]->type;
        outputs[i].declared = type && type->tensor && type->tensor->shape ? type->tensor->shape : outputs[i].declared;
    }
    map_free(&branch.values);
}

/* A new shape, with the labels that both have. NULL unless they are of one rank. */
static Pb__Shape *common_labels(onnx_reader *reader, const Pb__Shape *first, const Pb__Shape *second) {
    if (!first || !second || first->n_dimensions != second->n_dimensions || first->n_dimensions > MIAI_MAX_RANK) {
        return NULL;
    }
    struct {
        Pb__Shape shape;
        Pb__Dimension *list[MIAI_MAX_RANK];
        Pb__Dimension items[MIAI_MAX_RANK];
    } *made = reader_alloc(reader, 1, sizeof *made);
    if (!made) {
        return NULL;
    }
    made->shape.n_dimensions = first->n_dimensions;
    made->shape.dimensions = made->list;
    for (size_t axis = 0; axis < first->n_dimensions; axis++) {
        char *label = first->dimensions[axis]->name;
        made->list[axis] = &made->items[axis];
        made->items[axis].name =
            label && strcmp(label, text_or_empty(second->dimensions[axis]->name)) == 0 ? label : NULL;
    }
    return &made->shape;
}

void onnx_read_if(const onnx_site *site, const onnx_value *inputs, onnx_value *outputs) {
    onnx_reader *reader = site->scope->reader;
    graph *g = reader->g;
    const Pb__Attribute *when_true = site_attribute(site, "then_branch", ATTRIBUTE_GRAPH);
    const Pb__Attribute *when_false = site_attribute(site, "else_branch", ATTRIBUTE_GRAPH);
    site_refuse_unread(site);
    if (!when_true || !when_false || site->message->n_inputs != 1 || inputs[0].omitted ||
        (inputs[0].node && inputs[0].node->dtype != MIAI_BOOL)) {
        graph_fail(g, MIAI_ERROR_MODEL, "it needs a bool condition, a then_branch and an else_branch");
        return;
    }
    /* Without a condition, the branches are still read, for the ops in them that are refused too. */
    const miai_node *condition = inputs[0].node ? build_reshape_exact(g, inputs[0].node, 0, NULL) : NULL;
    if (condition && condition->data) {
        read_branch(site, element_get_bits(condition->data, MIAI_BOOL, 0) ? when_true : when_false, NULL, true,
                    outputs);
        return;
    }
    onnx_value *otherwise = reader_alloc(reader, site->message->n_outputs, sizeof *otherwise);
    read_branch(site, when_true, condition, true, outputs);
    read_branch(site, when_false, condition, false, otherwise);
    g->scope = site->title;
    for (size_t i = 0; !reader_failed(reader) && i < site->message->n_outputs; i++) {
        const miai_node *choice[] = {condition, outputs[i].node, otherwise[i].node};
        outputs[i] =
            (onnx_value){.node = choice[0] && choice[1] && choice[2] ? graph_add(g, MIAI_OP_IF, choice, 3, NULL) : NULL,
                         .declared = common_labels(reader, outputs[i].declared, otherwise[i].declared)};
    }
}
