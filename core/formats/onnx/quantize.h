/* The arithmetic of quantised ops. Failure is sticky, as in graph.h, so every function here takes NULL for a node. */
#ifndef MIAI_FORMATS_ONNX_QUANTIZE_H
#define MIAI_FORMATS_ONNX_QUANTIZE_H

#include "core/formats/onnx/convert.h"

/* Real numbers, as (values - zero) * scale. The scale is f32, and the zero point has the type of the values. */
typedef struct quantized {
    const miai_node *values;
    const miai_node *scale;
    const miai_node *zero;
} quantized;

/* A scale or zero point of one element becomes a scalar. */
const miai_node *scalar_if_single(graph *g, const miai_node *parameter);

/* The zero point at `position`, or a 0 of this type if the node leaves it out. */
const miai_node *zero_point_input(onnx_call *call, size_t position, miai_dtype dtype);

/* Reads three inputs. The values must be i8 or u8. */
quantized quantized_input(onnx_call *call, size_t values, size_t scale, size_t zero);

/* Repeats each element of a scale or zero point `block` times along an axis, to the size of x. */
const miai_node *spread_blocks(onnx_call *call, const miai_node *parameter, const miai_node *x, int axis,
                               int64_t block);

/* values - zero, and then times the scale, in f32. `zero` may be NULL. */
const miai_node *centred(graph *g, quantized x);
const miai_node *dequantized(graph *g, quantized x);

/* round(ratio) + zero, saturated to `to`. `zero` may be NULL. */
const miai_node *quantize_ratio(graph *g, const miai_node *ratio, const miai_node *zero, miai_dtype to);

/* Spreads the range of x, widened to hold 0, over u8. */
quantized quantize_dynamically(graph *g, const miai_node *x);

#endif
