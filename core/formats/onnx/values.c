#include "core/formats/onnx/values.h"

#include "core/formats/onnx/sequence.h"
#include "core/formats/onnx/sizes.h"

const miai_node *tensor_input(onnx_call *call, size_t position) {
    if (position < call->input_count && call->values[position].sequence) {
        return onnx_refuse(call, "input %zu must be a tensor, but is a sequence", position);
    }
    return onnx_input(call, position);
}

const onnx_sequence *sequence_input(onnx_call *call, size_t position) {
    if (onnx_input(call, position)) {
        onnx_refuse(call, "input %zu must be a sequence, but is a tensor", position);
    }
    return position < call->input_count ? call->values[position].sequence : NULL;
}

const miai_node *value_presence(graph *g, onnx_value value) {
    return value.present ? value.present : build_scalar(g, MIAI_BOOL, 1);
}

static const Pb__Type *unpack_type(onnx_reader *reader, const uint8_t *data, size_t size) {
    return reader_failed(reader) ? NULL
                                 : onnx_unpack(&reader->file, &pb__type__descriptor, data, size, &reader->g->error);
}

value_type value_type_of(onnx_reader *reader, const Pb__Type *type) {
    value_type found = {.is_optional = type && type->maybe};
    if (found.is_optional) {
        type = unpack_type(reader, type->maybe->type.data, type->maybe->type.len);
    }
    found.is_sequence = type && type->sequence;
    if (found.is_sequence) {
        type = unpack_type(reader, type->sequence->type.data, type->sequence->type.len);
    }
    found.tensor = type ? type->tensor : NULL;
    return found;
}

onnx_value value_absent(onnx_call *call, const uint8_t *type, size_t size) {
    graph *g = call->g;
    onnx_reader *reader = call->site->scope->reader;
    value_type declared = value_type_of(reader, unpack_type(reader, type, size));
    miai_dtype dtype = MIAI_F32;
    if (!declared.tensor) {
        onnx_refuse(call, "an optional can hold only a tensor, or a sequence of tensors");
    }
    if (!declared.tensor || onnx_failed(call) || !onnx_dtype(declared.tensor->element_type, &dtype, &g->error)) {
        return (onnx_value){0};
    }
    onnx_value absent = {.present = build_scalar(g, MIAI_BOOL, 0)};
    if (declared.is_sequence) {
        absent.sequence = sequence_of_list(call, dtype, NULL, 0);
        return absent;
    }
    /* The placeholder has the declared rank, so that an If or a Loop that it enters keeps that rank. */
    size_t rank = declared.tensor->shape ? declared.tensor->shape->n_dimensions : 0;
    absent.node = insert_axes(g, build_scalar(g, dtype, 0), 0, rank > MIAI_MAX_RANK ? 0 : (int)rank);
    return absent;
}

static const miai_node *choose(graph *g, const miai_node *condition, const miai_node *yes, const miai_node *no) {
    return graph_add(g, MIAI_OP_IF, NODES(condition, yes, no), NULL);
}

static const onnx_sequence *choose_sequence(onnx_call *call, const miai_node *condition, const onnx_sequence *yes,
                                            const onnx_sequence *no) {
    graph *g = call->g;
    if (!yes->elements && !no->elements && yes->listed_count == no->listed_count) {
        const miai_node **items = onnx_scratch(call, yes->listed_count, sizeof(miai_node *));
        for (size_t i = 0; items && i < yes->listed_count; i++) {
            items[i] = choose(g, condition, yes->listed[i], no->listed[i]);
        }
        return sequence_of_list(call, yes->dtype, items, yes->listed_count);
    }
    yes = sequence_pack(call, yes);
    no = sequence_pack(call, no);
    if (!yes || !no) {
        return NULL;
    }
    const miai_node *elements = choose(g, condition, yes->elements, no->elements);
    const miai_node *shapes = choose(g, condition, yes->shapes, no->shapes);
    return sequence_of_packed(call, elements, shapes, sequence_common_rank(yes->rank, no->rank));
}

onnx_value value_choose(onnx_call *call, const miai_node *condition, onnx_value yes, onnx_value no) {
    graph *g = call->g;
    onnx_value chosen = {0};
    if (yes.node && no.node) {
        chosen.node = choose(g, condition, yes.node, no.node);
    } else if (yes.sequence && no.sequence) {
        chosen.sequence = choose_sequence(call, condition, yes.sequence, no.sequence);
    } else {
        onnx_refuse(call, "one branch gives a tensor, and the other a sequence");
    }
    if (yes.present || no.present) {
        const miai_node *if_yes = value_presence(g, yes);
        chosen.present = choose(g, condition, if_yes, value_presence(g, no));
    }
    return chosen;
}
