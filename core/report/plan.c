/* Reports on a plan: placement, lowering, steps and their times. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/report/common.h"
#include "core/runtime/run.h"

#include <stdlib.h>

#define MOST_REPEATS 1000

static void add_placement(json_builder *json, const miai_session *session, const plan *described) {
    cJSON *list = json_add_array(json, json->root, "placement");
    for (size_t owner = 0; owner < session->backend_count; owner++) {
        size_t counts[OP_CAPACITY] = {0};
        size_t tuned = 0;
        for (size_t i = 0; i < described->parts.count; i++) {
            const segment *part = &described->parts.segments[i];
            tuned += part->backend == owner ? described->segments[i].program.tuned_count : 0;
            for (size_t k = 0; part->backend == owner && k < part->view.node_count; k++) {
                counts[part->view.nodes[k]->op]++;
            }
        }
        cJSON *entry = json_add_object(json, list, NULL);
        json_add_text(json, entry, "backend", session->backends[owner]->plugin.table.name);
        report_op_counts(json, entry, counts);
        json_add_number(json, entry, "tuned_node_count", (double)tuned);
    }
}

static void add_lowered(json_builder *json, const graph *g) {
    cJSON *list = json_add_array(json, json->root, "lowered");
    map seen = {0};
    for (size_t i = 0; i < g->node_count; i++) {
        const node_notes *notes = notes_of(g->nodes[i]);
        if (notes->origin && !map_get_text(&seen, notes->origin)) {
            json->failed |= !map_put_text(&seen, notes->origin, notes);
            cJSON *entry = json_add_object(json, list, NULL);
            json_add_text(json, entry, "node", notes->origin);
            json_add_text(json, entry, "op", op_name(notes->origin_op));
        }
    }
    map_free(&seen);
}

static cJSON *add_step(json_builder *json, cJSON *list, const program *compiled, size_t index) {
    miai_step step = program_step(compiled, index);
    cJSON *entry = json_add_object(json, list, NULL);
    json_add_text(json, entry, "backend", compiled->owner->plugin.table.name);
    json_add_text(json, entry, "kernel", step.kernel);
    cJSON *nodes = json_add_array(json, entry, "nodes");
    double flops = 0;
    for (size_t i = 0; i < step.node_count; i++) {
        json_add_text(json, nodes, NULL, node_title(step.nodes[i]));
        flops += node_flops(step.nodes[i]);
    }
    json_add_number(json, entry, "flops", flops);
    return entry;
}

/* `seconds` is NULL, or has each step's time. */
static char *describe_plan(const miai_context *context, const double *seconds, miai_error *error) {
    const plan *described = context->current->plan;
    const graph *g = described->graph;
    json_builder json = json_begin();
    double flops = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        flops += node_flops(g->nodes[i]);
    }
    json_add_number(&json, json.root, "flops", flops);
    json_add_number(&json, json.root, "memory_bytes", (double)described->arena_bytes);
    cJSON *outputs = json_add_array(&json, json.root, "outputs");
    for (size_t i = 0; i < g->result_count; i++) {
        report_tensor(&json, outputs, g, g->outputs[i].name, g->outputs[i].node);
    }
    add_placement(&json, context->session, described);
    add_lowered(&json, g);
    cJSON *steps = json_add_array(&json, json.root, "steps");
    for (size_t i = 0; i < described->parts.count; i++) {
        const program *compiled = &described->segments[i].program;
        for (size_t k = 0; k < compiled->step_count; k++) {
            cJSON *step = add_step(&json, steps, compiled, k);
            if (seconds) {
                json_add_number(&json, step, "seconds", *seconds++);
            }
        }
    }
    return json_finish_text(&json, error);
}

char *miai_report_plan(miai_context *context, const miai_tensor *inputs, size_t input_count, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (context_check_idle(context, error) != MIAI_OK || context_bind(context, inputs, input_count, error) != MIAI_OK) {
        return NULL;
    }
    return describe_plan(context, NULL, error);
}

static int by_value(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

/* Leaves each step's median in the first of the rows. */
static void take_medians(double *rows, size_t row_count, size_t step_count) {
    double column[MOST_REPEATS];
    for (size_t step = 0; step < step_count; step++) {
        for (size_t row = 0; row < row_count; row++) {
            column[row] = rows[row * step_count + step];
        }
        qsort(column, row_count, sizeof *column, by_value);
        rows[step] = column[row_count / 2];
    }
}

char *miai_report_profile(miai_context *context, const miai_tensor *inputs, size_t input_count, size_t repeats,
                          miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    /* Bind first, to count the steps of the plan that will be timed. An untimed run might be sliced instead. */
    if (context_check_idle(context, error) != MIAI_OK ||
        context_check_data(context, inputs, input_count, error) != MIAI_OK ||
        context_bind(context, inputs, input_count, error) != MIAI_OK) {
        return NULL;
    }
    repeats = repeats > MOST_REPEATS ? MOST_REPEATS : repeats + (repeats == 0);
    size_t step_count = context->current->plan->step_count;
    double *rows = calloc(repeats * step_count + 1, sizeof *rows);
    if (!rows) {
        error_no_memory(error);
        return NULL;
    }
    context->step_seconds = rows; /* the times of a first, cold run are overwritten */
    miai_status status = miai_run(context, inputs, input_count, error);
    for (size_t row = 0; status == MIAI_OK && row < repeats; row++) {
        context->step_seconds = rows + row * step_count;
        status = miai_run(context, inputs, input_count, error);
    }
    context->step_seconds = NULL;
    take_medians(rows, repeats, step_count);
    char *text = status == MIAI_OK ? describe_plan(context, rows, error) : NULL;
    free(rows);
    return text;
}
