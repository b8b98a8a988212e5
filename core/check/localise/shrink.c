#include "core/check/localise/shrink.h"

#include "core/base/error.h"

#include <stdlib.h>

/* Each attempt may cost a compilation, so the last stage of the search is cut short after this many. */
#define MOST_ATTEMPTS 200

/* Copies those of the values in `from` that the nodes read. */
static miai_status copy_operands(value_store *to, node_list list, const value_store *from, miai_error *error) {
    miai_status status = MIAI_OK;
    for (size_t i = 0; i < list.count; i++) {
        for (size_t k = 0; status == MIAI_OK && k < list.nodes[i]->input_count; k++) {
            const miai_node *input = list.nodes[i]->inputs[k];
            if (from->values[input->index] && !to->values[input->index]) {
                status = store_put(to, input, from->values[input->index], error);
            }
        }
    }
    return status;
}

/* Opens a suspect, with no values yet, on the nodes of `list` outside [start, end). */
static miai_status open_without(suspect *held, size_t node_count, node_list list, size_t start, size_t end,
                                miai_error *error) {
    *held = (suspect){.members.nodes = calloc(list.count + 1, sizeof(miai_node *))};
    if (!held->members.nodes) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < list.count; i++) {
        if (i < start || i >= end) {
            held->members.nodes[held->members.count++] = list.nodes[i];
        }
    }
    return store_open(&held->values, node_count, error);
}

miai_status suspect_open(suspect *held, node_list list, const value_store *values, miai_error *error) {
    miai_status status = open_without(held, values->count, list, 0, 0, error);
    return status == MIAI_OK ? copy_operands(&held->values, list, values, error) : status;
}

void suspect_close(suspect *held) {
    free(held->members.nodes);
    store_close(&held->values);
    *held = (suspect){0};
}

miai_status suspect_single_out(suspect *held, const harness_pair *sides, miai_error *error) {
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && held->members.count > 1 && i < held->members.count; i++) {
        probe test;
        status = probe_nodes(&test, sides, (node_list){&held->members.nodes[i], 1}, &held->values, error);
        if (status == MIAI_OK && test.found.failed) {
            held->members.nodes[0] = held->members.nodes[i];
            held->members.count = 1;
        } else if (status == MIAI_OK) {
            status = fragment_keep_results(&test.piece, &test.expected, &held->values, error);
        }
        probe_end(&test);
    }
    return status;
}

typedef struct shrinker {
    suspect *held;
    const harness_pair *sides;
    size_t attempts;
    miai_status status;
    miai_error *error;
} shrinker;

/* Computes what the later nodes read from the first `count`. Keeping those values instead would take much memory. */
static miai_status evaluate_first(const shrinker *job, size_t count, value_store *into) {
    node_list first = {job->held->members.nodes, count};
    return fragment_evaluate(job->sides->against, first, &job->held->values, into, job->error);
}

/* Drops the nodes from `start` to before `end`, if the rest fails without them. */
static bool try_without(shrinker *job, size_t start, size_t end) {
    suspect *held = job->held;
    if (job->status != MIAI_OK || end - start == held->members.count) {
        return false;
    }
    job->attempts++;
    suspect rest;
    probe test = {0};
    miai_status status = open_without(&rest, held->values.count, held->members, start, end, job->error);
    status = status == MIAI_OK ? copy_operands(&rest.values, rest.members, &held->values, job->error) : status;
    status = status == MIAI_OK && end < held->members.count ? evaluate_first(job, end, &rest.values) : status;
    job->status = status == MIAI_OK ? probe_nodes(&test, job->sides, rest.members, &rest.values, job->error) : status;
    bool fails = job->status == MIAI_OK && test.found.failed;
    probe_end(&test);
    suspect_close(fails ? held : &rest);
    if (fails) {
        *held = rest;
    }
    return fails;
}

/* Bisects for the most nodes that can go from one end. */
static void trim(shrinker *job, bool from_start) {
    for (size_t in_doubt = job->held->members.count - 1; in_doubt > 0;) {
        size_t count = job->held->members.count;
        size_t half = (in_doubt + 1) / 2;
        bool dropped = from_start ? try_without(job, 0, half) : try_without(job, count - half, count);
        in_doubt = dropped ? in_doubt - half : half - 1;
    }
}

static void drop_runs(shrinker *job, size_t length) {
    for (size_t end = job->held->members.count; end > 0 && job->attempts < MOST_ATTEMPTS;) {
        size_t start = end > length ? end - length : 0;
        (void)try_without(job, start, end);
        end = start;
    }
}

miai_status suspect_shrink(suspect *held, const harness_pair *sides, miai_error *error) {
    shrinker job = {.held = held, .sides = sides, .error = error};
    trim(&job, false);
    trim(&job, true);
    for (size_t before = SIZE_MAX; held->members.count < before && held->members.count > 2;) {
        before = held->members.count;
        for (size_t length = before / 2; length > 0; length /= 2) {
            drop_runs(&job, length);
        }
    }
    return job.status;
}
