#include "core/formats/onnx/loop.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sequence.h"
#include "core/formats/onnx/sizes.h"
#include "core/formats/onnx/values.h"
#include "core/graph/control.h"

#include <string.h>

#define ALL_AXES ((1U << MIAI_MAX_RANK) - 1)

/* A value is at most three tensors: the two of a packed sequence, and whether it is present. */
#define MOST_PARTS 3

/* What the body may assume of a carried value. It starts as all that is known of the initial one, and only shrinks. */
typedef struct assumption {
    unsigned varying_axes;
    int rank; /* of the tensor, or of the sequence's items */
    bool is_optional;
} assumption;

typedef struct carried_value {
    assumption assumed;
    const miai_node *tensor; /* the LoopValue under what the body sees, or NULL for a sequence */
    bool only_grows;         /* a sequence that the body appends to, and never reads */
    size_t position;         /* of its first part among the carried tensors, or the scanned ones if it only grows */
    size_t presence_position;
} carried_value;

typedef struct loop_job {
    onnx_call *call;
    const loop_recipe *recipe;
    carried_value *carried;
    onnx_value *seen;
    iteration step;
    requirement_list required;

    const miai_node **values; /* the lists of `parts` */
    const miai_node **nexts;
    const miai_node **scanned;
    loop_parts parts;
} loop_job;

/* ---- Reading the body ---- */

/* The body keeps the sizes that are numbers and do not vary, since many converters need them. */
static const miai_node *enter_tensor(graph *g, const miai_node *index, const miai_node *initial, carried_value *entry) {
    assumption assumed = entry->assumed;
    loop_varies varies = assumed.varying_axes ? LOOP_VARIES_SIZES : LOOP_VARIES_NOTHING;
    entry->tensor = build_loop_value(g, index, initial, assumed.rank == RANK_UNKNOWN ? LOOP_VARIES_RANK : varies);
    const miai_node *sizes[MIAI_MAX_RANK];
    bool keeps_some = false;
    for (int axis = 0; varies == LOOP_VARIES_SIZES && axis < assumed.rank; axis++) {
        bool stays = !(assumed.varying_axes >> axis & 1) && dim_is_number(initial->shape[axis]);
        sizes[axis] = size_of(g, stays ? initial : entry->tensor, axis);
        keeps_some |= stays;
    }
    return keeps_some ? reshape_to(g, entry->tensor, sizes, (size_t)assumed.rank) : entry->tensor;
}

static onnx_value enter_value(loop_job *job, size_t position) {
    graph *g = job->call->g;
    const miai_node *index = job->step.index;
    onnx_value initial = job->recipe->initial[position];
    carried_value *entry = &job->carried[position];
    onnx_value seen = {0};
    const onnx_sequence *packed = sequence_pack(job->call, initial.sequence);
    if (packed) {
        const miai_node *elements = build_loop_value(g, index, packed->elements, LOOP_VARIES_SIZES);
        const miai_node *shapes = build_loop_value(g, index, packed->shapes, LOOP_VARIES_SIZES);
        seen.sequence = sequence_of_packed(job->call, elements, shapes, entry->assumed.rank);
    } else if (initial.node) {
        seen.node = enter_tensor(g, index, initial.node, entry);
    }
    if (entry->assumed.is_optional) {
        seen.present = build_loop_value(g, index, value_presence(g, initial), LOOP_VARIES_NOTHING);
    }
    return seen;
}

/* False if some result is missing. The reasons, if they are the body's own, are added to `refused`. */
static bool read_body(loop_job *job, refusal_list *refused) {
    onnx_call *call = job->call;
    onnx_scope *outer = call->site->scope;
    onnx_reader *reader = outer->reader;
    const loop_recipe *recipe = job->recipe;
    size_t result_count = recipe->carried_count + recipe->scanned_count;
    job->step.index = build_loop_index(call->g, recipe->trips, recipe->start);
    for (size_t i = 0; i < recipe->carried_count; i++) {
        job->seen[i] = enter_value(job, i);
    }
    memset(job->step.results, 0, result_count * sizeof *job->step.results);
    job->required = (requirement_list){0};
    onnx_scope body = scope_inside(outer);
    body.sees_parent = true;
    body.loop_index = job->step.index;
    body.loop_requires = &job->required;
    refusal_list earlier = reader->refusals;
    reader->refusals = *refused;
    call->site->scope = &body;
    if (!onnx_failed(call)) {
        recipe->build_body(call, &job->step, recipe->user);
    }
    call->site->scope = outer;
    *refused = reader->refusals;
    reader->refusals = earlier;
    bool is_whole = !onnx_failed(call) && !refused->first;
    for (size_t i = 0; i < result_count; i++) {
        is_whole = is_whole && value_exists(job->step.results[i]);
    }
    return is_whole;
}

/* ---- What varies ---- */

static bool is_only_appended_to(onnx_value seen, onnx_value next) {
    return !seen.present && !next.present && next.sequence->elements == seen.sequence->elements &&
           seen.sequence->elements->use_count == 0 && seen.sequence->shapes->use_count == 0;
}

/* Whether the body hands one carried sequence on as another, which reads it without a node. */
static bool moves_a_sequence(const loop_job *job) {
    bool moves = false;
    for (size_t i = 0; i < job->recipe->carried_count; i++) {
        const onnx_sequence *next = job->step.results[i].sequence;
        moves |= next && next->elements && next->elements->op == MIAI_OP_LOOP_VALUE && job->seen[i].sequence &&
                 next->elements != job->seen[i].sequence->elements;
    }
    return moves;
}

static assumption after_iteration(assumption assumed, const miai_node *seen, const miai_node *next) {
    assumed.rank = next->rank == seen->rank ? seen->rank : RANK_UNKNOWN;
    for (int axis = 0; axis < assumed.rank; axis++) {
        assumed.varying_axes |= (unsigned)!same_size(seen->shape[axis], next->shape[axis]) << axis;
    }
    return assumed;
}

/* Returns whether the body was read on an assumption that its results break. */
static bool revise_assumptions(loop_job *job) {
    bool was_wrong = false;
    bool may_scan = !moves_a_sequence(job);
    for (size_t i = 0; i < job->recipe->carried_count; i++) {
        onnx_value seen = job->seen[i];
        onnx_value next = job->step.results[i];
        carried_value *entry = &job->carried[i];
        assumption old = entry->assumed;
        if (seen.node && next.node) {
            entry->assumed = after_iteration(old, seen.node, next.node);
        } else if (seen.sequence && next.sequence) {
            entry->assumed.rank = sequence_common_rank(old.rank, next.sequence->rank);
            entry->only_grows = may_scan && is_only_appended_to(seen, next);
        } else {
            onnx_refuse(job->call, "carried value %zu is a tensor in one iteration, and a sequence in another", i);
        }
        entry->assumed.is_optional |= next.present != NULL;
        was_wrong |= old.varying_axes != entry->assumed.varying_axes || old.is_optional != entry->assumed.is_optional ||
                     (old.rank != entry->assumed.rank && !entry->only_grows);
    }
    return was_wrong && !onnx_failed(job->call);
}

/* A branch that the first iteration does not take need not fit the initial sizes. False if none were assumed. */
static bool assume_no_sizes(loop_job *job) {
    bool changed = false;
    for (size_t i = 0; i < job->recipe->carried_count; i++) {
        assumption *assumed = &job->carried[i].assumed;
        changed |= job->recipe->initial[i].node && assumed->rank > 0 && assumed->varying_axes != ALL_AXES;
        assumed->varying_axes = assumed->rank > 0 ? ALL_AXES : assumed->varying_axes;
    }
    return changed;
}

/* If no reading succeeds, the reasons are those of the first, which knew the most. */
static bool settle_body(loop_job *job) {
    onnx_reader *reader = job->call->site->scope->reader;
    refusal_list first = {0};
    bool is_whole = false;
    for (bool again = true; again;) {
        refusal_list later = {0};
        is_whole = read_body(job, first.first ? &later : &first);
        refusals_free(&later);
        again = is_whole ? revise_assumptions(job) : first.first && !onnx_failed(job->call) && assume_no_sizes(job);
    }
    if (!is_whole) {
        refusals_add_all(&reader->refusals, &first, reader->g);
    }
    refusals_free(&first);
    return is_whole && !onnx_failed(job->call);
}

/* ---- Closing the loop ---- */

static size_t carry(loop_job *job, const miai_node *value, const miai_node *next) {
    job->values[job->parts.carried_count] = value;
    job->nexts[job->parts.carried_count] = next;
    return job->parts.carried_count++;
}

static size_t scan(loop_job *job, const miai_node *part) {
    job->scanned[job->parts.scanned_count] = part;
    return job->parts.scanned_count++;
}

/* A sequence that only grows is scanned, since carrying it would copy it and plan anew in each iteration. */
static void leave_value(loop_job *job, size_t position) {
    onnx_call *call = job->call;
    carried_value *entry = &job->carried[position];
    onnx_value seen = job->seen[position];
    onnx_value next = job->step.results[position];
    const onnx_sequence *items = next.sequence;
    if (entry->only_grows) {
        items = sequence_of_list(call, items->dtype, items->listed, items->listed_count);
    }
    items = sequence_pack(call, items);
    if (next.node) {
        entry->position = carry(job, entry->tensor, next.node);
    } else if (items && entry->only_grows) {
        entry->position = scan(job, items->elements);
        scan(job, items->shapes);
    } else if (items) {
        entry->position = carry(job, seen.sequence->elements, items->elements);
        carry(job, seen.sequence->shapes, items->shapes);
    }
    if (seen.present) {
        entry->presence_position = carry(job, seen.present, value_presence(call->g, next));
    }
}

static onnx_value last_value(loop_job *job, const miai_node *loop, size_t position) {
    graph *g = job->call->g;
    const carried_value *entry = &job->carried[position];
    onnx_value initial = job->recipe->initial[position];
    size_t first = entry->position + (entry->only_grows ? job->parts.carried_count : 0);
    onnx_value last = {.node = build_loop_result(g, loop, first)};
    if (initial.sequence) {
        const miai_node *elements = last.node;
        const miai_node *shapes = build_loop_result(g, loop, first + 1);
        const onnx_sequence *before = entry->only_grows ? sequence_pack(job->call, initial.sequence) : NULL;
        if (before && before->rank != RANK_OF_NO_ITEMS) {
            elements = build_concat(g, NODES(before->elements, elements), 0);
            shapes = build_concat(g, NODES(before->shapes, shapes), 0);
        }
        last = (onnx_value){.sequence = sequence_of_packed(job->call, elements, shapes, entry->assumed.rank)};
    }
    last.present = entry->assumed.is_optional ? build_loop_result(g, loop, entry->presence_position) : NULL;
    return last;
}

/* One carried number says which requirement failed first, counted from 1. A loop with a condition stops there. */
static size_t carry_requirements(loop_job *job) {
    graph *g = job->call->g;
    const miai_node *none = build_scalar(g, MIAI_I32, 0);
    const miai_node *failed = none;
    for (const requirement *item = job->required.last; item; item = item->previous) {
        failed = build_where(g, item->met, failed, build_scalar(g, MIAI_I32, (double)item->number));
    }
    const miai_node *earlier = build_loop_value(g, job->step.index, none, LOOP_VARIES_NOTHING);
    failed = build_where(g, build_binary(g, MIAI_OP_EQUAL, earlier, none), failed, earlier);
    if (job->parts.go_on) {
        job->parts.go_on = both(g, job->parts.go_on, build_binary(g, MIAI_OP_EQUAL, failed, none));
    }
    return carry(job, earlier, failed);
}

static void pass_on_requirements(const loop_job *job, const miai_node *failed) {
    graph *g = job->call->g;
    for (const requirement *item = job->required.last; item; item = item->previous) {
        const miai_node *is_it = build_with_scalar(g, MIAI_OP_EQUAL, failed, (double)item->number);
        scope_require(job->call->site->scope, build_unary(g, MIAI_OP_BITWISE_NOT, is_it), item->message);
    }
}

static void close_loop(loop_job *job, onnx_value *results) {
    graph *g = job->call->g;
    const loop_recipe *recipe = job->recipe;
    const miai_node *go_on = job->step.go_on;
    bool always = go_on && go_on->data && element_get_bits(go_on->data, MIAI_BOOL, 0);
    job->parts = (loop_parts){job->step.index, always ? NULL : go_on, job->values, job->nexts, 0, job->scanned, 0};
    for (size_t i = 0; i < recipe->scanned_count; i++) {
        scan(job, job->step.results[recipe->carried_count + i].node);
    }
    for (size_t i = 0; i < recipe->carried_count; i++) {
        leave_value(job, i);
    }
    size_t of_failure = job->required.last ? carry_requirements(job) : 0;
    const miai_node *loop = graph_name(g, build_loop(g, &job->parts), NULL, job->call->site->title);
    for (size_t i = 0; loop && i < recipe->carried_count; i++) {
        results[i] = last_value(job, loop, i);
    }
    for (size_t i = 0; i < recipe->scanned_count; i++) {
        results[recipe->carried_count + i].node = build_loop_result(g, loop, job->parts.carried_count + i);
    }
    if (job->required.last) {
        pass_on_requirements(job, build_loop_result(g, loop, of_failure));
    }
}

void onnx_build_loop(onnx_call *call, const loop_recipe *recipe, onnx_value *results) {
    size_t most_tensors = MOST_PARTS * recipe->carried_count + recipe->scanned_count + 1;
    loop_job job = {.call = call, .recipe = recipe};
    job.carried = onnx_scratch(call, recipe->carried_count, sizeof *job.carried);
    job.step.carried = job.seen = onnx_scratch(call, recipe->carried_count, sizeof *job.seen);
    job.step.results = onnx_scratch(call, recipe->carried_count + recipe->scanned_count, sizeof *job.step.results);
    job.values = onnx_scratch(call, 3 * most_tensors, sizeof(miai_node *));
    if (onnx_failed(call)) {
        return;
    }
    job.nexts = job.values + most_tensors;
    job.scanned = job.nexts + most_tensors;
    for (size_t i = 0; i < recipe->carried_count; i++) {
        onnx_value initial = recipe->initial[i];
        if (!value_exists(initial)) {
            onnx_refuse(call, "carried value %zu is left out", i);
            return;
        }
        int rank = initial.node ? initial.node->rank : initial.sequence->rank;
        job.carried[i].assumed = (assumption){.rank = rank, .is_optional = initial.present != NULL};
    }
    if (settle_body(&job)) {
        close_loop(&job, results);
    }
}
