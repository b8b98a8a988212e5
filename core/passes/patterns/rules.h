/*
 * The rules of pass_fuse_patterns. A rule looks at the node that was just copied to the new graph, so it sees what
 * earlier rules made of the inputs. Each returns a node of the same value and shape, or NULL. A rule looks back a
 * bounded number of nodes, and nodes that it builds and then abandons are pruned.
 */
#ifndef MIAI_PASSES_PATTERNS_RULES_H
#define MIAI_PASSES_PATTERNS_RULES_H

#include "core/passes/patterns/matcher.h"

const miai_node *fuse_activation(matcher *r, const miai_node *node);
const miai_node *fuse_norm(matcher *r, const miai_node *node);
const miai_node *fuse_norm_parameter(matcher *r, const miai_node *node);
const miai_node *fuse_rotary(matcher *r, const miai_node *node);
const miai_node *fuse_attention(matcher *r, const miai_node *node);
const miai_node *fuse_padded_conv(matcher *r, const miai_node *node);
const miai_node *fuse_empty_parts(matcher *r, const miai_node *node);
const miai_node *fuse_round_trip(matcher *r, const miai_node *node);

#endif
