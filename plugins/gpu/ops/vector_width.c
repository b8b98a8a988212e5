#include "gpu/ops/vector_width.h"

#include "gpu/epilogue.h"
#include "gpu/sources.h"

static const int64_t widths[] = {1, 2, 4, 8, 16};

miai_knob gpu_width_knob(const gpu_builder *b, const char *name) {
    miai_knob knob = {name, sizeof widths / sizeof *widths, widths, NULL};
    while (knob.choice_count > 1 && (size_t)widths[knob.choice_count - 1] > b->device->limits.widest_vector) {
        knob.choice_count--;
    }
    return knob;
}

size_t gpu_width_dividing(int64_t width, size_t count) {
    size_t dividing = (size_t)width;
    while (count % dividing != 0) {
        dividing /= 2;
    }
    return dividing;
}

int64_t gpu_default_width(const gpu_builder *b, int64_t on_a_gpu) {
    const gpu_limits *limits = &b->device->limits;
    int64_t width = (int64_t)limits->widest_vector;
    while (width > 1 && width > (limits->is_cpu ? (int64_t)limits->native_vector : on_a_gpu)) {
        width /= 2;
    }
    return width;
}

void gpu_define_width(gpu_call *call, size_t width, int64_t starts) {
    gpu_define(call, "WIDTH", (int64_t)width);
    gpu_define(call, "ALIGNED_VECTORS", !call->builder->device->limits.is_cpu && (size_t)starts % width == 0);
}

void gpu_pass_vector_epilogue(gpu_call *call, gpu_order order, size_t width) {
    bool is_cpu = call->builder->device->limits.is_cpu;
    gpu_define(call, "IN_REGISTERS", !is_cpu);
    if (is_cpu) {
        gpu_pass_epilogue(call, order);
        return;
    }
    text_add(&call->definitions, "%s", gpu_source_registers);
    gpu_pass_wide_epilogue(call, order, width);
}
