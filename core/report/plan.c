/* Reports on a plan: placement, lowering, steps and their times. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/pool.h"
#include "core/report/common.h"
#include "core/runtime/run.h"

#include <stdlib.h>
#include <string.h>

#define MOST_REPEATS 1000

/* A plan that ran, or would run. Plans of one stage count as the same if their steps are. */
typedef struct seen_plan seen_plan;
struct seen_plan {
    size_t stage;
    size_t step_count;
    cJSON **steps;           /* in the report */
    double *flops;           /* of each step, summed over a run of the model */
    double *seconds;         /* the same, with a row for each timed run; NULL without a profile */
    miai_step_split *splits; /* of each step, summed like the FLOPs */
    size_t run_count;
    seen_plan *next;
};

typedef struct stage_totals {
    bool is_planned;
    size_t run_count;
    size_t node_counts[LIMIT_BACKENDS];
} stage_totals;

typedef struct plan_report {
    json_builder json;
    cJSON *lowered;
    cJSON *steps;
    map lowered_nodes;
    map plans_by_steps;
    seen_plan *plans;
    stage_totals *stages;
    size_t op_counts[LIMIT_BACKENDS][OP_CAPACITY];
    size_t tuned_counts[LIMIT_BACKENDS];
    size_t arena_bytes;
    double flops;

    size_t row_count; /* of times; 0 without a profile */
    size_t row;       /* of the run in progress; row_count for the last, which times single tasks */
    bool has_split_run;
    bool counts_work; /* true for the first run, which has no row */
    seen_plan *running;
    double *step_seconds;
    miai_step_split *step_splits;
    size_t step_capacity;
    arena memory;
} plan_report;

/* ---- Noting each plan ---- */

static void note_placement(plan_report *report, const plan *described, stage_totals *stage) {
    for (size_t i = 0; i < described->parts.count; i++) {
        const segment *part = &described->parts.segments[i];
        report->tuned_counts[part->backend] += described->segments[i].program.tuned_count;
        for (size_t k = 0; k < part->view.node_count; k++) {
            report->op_counts[part->backend][part->view.nodes[k]->op]++;
            stage->node_counts[part->backend] += part->view.nodes[k]->family != MIAI_FAMILY_SOURCE;
        }
    }
}

static void note_lowered(plan_report *report, const graph *g) {
    json_builder *json = &report->json;
    for (size_t i = 0; i < g->node_count; i++) {
        const node_notes *notes = notes_of(g->nodes[i]);
        if (notes->origin && !map_get_text(&report->lowered_nodes, notes->origin)) {
            json->failed |= !map_put_text(&report->lowered_nodes, notes->origin, report);
            cJSON *entry = json_add_object(json, report->lowered, NULL);
            json_add_text(json, entry, "node", notes->origin);
            json_add_text(json, entry, "op", op_name(notes->origin_op));
        }
    }
}

static cJSON *add_step(json_builder *json, cJSON *list, const plan_segment *part, size_t index) {
    const program *compiled = &part->program;
    miai_step step = program_step(compiled, index);
    cJSON *entry = json_add_object(json, list, NULL);
    json_add_text(json, entry, "backend", compiled->owner->plugin.table.name);
    json_add_text(json, entry, "kernel", step.kernel);
    cJSON *nodes = json_add_array(json, entry, "nodes");
    for (size_t i = 0; i < step.node_count; i++) {
        /* A borrowed program has the names of another segment. */
        bool is_repeat = part->borrows_program && part->part->members;
        json_add_text(json, nodes, NULL,
                      node_title(is_repeat ? part->part->members[step.nodes[i]->index] : step.nodes[i]));
    }
    return entry;
}

static uint64_t hash_steps(const plan *described, size_t stage) {
    uint64_t hash = stage;
    for (const plan_segment *part = described->segments; part < described->segments + described->parts.count; part++) {
        for (size_t k = 0; k < part->program.step_count; k++) {
            const char *kernel = program_step(&part->program, k).kernel;
            hash = hash_bytes(kernel, strlen(kernel), hash);
        }
    }
    return hash;
}

static seen_plan *add_plan(plan_report *report, const plan *described, size_t stage) {
    size_t count = described->step_count;
    seen_plan made = {.stage = stage, .step_count = count, .next = report->plans};
    made.steps = arena_alloc(&report->memory, count, sizeof(cJSON *));
    made.flops = arena_alloc(&report->memory, count, sizeof *made.flops);
    made.seconds = report->row_count ? arena_alloc(&report->memory, report->row_count * count, sizeof(double)) : NULL;
    made.splits = arena_alloc(&report->memory, count, sizeof *made.splits);
    seen_plan *seen = arena_copy(&report->memory, &made, sizeof made);
    if (report->memory.ran_out) {
        return NULL;
    }
    for (size_t i = 0, step = 0; i < described->parts.count; i++) {
        for (size_t k = 0; k < described->segments[i].program.step_count; k++) {
            seen->steps[step++] = add_step(&report->json, report->steps, &described->segments[i], k);
        }
    }
    if (!report->stages[stage].is_planned) {
        note_placement(report, described, &report->stages[stage]);
        report->stages[stage].is_planned = true;
    }
    note_lowered(report, described->graph);
    return report->plans = seen;
}

/* NULL when out of memory. */
static seen_plan *note_plan(plan_report *report, const miai_context *context) {
    const plan *described = context->current->plan;
    uint64_t key[] = {hash_steps(described, context->running.stage), described->step_count};
    seen_plan *seen = map_get(&report->plans_by_steps, key, sizeof key);
    if (!seen) {
        seen = add_plan(report, described, context->running.stage);
        seen = seen && map_put(&report->plans_by_steps, key, sizeof key, seen) ? seen : NULL;
    }
    report->arena_bytes = described->arena_bytes > report->arena_bytes ? described->arena_bytes : report->arena_bytes;
    report->json.failed |= !seen;
    return seen;
}

static void count_work(plan_report *report, seen_plan *seen, const plan *described) {
    seen->run_count++;
    report->stages[seen->stage].run_count++;
    for (size_t i = 0, index = 0; i < described->parts.count; i++) {
        const miai_graph *view = &described->parts.segments[i].view;
        for (size_t k = 0; k < view->node_count; k++) {
            report->flops += node_flops(view->nodes[k]);
        }
        for (size_t k = 0; k < described->segments[i].program.step_count; k++, index++) {
            miai_step step = program_step(&described->segments[i].program, k);
            for (size_t n = 0; n < step.node_count; n++) {
                seen->flops[index] += node_flops(step.nodes[n]);
            }
        }
    }
}

static void before_plan(void *user, miai_context *context) {
    plan_report *report = user;
    seen_plan *seen = report->running = note_plan(report, context);
    if (seen && report->counts_work) {
        count_work(report, seen, context->current->plan);
    }
    if (seen && seen->seconds && seen->step_count >= report->step_capacity) {
        report->step_capacity = 2 * seen->step_count + 1;
        report->step_seconds = arena_alloc(&report->memory, report->step_capacity, sizeof(double));
        report->step_splits = arena_alloc(&report->memory, report->step_capacity, sizeof(miai_step_split));
    }
    context->step_seconds = report->step_seconds && seen ? report->step_seconds : NULL;
    context->step_splits = context->step_seconds && report->row >= report->row_count ? report->step_splits : NULL;
    if (context->step_splits) {
        memset(context->step_splits, 0, seen->step_count * sizeof *context->step_splits);
    }
}

static void add_split(miai_step_split *total, miai_step_split more) {
    more.task_seconds += total->task_seconds;
    more.longest_seconds += total->longest_seconds;
    *total = more;
}

static void after_plan(void *user, miai_context *context) {
    const plan_report *report = user;
    seen_plan *seen = report->running;
    for (size_t i = 0; context->step_seconds && !report->counts_work && i < seen->step_count; i++) {
        if (report->row < report->row_count) {
            seen->seconds[report->row * seen->step_count + i] += context->step_seconds[i];
        } else if (context->step_splits) {
            add_split(&seen->splits[i], context->step_splits[i]);
        }
    }
}

/* A branch that no run took is planned too, if its sizes are fixed. One that cannot be planned stays without steps. */
static void note_other_branches(plan_report *report, miai_context *context) {
    for (size_t i = 0; i < context->staging->stage_count; i++) {
        const graph_stage *part = &context->staging->stages[i];
        if (report->stages[i].is_planned || !stage_has_fixed_sizes(part)) {
            continue;
        }
        stage_state *state = &context->slots->stages[i];
        for (size_t k = 0; k < part->graph->input_count; k++) {
            state->inputs[k] = tensor_of_node(part->graph->inputs[k]);
        }
        miai_error cause;
        context->running = (running_graph){part->graph, state->inputs, state->shapes, i};
        miai_status status = context_choose_plan(context, &state->held, part->decides_shape, state->wanted, &cause);
        report->json.failed |= status == MIAI_ERROR_MEMORY;
        if (status == MIAI_OK) {
            note_plan(report, context);
        }
    }
}

/* ---- Writing the report ---- */

static int by_value(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double median_seconds(const seen_plan *seen, size_t row_count, size_t step) {
    double column[MOST_REPEATS];
    for (size_t row = 0; row < row_count; row++) {
        column[row] = seen->seconds[row * seen->step_count + step];
    }
    qsort(column, row_count, sizeof *column, by_value);
    return column[row_count / 2];
}

/* The balance is the share of the threads' time in which they have a task. */
static void add_balance(json_builder *json, cJSON *object, miai_step_split split, size_t threads) {
    double thread_seconds = split.longest_seconds * (double)threads;
    json_add_number(json, object, "task_seconds", split.task_seconds);
    json_add_number(json, object, "balance",
                    split.task_seconds < thread_seconds ? split.task_seconds / thread_seconds : 1);
}

static void add_splits(plan_report *report, size_t threads) {
    json_builder *json = &report->json;
    miai_step_split total = {0};
    for (const seen_plan *seen = report->plans; seen; seen = seen->next) {
        for (size_t i = 0; i < seen->step_count; i++) {
            miai_step_split split = seen->splits[i];
            if (split.task_count > 0) {
                json_add_number(json, seen->steps[i], "task_count", (double)split.task_count);
                json_add_number(json, seen->steps[i], "phase_count", (double)split.phase_count);
                add_balance(json, seen->steps[i], split, threads);
                add_split(&total, split);
            }
        }
    }
    if (total.task_count > 0) {
        add_balance(json, json->root, total, threads);
    }
}

static void finish_steps(plan_report *report, bool has_stages) {
    json_builder *json = &report->json;
    for (const seen_plan *seen = report->plans; seen; seen = seen->next) {
        for (size_t i = 0; i < seen->step_count; i++) {
            json_add_number(json, seen->steps[i], "flops", seen->flops[i]);
            if (seen->seconds) {
                json_add_number(json, seen->steps[i], "seconds", median_seconds(seen, report->row_count, i));
            }
            if (has_stages) {
                json_add_number(json, seen->steps[i], "stage", (double)seen->stage);
                json_add_number(json, seen->steps[i], "run_count", (double)seen->run_count);
            }
        }
    }
}

static void add_placement(plan_report *report, const miai_session *session) {
    json_builder *json = &report->json;
    cJSON *list = json_add_array(json, json->root, "placement");
    for (size_t owner = 0; owner < session->backend_count; owner++) {
        cJSON *entry = json_add_object(json, list, NULL);
        json_add_text(json, entry, "backend", session->backends[owner]->plugin.table.name);
        report_op_counts(json, entry, report->op_counts[owner]);
        json_add_number(json, entry, "tuned_node_count", (double)report->tuned_counts[owner]);
    }
}

static void add_stage(plan_report *report, const miai_context *context, cJSON *list, const run_action *action,
                      const miai_node *loop) {
    json_builder *json = &report->json;
    const stage_totals *totals = &report->stages[action->stage];
    cJSON *entry = json_add_object(json, list, NULL);
    json_add_number(json, entry, "stage", (double)action->stage);
    json_add_number(json, entry, "run_count", (double)totals->run_count);
    json_add_text(json, entry, "loop", loop ? node_title(loop) : NULL);
    cJSON *conditions = json_add_array(json, entry, "conditions");
    for (size_t i = 0; i < action->place.guard->count; i++) {
        cJSON *test = json_add_object(json, conditions, NULL);
        json_add_text(json, test, "tensor", context->graph->nodes[test_condition(action->place.guard->items[i])]->name);
        json_add_bool(json, test, "value", test_holds(action->place.guard->items[i]));
    }
    cJSON *counts =
        json_add(json, entry, "node_counts", totals->is_planned ? cJSON_CreateObject() : cJSON_CreateNull());
    for (size_t owner = 0; owner < context->session->backend_count; owner++) {
        if (totals->node_counts[owner] > 0) {
            json_add_number(json, counts, context->session->backends[owner]->plugin.table.name,
                            (double)totals->node_counts[owner]);
        }
    }
}

static void add_stages(plan_report *report, const miai_context *context) {
    const staging *cut = context->staging;
    cJSON *list = json_add_array(&report->json, report->json.root, "stages");
    const miai_node *loops[LIMIT_NESTING + 1] = {NULL};
    size_t depth = 0;
    for (const run_action *action = cut->actions; action < cut->actions + cut->action_count; action++) {
        if (action->kind == ACTION_LOOP_START) {
            loops[++depth] = action->node;
        } else if (action->kind == ACTION_LOOP_END) {
            depth--;
        } else if (action->kind == ACTION_STAGE) {
            add_stage(report, context, list, action, loops[depth]);
        }
    }
}

static void add_outputs(plan_report *report, const miai_context *context) {
    json_builder *json = &report->json;
    cJSON *outputs = json_add_array(json, json->root, "outputs");
    const graph *g = context->staging ? context->graph : context->current->plan->graph;
    for (size_t i = 0; i < g->result_count; i++) {
        miai_node described = *g->outputs[i].node;
        if (context->staging) {
            described.rank = context->results[i].rank;
            memcpy(described.shape, context->results[i].shape, sizeof described.shape);
        }
        if (!context->staging || context->wanted[i]) {
            report_tensor(json, outputs, g, g->outputs[i].name, &described);
        }
    }
}

static char *finish_report(plan_report *report, miai_context *context, miai_error *error) {
    json_builder *json = &report->json;
    add_outputs(report, context);
    if (context->staging) {
        note_other_branches(report, context);
        add_stages(report, context);
        context->state = CONTEXT_IDLE;
    }
    json_add_number(json, json->root, "flops", report->flops);
    json_add_number(json, json->root, "memory_bytes", (double)report->arena_bytes);
    add_placement(report, context->session);
    finish_steps(report, context->staging != NULL);
    add_splits(report, pool_thread_count(context->session->pool));
    json->failed |= report->memory.ran_out;
    return json_finish_text(json, error);
}

/* The first run is cold, so its times are dropped. */
static miai_status watch_runs(plan_report *report, miai_context *context, const miai_tensor *inputs, size_t input_count,
                              miai_error *error) {
    context->observer = (plan_observer){before_plan, after_plan, report};
    double unused = 0;
    miai_status status = MIAI_OK;
    for (size_t run = 0; status == MIAI_OK && run <= report->row_count + report->has_split_run; run++) {
        report->row = run == 0 ? 0 : run - 1;
        report->counts_work = run == 0;
        /* A context that is timed does not slice its batch. Each plan gets the real room before it runs. */
        context->step_seconds = report->row_count ? &unused : NULL;
        status = miai_run(context, inputs, input_count, error);
    }
    context->step_seconds = NULL;
    context->step_splits = NULL;
    context->observer = (plan_observer){0};
    return status;
}

static bool shares_out_tasks(const miai_session *session) {
    bool uses_host = false;
    for (size_t i = 0; i < session->backend_count; i++) {
        uses_host |= session->backends[i]->device->kind == MIAI_DEVICE_HOST;
    }
    return uses_host && pool_thread_count(session->pool) > 1;
}

/* Only a run shows the plans of a model in stages. Any other runs only to be timed. */
static char *describe_plans(miai_context *context, const miai_tensor *inputs, size_t input_count, size_t repeats,
                            miai_error *error) {
    if (context_check_idle(context, error) != MIAI_OK ||
        (repeats > 0 && context_check_data(context, inputs, input_count, error) != MIAI_OK) ||
        context_bind(context, inputs, input_count, error) != MIAI_OK) {
        return NULL;
    }
    plan_report report = {.json = json_begin(), .row_count = repeats, .counts_work = true};
    report.has_split_run = repeats > 0 && shares_out_tasks(context->session);
    report.lowered = json_add_array(&report.json, report.json.root, "lowered");
    report.steps = json_add_array(&report.json, report.json.root, "steps");
    report.stages =
        arena_alloc(&report.memory, context->staging ? context->staging->stage_count : 1, sizeof *report.stages);
    miai_status status = report.stages ? MIAI_OK : error_no_memory(error);
    if (report.stages && (context->staging || repeats > 0)) {
        status = watch_runs(&report, context, inputs, input_count, error);
    } else if (report.stages) {
        before_plan(&report, context);
    }
    char *text = status == MIAI_OK ? finish_report(&report, context, error) : NULL;
    cJSON_Delete(report.json.root);
    map_free(&report.lowered_nodes);
    map_free(&report.plans_by_steps);
    arena_free(&report.memory);
    return text;
}

char *miai_report_plan(miai_context *context, const miai_tensor *inputs, size_t input_count, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    return describe_plans(context, inputs, input_count, 0, error);
}

char *miai_report_profile(miai_context *context, const miai_tensor *inputs, size_t input_count, size_t repeats,
                          miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    return describe_plans(context, inputs, input_count,
                          repeats > MOST_REPEATS ? MOST_REPEATS : repeats + (repeats == 0), error);
}
