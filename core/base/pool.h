/* The threads behind miai_pool. miai_pool_free drops one reference. */
#ifndef MIAI_BASE_POOL_H
#define MIAI_BASE_POOL_H

#include <miai/backend.h>
#include <miai/miai.h>

miai_pool *pool_retain(miai_pool *pool); /* accepts NULL */
size_t pool_thread_count(const miai_pool *pool);
void pool_run(miai_pool *pool, size_t count, miai_task_fn task, void *user);

/* Marks the calling thread's jobs as planning, for which no run waits. Returns the earlier setting. */
bool pool_set_planning(bool plans);

#endif
