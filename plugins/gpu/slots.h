/* Memory planning: temporaries whose lifetimes do not overlap share one of a stream's buffers, called a slot. */
#ifndef MIAI_GPU_SLOTS_H
#define MIAI_GPU_SLOTS_H

#include "gpu/builder.h"

/* Call this once all launches are added. Fills the program's slot_count and slot_bytes. */
void gpu_assign_slots(gpu_builder *b);

#endif
