/*
 * Builds a case's graph and inputs from a line of text. Steps are divided by ';', and words by ' ' or ','.
 *
 *   Conv 1x5x9x9 c7x5x3x3 pads=1:1:1:1; !Relu $; Mul $ 1x1x9x9@mask; Add $1 $
 *
 *   Conv, !Relu      a step's op. The last step, and each with '!', is an output
 *   2x3, scalar      a new input of the case's type; with 'c' in front, a constant
 *   @mask, @i8, @5   after one of those: its values (see fill.h), its type, or its one value
 *   $, $1            the step before, and the first step
 *   pads=1:1:1:1     an attribute. A real has no point, as that depends on the locale: 5e-1
 */
#ifndef MIAI_CONFORM_RECIPE_H
#define MIAI_CONFORM_RECIPE_H

#include "core/conform/cases.h"
#include "core/graph/graph.h"

#define RECIPE_MOST_INPUTS 16

typedef struct built_case {
    graph *graph;
    miai_tensor inputs[RECIPE_MOST_INPUTS]; /* their data is the graph's */
    size_t step_count;
} built_case;

/* With `half`, every float is exact in float16. Free `result->graph` after a failure too. */
miai_status recipe_build(const conform_case *wanted, uint64_t seed, bool half, built_case *result, miai_error *error);

#endif
