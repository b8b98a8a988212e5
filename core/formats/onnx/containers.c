#include "core/formats/onnx/containers.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/places.h"
#include "core/formats/onnx/sequence.h"
#include "core/formats/onnx/sizes.h"

static const char *joined(onnx_reader *reader, const char *name, const char *suffix) {
    const char *text = reader_checked(reader, arena_format(&reader->file.memory, "%s%s", name, suffix));
    return text ? text : name;
}

/* The model must not use a part's name for a tensor of its own. */
static const char *part_name(onnx_scope *scope, const char *name, const char *suffix) {
    const char *text = joined(scope->reader, name, suffix);
    scope_define(scope, text, (onnx_value){0});
    return text;
}

static void note_container(onnx_reader *reader, const char *name, bool is_sequence, bool is_optional) {
    container_note note = {name, is_sequence, is_optional, reader->containers};
    if (is_sequence || is_optional) {
        reader->containers = reader_checked(reader, arena_copy(&reader->file.memory, &note, sizeof note));
    }
}

/* Each row must have sizes and then only -1, and together they must account for the elements. */
static void require_valid_shapes(onnx_call *call, const onnx_sequence *packed) {
    graph *g = call->g;
    const miai_node *shapes = packed->shapes;
    const miai_node *is_axis = build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, shapes, 0);
    const miai_node *ranks = build_reduce(g, MIAI_OP_REDUCE_SUM, build_cast(g, is_axis, MIAI_I64), INTS(1), true);
    const miai_node *columns = count_up(g, size_number(g, MIAI_MAX_RANK));
    const miai_node *in_rank =
        build_binary(g, MIAI_OP_LESS, columns, packed->rank > 0 ? size_number(g, packed->rank) : ranks);
    const miai_node *is_filler = build_with_scalar(g, MIAI_OP_EQUAL, shapes, -1);
    onnx_require(call, build_where(g, in_rank, is_axis, is_filler),
                 "an item has another rank than the model declares, or its sizes are not followed by -1");
    const miai_node *counts = build_reduce(g, MIAI_OP_REDUCE_PROD, build_unary(g, MIAI_OP_ABS, shapes), INTS(1), false);
    require_equal(call, build_reduce(g, MIAI_OP_REDUCE_SUM, counts, INTS(0), false), size_of(g, packed->elements, 0),
                  "the shapes of the items do not add up to the number of elements");
}

/* Exporters write an empty shape when they know none, so that is no rank. */
static const onnx_sequence *read_sequence(onnx_scope *scope, const char *name, const Pb__TensorType *item) {
    onnx_reader *reader = scope->reader;
    graph *g = reader->g;
    miai_dtype dtype = MIAI_F32;
    if (!onnx_dtype(item->element_type, &dtype, &g->error)) {
        return NULL;
    }
    size_t declared = item->shape ? item->shape->n_dimensions : 0;
    int64_t element_count = dim_symbol(&g->dims, joined(reader, name, ".0"));
    int64_t rows[] = {dim_symbol(&g->dims, joined(reader, name, ".shapes.0")), MIAI_MAX_RANK};
    const miai_node *elements = graph_input(g, name, dtype, 1, &element_count);
    const miai_node *shapes = graph_input(g, part_name(scope, name, ".shapes"), MIAI_I64, 2, rows);
    onnx_call call = {.g = g, .site = &(onnx_site){.scope = scope, .op = "Input", .title = name}};
    const onnx_sequence *packed = sequence_of_packed(
        &call, elements, shapes, declared > 0 && declared <= MIAI_MAX_RANK ? (int)declared : RANK_UNKNOWN);
    if (packed) {
        require_valid_shapes(&call, packed);
    }
    return packed;
}

onnx_value container_read_input(onnx_scope *scope, const char *name, value_type type, const miai_node *tensor) {
    onnx_value value = {.node = tensor, .sequence = type.is_sequence ? read_sequence(scope, name, type.tensor) : NULL};
    if (type.is_optional) {
        value.present = graph_input(scope->reader->g, part_name(scope, name, ".present"), MIAI_BOOL, 0, NULL);
    }
    note_container(scope->reader, name, type.is_sequence, type.is_optional);
    return reader_failed(scope->reader) ? (onnx_value){0} : value;
}

/* An output that is an input has its parts' names already. */
static void add_part(onnx_scope *scope, const char *name, const char *suffix, const miai_node *part) {
    bool is_input = part && part->op == MIAI_OP_INPUT;
    graph_add_result(scope->reader->g, is_input ? joined(scope->reader, name, suffix) : part_name(scope, name, suffix),
                     part);
}

void container_add_results(onnx_scope *scope, const char *name, value_type type, onnx_value value) {
    graph *g = scope->reader->g;
    if (type.tensor && type.is_sequence != (value.sequence != NULL)) {
        graph_fail(g, MIAI_ERROR_MODEL, "it is declared as a %s, which its nodes do not make it",
                   type.is_sequence ? "sequence" : "tensor");
    }
    onnx_call call = {.g = g, .site = &(onnx_site){.scope = scope, .op = "Output", .title = name}};
    const onnx_sequence *packed = sequence_pack(&call, value.sequence);
    graph_add_result(g, name, packed ? packed->elements : value.node);
    if (packed) {
        add_part(scope, name, ".shapes", packed->shapes);
    }
    bool is_optional = type.tensor ? type.is_optional : value.present != NULL;
    if (is_optional) {
        add_part(scope, name, ".present", value_presence(g, value));
    }
    note_container(scope->reader, name, packed != NULL, is_optional);
}
