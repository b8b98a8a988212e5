#include "core/tune/race.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/check/scale.h"
#include "core/conform/fill.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The node on its real constants and the first `batch` rows of the operands, which it lists in `inputs`. */
static graph *graph_alone(const track *course, int64_t batch, miai_tensor *inputs, miai_error *error) {
    const miai_node *node = course->shape->node;
    graph *g = graph_new(error);
    const miai_node **operands = g ? arena_alloc(&g->memory, node->input_count, sizeof(miai_node *)) : NULL;
    if (!operands) {
        graph_free(g);
        error_no_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        if (!course->operands[i]) {
            operands[i] = graph_add_like(g, node->inputs[i], NULL);
            continue;
        }
        miai_tensor *input = inputs++;
        *input = *course->operands[i];
        input->shape[0] = input_is_batched(node, i) ? batch : input->shape[0];
        operands[i] = graph_input(g, input->name, input->dtype, input->rank, input->shape);
    }
    graph_add_result(g, "result", graph_add_like(g, node, operands));
    if (graph_status(g, error) != MIAI_OK) {
        graph_free(g);
        return NULL;
    }
    return g;
}

static miai_status run_alone(runner *entrant, const track *course, harness *tester, int64_t batch) {
    entrant->inputs = calloc(course->operand_count, sizeof *entrant->inputs);
    if (!entrant->inputs) {
        return error_no_memory(&entrant->why);
    }
    graph *g = graph_alone(course, batch, entrant->inputs, &entrant->why);
    if (!g) {
        return entrant->why.status;
    }
    entrant->input_count = g->input_count;
    miai_status status = harness_run_graph(tester, g, entrant->inputs, &entrant->run, &entrant->why);
    graph_free(g);
    if (status == MIAI_OK) {
        entrant->step_seconds = calloc(entrant->run.plan->step_count + 1, sizeof *entrant->step_seconds);
    }
    return status == MIAI_OK && !entrant->step_seconds ? error_no_memory(&entrant->why) : status;
}

static miai_status seed_operands(track *course, uint64_t seed, miai_error *error) {
    const miai_node *node = course->shape->node;
    course->operands = (miai_tensor **)calloc(node->input_count, sizeof(miai_tensor *));
    if (!course->operands) {
        return error_no_memory(error);
    }
    course->operand_count = node->input_count;
    random_state random = {seed};
    for (size_t i = 0; i < node->input_count; i++) {
        const miai_node *input = node->inputs[i];
        if (input->data) {
            continue;
        }
        char name[32];
        (void)snprintf(name, sizeof name, "input%zu", i);
        course->operands[i] = tensor_new(name, input->dtype, input->rank, input->shape, error);
        if (!course->operands[i]) {
            return MIAI_ERROR_MEMORY;
        }
        fill_tensor(course->operands[i], &(fill_spec){.kind = FILL_PLAIN, .position = i}, &random);
    }
    return MIAI_OK;
}

miai_status track_open(track *course, uint64_t seed, miai_error *error) {
    miai_status status = seed_operands(course, seed, error);
    if (status != MIAI_OK) {
        return status;
    }
    runner reference = {0};
    if (run_alone(&reference, course, course->sides->against, course->shape->batch) == MIAI_OK) {
        course->expected = tensor_copy(&reference.run.results[0], &reference.why);
    }
    if (course->expected) {
        tensor_scale scale;
        scale_measure(course->expected, &scale);
        course->smallest_scale = scale_at(&scale, 0);
    }
    status = course->expected ? MIAI_OK : error_copy(error, &reference.why);
    runner_end(&reference);
    return status;
}

void track_close(track *course) {
    for (size_t i = 0; i < course->operand_count; i++) {
        miai_tensor_free(course->operands[i]);
    }
    free((void *)course->operands);
    miai_tensor_free(course->expected);
}

/* A short cut for the usual case, as compare_tensors sorts the errors, which takes longer than most kernels. */
static bool is_plainly_close(const miai_tensor *actual, const miai_tensor *expected, double allowed) {
    size_t count = tensor_count(expected);
    if (expected->dtype != MIAI_F32 || tensor_count(actual) != count) {
        return false;
    }
    const float *found = actual->data;
    const float *right = expected->data;
    float worst = 0;
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        float gap = fabsf(found[i] - right[i]);
        finite &= isfinite(gap) != 0;
        worst = gap > worst ? gap : worst;
    }
    return finite && worst <= allowed;
}

verdict runner_check(runner *entrant, const track *course, int64_t batch) {
    if (entrant->run.trespass[0] != '\0') {
        error_set(&entrant->why, MIAI_ERROR_BACKEND, "it wrote %s", entrant->run.trespass);
        return VERDICT_WRONG;
    }
    const miai_tensor *actual = &entrant->run.results[0];
    miai_tensor expected = *course->expected;
    expected.shape[0] = input_is_batched(course->shape->node, 0) ? batch : expected.shape[0];
    if (is_plainly_close(actual, &expected, course->sides->tolerance * course->smallest_scale)) {
        return VERDICT_CORRECT;
    }
    comparison found;
    if (compare_tensors(actual, &expected, course->sides->tolerance, &found, &entrant->why) != MIAI_OK) {
        return VERDICT_FAILED;
    }
    error_set(&entrant->why, MIAI_ERROR_BACKEND, "%zu of %zu elements differ from the reference", found.mismatch_count,
              found.count);
    return found.mismatch_count == 0 ? VERDICT_CORRECT : VERDICT_WRONG;
}

typedef struct forcing {
    const tunable *shape;
    const knob_values *values;
    size_t uses;
} forcing;

static void force(void *user, const miai_node *node, const miai_knob *knobs, size_t knob_count, int64_t *values) {
    forcing *job = user;
    const knob_list *list = &job->shape->knobs;
    bool fits = node->op == job->shape->node->op && knob_count == list->count;
    for (size_t i = 0; fits && i < knob_count; i++) {
        int64_t wanted = job->values->of[i];
        fits = strcmp(knobs[i].name, list->knobs[i].name) == 0 &&
               (wanted == values[i] || knob_position(&knobs[i], wanted) < knobs[i].choice_count);
    }
    if (fits) {
        memcpy(values, job->values->of, knob_count * sizeof *values);
        job->uses++;
    }
}

verdict runner_start(runner *entrant, const track *course, const knob_values *values, int64_t batch) {
    *entrant = (runner){.values = *values};
    forcing job = {course->shape, values, 0};
    double start = system_seconds();
    course->shape->owner->chooser = (knob_chooser){force, &job};
    miai_status status = run_alone(entrant, course, course->sides->tested, batch);
    course->shape->owner->chooser = (knob_chooser){0};
    *course->compile_seconds += system_seconds() - start;
    if (status == MIAI_OK && job.uses == 0) {
        status = error_set(&entrant->why, MIAI_ERROR_UNSUPPORTED, "the backend has other knobs for the node alone");
    }
    if (status != MIAI_OK) {
        return status == MIAI_ERROR_UNSUPPORTED ? VERDICT_UNSUPPORTED : VERDICT_FAILED;
    }
    return runner_check(entrant, course, batch);
}

void runner_end(runner *entrant) {
    harness_run_end(&entrant->run);
    free(entrant->inputs);
    free(entrant->step_seconds);
    *entrant = (runner){0};
}

static bool run_timed(runner *entrant, size_t round) {
    entrant->run.context->step_seconds = entrant->step_seconds;
    if (miai_run(entrant->run.context, entrant->inputs, entrant->input_count, &entrant->why) != MIAI_OK) {
        return false;
    }
    double total = 1e-12; /* keeps ratios finite where a clock is too coarse */
    for (size_t i = 0; i < entrant->run.plan->step_count; i++) {
        total += entrant->step_seconds[i];
    }
    entrant->seconds[round] = total;
    entrant->round_count = round + 1;
    return true;
}

runner *race(runner *const *entrants, size_t count, size_t rounds, double seconds) {
    double end = system_seconds() + seconds;
    for (size_t round = 0; round < MOST_ROUNDS && (round < rounds || system_seconds() < end); round++) {
        for (size_t i = 0; i < count; i++) {
            if (!run_timed(entrants[i], round)) {
                return entrants[i];
            }
        }
    }
    return NULL;
}

static int by_value(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

double runner_ratio(const runner *entrant, const runner *other, double quantile) {
    double ratios[MOST_ROUNDS] = {0};
    for (size_t i = 0; i < entrant->round_count; i++) {
        ratios[i] = entrant->seconds[i] / (other ? other->seconds[i] : 1);
    }
    qsort(ratios, entrant->round_count, sizeof *ratios, by_value);
    return ratios[(size_t)(quantile * (double)entrant->round_count)];
}

double runner_median(const runner *entrant) {
    return runner_ratio(entrant, NULL, 0.5);
}
