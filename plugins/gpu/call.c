#include "gpu/call.h"

#include "gpu/sources.h"

#include <stdio.h>

#define WORK_GROUP_SIZE_1D 128

const char *gpu_type_name(miai_dtype dtype) {
    static const char *const names[] = {
        [MIAI_F32] = "float",  [MIAI_F16] = "ushort", [MIAI_BF16] = "ushort", [MIAI_I8] = "char",
        [MIAI_I16] = "short",  [MIAI_I32] = "int",    [MIAI_I64] = "long",    [MIAI_U8] = "uchar",
        [MIAI_U16] = "ushort", [MIAI_U32] = "uint",   [MIAI_U64] = "ulong",   [MIAI_BOOL] = "uchar",
    };
    return names[dtype];
}

gpu_call gpu_call_begin(gpu_builder *b, const char *name) {
    gpu_call call = {.builder = b, .name = name};
    gpu_define(&call, "REPRODUCIBLE", b->device->host->reproducible); /* first, so that definitions can test it */
    if (b->device->limits.is_cpu && b->device->precision == MIAI_PRECISION_HALF) {
        text_add(&call.definitions, "%s", gpu_source_cpu_halves);
    }
    return call;
}

void gpu_define(gpu_call *call, const char *name, int64_t value) {
    text_add(&call->definitions, "#define %s %lld\n", name, (long long)value);
}

static void pass_word(gpu_call *call, const char *type, const char *name, const char *suffix, uint32_t bits) {
    if (call->launch.parameter_count == GPU_MAX_PARAMETERS) {
        gpu_fail(call->builder, MIAI_ERROR_BACKEND, "kernel %s has too many parameters", call->name);
        return;
    }
    text_add(&call->fields, "    %s %s%s;\n", type, name, suffix);
    call->launch.parameters[call->launch.parameter_count++] = bits;
}

void gpu_pass_uint(gpu_call *call, const char *name, int64_t value) {
    pass_word(call, "uint", name, "", (uint32_t)value);
}

void gpu_pass_float(gpu_call *call, const char *name, float value) {
    pass_word(call, "float", name, "", miai_f32_to_bits(value));
}

/* Division by multiplication (Granlund and Montgomery); exact for dividends below 2^31. */
void gpu_pass_divisor(gpu_call *call, const char *name, int64_t value) {
    uint64_t divisor = value > 0 ? (uint64_t)value : 1;
    uint32_t shift = 0;
    while ((uint64_t)1 << shift < divisor) {
        shift++;
    }
    gpu_pass_uint(call, name, (int64_t)divisor);
    pass_word(call, "uint", name, "_magic", (uint32_t)(((((uint64_t)1 << shift) - divisor) << 32) / divisor + 1));
    pass_word(call, "uint", name, "_shift", shift);
}

/* `base` is the text of the pointer that indices count from. The view's offset becomes the parameter NAME`suffix`. */
static void pass_buffer(gpu_call *call, const char *name, const char *suffix, const char *base, gpu_view view,
                        bool stored) {
    gpu_launch *launch = &call->launch;
    if (launch->buffer_count == GPU_MAX_BUFFERS) {
        gpu_fail(call->builder, MIAI_ERROR_BACKEND, "kernel %s has too many buffers", call->name);
        return;
    }
    const char *type = gpu_type_name(view.dtype);
    const char *kind = view.is_f16 ? "HALF" : "PLAIN";
    text *out = &call->definitions;
    text_add(&call->arguments, "BUFFER_ARGUMENT(%s%s, %s, %zu), ", stored ? "" : "const ", view.is_f16 ? "half" : type,
             name, launch->buffer_count);
    launch->offsets[launch->buffer_count] =
        (gpu_offset){(uint8_t)launch->parameter_count, (uint8_t)gpu_element_bytes(view)};
    launch->buffers[launch->buffer_count++] = view.storage;
    pass_word(call, "uint", name, suffix, (uint32_t)view.offset);
    text_add(out, "#define %s_type %s\n", name, type);
    if (stored) {
        text_add(out, "#define store_%s(i, v) STORE_%s(%s, i, v)\n", name, kind, base);
        text_add(out, "#define storev_%s(i, v) STOREV_%s(%s + (i), v)\n", name, kind, base);
        text_add(out, "#define store4_%s(i, v) ALIGNED_STORE_%s(4, %s + (i), v)\n", name, kind, base);
    } else {
        text_add(out, "#define load_%s(i) LOAD_%s(%s, i)\n", name, kind, base);
        text_add(out, "#define loadv_%s(i) LOADV_%s(%s + (i))\n", name, kind, base);
        text_add(out, "#define load4_%s(i) ALIGNED_LOAD_%s(4, %s + (i))\n", name, kind, base);
    }
}

static void pass_view(gpu_call *call, const char *name, gpu_view view, bool stored) {
    char base[128];
    (void)snprintf(base, sizeof base, "%s + p.%s_offset", name, name);
    pass_buffer(call, name, "_offset", base, view, stored);
}

void gpu_pass_input(gpu_call *call, const char *name, gpu_view view) {
    pass_view(call, name, view, false);
}

void gpu_pass_output(gpu_call *call, const char *name, gpu_view view) {
    pass_view(call, name, view, true);
}

void gpu_pass_indexed(gpu_call *call, const char *name, gpu_view view, bool stored) {
    pass_buffer(call, name, "_start", name, view, stored);
}

void gpu_pass_local_buffer(gpu_call *call, size_t bytes) {
    if (bytes > call->builder->device->limits.local_buffer_bytes) {
        gpu_fail(call->builder, MIAI_ERROR_UNSUPPORTED, "the work-group's tile does not fit in local memory");
    }
    gpu_define(call, "LOCAL_BYTES", (int64_t)bytes);
    call->launch.local_bytes = bytes;
}

gpu_grid gpu_grid_1d(const gpu_builder *b, size_t count) {
    size_t size = smaller(b->max_group_size, WORK_GROUP_SIZE_1D);
    return (gpu_grid){{divide_up(count, size), 1, 1}, size, 1};
}

static const gpu_cached_kernel *compile(gpu_call *call, const char *body) {
    gpu_builder *b = call->builder;
    text source = {0};
    text_add(&source, "%s\n%s%s%s%s", b->device->driver->prelude, gpu_source_math_layer, gpu_source_one_lane,
             gpu_source_functions, gpu_source_long_functions);
    text_add(&source, "%s\n%s\ntypedef struct {\n%s} Parameters;\n", text_of(&call->definitions), gpu_source_common,
             text_of(&call->fields));
    text_add(&source, "#define KERNEL_HEAD KERNEL void %s(%sLAST_ARGUMENTS(%zu))\n%s", call->name,
             text_of(&call->arguments), call->launch.buffer_count, body);
    if (source.failed || call->definitions.failed || call->arguments.failed || call->fields.failed) {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
    }
    const gpu_cached_kernel *kernel = NULL;
    if (b->status == MIAI_OK) {
        b->status = gpu_device_kernel(b->device, call->name, text_of(&source), &kernel, b->error);
    }
    text_free(&source);
    return kernel;
}

static void check_work_group_size(const gpu_call *call, gpu_grid grid, size_t most) {
    if (grid.group_x * grid.group_y > most) {
        gpu_fail(call->builder, MIAI_ERROR_UNSUPPORTED,
                 "kernel %s needs work-groups of %zu threads, but can have only %zu", call->name,
                 grid.group_x * grid.group_y, most);
    }
}

void gpu_call_end(gpu_call *call, const char *source, gpu_grid grid) {
    gpu_builder *b = call->builder;
    gpu_define(call, "GROUP_X", (int64_t)grid.group_x);
    gpu_define(call, "GROUP_Y", (int64_t)grid.group_y);
    gpu_define(call, "HAS_INT64", b->device->limits.has_int64);
    check_work_group_size(call, grid, b->max_group_size);
    const gpu_cached_kernel *kernel =
        grid.groups[0] * grid.groups[1] * grid.groups[2] > 0 ? compile(call, source) : NULL;
    if (kernel && kernel->max_work_group_size < grid.group_x * grid.group_y) {
        gpu_limit_group_size(b, kernel->max_work_group_size);
        check_work_group_size(call, grid, kernel->max_work_group_size);
    }
    gpu_launch *launch = kernel ? gpu_add_launch(b) : NULL;
    if (launch) {
        *launch = call->launch;
        launch->step = b->step;
        launch->kernel = kernel->kernel;
        for (size_t axis = 0; axis < 3; axis++) {
            launch->groups[axis] = grid.groups[axis];
        }
        launch->work_group_size[0] = grid.group_x;
        launch->work_group_size[1] = grid.group_y;
        launch->work_group_size[2] = 1;
    }
    text_free(&call->definitions);
    text_free(&call->arguments);
    text_free(&call->fields);
}

void gpu_call_end_joined(gpu_call *call, const char *first, const char *second, const char *third, gpu_grid grid) {
    text source = {0};
    text_add(&source, "%s%s%s", first, second, third);
    call->definitions.failed |= source.failed;
    gpu_call_end(call, text_of(&source), grid);
    text_free(&source);
}
