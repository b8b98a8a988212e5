#include "gpu/ops/depthwise.h"

#include "gpu/epilogue.h"
#include "gpu/ops/conv_filters.h"
#include "gpu/ops/operands.h"
#include "gpu/ops/vector_width.h"
#include "gpu/sources.h"

#define MAX_GROUP_COLUMNS 16
#define MAX_UNROLLED_TAPS 7     /* a wider window is processed in several parts */
#define MAX_REGISTER_FLOATS 192 /* inputs and accumulators of one GPU thread; more would spill */

enum {
    KNOB_LANES,
    KNOB_OUTPUTS,
    KNOB_THREADS,
    DEPTHWISE_KNOB_COUNT
};

static const int64_t output_counts[] = {2, 4, 7, 8};
static const int64_t thread_counts[] = {1, 32, 64, 128, 256};

static int64_t group_columns(const miai_node *conv) {
    return conv->shape[1] / conv->attrs->group;
}

static bool is_across_groups(const miai_node *conv) {
    return conv->inputs[1]->shape[1] == 1 && group_columns(conv) == 1;
}

bool gpu_depthwise_applies(const miai_node *conv) {
    return conv->attrs->group > 1 && (conv->inputs[1]->shape[1] == 1 || group_columns(conv) <= MAX_GROUP_COLUMNS);
}

static void choose_knobs(gpu_builder *b, int64_t *values) {
    const miai_knob knobs[] = {
        [KNOB_LANES] = gpu_width_knob(b, "vector_width"),
        [KNOB_OUTPUTS] = {"outputs_per_thread", sizeof output_counts / sizeof *output_counts, output_counts, NULL},
        [KNOB_THREADS] = {"group_x", sizeof thread_counts / sizeof *thread_counts, thread_counts, NULL},
    };
    values[KNOB_LANES] = gpu_default_width(b, 4);
    values[KNOB_OUTPUTS] = b->device->limits.is_cpu ? 7 : 4;
    values[KNOB_THREADS] = b->max_group_size < 32 ? 1 : (int64_t)smaller(b->max_group_size, 128);
    gpu_choose(b, knobs, DEPTHWISE_KNOB_COUNT, values);
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* Both numbers must be positive. */
static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    for (int64_t rest = a % b; rest != 0; rest = a % b) {
        a = b;
        b = rest;
    }
    return b;
}

/*
 * A strip is the outputs that one thread computes. If g is the greatest common divisor of stride and dilation, outputs
 * that are dilation / g apart have windows that are shifted by exactly stride / g taps, and so share inputs. Returns
 * the number of strips.
 */
static size_t pass_strips(gpu_call *call, const miai_node *conv, int64_t outputs, size_t width) {
    int64_t stride = conv->attrs->strides.items[1];
    int64_t dilation = conv->attrs->dilations.items[1];
    int64_t common = greatest_common_divisor(stride, dilation);
    int64_t taps = least(conv->attrs->kernel_shape.items[1], MAX_UNROLLED_TAPS);
    int64_t step = least(stride / common, taps);
    size_t spacing = (size_t)least(dilation / common, conv->shape[3]);
    size_t across = divide_up((size_t)conv->shape[3], spacing * (size_t)outputs) * spacing;
    size_t count = (size_t)(conv->shape[0] * conv->shape[2]) * across;
    int64_t slots = (outputs - 1) * step + taps;
    int64_t floats = outputs * (int64_t)width + slots * (is_across_groups(conv) ? (int64_t)width : 1);
    if (!call->builder->device->limits.is_cpu && floats > MAX_REGISTER_FLOATS) {
        gpu_fail(call->builder, MIAI_ERROR_UNSUPPORTED, "a thread's windows do not fit its registers");
    }
    gpu_define(call, "OUTPUTS", outputs);
    gpu_define(call, "TAPS", taps);
    gpu_define(call, "ALL_TAPS", taps == conv->attrs->kernel_shape.items[1]);
    gpu_define(call, "STEP", step);
    gpu_pass_uint(call, "output_step", (uint32_t)((uint64_t)(dilation / common) * (uint64_t)stride));
    gpu_pass_uint(call, "strip_count", (int64_t)count);
    gpu_pass_divisor(call, "strips_across", (int64_t)across);
    gpu_pass_divisor(call, "spacing", (int64_t)spacing);
    return count;
}

/* The filters of all groups are packed side by side, as one matrix. Returns the bitwise OR of their offsets. */
static int64_t pass_filters(gpu_call *call, const miai_node *conv) {
    gpu_gemm filters = gpu_conv_as_gemm(conv, 1);
    gpu_conv_filters(call->builder, &filters, conv->inputs[1], false);
    gpu_define(call, "COMPENSATED", filters.taps * filters.channels > GPU_MAX_UNCOMPENSATED_TERMS);
    gpu_pass_input(call, "filters", filters.rhs);
    gpu_pass_uint(call, "filter_row", (int64_t)filters.rhs_row_stride);
    gpu_define(call, "SCALED", filters.scales.storage != NULL);
    if (filters.scales.storage) {
        gpu_pass_input(call, "scales", filters.scales);
    }
    gpu_view bias = gpu_bias_view(call->builder, filters.bias);
    gpu_pass_bias(call, bias);
    return filters.rhs.offset | filters.scales.offset | bias.offset;
}

void gpu_build_depthwise(gpu_builder *b, const miai_node *conv) {
    int64_t knobs[DEPTHWISE_KNOB_COUNT];
    choose_knobs(b, knobs);
    size_t columns = (size_t)conv->shape[1];
    size_t width =
        gpu_width_dividing(knobs[KNOB_LANES], is_across_groups(conv) ? columns : (size_t)group_columns(conv));
    gpu_name_step(b, conv->inputs[1]->shape[1] == 1 ? "conv_depthwise" : "conv_narrow_groups");
    gpu_call call = gpu_call_begin(b, "depthwise");
    gpu_define(&call, "ACROSS_GROUPS", is_across_groups(conv));
    gpu_view image = gpu_dense(b, conv->inputs[0], gpu_nhwc);
    gpu_pass_input(&call, "image", image);
    gpu_define_width(&call, width, image.offset | pass_filters(&call, conv));
    gpu_pass_windows(&call, conv);
    gpu_pass_uint(&call, "taps_down", conv->attrs->kernel_shape.items[0]);
    gpu_pass_uint(&call, "channels", conv->inputs[0]->shape[1]);
    gpu_pass_uint(&call, "group_channels", conv->inputs[1]->shape[1]);
    gpu_pass_divisor(&call, "group_columns", group_columns(conv));
    gpu_pass_divisor(&call, "vectors", (int64_t)(columns / width));
    size_t threads = pass_strips(&call, conv, knobs[KNOB_OUTPUTS], width) * (columns / width);
    if (gpu_cpu_takes_runs(b)) {
        gpu_define(&call, "IN_REGISTERS", false);
        gpu_pass_wide_epilogue(&call, gpu_nhwc, width);
    } else {
        gpu_pass_vector_epilogue(&call, gpu_nhwc, width);
    }
    size_t group = (size_t)knobs[KNOB_THREADS];
    gpu_call_end(&call, gpu_source_depthwise, (gpu_grid){{divide_up(threads, group), 1, 1}, group, 1});
}
