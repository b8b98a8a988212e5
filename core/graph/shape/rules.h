/*
 * The shape rules that the op table names. Each validates a node, sets its shape, and puts its attributes in canonical
 * form. When a rule runs, types are checked, each input's rank is known, and the node has its first input's shape.
 */
#ifndef MIAI_GRAPH_SHAPE_RULES_H
#define MIAI_GRAPH_SHAPE_RULES_H

#include "core/graph/shape/job.h"

bool shape_elementwise(shape_job *job);
bool shape_reduce(shape_job *job);
bool shape_of_shape(shape_job *job);
bool shape_range(shape_job *job);
bool shape_if(shape_job *job);

bool shape_loop_index(shape_job *job);
bool shape_loop_value(shape_job *job);
bool shape_loop(shape_job *job);
bool shape_loop_result(shape_job *job);

bool shape_reshape(shape_job *job);
bool shape_transpose(shape_job *job);
bool shape_expand(shape_job *job);
bool shape_slice(shape_job *job);
bool shape_concat(shape_job *job);
bool shape_gather(shape_job *job);

bool shape_matmul(shape_job *job);
bool shape_conv(shape_job *job);
bool shape_matmul_compressed(shape_job *job);
bool shape_matmul_integer(shape_job *job);
bool shape_conv_integer(shape_job *job);
bool shape_pool(shape_job *job);
bool shape_softmax(shape_job *job);
bool shape_batch_norm(shape_job *job);
bool shape_norm(shape_job *job);
bool shape_rotary(shape_job *job);
bool shape_attention(shape_job *job);
bool shape_recurrent(shape_job *job);

bool shape_dft(shape_job *job);
bool shape_determinant(shape_job *job);
bool shape_roi_align(shape_job *job);

bool shape_along_axis(shape_job *job);
bool shape_scatter(shape_job *job);

#endif
