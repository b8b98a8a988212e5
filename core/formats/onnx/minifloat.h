/* Rounding to ONNX's float formats of 8 and 4 bits, as nodes. */
#ifndef MIAI_FORMATS_ONNX_MINIFLOAT_H
#define MIAI_FORMATS_ONNX_MINIFLOAT_H

#include "core/formats/onnx/convert.h"
#include "core/formats/onnx/narrow.h"

/* Rounds x, of any type or NULL, to the format's values, as the node's `saturate` and `round_mode` say. The result is
 * f32 or f64. */
const miai_node *minifloat_round(onnx_call *call, const miai_node *x, const minifloat *format);

#endif
