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

#endif
