/* Converters on inputs whose rank only a plan knows, such as the result of an If that squeezes in one branch. */
#ifndef MIAI_FORMATS_ONNX_RANKS_H
#define MIAI_FORMATS_ONNX_RANKS_H

#include "core/formats/onnx/convert.h"

/* Runs `convert` once for each set of ranks that the inputs may have, and lets a plan choose among the results. Ranks
 * that the converter refuses fail the run. If all ranks are known, this is a plain call. */
void convert_for_each_rank(onnx_call *call, void (*convert)(onnx_call *call));

#endif
