/* Type and shape inference for one node. */
#ifndef MIAI_GRAPH_SHAPE_INFER_H
#define MIAI_GRAPH_SHAPE_INFER_H

#include "core/graph/shape/job.h"

/* Checks the inputs' types and runs the op's shape rule. Returns false after recording a failure. */
bool shape_infer(shape_job *job);

#endif
