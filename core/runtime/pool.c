#include "core/runtime/pool.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/system.h"

#include <pthreadpool.h>
#include <stdatomic.h>
#include <stdlib.h>

struct miai_pool {
    pthreadpool_t threads;
    size_t thread_count;
    atomic_size_t references;
};

typedef struct task_queue {
    miai_task_fn task;
    void *user;
    size_t count;
    atomic_size_t next;
} task_queue;

miai_pool *miai_pool_new(size_t threads, miai_error *error) {
    if (threads > LIMIT_THREADS) {
        error_set(error, MIAI_ERROR_LIMIT, "%zu threads is more than the limit of %d", threads, LIMIT_THREADS);
        return NULL;
    }
    threads = threads ? threads : system_cpu_count();
    miai_pool *pool = malloc(sizeof *pool);
    if (!pool || !(pool->threads = pthreadpool_create(threads))) {
        free(pool);
        error_no_memory(error);
        return NULL;
    }
    pool->thread_count = threads;
    atomic_init(&pool->references, 1);
    return pool;
}

miai_pool *pool_retain(miai_pool *pool) {
    if (pool) {
        atomic_fetch_add(&pool->references, 1);
    }
    return pool;
}

void miai_pool_free(miai_pool *pool) {
    if (pool && atomic_fetch_sub(&pool->references, 1) == 1) {
        pthreadpool_destroy(pool->threads);
        free(pool);
    }
}

size_t pool_thread_count(const miai_pool *pool) {
    return pool->thread_count;
}

/* pthreadpool does not tell a task its thread, so each of its items is a worker that drains a shared queue. */
static void drain(void *user, size_t worker) {
    task_queue *queue = user;
    for (size_t task; (task = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed)) < queue->count;) {
        queue->task(queue->user, task, worker);
    }
}

void pool_run(miai_pool *pool, size_t count, miai_task_fn task, void *user) {
    task_queue queue = {task, user, count, 0};
    pthreadpool_parallelize_1d(pool->threads, drain, &queue, count < pool->thread_count ? count : pool->thread_count,
                               0);
}
