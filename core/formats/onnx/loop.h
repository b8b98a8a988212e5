/* Builds a loop over values of any kind, and finds out how much of their shapes the iterations change. */
#ifndef MIAI_FORMATS_ONNX_LOOP_H
#define MIAI_FORMATS_ONNX_LOOP_H

#include "core/formats/onnx/convert.h"
#include "core/formats/onnx/reader.h"

typedef struct iteration {
    const miai_node *index;    /* an i64 scalar */
    const onnx_value *carried; /* as the iteration finds them */
    onnx_value *results;       /* to fill: the next carried values, and then the scanned tensors */
    const miai_node *go_on;    /* to fill: a bool scalar, or NULL for true */
} iteration;

typedef struct loop_recipe {
    const miai_node *trips; /* as for build_loop_index */
    const miai_node *start;
    const onnx_value *initial;
    size_t carried_count;
    size_t scanned_count;
    /* May be called several times. What it requires through `call` must hold in each iteration. */
    void (*build_body)(onnx_call *call, iteration *step, void *user);
    void *user;
} loop_recipe;

/* Fills `results` with the last carried values, and then the scanned ones, each joined along axis 0. */
void onnx_build_loop(onnx_call *call, const loop_recipe *recipe, onnx_value *results);

#endif
