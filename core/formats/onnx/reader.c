#include "core/formats/onnx/reader.h"

#include "core/base/utf8.h"
#include "core/formats/onnx/sparse.h"

bool reader_failed(const onnx_reader *reader) {
    return graph_status(reader->g, NULL) != MIAI_OK;
}

void *reader_checked(onnx_reader *reader, void *memory) {
    if (!memory) {
        graph_fail(reader->g, MIAI_ERROR_MEMORY, "out of memory");
    }
    return memory;
}

void *reader_alloc(onnx_reader *reader, size_t count, size_t size) {
    return reader_checked(reader, arena_alloc(&reader->file.memory, count, size));
}

bool reader_check_name(onnx_reader *reader, const char *name) {
    if (!utf8_is_valid(name)) {
        graph_fail(reader->g, MIAI_ERROR_MODEL, "a name is not UTF-8: the file is damaged");
    }
    return !reader_failed(reader);
}

onnx_scope scope_inside(const onnx_scope *parent) {
    return (onnx_scope){.reader = parent->reader,
                        .parent = parent,
                        .depth = parent->depth + 1,
                        .opset = parent->opset,
                        .prefix = parent->prefix,
                        .call = parent->call,
                        .function = parent->function};
}

void scope_define(onnx_scope *scope, const char *name, onnx_value value) {
    onnx_reader *reader = scope->reader;
    if (!name || !*name) {
        return;
    }
    if (map_get_text(&scope->values, name)) {
        graph_fail(reader->g, MIAI_ERROR_MODEL, "tensor '%s' is defined twice", name);
        return;
    }
    onnx_value *kept = reader_checked(reader, arena_copy(&reader->file.memory, &value, sizeof value));
    if (kept && !map_put_text(&scope->values, name, kept)) {
        reader_checked(reader, NULL);
    }
}

/* Exporters repeat an initializer that several layers share. The last one counts. */
static void define_initializer(onnx_scope *scope, onnx_value value) {
    const char *name = value.stored ? text_or_empty(value.stored->name) : "";
    onnx_value *earlier = map_get_text(&scope->values, name);
    if (earlier) {
        *earlier = value;
    } else {
        scope_define(scope, name, value);
    }
}

void scope_define_initializers(onnx_scope *scope, const Pb__Graph *message) {
    for (size_t i = 0; i < message->n_initializers; i++) {
        define_initializer(scope, (onnx_value){.stored = message->initializers[i]});
    }
    for (size_t i = 0; i < message->n_sparse_initializers; i++) {
        const Pb__SparseTensor *sparse = message->sparse_initializers[i];
        define_initializer(scope, (onnx_value){.stored = sparse->values, .sparse = sparse});
    }
}

onnx_value scope_read(const onnx_scope *scope, const char *name) {
    onnx_reader *reader = scope->reader;
    if (!*name) {
        return (onnx_value){.omitted = true};
    }
    onnx_value *value = NULL;
    for (; scope && !value; scope = scope->sees_parent ? scope->parent : NULL) {
        value = map_get_text(&scope->values, name);
    }
    if (!value) {
        graph_fail(reader->g, MIAI_ERROR_MODEL, "it reads '%s', which nothing defines", name);
        return (onnx_value){0};
    }
    if (value->stored && reader_check_name(reader, name)) {
        const miai_node *constant = value->sparse ? onnx_sparse_constant(reader->g, &reader->file, value->sparse)
                                                  : onnx_constant(reader->g, &reader->file, value->stored);
        *value = (onnx_value){.node = graph_name(reader->g, constant, name, NULL),
                              .narrow = narrow_type_of(value->stored->element_type)};
    }
    if (value->withheld && !reader_failed(reader)) {
        graph_fail(reader->g, MIAI_ERROR_MODEL, "its output '%s' is not supported", name);
        refusals_collect(&reader->refusals, reader->g, value->withheld->op, value->withheld->title);
        *value = (onnx_value){0};
    }
    return *value;
}

static void require_in_loop(onnx_reader *reader, requirement_list *list, const miai_node *met, const char *message) {
    requirement item = {met, message, list->last ? list->last->number + 1 : 1, list->last};
    list->last = reader_checked(reader, arena_copy(&reader->file.memory, &item, sizeof item));
}

bool scope_require(const onnx_scope *scope, const miai_node *met, const char *message) {
    onnx_reader *reader = scope->reader;
    graph *g = reader->g;
    /* Inside a branch of an If, the requirement holds only when that branch is taken. */
    for (; scope && !scope->loop_requires; scope = scope->parent) {
        if (scope->condition) {
            const miai_node *always = build_scalar(g, MIAI_BOOL, 1);
            const miai_node *inputs[] = {scope->condition, scope->taken_if ? met : always,
                                         scope->taken_if ? always : met};
            met = graph_add(g, MIAI_OP_IF, inputs, 3, NULL);
        }
    }
    if (met && scope) {
        require_in_loop(reader, scope->loop_requires, met, message);
    } else if (met && met->data) {
        return element_get_bits(met->data, MIAI_BOOL, 0);
    } else {
        graph_add_requirement(g, met, message);
    }
    return true;
}
