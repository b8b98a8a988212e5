/*
 * Fails each allocation of a series of calls in turn.
 *
 *   starve TRIALS STEP... each STEP...
 *
 * The steps before `each` are taken once, and the others in every trial; steps.c has them. In a trial, the step that
 * meets the failure must give MIAI_ERROR_MEMORY or get by. It must then work when it is taken again, all results must
 * be those of a trial without a failure, and nothing may be left allocated or open. With more allocations than TRIALS,
 * a seeded sample of them fails.
 */
#include "steps.h"

#include "core/base/arena.h"
#include "core/base/random.h"
#include "tests/unit/allocations.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_CANNOT_WATCH 77
#define MOST_FAULTS 12
#define WATCHED_FILES 24
#define LASTING_SHARE 8 /* one trial in so many is repeated with every later allocation failing too */

typedef struct sweep {
    objects kept;
    char **steps; /* ends with NULL */
    uint64_t digest;
    size_t trial_count;
    size_t error_count;
    size_t fault_count;
} sweep;

static size_t resources_held(void) {
    (void)dlerror(); /* the first call gives the message of the last failure, and the second frees it */
    (void)dlerror();
    size_t held = allocations_held();
    for (int file = 0; file < WATCHED_FILES; file++) {
        held += fcntl(file, F_GETFD) >= 0;
    }
    return held;
}

static void report_fault(sweep *job, size_t spared, const char *step, const char *fault, const char *detail) {
    (void)fprintf(stderr, "allocation %zu, step %s: %s %s\n", spared, step, fault, detail);
    if (++job->fault_count == MOST_FAULTS) {
        exit(EXIT_FAILURE);
    }
}

/* Returns the digest of its results. */
static uint64_t take_steps(sweep *job, size_t spared, size_t failing) {
    objects made = job->kept;
    allocations_fail(spared, failing);
    for (char **step = job->steps; *step; step++) {
        miai_error error;
        error.status = MIAI_OK;
        error.message[0] = '\0';
        if (step_take(&made, *step, &error)) {
            continue;
        }
        allocations_fail(0, 0);
        job->error_count++;
        if (error.status != MIAI_ERROR_MEMORY || error.message[0] == '\0') {
            report_fault(job, spared, *step, "the error is not MIAI_ERROR_MEMORY:", error.message);
        }
        if (!step_take(&made, *step, &error)) {
            report_fault(job, spared, *step, "it fails with memory too:", error.message);
            break;
        }
    }
    objects_free(&made, &job->kept);
    allocations_fail(0, 0);
    return made.digest;
}

static void run_trial(sweep *job, size_t spared, size_t failing) {
    size_t held = resources_held();
    job->trial_count++;
    if (take_steps(job, spared, failing) != job->digest) {
        report_fault(job, spared, "unknown", "a result differs", "");
    }
    if (resources_held() != held) {
        report_fault(job, spared, "unknown", "something leaks", "");
    }
}

/* Returns how many allocations the steps make. */
static size_t run_sweep(sweep *job, size_t most_trials) {
    job->digest = take_steps(job, 0, 0); /* this also fills the C library's caches */
    size_t before = allocations_counted();
    run_trial(job, 0, 0);
    size_t count = job->fault_count ? 0 : allocations_counted() - before;
    size_t trials = count < most_trials ? count : most_trials;
    random_state random = {1};
    for (size_t i = 0; i < trials; i++) {
        size_t first = i * count / trials;
        size_t spared = first + random_bits(&random) % ((i + 1) * count / trials - first);
        run_trial(job, spared, 1);
        if (i % LASTING_SHARE == 0) {
            run_trial(job, spared, SIZE_MAX);
        }
    }
    return count;
}

int main(int count, char **words) {
    if (!allocations_are_watched() || count < 2) {
        return count < 2 ? EXIT_FAILURE : EXIT_CANNOT_WATCH;
    }
    arena_keeps_pieces_apart = true;
    sweep job = {.steps = words + 2};
    for (miai_error error = {0}; *job.steps && strcmp(*job.steps++, "each") != 0;) {
        if (!step_take(&job.kept, job.steps[-1], &error)) {
            report_fault(&job, 0, job.steps[-1], "it fails:", error.message);
        }
    }
    size_t allocations = run_sweep(&job, strtoul(words[1], NULL, 10));
    objects_free(&job.kept, &(objects){0});
    printf("{\"allocations\": %zu, \"trials\": %zu, \"errors\": %zu}\n", allocations, job.trial_count, job.error_count);
    return job.fault_count ? EXIT_FAILURE : EXIT_SUCCESS;
}
