#include "core/formats/onnx/nodes.h"

#include "core/base/limit.h"
#include "core/formats/onnx/attributes.h"
#include "core/formats/onnx/convert.h"
#include "core/formats/onnx/nested.h"
#include "core/formats/onnx/ranks.h"

#include <string.h>

static onnx_site *new_site(onnx_scope *scope, const Pb__Node *message) {
    onnx_reader *reader = scope->reader;
    arena *memory = &reader->file.memory;
    onnx_site *site = reader_alloc(reader, 1, sizeof *site);
    if (!site) {
        return NULL;
    }
    const char *op = text_or_empty(message->op);
    const char *name = text_or_empty(message->name);
    for (size_t i = 0; !*name && i < message->n_outputs; i++) {
        name = message->outputs[i];
    }
    *site = (onnx_site){
        .scope = scope,
        .message = message,
        .op = onnx_is_default_domain(message->domain) ? op : arena_format(memory, "%s.%s", message->domain, op),
        .title = *scope->prefix ? arena_format(memory, "%s%s", scope->prefix, name) : name,
    };
    return reader_checked(reader, site->op && site->title ? site : NULL);
}

static const Pb__Function *find_function(const onnx_site *site) {
    onnx_reader *reader = site->scope->reader;
    const Pb__Node *message = site->message;
    const char *key =
        reader->functions.count ? onnx_function_key(reader, message->domain, message->op, message->overload) : NULL;
    return key ? map_get_text(&reader->functions, key) : NULL;
}

/* False also, with no failure, if an input comes from a node that was refused. */
static bool check_inputs(onnx_call *call, const onnx_op *row, const onnx_value *values) {
    if (call->input_count < row->min_inputs || call->input_count > row->max_inputs) {
        onnx_refuse(call, "it cannot take %zu inputs", call->input_count);
    }
    for (size_t i = 0; i < call->input_count; i++) {
        bool exists = value_exists(values[i]);
        if (!exists && !values[i].omitted) {
            onnx_survey_subgraphs(call);
            return false;
        }
        if (!exists && (i < row->min_inputs || row->max_inputs == SIZE_MAX)) {
            onnx_refuse(call, "input %zu is left out, but it is not optional", i);
        }
        if (!call->results && values[i].sequence) {
            onnx_refuse(call, "input %zu must be a tensor, but is a sequence", i);
        }
    }
    return !onnx_failed(call);
}

/* An output that only passes on an older tensor keeps that one's name. */
static void name_output(const onnx_site *site, const miai_node *node, const char *name, size_t first_new) {
    onnx_reader *reader = site->scope->reader;
    if (node && *name && node->index >= first_new && reader_check_name(reader, name)) {
        const char *whole =
            reader_checked(reader, arena_format(&reader->file.memory, "%s%s", site->scope->prefix, name));
        graph_name(reader->g, node, whole, *text_or_empty(site->message->name) ? site->title : NULL);
    }
}

static const char *domain_of(const onnx_site *site) {
    return onnx_is_default_domain(site->message->domain) ? "" : site->message->domain;
}

static int opset_of(const onnx_site *site) {
    return strcmp(domain_of(site), ONNX_MICROSOFT_DOMAIN) == 0 ? ONNX_MICROSOFT_OPSET : site->scope->opset;
}

/* A graph's own nodes keep their names, also where the node around it passes them on. */
static bool is_named_by(const onnx_site *site, const miai_node *node) {
    bool holds_graph = false;
    for (size_t i = 0; i < site->attribute_count; i++) {
        holds_graph |= site->attributes[i].value->kind == ATTRIBUTE_GRAPH;
    }
    return node && (!holds_graph || node->op == MIAI_OP_IF || node->op == MIAI_OP_LOOP_RESULT);
}

static void convert_values(onnx_call *call, const onnx_op *row, onnx_value *results) {
    size_t first_new = call->g->node_count;
    row->convert(call);
    site_refuse_unread(call->site);
    for (size_t i = 0; !onnx_failed(call) && i < call->output_count; i++) {
        results[i] = call->results[i];
        if (i > 0 && row->variant == ONNX_ONE_RESULT) {
            results[i].withheld = call->site;
        } else if (is_named_by(call->site, results[i].node)) {
            name_output(call->site, results[i].node, call->site->message->outputs[i], first_new);
        }
    }
}

static void convert_tensors(onnx_call *call, const onnx_op *row, onnx_value *results) {
    size_t first_new = call->g->node_count;
    onnx_set_narrow_result(call, onnx_narrow_input(call, 0));
    if (row->any_rank) {
        row->convert(call);
    } else {
        convert_for_each_rank(call, row->convert);
    }
    site_refuse_unread(call->site);
    for (size_t i = 0; !onnx_failed(call) && i < call->output_count; i++) {
        name_output(call->site, call->outputs[i], call->site->message->outputs[i], first_new);
        results[i] = (onnx_value){.node = call->outputs[i], .withheld = call->outputs[i] ? NULL : call->site};
        const narrow_type *narrow = call->site->narrow;
        results[i].narrow = narrow && call->outputs[i] && call->outputs[i]->dtype == narrow->dtype ? narrow : NULL;
    }
}

static void convert(onnx_site *site, const onnx_op *row, bool on_values, const onnx_value *values,
                    onnx_value *results) {
    onnx_reader *reader = site->scope->reader;
    const Pb__Node *message = site->message;
    const miai_node **inputs = reader_alloc(reader, message->n_inputs, sizeof(miai_node *));
    onnx_call call = {.g = reader->g,
                      .opset = opset_of(site),
                      .variant = row->variant,
                      .inputs = inputs,
                      .input_count = message->n_inputs,
                      .outputs = reader_alloc(reader, message->n_outputs + 1, sizeof(miai_node *)),
                      .output_count = message->n_outputs,
                      .site = site,
                      .values = values,
                      .results = on_values ? reader_alloc(reader, message->n_outputs + 1, sizeof *results) : NULL};
    while (call.input_count > 0 && values[call.input_count - 1].omitted) {
        call.input_count--;
    }
    if (!inputs || !call.outputs || !check_inputs(&call, row, values)) {
        return;
    }
    for (size_t i = 0; i < call.input_count; i++) {
        inputs[i] = values[i].node;
    }
    (on_values ? convert_values : convert_tensors)(&call, row, results);
}

/* Identity is of both kinds. */
static const onnx_op *find_row(const onnx_site *site, const onnx_value *inputs, bool *on_values, int *oldest) {
    const char *name = text_or_empty(site->message->op);
    const onnx_op *row = onnx_find_op(domain_of(site), name, opset_of(site), oldest);
    bool has_tensor = site->message->n_inputs == 0 || !(inputs[0].sequence || inputs[0].present);
    if (*domain_of(site) || (*oldest && has_tensor)) {
        return row;
    }
    int oldest_on_values = 0;
    const onnx_op *on_any = onnx_find_value_op(name, opset_of(site), &oldest_on_values);
    *oldest = *oldest ? *oldest : oldest_on_values;
    *on_values = on_any != NULL;
    return on_any ? on_any : row;
}

static void dispatch(onnx_site *site, const onnx_value *inputs, onnx_value *outputs) {
    graph *g = site->scope->reader->g;
    int opset = opset_of(site);
    int oldest = 0;
    bool on_values = false;
    const onnx_op *row = find_row(site, inputs, &on_values, &oldest);
    const Pb__Function *function = row ? NULL : find_function(site);
    if (row) {
        convert(site, row, on_values, inputs, outputs);
    } else if (function) {
        onnx_read_call(site, function, inputs, outputs);
    } else if (oldest) {
        graph_fail(g, MIAI_ERROR_MODEL, "the op is supported from opset %d on, and the model has %d", oldest, opset);
    } else {
        graph_fail(g, MIAI_ERROR_MODEL, "the op is not supported");
    }
}

static void read_node(onnx_site *site) {
    onnx_scope *scope = site->scope;
    onnx_reader *reader = scope->reader;
    const Pb__Node *message = site->message;
    onnx_value *inputs = reader_alloc(reader, message->n_inputs + message->n_outputs, sizeof *inputs);
    if (!inputs) {
        return;
    }
    onnx_value *outputs = inputs + message->n_inputs;
    if (reader_check_name(reader, site->title)) {
        reader->g->scope = site->title;
        site_bind_attributes(site);
    }
    for (size_t i = 0; i < message->n_inputs; i++) {
        inputs[i] = scope_read(scope, message->inputs[i]);
    }
    if (!reader_failed(reader)) {
        dispatch(site, inputs, outputs);
    }
    for (size_t i = 0; i < message->n_outputs; i++) {
        scope_define(scope, message->outputs[i], reader_failed(reader) ? (onnx_value){0} : outputs[i]);
    }
}

void onnx_read_nodes(onnx_scope *scope, const node_order *order) {
    onnx_reader *reader = scope->reader;
    if (scope->depth > LIMIT_ONNX_NESTING) {
        graph_fail(reader->g, MIAI_ERROR_LIMIT, "functions and branches nest deeper than the limit of %d",
                   LIMIT_ONNX_NESTING);
    }
    for (size_t i = 0; order && i < order->count && !reader_failed(reader); i++) {
        const Pb__Node *message = order->nodes[i];
        /* Functions that call each other twice over can ask for any amount of work in a small file. */
        reader->visits += 1 + (message->n_inputs + message->n_outputs + message->n_attributes) / 8;
        if (reader->visits > LIMIT_NODES) {
            graph_fail(reader->g, MIAI_ERROR_LIMIT,
                       "with its functions inlined, the graph is past the limit of %d nodes", LIMIT_NODES);
            return;
        }
        onnx_site *site = new_site(scope, message);
        if (site) {
            read_node(site);
        }
        /* A fatal failure gets its location only once, in the outermost graph. */
        if (site && (scope->depth == 0 || reader->g->error.status == MIAI_ERROR_MODEL)) {
            refusals_collect(&reader->refusals, reader->g, site->op, site->title);
        }
    }
}
