/*
 * Each caller posts its job on a board of its own, so the jobs of several callers run at once. The caller starts at
 * once, and waits only for workers that have joined, never for one that is asleep or has no core.
 *
 * No counter is shared between the threads of a job. Workers only read the board, and each shows on its own cache line
 * which job it is in. Where two threads must not miss each other, each writes its own flag before it reads the other's.
 *
 * Waiting threads poll for a short while, to bridge the gap between the steps of a run, and give way to any other
 * thread that wants their core. Then they sleep.
 */
#include "core/base/pool.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/os/host.h"
#include "core/base/os/system.h"
#include "core/base/os/thread.h"

#include <stdatomic.h>
#include <string.h>

#define POLL_SECONDS 1e-3
#define POLLS_BETWEEN_YIELDS 500 /* about ten microseconds */
#define BOARD_BITS 4
#define MOST_BOARDS (1 << BOARD_BITS) /* a further caller works alone */
#define OWN_LINE _Alignas(MIAI_ALIGNMENT)

/* Where one thread sleeps. */
typedef struct bed {
    OWN_LINE atomic_bool is_used;
    system_mutex lock;
    system_condition alarm;
} bed;

/* What a worker must know before it joins a job. A board holds it as one word, which is 0 between jobs. */
typedef union posting {
    struct {
        uint32_t number;
        uint16_t seats;   /* for workers, from 1 up; the caller has seat 0 */
        uint16_t workers; /* only so many of the pool's workers may take one */
    };
    uint64_t word;
} posting;

typedef struct board {
    OWN_LINE _Atomic uint64_t posted;
    miai_worker_fn work; /* these two are written only while no worker is in the job */
    _Atomic(void *) user;
    OWN_LINE atomic_bool is_taken;
    uint32_t job_count;
    bed caller;
} board;

typedef struct pool_worker {
    OWN_LINE _Atomic(board *) joined;
    OWN_LINE uint64_t seen[MOST_BOARDS]; /* the last posting that it has dealt with */
    miai_pool *pool;
    system_thread thread;
    bed bed;
} pool_worker;

struct miai_pool {
    size_t thread_count; /* including one caller */
    size_t board_count;
    atomic_size_t started_count; /* of workers; 0 in a forked child, until a job starts them again */
    atomic_bool is_closing;
    OWN_LINE atomic_long run_count;
    atomic_size_t references;
    system_mutex start_lock;
    system_fork_watch forks;
    board boards[MOST_BOARDS];
    pool_worker workers[];
};

/* ---- Waiting ---- */

typedef bool (*wait_test)(void *subject);

static bool poll_briefly(wait_test is_over, void *subject) {
    for (int i = 0; i < POLLS_BETWEEN_YIELDS; i++, system_pause()) {
        if (is_over(subject)) {
            return true;
        }
    }
    return false;
}

static void wait_until(wait_test is_over, void *subject, bed *own) {
    if (poll_briefly(is_over, subject)) {
        return;
    }
    for (double start = system_seconds(); system_seconds() - start < POLL_SECONDS;) {
        system_yield();
        if (poll_briefly(is_over, subject)) {
            return;
        }
    }
    system_mutex_lock(&own->lock);
    for (atomic_store(&own->is_used, true); !is_over(subject); atomic_store(&own->is_used, true)) {
        system_condition_wait(&own->alarm, &own->lock);
    }
    atomic_store(&own->is_used, false);
    system_mutex_unlock(&own->lock);
}

/* Clearing the flag spares later callers the system call, while the sleeper is still waking up. */
static void wake(bed *sleeper) {
    if (atomic_load(&sleeper->is_used) && atomic_exchange(&sleeper->is_used, false)) {
        system_mutex_lock(&sleeper->lock);
        system_mutex_unlock(&sleeper->lock);
        system_condition_signal(&sleeper->alarm);
    }
}

/* ---- Seats. Each board's begin at another worker, so that small jobs of different callers do not compete. ---- */

/* The boards start at 0, 1/2, 1/4, 3/4, 1/8 and so on of the workers. */
static size_t first_worker(const miai_pool *pool, const board *on, posting job) {
    size_t reversed = 0;
    for (size_t bit = 0; bit < BOARD_BITS; bit++) {
        reversed = 2 * reversed + ((size_t)(on - pool->boards) >> bit & 1);
    }
    return reversed * job.workers / MOST_BOARDS;
}

static pool_worker *worker_in_seat(miai_pool *pool, const board *on, posting job, size_t seat) {
    size_t index = first_worker(pool, on, job) + seat - 1;
    return &pool->workers[index < job.workers ? index : index - job.workers];
}

/* 0 if the job has no seat for this worker. */
static size_t seat_of(const pool_worker *self, const board *on, posting job) {
    size_t index = (size_t)(self - self->pool->workers);
    size_t first = first_worker(self->pool, on, job);
    size_t seat = (index < first ? index + job.workers : index) - first + 1;
    return index < job.workers && seat <= job.seats ? seat : 0;
}

/* Each thread wakes two more, so that the caller does not make a system call for every sleeper. */
static void wake_next_seats(miai_pool *pool, const board *on, posting job, size_t seat) {
    for (size_t next = 2 * seat + 1; next <= 2 * seat + 2 && next <= job.seats; next++) {
        wake(&worker_in_seat(pool, on, job, next)->bed);
    }
}

/* ---- Workers ---- */

static bool has_news(void *subject) {
    const pool_worker *self = subject;
    const miai_pool *pool = self->pool;
    for (size_t i = 0; i < pool->board_count; i++) {
        posting job = {.word = atomic_load(&pool->boards[i].posted)};
        if (job.word && job.word != self->seen[i] && seat_of(self, &pool->boards[i], job)) {
            return true;
        }
    }
    return atomic_load(&pool->is_closing);
}

static void serve_board(pool_worker *self, size_t index) {
    board *on = &self->pool->boards[index];
    posting job = {.word = atomic_load(&on->posted)};
    size_t seat = job.word != self->seen[index] ? seat_of(self, on, job) : 0;
    if (seat == 0) {
        return;
    }
    self->seen[index] = job.word;
    __builtin_prefetch(atomic_load_explicit(&on->user, memory_order_relaxed)); /* misses along with the next line */
    atomic_store(&self->joined, on);
    if (atomic_load(&on->posted) == job.word) {
        wake_next_seats(self->pool, on, job, seat);
        on->work(on->user, seat);
    }
    atomic_store(&self->joined, NULL);
    wake(&on->caller);
}

static void *worker_main(void *user) {
    USE_DEFAULT_FLOAT_MODES();
    pool_worker *self = user;
    while (!atomic_load(&self->pool->is_closing)) {
        wait_until(has_news, self, &self->bed);
        for (size_t i = 0; i < self->pool->board_count; i++) {
            serve_board(self, i);
        }
    }
    return NULL;
}

/* Returns how many are running. */
static size_t start_workers(miai_pool *pool) {
    size_t count = atomic_load(&pool->started_count);
    if (count + 1 < pool->thread_count && system_mutex_try_lock(&pool->start_lock)) {
        count = atomic_load(&pool->started_count);
        while (count + 1 < pool->thread_count &&
               system_start_worker(&pool->workers[count].thread, worker_main, &pool->workers[count])) {
            atomic_store(&pool->started_count, ++count);
        }
        system_mutex_unlock(&pool->start_lock);
    }
    return count;
}

/* ---- Callers ---- */

/* A thread returns to its last board, and so to the workers that have its data in their caches. */
static board *take_board(miai_pool *pool) {
    static _Thread_local size_t last;
    for (size_t tries = 0; tries < pool->board_count; tries++, last++) {
        last = last < pool->board_count ? last : 0;
        atomic_bool *is_taken = &pool->boards[last].is_taken;
        if (!atomic_load_explicit(is_taken, memory_order_relaxed) && !atomic_exchange(is_taken, true)) {
            return &pool->boards[last];
        }
    }
    return NULL;
}

typedef struct ended_job {
    miai_pool *pool;
    const board *on;
    posting job;
    size_t seat; /* the earlier ones are empty, and stay so */
} ended_job;

static bool is_deserted(void *subject) {
    ended_job *ended = subject;
    for (; ended->seat <= ended->job.seats; ended->seat++) {
        if (atomic_load(&worker_in_seat(ended->pool, ended->on, ended->job, ended->seat)->joined) == ended->on) {
            return false;
        }
    }
    return true;
}

/* The thread of each further run takes a worker's place, so that no more threads compute than the pool was given. */
static size_t usable_workers(miai_pool *pool) {
    long runs = atomic_load_explicit(&pool->run_count, memory_order_relaxed);
    size_t others = runs > 1 ? (size_t)runs - 1 : 0;
    size_t started = start_workers(pool); /* a job gives the same results on fewer threads */
    return started > others ? started - others : 0;
}

void pool_run_workers(miai_pool *pool, size_t count, miai_worker_fn work, void *user) {
    size_t workers = count > 1 ? usable_workers(pool) : 0;
    board *on = workers > 0 ? take_board(pool) : NULL;
    if (!on) {
        work(user, 0);
        return;
    }
    posting job = {{++on->job_count, (uint16_t)(count - 1 < workers ? count - 1 : workers), (uint16_t)workers}};
    on->work = work;
    atomic_store_explicit(&on->user, user, memory_order_relaxed);
    atomic_store(&on->posted, job.word);
    wake_next_seats(pool, on, job, 0);
    work(user, 0);
    atomic_store(&on->posted, 0);
    wait_until(is_deserted, &(ended_job){pool, on, job, 1}, &on->caller);
    atomic_store_explicit(&on->is_taken, false, memory_order_release);
}

typedef struct task_queue {
    OWN_LINE atomic_size_t next;
    size_t count;
    miai_task_fn task;
    void *user;
} task_queue;

static void drain(void *user, size_t worker) {
    task_queue *queue = user;
    const size_t count = queue->count;
    const miai_task_fn task = queue->task;
    void *task_user = queue->user;
    for (size_t index; (index = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed)) < count;) {
        task(task_user, index, worker);
    }
}

void pool_run(miai_pool *pool, size_t count, miai_task_fn task, void *user) {
    pool_run_workers(pool, count, drain, &(task_queue){.count = count, .task = task, .user = user});
}

void pool_count_run(miai_pool *pool, int change) {
    if (pool && pool->thread_count > 1) {
        atomic_fetch_add_explicit(&pool->run_count, change, memory_order_relaxed);
    }
}

/* ---- The pool's life ---- */

static void make_bed(bed *made) {
    system_mutex_init(&made->lock);
    system_condition_init(&made->alarm);
    atomic_store(&made->is_used, false);
}

static void remove_bed(bed *gone) {
    system_condition_destroy(&gone->alarm);
    system_mutex_destroy(&gone->lock);
}

/* Leaves a pool with no worker and no job, which is the state of a new pool and of any pool in a forked child. */
static void reset(void *user) {
    miai_pool *pool = user;
    atomic_store(&pool->started_count, 0);
    atomic_store(&pool->run_count, 0);
    system_mutex_init(&pool->start_lock);
    for (board *each = pool->boards; each < pool->boards + pool->board_count; each++) {
        atomic_store(&each->posted, 0);
        atomic_store(&each->is_taken, false);
        make_bed(&each->caller);
    }
    for (pool_worker *each = pool->workers; each < pool->workers + pool->thread_count - 1; each++) {
        each->pool = pool;
        atomic_store(&each->joined, NULL);
        make_bed(&each->bed);
    }
}

miai_pool *miai_pool_new(size_t threads, miai_error *error) {
    if (threads > LIMIT_THREADS) {
        error_set(error, MIAI_ERROR_LIMIT, "%zu threads is more than the limit of %d", threads, LIMIT_THREADS);
        return NULL;
    }
    threads = threads ? threads : system_cpu_count();
    size_t bytes = sizeof(miai_pool) + (threads - 1) * sizeof(pool_worker);
    miai_pool *pool = system_allocate(bytes);
    if (!pool) {
        error_no_memory(error);
        return NULL;
    }
    memset(pool, 0, bytes);
    pool->thread_count = threads;
    pool->board_count = threads < MOST_BOARDS ? threads : MOST_BOARDS;
    pool->forks = (system_fork_watch){.in_child = reset, .user = pool};
    atomic_store(&pool->references, 1);
    reset(pool);
    system_watch_forks(&pool->forks);
    size_t running = start_workers(pool) + 1;
    if (running < threads) {
        error_set(error, MIAI_ERROR_MEMORY, "the system gave only %zu of %zu threads", running, threads);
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

void miai_pool_free(miai_pool *pool) {
    if (!pool || atomic_fetch_sub(&pool->references, 1) != 1) {
        return;
    }
    system_unwatch_forks(&pool->forks);
    atomic_store(&pool->is_closing, true);
    size_t started = atomic_load(&pool->started_count);
    for (size_t i = 0; i < started; i++) {
        wake(&pool->workers[i].bed);
    }
    for (size_t i = 0; i < started; i++) {
        system_thread_join(pool->workers[i].thread);
    }
    for (size_t i = 0; i + 1 < pool->thread_count; i++) {
        remove_bed(&pool->workers[i].bed);
    }
    for (size_t i = 0; i < pool->board_count; i++) {
        remove_bed(&pool->boards[i].caller);
    }
    system_mutex_destroy(&pool->start_lock);
    system_deallocate(pool);
}

size_t pool_thread_count(const miai_pool *pool) {
    return pool->thread_count;
}
