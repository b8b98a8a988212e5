/* Elementwise ops on f32. Each joins the epilogue of the step that made its input, or else starts a new step. */
#ifndef MIAI_CPU_SIMD_FUSION_H
#define MIAI_CPU_SIMD_FUSION_H

#include "cpu/simd/builder.h"

/* Whether an epilogue has a stage for this node. */
bool is_fusable(const miai_node *node);
void plan_fusable(builder *b, const miai_node *node);
/* Opens a step for `node` whose epilogue starts by loading `source`. */
step *open_elementwise(builder *b, const miai_node *node, frame cut, view source);
/* Keeps the input's step open through a Reshape that only adds or removes axes of size 1. False for any other. */
bool fuse_reshape(builder *b, const miai_node *node);
/* Adds a RotaryEmbedding to the epilogue that computes its input. Returns false if the node needs its own step. */
bool fuse_rotary_embedding(builder *b, const miai_node *node);
/* Appends a stage that reads `operand`, broadcast to the shape of `node`. */
void step_add_operand(builder *b, step *opened, const miai_node *node, stage_kind kind, view operand);

/* Moves `node` into the open step that has `input` as its running value, for the caller to add one stage. Else NULL. */
step *join_step(builder *b, const miai_node *input, const miai_node *node);

/* Leaves a node that only decodes bytes to its readers. An epilogue decodes them itself, and others get a step. */
void defer_decoding(builder *b, const miai_node *node, decoding from);
/* NULL unless the node is such a one, and has no step yet. */
const decoding *pending_decoding(const builder *b, const miai_node *node);
/* The STAGE_READ_BYTES that does what `kind` does with the decoded values. It has no place or strides yet. */
stage decoding_stage(const decoding *from, stage_kind kind);

#endif
