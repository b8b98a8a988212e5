#include "core/formats/onnx/order.h"

#include "core/base/limit.h"
#include "core/formats/onnx/attributes.h"

#include <stdlib.h>

typedef enum progress {
    UNSEEN,
    NEEDED,
    WAITING, /* for the nodes that it reads */
    PLACED
} progress;

/* What defines a name: a node, or with no message an input, an initializer or an outer graph. */
typedef struct source source;
struct source {
    const Pb__Node *message;
    progress progress;
    source **reads;
    size_t read_count;
    size_t reads_placed;
    source *below; /* on a stack */
};

typedef struct sorter {
    onnx_reader *reader;
    int depth;
    arena scratch;
    map by_name;
    source *nodes;
    source *pending; /* needed nodes whose reads are not listed yet */
    source outer;
    const char **outer_names;
    size_t outer_count;
    size_t outer_capacity;
} sorter;

static const node_order *order_at_depth(onnx_reader *reader, const Pb__Graph *message, int depth);

const Pb__Graph *graph_of_attribute(onnx_reader *reader, const Pb__Attribute *attribute) {
    onnx_file *file = &reader->file;
    const void *key = &attribute->graph.data;
    const Pb__Graph *message = reader_failed(reader) ? NULL : map_get(&file->subgraphs, key, sizeof(void *));
    if (!message && !reader_failed(reader)) {
        message =
            onnx_unpack(file, &pb__graph__descriptor, attribute->graph.data, attribute->graph.len, &reader->g->error);
        if (message && !map_put(&file->subgraphs, key, sizeof(void *), message)) {
            return reader_checked(reader, NULL);
        }
    }
    return message;
}

static void *scratch(sorter *job, size_t count, size_t size) {
    return reader_checked(job->reader, arena_alloc(&job->scratch, count, size));
}

static void define(sorter *job, const char *name, source *made_by) {
    if (made_by && name && *name && !map_put_text(&job->by_name, name, made_by)) {
        reader_checked(job->reader, NULL);
    }
}

static void need(sorter *job, source *needed) {
    if (needed->progress == UNSEEN && needed->message) {
        needed->below = job->pending;
        job->pending = needed;
    }
    needed->progress = NEEDED;
}

/* Marks the source of a name as needed, and returns it. */
static source *need_name(sorter *job, const char *name) {
    source *found = *name ? map_get_text(&job->by_name, name) : &job->outer;
    if (found) {
        need(job, found);
        return found;
    }
    if (array_make_room(&job->outer_names, &job->outer_capacity, job->outer_count, sizeof *job->outer_names)) {
        job->outer_names[job->outer_count++] = name;
        define(job, name, &job->outer);
    } else {
        reader_checked(job->reader, NULL);
    }
    return &job->outer;
}

/* Both nodes that define one name are kept, so that reading them reports it. */
static void define_nodes(sorter *job, Pb__Node *const *messages, size_t count) {
    job->nodes = scratch(job, count, sizeof *job->nodes);
    for (size_t i = 0; i < count && !reader_failed(job->reader); i++) {
        source *node = &job->nodes[i];
        node->message = messages[i];
        for (size_t k = 0; k < messages[i]->n_outputs; k++) {
            source *earlier = map_get_text(&job->by_name, messages[i]->outputs[k]);
            if (earlier) {
                need(job, earlier);
                need(job, node);
            } else {
                define(job, messages[i]->outputs[k], node);
            }
        }
    }
}

static const node_order *order_in_attribute(const sorter *job, const Pb__Attribute *attribute) {
    bool holds_graph = attribute->kind == ATTRIBUTE_GRAPH && !*text_or_empty(attribute->reference);
    const Pb__Graph *message = holds_graph ? graph_of_attribute(job->reader, attribute) : NULL;
    return message ? order_at_depth(job->reader, message, job->depth + 1) : NULL;
}

/* A node reads its inputs, and whatever the graphs in its attributes take from around them. */
static void list_reads(sorter *job, source *node) {
    const Pb__Node *message = node->message;
    size_t count = message->n_inputs;
    for (size_t i = 0; i < message->n_attributes; i++) {
        const node_order *inner = order_in_attribute(job, message->attributes[i]);
        count += inner ? inner->outer_count : 0;
    }
    node->reads = (source **)scratch(job, count, sizeof(source *));
    for (size_t i = 0; node->reads && i < message->n_inputs; i++) {
        node->reads[node->read_count++] = need_name(job, message->inputs[i]);
    }
    for (size_t i = 0; node->reads && i < message->n_attributes; i++) {
        const node_order *inner = order_in_attribute(job, message->attributes[i]);
        for (size_t k = 0; inner && k < inner->outer_count; k++) {
            node->reads[node->read_count++] = need_name(job, inner->outer_names[k]);
        }
    }
}

static void refuse_cycle(sorter *job, const Pb__Node *message) {
    const char *name = text_or_empty(message->name);
    for (size_t i = 0; !*name && i < message->n_outputs; i++) {
        name = message->outputs[i];
    }
    if (reader_check_name(job->reader, name) && reader_check_name(job->reader, text_or_empty(message->op))) {
        graph_fail(job->reader->g, MIAI_ERROR_MODEL, "the graph has a cycle: %.80s node '%.200s' needs its own result",
                   text_or_empty(message->op), name);
    }
}

/* A depth-first search with a stack of its own, since a chain may be as long as the graph. */
static void place(sorter *job, source *top, node_order *order) {
    top->below = NULL;
    while (top && !reader_failed(job->reader)) {
        top->progress = WAITING;
        source *read = top->reads_placed < top->read_count ? top->reads[top->reads_placed++] : NULL;
        if (!read) {
            top->progress = PLACED;
            order->nodes[order->count++] = top->message;
            top = top->below;
        } else if (read->progress == WAITING) {
            refuse_cycle(job, read->message);
        } else if (read->message && read->progress == NEEDED) {
            read->below = top;
            top = read;
        }
    }
}

/* The outputs must have been marked as needed. Frees the sorter. */
static const node_order *finish(sorter *job, const void *message, size_t node_count, const source *inputs,
                                size_t input_count) {
    onnx_reader *reader = job->reader;
    while (job->pending && !reader_failed(reader)) {
        source *node = job->pending;
        job->pending = node->below;
        list_reads(job, node);
    }
    node_order found = {.message = message,
                        .nodes = (const Pb__Node **)reader_alloc(reader, node_count, sizeof(Pb__Node *)),
                        .input_is_read = reader_alloc(reader, input_count, sizeof(bool)),
                        .outer_names = (const char **)reader_alloc(reader, job->outer_count, sizeof(char *))};
    for (size_t i = 0; i < node_count && !reader_failed(reader); i++) {
        if (job->nodes[i].progress == NEEDED) {
            place(job, &job->nodes[i], &found);
        }
    }
    for (size_t i = 0; inputs && found.input_is_read && i < input_count; i++) {
        found.input_is_read[i] = inputs[i].progress == NEEDED;
    }
    for (; found.outer_count < job->outer_count && !reader_failed(reader); found.outer_count++) {
        found.outer_names[found.outer_count] = job->outer_names[found.outer_count];
    }
    free((void *)job->outer_names);
    map_free(&job->by_name);
    arena_free(&job->scratch);
    if (reader_failed(reader)) {
        reader->visits += node_count; /* each call of a function would try again */
        return NULL;
    }
    node_order *kept = arena_copy(&reader->file.memory, &found, sizeof found);
    bool stored = kept && map_put(&reader->file.orders, (const void *)&kept->message, sizeof(void *), kept);
    return reader_checked(reader, stored ? kept : NULL);
}

static const node_order *order_at_depth(onnx_reader *reader, const Pb__Graph *message, int depth) {
    if (depth > LIMIT_ONNX_NESTING) {
        graph_fail(reader->g, MIAI_ERROR_LIMIT, "functions and branches nest deeper than the limit of %d",
                   LIMIT_ONNX_NESTING);
    }
    const node_order *known = map_get(&reader->file.orders, (const void *)&message, sizeof(void *));
    if (known || reader_failed(reader)) {
        return reader_failed(reader) ? NULL : known;
    }
    sorter job = {.reader = reader, .depth = depth};
    source stored = {0};
    for (size_t i = 0; i < message->n_initializers; i++) {
        define(&job, message->initializers[i]->name, &stored);
    }
    for (size_t i = 0; i < message->n_sparse_initializers; i++) {
        const Pb__Tensor *values = message->sparse_initializers[i]->values;
        define(&job, values ? values->name : NULL, &stored);
    }
    source *inputs = scratch(&job, message->n_inputs, sizeof *inputs);
    for (size_t i = 0; inputs && i < message->n_inputs; i++) {
        define(&job, message->inputs[i]->name, &inputs[i]);
    }
    define_nodes(&job, message->nodes, message->n_nodes);
    for (size_t i = 0; i < message->n_outputs; i++) {
        need_name(&job, text_or_empty(message->outputs[i]->name));
    }
    return finish(&job, message, message->n_nodes, inputs, message->n_inputs);
}

const node_order *order_of_graph(onnx_reader *reader, const Pb__Graph *message) {
    return order_at_depth(reader, message, 0);
}

const node_order *order_of_function(onnx_reader *reader, const Pb__Function *function) {
    const node_order *known = map_get(&reader->file.orders, (const void *)&function, sizeof(void *));
    if (known || reader_failed(reader)) {
        return reader_failed(reader) ? NULL : known;
    }
    sorter job = {.reader = reader};
    source *inputs = scratch(&job, function->n_inputs, sizeof *inputs);
    for (size_t i = 0; inputs && i < function->n_inputs; i++) {
        define(&job, function->inputs[i], &inputs[i]);
    }
    define_nodes(&job, function->nodes, function->n_nodes);
    for (size_t i = 0; i < function->n_outputs; i++) {
        need_name(&job, function->outputs[i]);
    }
    return finish(&job, function, function->n_nodes, inputs, function->n_inputs);
}
