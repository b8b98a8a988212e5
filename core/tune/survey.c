#include "core/tune/survey.h"

#include "core/base/error.h"
#include "core/runtime/run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct recorder {
    survey *found;
    backend *owner;
    map by_key;
    size_t repeats;             /* of the graph that is being planned */
    const miai_node *last_node; /* a backend may ask about it again, with other defaults */
    bool failed;
} recorder;

/* A backend's knobs may live on its stack. */
static bool own_knob(arena *memory, miai_knob *knob) {
    knob->name = arena_text(memory, knob->name);
    knob->choices = arena_copy(memory, knob->choices, knob->choice_count * sizeof *knob->choices);
    if (!knob->name || !knob->choices || !knob->labels) {
        return knob->name && knob->choices;
    }
    const char **labels = arena_alloc(memory, knob->choice_count, sizeof *labels);
    bool copied = labels != NULL;
    for (size_t i = 0; copied && i < knob->choice_count; i++) {
        labels[i] = arena_text(memory, knob->labels[i]);
        copied = labels[i] != NULL;
    }
    knob->labels = labels;
    return copied;
}

static bool own_knobs(arena *memory, knob_list *list) {
    miai_knob *knobs = arena_copy(memory, list->knobs, list->count * sizeof *knobs);
    bool copied = knobs != NULL;
    for (size_t i = 0; copied && i < list->count; i++) {
        copied = own_knob(memory, &knobs[i]);
    }
    list->knobs = knobs;
    return copied;
}

static tunable *add_shape(recorder *job, const miai_node *node, const char *signature, knob_list list) {
    survey *found = job->found;
    tunable *shape = arena_alloc(&found->memory, 1, sizeof *shape);
    if (!shape || !own_knobs(&found->memory, &list) ||
        !array_make_room(&found->shapes, &found->capacity, found->count, sizeof(tunable *))) {
        return NULL;
    }
    *shape = (tunable){job->owner, node, signature, node_batch(node), list, .position = found->count};
    shape->work = fmax(node_flops(node), (double)miai_node_count(node));
    return found->shapes[found->count++] = shape;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a knob_chooser */
static void record(void *user, const miai_node *node, const miai_knob *knobs, size_t knob_count, int64_t *values) {
    recorder *job = user;
    knob_list list = knobs_offered(knobs, knob_count, values);
    if (list.count == 0) {
        return;
    }
    arena *memory = &job->found->memory;
    const char *signature = node_signature(node, memory);
    const char *key = signature ? arena_format(memory, "%lld %s", (long long)node_batch(node), signature) : NULL;
    tunable *shape = key ? map_get_text(&job->by_key, key) : NULL;
    if (key && !shape) {
        shape = add_shape(job, node, signature, list);
        shape = shape && map_put_text(&job->by_key, key, shape) ? shape : NULL;
    }
    if (shape && node == job->last_node) {
        shape->knobs = list;
        job->failed |= !own_knobs(memory, &shape->knobs);
    } else if (shape) {
        shape->count += job->repeats;
    }
    job->last_node = node;
    job->failed |= !shape;
}

static int heaviest_first(const void *left, const void *right) {
    const tunable *a = *(tunable *const *)left;
    const tunable *b = *(tunable *const *)right;
    if (a->share != b->share) {
        return a->share > b->share ? -1 : 1;
    }
    return (a->position > b->position) - (a->position < b->position);
}

static void weigh(survey *found) {
    double total = 0;
    for (size_t i = 0; i < found->count; i++) {
        total += (double)found->shapes[i]->count * found->shapes[i]->work;
    }
    for (size_t i = 0; i < found->count; i++) {
        found->shapes[i]->share = (double)found->shapes[i]->count * found->shapes[i]->work / total;
    }
    if (found->count > 0) {
        qsort((void *)found->shapes, found->count, sizeof(tunable *), heaviest_first);
    }
}

static miai_status watch_run(stage_cases *cases, miai_context *context, const miai_tensor *inputs, size_t input_count,
                             miai_error *error) {
    miai_status status = stage_cases_open(cases, context->session->staging, (stage_judge){0}, error);
    context->observer = (plan_observer){.after = stage_cases_note, .user = cases};
    status = status == MIAI_OK ? miai_run(context, inputs, input_count, error) : status;
    context->observer = (plan_observer){0};
    return status == MIAI_OK && cases->error.status != MIAI_OK ? error_copy(error, &cases->error) : status;
}

/* Plans a sized graph in a context of its own. */
static miai_status plan_alone(survey *found, miai_session *parent, const graph *sized, miai_error *error) {
    miai_tensor *shapes = arena_alloc(&found->memory, sized->input_count, sizeof *shapes);
    if (!shapes) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < sized->input_count; i++) {
        shapes[i] = tensor_of_node(sized->inputs[i]);
    }
    miai_error cause;
    miai_session *session = session_new_guarded(parent, sized, true, &cause);
    miai_context *context = session ? miai_context_new(session, &cause) : NULL;
    miai_session_free(session);
    found->stages[found->stage_count++] = context;
    return context ? context_bind(context, shapes, sized->input_count, error) : error_copy(error, &cause);
}

/* A branch that the run did not take is planned too, if its sizes are fixed. */
static miai_status plan_stages(survey *found, miai_session *session, const stage_cases *cases, recorder *recorders,
                               miai_error *error) {
    found->stages = arena_alloc(&found->memory, cases->count, sizeof(miai_context *));
    miai_status status = found->stages ? MIAI_OK : error_no_memory(error);
    for (size_t i = 0; status == MIAI_OK && i < cases->count; i++) {
        const stage_case *item = &cases->items[i];
        const graph_stage *part = &session->staging->stages[i];
        for (size_t k = 0; k < session->backend_count; k++) {
            recorders[k].repeats = item->sized ? item->run_count : 1;
        }
        if (item->sized || stage_has_fixed_sizes(part)) {
            status = plan_alone(found, session, item->sized ? item->sized : part->graph, error);
        }
    }
    return status;
}

miai_status survey_model(survey *found, miai_context *context, const miai_tensor *inputs, size_t input_count,
                         miai_error *error) {
    *found = (survey){0};
    miai_session *session = context->session;
    stage_cases cases = {0};
    miai_status status = session->staging ? watch_run(&cases, context, inputs, input_count, error) : MIAI_OK;
    recorder recorders[LIMIT_BACKENDS];
    for (size_t i = 0; i < session->backend_count; i++) {
        recorders[i] = (recorder){.found = found, .owner = session->backends[i], .repeats = 1};
        session->backends[i]->chooser = (knob_chooser){record, &recorders[i]};
    }
    if (status == MIAI_OK) {
        status = session->staging ? plan_stages(found, session, &cases, recorders, error)
                                  : context_bind_first_slice(context, inputs, input_count, error);
    }
    stage_cases_close(&cases);
    for (size_t i = 0; i < session->backend_count; i++) {
        session->backends[i]->chooser = (knob_chooser){0};
        map_free(&recorders[i].by_key);
        status = status == MIAI_OK && recorders[i].failed ? error_no_memory(error) : status;
    }
    if (status == MIAI_OK) {
        weigh(found);
    }
    return status;
}

void survey_free(survey *found) {
    for (size_t i = 0; i < found->stage_count; i++) {
        miai_context_free(found->stages[i]);
    }
    free((void *)found->shapes);
    arena_free(&found->memory);
    *found = (survey){0};
}

void tunable_identify(json_builder *json, const tunable *shape) {
    json_add_text(json, json->root, "shape", shape->signature);
    for (const cJSON *item = shape->owner->tunings.target->child; item; item = item->next) {
        json_add(json, json->root, item->string, cJSON_Duplicate(item, false));
    }
}
