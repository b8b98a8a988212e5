/* Memory planning, for the runtime and, through the host table, for backends. */
#ifndef MIAI_PASSES_MEMORY_H
#define MIAI_PASSES_MEMORY_H

#include <miai/backend.h>

/* As miai_host.plan_memory. */
miai_status plan_memory(miai_lifetime *buffers, size_t count, size_t alignment, size_t *total_bytes, miai_error *error);

#endif
