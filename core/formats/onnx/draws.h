/*
 * Random numbers as nodes. They are made with integer arithmetic alone, and converted to floats at the end, so every
 * backend draws the same bits. Failure is sticky, as in graph.h.
 */
#ifndef MIAI_FORMATS_ONNX_DRAWS_H
#define MIAI_FORMATS_ONNX_DRAWS_H

#include "core/formats/onnx/convert.h"

/* A u64 tensor of random bits, of the shape that the i64 vector gives. No other call, run or iteration of a loop gets
 * the same ones. With a `seed`, which may be NULL, they are the same in the same run of each session. */
const miai_node *draw_bits(onnx_call *call, const miai_node *shape, const double *seed);

/* These turn each element of random bits into a float. A uniform one is at least `low` and below `high`. */
const miai_node *uniform_from_bits(graph *g, const miai_node *bits, miai_dtype dtype, double low, double high);
const miai_node *normal_from_bits(graph *g, const miai_node *bits, miai_dtype dtype, double mean, double deviation);

#endif
