#include "gpu/ops/matrix_unit.h"

#include "gpu/half/precision.h"
#include "gpu/sources.h"

bool gpu_matrix_unit_applies(const gpu_builder *b, gpu_matrix_family family, size_t operand_count) {
    bool applies = b->device->has_matrix_family[family];
    for (size_t i = 0; b->device->precision == MIAI_PRECISION_HALF && i < operand_count; i++) {
        applies = applies && gpu_takes_half(b, gpu_step_node(b), i);
    }
    return applies;
}

gpu_call gpu_matrix_call_begin(gpu_builder *b, const char *name) {
    gpu_call call = gpu_call_begin(b, name);
    size_t bytes = gpu_matrix_operand_bytes(b);
    text_add(&call.definitions, "#define OPERAND %s\n", bytes == sizeof(float) ? "float" : "half");
    gpu_define(&call, "OPERAND_BYTES", (int64_t)bytes);
    return call;
}

int64_t gpu_matrix_copy_step(const gpu_builder *b, size_t starts) {
    size_t chunk = MATRIX_CHUNK_BYTES / gpu_matrix_operand_bytes(b);
    return starts % chunk == 0 ? (int64_t)chunk : 1;
}

void gpu_matrix_call_end(gpu_call *call, const char *source, gpu_grid grid) {
    gpu_call_end_joined(call, call->builder->device->driver->matrix_prelude, gpu_source_matrix, source, grid);
}
