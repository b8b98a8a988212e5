/* An f32 Conv to which miai_winograd_tile gives a tile, without its bias. False if memory runs out. */
#ifndef MIAI_CPU_REFERENCE_DEFINED_WINOGRAD_H
#define MIAI_CPU_REFERENCE_DEFINED_WINOGRAD_H

#include "cpu/reference/kernels.h"

bool defined_winograd(const reference_job *job);

#endif
