#include "core/formats/onnx/casts.h"

const miai_node *as_type(graph *g, const miai_node *x, miai_dtype dtype) {
    miai_attrs attrs = {.to = dtype, .approximate = dtype_is_half(dtype)};
    return x && x->dtype == dtype ? x : graph_add(g, MIAI_OP_CAST, &x, 1, &attrs);
}

const miai_node *rounded_to(graph *g, const miai_node *x, miai_dtype dtype) {
    return x && x->dtype == dtype ? x : build_cast(g, x, dtype);
}

const miai_node *as_single(graph *g, const miai_node *x) {
    if (x && !miai_dtype_is_float(x->dtype)) {
        return graph_fail(g, MIAI_ERROR_MODEL, "type %s is not supported, only floats", miai_dtype_name(x->dtype));
    }
    return widened(g, x);
}

const miai_node *widened(graph *g, const miai_node *x) {
    return x && miai_dtype_is_float(x->dtype) ? as_type(g, x, working_type(x->dtype)) : x;
}
