/*
 * One job runs at a time. The caller starts on it at once, and waits only for workers that have joined it, never for
 * one that is asleep or has no core. Waiting threads poll for a short while, to bridge the gap between the steps of a
 * run, and give way to any other thread that wants their core. Then they sleep.
 *
 * A run never waits for a job of a thread that is planning, such as the packing of weights. If the two meet, the one
 * that came second does its tasks alone.
 */
#include "core/base/pool.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/os/host.h"
#include "core/base/os/system.h"
#include "core/base/os/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

#define POLL_SECONDS 1e-3
#define POLLS_BETWEEN_YIELDS 2000 /* a few microseconds */

/* The parts of a pool's state: how many workers are in the job, whether more may join, and the job's number. */
#define JOINED_MASK ((uint64_t)0xffff)
#define OPEN ((uint64_t)1 << 16)
#define NEXT_JOB ((uint64_t)1 << 17)

/* Where threads sleep until the state changes. */
typedef struct waiting_room {
    system_mutex lock;
    system_condition changed;
    atomic_size_t sleepers;
} waiting_room;

typedef struct pool_worker {
    miai_pool *pool;
    system_thread thread;
} pool_worker;

struct miai_pool {
    atomic_size_t references;
    size_t thread_count;  /* including the caller, which is worker 0 */
    size_t running_count; /* likewise; fewer in a forked child, until a job starts the workers again */
    system_fork_watch forks;
    system_mutex turn;        /* held by the job's caller */
    atomic_size_t callers[2]; /* those who run, and those who plan, that hold the turn or want it */
    waiting_room for_job;
    waiting_room for_end;

    /* Written only while no worker is in a job. A NULL task ends the workers. */
    miai_task_fn task;
    void *user;
    size_t task_count;

    _Atomic uint64_t state;
    atomic_size_t next_task;
    pool_worker workers[];
};

static _Thread_local bool is_planning;

typedef bool (*state_test)(uint64_t state, uint64_t last_job);

static bool has_new_job(uint64_t state, uint64_t last_job) {
    return state / NEXT_JOB != last_job;
}

static bool is_deserted(uint64_t state, uint64_t last_job) {
    (void)last_job;
    return (state & JOINED_MASK) == 0;
}

static bool poll_until(miai_pool *pool, state_test test, uint64_t last_job) {
    for (double start = system_seconds(); system_seconds() - start < POLL_SECONDS; system_yield()) {
        for (int i = 0; i < POLLS_BETWEEN_YIELDS; i++) {
            if (test(atomic_load(&pool->state), last_job)) {
                return true;
            }
        }
    }
    return false;
}

/* A sleeper counts itself before it reads the state, and a waker does the reverse, so one always sees the other. */
static void wait_until(miai_pool *pool, waiting_room *room, state_test test, uint64_t last_job) {
    if (poll_until(pool, test, last_job)) {
        return;
    }
    system_mutex_lock(&room->lock);
    atomic_fetch_add(&room->sleepers, 1);
    while (!test(atomic_load(&pool->state), last_job)) {
        system_condition_wait(&room->changed, &room->lock);
    }
    atomic_fetch_sub(&room->sleepers, 1);
    system_mutex_unlock(&room->lock);
}

static void wake(waiting_room *room) {
    if (atomic_load(&room->sleepers) > 0) {
        system_mutex_lock(&room->lock);
        system_mutex_unlock(&room->lock);
        system_condition_broadcast(&room->changed);
    }
}

static void drain(miai_pool *pool, size_t worker) {
    miai_task_fn task = pool->task;
    void *user = pool->user;
    size_t count = pool->task_count;
    for (size_t index; (index = atomic_fetch_add_explicit(&pool->next_task, 1, memory_order_relaxed)) < count;) {
        task(user, index, worker);
    }
}

/* Joins the newest job, unless that is already over. Either way, `*last_job` becomes its number. */
static bool join_job(miai_pool *pool, uint64_t *last_job) {
    uint64_t state = atomic_load(&pool->state);
    while ((state & OPEN) && !atomic_compare_exchange_weak(&pool->state, &state, state + 1)) {
    }
    *last_job = state / NEXT_JOB;
    return (state & OPEN) != 0;
}

static void *worker_main(void *user) {
    USE_DEFAULT_FLOAT_MODES();
    pool_worker *self = user;
    miai_pool *pool = self->pool;
    for (uint64_t last_job = 0;;) {
        wait_until(pool, &pool->for_job, has_new_job, last_job);
        if (!join_job(pool, &last_job)) {
            continue;
        }
        if (!pool->task) {
            return NULL;
        }
        drain(pool, (size_t)(self - pool->workers));
        if ((atomic_fetch_sub(&pool->state, 1) & (OPEN | JOINED_MASK)) == 1) {
            wake(&pool->for_end);
        }
    }
}

static void open_job(miai_pool *pool, size_t count, miai_task_fn task, void *user) {
    pool->task = task;
    pool->user = user;
    pool->task_count = count;
    atomic_store_explicit(&pool->next_task, 0, memory_order_relaxed);
    atomic_fetch_add(&pool->state, NEXT_JOB | OPEN);
    wake(&pool->for_job);
}

static bool start_workers(miai_pool *pool) {
    for (; pool->running_count < pool->thread_count; pool->running_count++) {
        pool_worker *worker = &pool->workers[pool->running_count];
        worker->pool = pool;
        if (!system_start_worker(&worker->thread, worker_main, worker)) {
            return false;
        }
    }
    return true;
}

static void open_room(waiting_room *room) {
    system_mutex_init(&room->lock);
    system_condition_init(&room->changed);
    atomic_store(&room->sleepers, 0);
}

/* Leaves a pool with no worker and no job, which is the state of a new pool and of any pool in a forked child. */
static void reset(void *user) {
    miai_pool *pool = user;
    pool->running_count = 1;
    system_mutex_init(&pool->turn);
    atomic_store(&pool->callers[0], 0);
    atomic_store(&pool->callers[1], 0);
    open_room(&pool->for_job);
    open_room(&pool->for_end);
    atomic_store(&pool->state, 0);
}

bool pool_set_planning(bool plans) {
    bool planned = is_planning;
    is_planning = plans;
    return planned;
}

static void run_alone(size_t count, miai_task_fn task, void *user) {
    for (size_t i = 0; i < count; i++) {
        task(user, i, 0);
    }
}

static void run_together(miai_pool *pool, size_t count, miai_task_fn task, void *user) {
    system_mutex_lock(&pool->turn);
    (void)start_workers(pool); /* a job gives the same results on fewer threads */
    open_job(pool, count, task, user);
    drain(pool, 0);
    if (atomic_fetch_sub(&pool->state, OPEN) & JOINED_MASK) {
        wait_until(pool, &pool->for_end, is_deserted, 0);
    }
    system_mutex_unlock(&pool->turn);
}

void pool_run(miai_pool *pool, size_t count, miai_task_fn task, void *user) {
    if (count <= 1 || pool->thread_count == 1) {
        run_alone(count, task, user);
        return;
    }
    /* Each kind of caller counts itself before it looks for the other, so at least one of them sees the other. */
    atomic_size_t *own_kind = &pool->callers[is_planning];
    atomic_fetch_add(own_kind, 1);
    bool is_free = atomic_load(&pool->callers[!is_planning]) == 0;
    if (is_free) {
        run_together(pool, count, task, user);
    }
    atomic_fetch_sub(own_kind, 1);
    if (!is_free) {
        run_alone(count, task, user);
    }
}

miai_pool *miai_pool_new(size_t threads, miai_error *error) {
    if (threads > LIMIT_THREADS) {
        error_set(error, MIAI_ERROR_LIMIT, "%zu threads is more than the limit of %d", threads, LIMIT_THREADS);
        return NULL;
    }
    threads = threads ? threads : system_cpu_count();
    miai_pool *pool = malloc(sizeof *pool + threads * sizeof(pool_worker));
    if (!pool) {
        error_no_memory(error);
        return NULL;
    }
    *pool = (miai_pool){.references = 1, .thread_count = threads, .forks = {.in_child = reset, .user = pool}};
    reset(pool);
    system_watch_forks(&pool->forks);
    if (!start_workers(pool)) {
        error_set(error, MIAI_ERROR_MEMORY, "the system gave only %zu of %zu threads", pool->running_count, threads);
        miai_pool_free(pool);
        return NULL;
    }
    return pool;
}

miai_pool *pool_retain(miai_pool *pool) {
    if (pool) {
        atomic_fetch_add(&pool->references, 1);
    }
    return pool;
}

static void close_room(waiting_room *room) {
    system_condition_destroy(&room->changed);
    system_mutex_destroy(&room->lock);
}

void miai_pool_free(miai_pool *pool) {
    if (!pool || atomic_fetch_sub(&pool->references, 1) != 1) {
        return;
    }
    system_unwatch_forks(&pool->forks);
    open_job(pool, 0, NULL, NULL);
    for (size_t i = 1; i < pool->running_count; i++) {
        system_thread_join(pool->workers[i].thread);
    }
    close_room(&pool->for_job);
    close_room(&pool->for_end);
    system_mutex_destroy(&pool->turn);
    free(pool);
}

size_t pool_thread_count(const miai_pool *pool) {
    return pool->thread_count;
}
