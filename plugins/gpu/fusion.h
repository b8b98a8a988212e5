/* Fuses nodes into steps. */
#ifndef MIAI_GPU_FUSION_H
#define MIAI_GPU_FUSION_H

#include "gpu/builder.h"

/* Fills the program's steps, in execution order, and the builder's step_of and leaves_step. */
void gpu_form_steps(gpu_builder *b);

#endif
