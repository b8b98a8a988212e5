#include "gpu/ops/vector_width.h"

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
