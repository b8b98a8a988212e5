#include "core/tune/race.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/check/scale.h"
#include "core/conform/fill.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A graph of the node alone, with its real constants. `inputs` gets the first `batch` rows of its other operands. */
static graph *graph_alone(const testbed *bed, int64_t batch, miai_tensor *inputs, miai_error *error) {
    const miai_node *node = bed->shape->node;
    graph *g = graph_new(error);
    const miai_node **operands = g ? arena_alloc(&g->memory, node->input_count, sizeof(miai_node *)) : NULL;
    if (!operands) {
        graph_free(g);
        error_no_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        if (!bed->operands[i]) {
            operands[i] = graph_add_like(g, node->inputs[i], NULL);
            continue;
        }
        miai_tensor *input = inputs++;
        *input = *bed->operands[i];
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

static miai_status run_alone(runner *contender, const testbed *bed, harness *tester, int64_t batch) {
    contender->inputs = calloc(bed->operand_count, sizeof *contender->inputs);
    if (!contender->inputs) {
        return error_no_memory(&contender->why);
    }
    graph *g = graph_alone(bed, batch, contender->inputs, &contender->why);
    if (!g) {
        return contender->why.status;
    }
    contender->input_count = g->input_count;
    miai_status status = harness_run_graph(tester, g, contender->inputs, &contender->run, &contender->why);
    graph_free(g);
    if (status == MIAI_OK) {
        contender->step_seconds = calloc(contender->run.plan->step_count + 1, sizeof *contender->step_seconds);
    }
    return status == MIAI_OK && !contender->step_seconds ? error_no_memory(&contender->why) : status;
}

static miai_status seed_operands(testbed *bed, uint64_t seed, miai_error *error) {
    const miai_node *node = bed->shape->node;
    bed->operands = (miai_tensor **)calloc(node->input_count, sizeof(miai_tensor *));
    if (!bed->operands) {
        return error_no_memory(error);
    }
    bed->operand_count = node->input_count;
    random_state random = {seed};
    for (size_t i = 0; i < node->input_count; i++) {
        const miai_node *input = node->inputs[i];
        if (input->data) {
            continue;
        }
        char name[32];
        (void)snprintf(name, sizeof name, "input%zu", i);
        bed->operands[i] = tensor_new(name, input->dtype, input->rank, input->shape, error);
        if (!bed->operands[i]) {
            return MIAI_ERROR_MEMORY;
        }
        fill_tensor(bed->operands[i], &(fill_spec){.kind = FILL_PLAIN, .position = i}, &random);
    }
    return MIAI_OK;
}

miai_status testbed_open(testbed *bed, uint64_t seed, miai_error *error) {
    miai_status status = seed_operands(bed, seed, error);
    if (status != MIAI_OK) {
        return status;
    }
    runner reference = {0};
    if (run_alone(&reference, bed, bed->sides->against, bed->shape->batch) == MIAI_OK) {
        bed->expected = tensor_copy(&reference.run.results[0], &reference.why);
    }
    if (bed->expected) {
        tensor_scale scale;
        scale_measure(bed->expected, &scale);
        bed->smallest_scale = scale_at(&scale, 0);
    }
    status = bed->expected ? MIAI_OK : error_copy(error, &reference.why);
    runner_end(&reference);
    return status;
}

void testbed_close(testbed *bed) {
    for (size_t i = 0; i < bed->operand_count; i++) {
        miai_tensor_free(bed->operands[i]);
    }
    free((void *)bed->operands);
    miai_tensor_free(bed->expected);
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

verdict runner_check(runner *contender, const testbed *bed, int64_t batch) {
    if (contender->run.trespass[0] != '\0') {
        error_set(&contender->why, MIAI_ERROR_BACKEND, "it wrote %s", contender->run.trespass);
        return VERDICT_WRONG;
    }
    const miai_tensor *actual = &contender->run.results[0];
    miai_tensor expected = *bed->expected;
    expected.shape[0] = input_is_batched(bed->shape->node, 0) ? batch : expected.shape[0];
    if (is_plainly_close(actual, &expected, bed->sides->tolerance * bed->smallest_scale)) {
        return VERDICT_CORRECT;
    }
    comparison found;
    if (compare_tensors(actual, &expected, bed->sides->tolerance, &found, &contender->why) != MIAI_OK) {
        return VERDICT_FAILED;
    }
    error_set(&contender->why, MIAI_ERROR_BACKEND, "%zu of %zu elements differ from the reference",
              found.mismatch_count, found.count);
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

verdict runner_start(runner *contender, const testbed *bed, const knob_values *values, int64_t batch) {
    *contender = (runner){.values = *values};
    forcing job = {bed->shape, values, 0};
    double start = system_seconds();
    bed->shape->owner->chooser = (knob_chooser){force, &job};
    miai_status status = run_alone(contender, bed, bed->sides->tested, batch);
    bed->shape->owner->chooser = (knob_chooser){0};
    *bed->compile_seconds += system_seconds() - start;
    if (status == MIAI_OK && job.uses == 0) {
        status = error_set(&contender->why, MIAI_ERROR_UNSUPPORTED, "the backend has other knobs for the node alone");
    }
    if (status != MIAI_OK) {
        return status == MIAI_ERROR_UNSUPPORTED ? VERDICT_UNSUPPORTED : VERDICT_FAILED;
    }
    return runner_check(contender, bed, batch);
}

void runner_end(runner *contender) {
    harness_run_end(&contender->run);
    free(contender->inputs);
    free(contender->step_seconds);
    *contender = (runner){0};
}

static bool run_timed(runner *contender, size_t round) {
    contender->run.context->step_seconds = contender->step_seconds;
    if (miai_run(contender->run.context, contender->inputs, contender->input_count, &contender->why) != MIAI_OK) {
        return false;
    }
    double total = 1e-12; /* keeps ratios finite where a clock is too coarse */
    for (size_t i = 0; i < contender->run.plan->step_count; i++) {
        total += contender->step_seconds[i];
    }
    contender->seconds[round] = total;
    contender->round_count = round + 1;
    return true;
}

runner *race(runner *const *runners, size_t count, size_t rounds, double seconds) {
    double end = system_seconds() + seconds;
    for (size_t round = 0; round < MOST_ROUNDS && (round < rounds || system_seconds() < end); round++) {
        for (size_t i = 0; i < count; i++) {
            if (!run_timed(runners[i], round)) {
                return runners[i];
            }
        }
    }
    return NULL;
}

static int by_value(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

double runner_ratio(const runner *contender, const runner *other, double quantile) {
    double ratios[MOST_ROUNDS] = {0};
    for (size_t i = 0; i < contender->round_count; i++) {
        ratios[i] = contender->seconds[i] / (other ? other->seconds[i] : 1);
    }
    qsort(ratios, contender->round_count, sizeof *ratios, by_value);
    return ratios[(size_t)(quantile * (double)contender->round_count)];
}

double runner_median(const runner *contender) {
    return runner_ratio(contender, NULL, 0.5);
}
