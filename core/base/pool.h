/* The threads behind miai_pool. miai_pool_free drops one reference. */
#ifndef MIAI_BASE_POOL_H
#define MIAI_BASE_POOL_H

#include <miai/backend.h>
#include <miai/miai.h>

miai_pool *pool_retain(miai_pool *pool); /* accepts NULL */
size_t pool_thread_count(const miai_pool *pool);

/* miai_host's parallel_for and parallel_workers. Any number of threads may call these at once. */
void pool_run(miai_pool *pool, size_t count, miai_task_fn task, void *user);
void pool_run_workers(miai_pool *pool, size_t count, miai_worker_fn work, void *user);

/* Call with 1 when a thread starts to compute a run, and with -1 when it stops. Accepts NULL. */
void pool_count_run(miai_pool *pool, int change);

#endif
