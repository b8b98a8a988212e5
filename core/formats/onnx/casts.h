/* The casts that converters add. Each accepts NULL, and adds no node if `x` already has the type. */
#ifndef MIAI_FORMATS_ONNX_CASTS_H
#define MIAI_FORMATS_ONNX_CASTS_H

#include "core/graph/build.h"

/* For a cast that is only bookkeeping: a 16-bit result may stay f32 between ops. */
const miai_node *as_type(graph *g, const miai_node *x, miai_dtype dtype);

/* For a cast that the model asks for: a 16-bit result is really rounded. */
const miai_node *rounded_to(graph *g, const miai_node *x, miai_dtype dtype);

/* The float type in which a formula of several steps is computed. */
static inline miai_dtype working_type(miai_dtype dtype) {
    return dtype == MIAI_F64 ? MIAI_F64 : MIAI_F32;
}

/* A float tensor in its working type: f32, unless it is f64. Any other type is a failure. */
const miai_node *as_single(graph *g, const miai_node *x);

/* The same, but integers and bools stay as they are. */
const miai_node *widened(graph *g, const miai_node *x);

#endif
