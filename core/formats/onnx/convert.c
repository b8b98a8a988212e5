#include "core/formats/onnx/convert.h"

#include "core/formats/onnx/reader.h"

bool onnx_failed(const onnx_call *call) {
    return reader_failed(call->site->scope->reader);
}

const miai_node *onnx_input(const onnx_call *call, size_t position) {
    return position < call->input_count ? call->inputs[position] : NULL;
}

const narrow_type *onnx_narrow_input(const onnx_call *call, size_t position) {
    return position < call->site->message->n_inputs ? call->values[position].narrow : NULL;
}

void onnx_set_narrow_result(onnx_call *call, const narrow_type *type) {
    call->site->narrow = type;
}

bool onnx_wants_output(const onnx_call *call, size_t position) {
    return position < call->output_count && *call->site->message->outputs[position];
}

void *onnx_scratch(onnx_call *call, size_t count, size_t size) {
    return reader_alloc(call->site->scope->reader, count, size);
}

int onnx_axis(onnx_call *call, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank) {
        onnx_refuse(call, "axis %lld is out of range for rank %d", (long long)axis, rank);
        return 0;
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

void onnx_require(onnx_call *call, const miai_node *condition, const char *message) {
    graph *g = call->g;
    const onnx_site *site = call->site;
    onnx_reader *reader = site->scope->reader;
    const miai_node *met = condition && condition->rank == 0
                               ? condition
                               : build_reduce(g, MIAI_OP_REDUCE_AND, condition, (miai_ints){0}, false);
    if (!met || (met->data && element_get_bits(met->data, MIAI_BOOL, 0))) {
        return;
    }
    char *text = arena_format(&reader->file.memory, "%s node '%s': %s", site->op, site->title, message);
    if (reader_checked(reader, text) && !scope_require(site->scope, met, text)) {
        onnx_refuse(call, "%s", message);
    }
}
