/* Finds an op's converter. */
#include "core/formats/onnx/convert.h"

#include "core/base/error.h"
#include "core/formats/onnx/attributes.h"

#include <string.h>

static void convert_constant(onnx_call *call) {
    graph *g = call->g;
    if (onnx_has_attr(call, "value")) {
        call->outputs[0] = onnx_tensor_attr(call, "value");
    } else if (onnx_has_attr(call, "sparse_value")) {
        call->outputs[0] = onnx_sparse_attr(call, "sparse_value");
    } else if (onnx_has_attr(call, "value_float")) {
        call->outputs[0] = build_scalar(g, MIAI_F32, onnx_real(call, "value_float", 0));
    } else if (onnx_has_attr(call, "value_floats")) {
        call->outputs[0] = onnx_reals(call, "value_floats");
    } else if (onnx_has_attr(call, "value_int")) {
        call->outputs[0] = build_scalar_bits(g, MIAI_I64, (uint64_t)onnx_int(call, "value_int", 0));
    } else if (onnx_has_attr(call, "value_ints")) {
        call->outputs[0] = build_ints(g, onnx_ints(call, "value_ints"));
    } else {
        onnx_refuse(call, "only a value of numbers is supported");
    }
}

static const onnx_op constant_ops[] = {{"Constant", 1, 0, 0, convert_constant, 0, true}, {0}};

static const onnx_op *const default_tables[] = {
    constant_ops,       onnx_elementwise_ops,    onnx_transcendental_ops,
    onnx_quantize_ops,  onnx_activation_ops,     onnx_reduction_ops,
    onnx_matmul_ops,    onnx_quantized_gemm_ops, onnx_einsum_ops,
    onnx_norm_ops,      onnx_attention_ops,      onnx_loss_ops,
    onnx_shape_ops,     onnx_index_ops,          onnx_select_ops,
    onnx_scatter_ops,   onnx_cumulative_ops,     onnx_position_ops,
    onnx_pad_ops,       onnx_conv_ops,           onnx_pool_ops,
    onnx_resize_ops,    onnx_legacy_ops,         onnx_linear_attention_ops,
    onnx_recurrent_ops, onnx_random_ops,         onnx_signal_ops,
    onnx_sample_ops,
};

static const onnx_op *const microsoft_tables[] = {
    onnx_fused_ops,
    onnx_microsoft_quantize_ops,
    onnx_microsoft_quantized_gemm_ops,
    onnx_qlinear_ops,
    onnx_block_quantized_ops,
    onnx_microsoft_recurrent_ops,
    onnx_transformer_ops,
    onnx_microsoft_linear_attention_ops,
};

static const onnx_op *find_row(const onnx_op *const *tables, size_t count, const char *name, int opset, int *oldest) {
    const onnx_op *best = NULL;
    for (size_t i = 0; i < count; i++) {
        for (const onnx_op *row = tables[i]; row->name; row++) {
            if (strcmp(row->name, name) == 0) {
                *oldest = *oldest == 0 || row->since < *oldest ? row->since : *oldest;
                best = row->since <= opset && (!best || row->since > best->since) ? row : best;
            }
        }
    }
    return best;
}

const onnx_op *onnx_find_op(const char *domain, const char *name, int opset, int *oldest) {
    *oldest = 0;
    if (strcmp(domain, ONNX_MICROSOFT_DOMAIN) == 0) {
        return find_row(microsoft_tables, COUNT_OF(microsoft_tables), name, opset, oldest);
    }
    return *domain ? NULL : find_row(default_tables, COUNT_OF(default_tables), name, opset, oldest);
}

const onnx_op *onnx_find_value_op(const char *name, int opset, int *oldest) {
    static const onnx_op *const tables[] = {onnx_control_ops, onnx_sequence_ops};
    *oldest = 0;
    return find_row(tables, COUNT_OF(tables), name, opset, oldest);
}

void onnx_convert_as(const onnx_call *call, const char *name, int opset, const miai_node *const *inputs,
                     size_t input_count) {
    int oldest = 0;
    const onnx_op *row = onnx_find_op("", name, opset, &oldest);
    onnx_call other = *call;
    other.opset = opset;
    other.variant = row->variant;
    other.inputs = inputs;
    other.input_count = input_count;
    if (!onnx_failed(call)) {
        row->convert(&other);
    }
}

const miai_node *onnx_build_op(onnx_call *call, const char *name, int opset, const miai_node *const *inputs,
                               size_t input_count, const onnx_setting *settings, size_t setting_count) {
    onnx_site site = *call->site;
    Pb__Attribute *values = onnx_scratch(call, setting_count, sizeof *values);
    site.attributes = onnx_scratch(call, setting_count, sizeof *site.attributes);
    site.attribute_count = setting_count;
    for (size_t i = 0; values && site.attributes && i < setting_count; i++) {
        values[i] = (Pb__Attribute){.kind = settings[i].is_integer ? ATTRIBUTE_INTEGER : ATTRIBUTE_REAL,
                                    .real = (float)settings[i].real,
                                    .integer = settings[i].integer};
        site.attributes[i] = (onnx_attribute){settings[i].name, &values[i], false};
    }
    const miai_node *result = NULL;
    onnx_convert_as(&(onnx_call){.g = call->g, .outputs = &result, .site = &site}, name, opset, inputs, input_count);
    return result;
}
