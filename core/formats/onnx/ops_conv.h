/* What the quantised converters use of the convolutions. */
#ifndef MIAI_FORMATS_ONNX_OPS_CONV_H
#define MIAI_FORMATS_ONNX_OPS_CONV_H

#include "core/formats/onnx/convert.h"

/* ConvInteger of one to three spatial axes, with the node's attributes. x has the rank of the node's first input. */
const miai_node *convolve_integers(onnx_call *call, const miai_node *x, const miai_node *weights,
                                   const miai_node *x_zero, const miai_node *weights_zero);

#endif
