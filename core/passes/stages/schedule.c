#include "core/passes/stages/schedule.h"

#include "core/base/error.h"
#include "core/base/limit.h"

typedef struct scheduler {
    const node_schedule *order;
    const miai_node **readers_first; /* each node comes before its inputs and the conditions of its guard */

    /* By node index. */
    const number_set **guards;
    const number_set **loops;       /* the Loop nodes whose index it depends on, the innermost first */
    const number_set **value_loops; /* those among them on which its value depends, and not just its guard */
    const miai_node **closers;      /* for a LoopIndex or a LoopValue: its Loop */
    size_t *reader_counts;
} scheduler;

static bool is_tested_if(const node_schedule *order, const miai_node *node) {
    return node->op == MIAI_OP_IF &&
           (order->is_tested[node->inputs[0]->index] || order->origins[node->inputs[0]->index] != FROM_SIZES);
}

bool is_outside_stages(const node_schedule *order, const miai_node *node) {
    return node->input_count == 0 || op_is_loop_part(node->op) || is_tested_if(order, node);
}

bool is_shape_in_stage(const node_schedule *order, const miai_node *node) {
    return node->op == MIAI_OP_SHAPE && order->origins[node->inputs[0]->index] != FROM_SIZES &&
           !is_outside_stages(order, node->inputs[0]);
}

/* What only a body needs may be computed before its loop, but not if no iteration runs. */
static const number_set *guard_of_body(set_store *sets, const number_set *guard, const miai_node *loop) {
    const miai_node *index = loop->inputs[0];
    for (size_t k = 0; k < index->input_count; k++) {
        const miai_node *bound = index->inputs[k];
        bool always_holds = bound->data && element_get(bound->data, bound->dtype, 0) > 0;
        guard = always_holds ? guard : set_append(sets, guard, test_of(bound, true));
    }
    return guard;
}

/* The guard under which a node uses one of its inputs. */
static const number_set *guard_of_use(const node_schedule *order, set_store *sets, const number_set *guard,
                                      const miai_node *node, size_t position) {
    if (order && node->op == MIAI_OP_LOOP) {
        bool is_opener = position == 0 || (position % 2 == 0 && loop_carries(node, position / 2 - 1));
        return is_opener ? guard : guard_of_body(sets, guard, node);
    }
    bool branches = order ? is_tested_if(order, node) : node->op == MIAI_OP_IF;
    return branches && position > 0 ? set_append(sets, guard, test_of(node->inputs[0], position == 1)) : guard;
}

/* A node's guard is what the guards of its uses have in common. With a NULL `order`, every If counts, and no loop. */
static void find_guards(const graph *g, const node_schedule *order, set_store *sets, const number_set **guards) {
    for (size_t i = 0; i < g->output_count; i++) {
        guards[g->outputs[i].node->index] = &empty_set;
    }
    for (size_t i = g->node_count; i-- > 0;) {
        const miai_node *node = g->nodes[i];
        guards[i] = guards[i] && node->input_count > 0 ? guards[i] : &empty_set;
        for (size_t k = 0; k < node->input_count; k++) {
            const number_set *use = guard_of_use(order, sets, guards[i], node, k);
            const number_set **guard = &guards[node->inputs[k]->index];
            *guard = *guard ? set_intersect(sets, *guard, use) : use;
        }
    }
}

void find_all_guards(const graph *g, set_store *sets, const number_set **guards) {
    find_guards(g, NULL, sets, guards);
}

/* A node waits for its inputs, and then for the conditions of its guard. */
static size_t count_awaited(const scheduler *job, const miai_node *node) {
    return node->input_count + job->guards[node->index]->count;
}

static const miai_node *awaited(const scheduler *job, const miai_node *node, size_t position) {
    if (position < node->input_count) {
        return node->inputs[position];
    }
    return job->order->g->nodes[test_condition(job->guards[node->index]->items[position - node->input_count])];
}

/* The graph's own order will not do, since a condition may come after the branches that it guards. */
static void sort_readers_first(const scheduler *job) {
    const graph *g = job->order->g;
    for (size_t i = 0; i < g->node_count; i++) {
        for (size_t k = 0; k < count_awaited(job, g->nodes[i]); k++) {
            job->reader_counts[awaited(job, g->nodes[i], k)->index]++;
        }
    }
    size_t count = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        if (job->reader_counts[i] == 0) {
            job->readers_first[count++] = g->nodes[i];
        }
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < count_awaited(job, job->readers_first[i]); k++) {
            const miai_node *before = awaited(job, job->readers_first[i], k);
            if (--job->reader_counts[before->index] == 0) {
                job->readers_first[count++] = before;
            }
        }
    }
}

/* ---- Loops ---- */

static miai_status refuse_node(const miai_node *node, const char *fault, miai_error *error) {
    return error_set(error, MIAI_ERROR_MODEL, "node '%s': %s", node_title(node), fault);
}

static miai_status refuse_escape(const miai_node *node, miai_error *error) {
    return refuse_node(node, "it takes a value out of a loop's body, which only a LoopResult can do", error);
}

static bool opens_a_body(const miai_node *node) {
    return node->op == MIAI_OP_LOOP_INDEX || node->op == MIAI_OP_LOOP_VALUE;
}

static miai_status find_closers(const scheduler *job, miai_error *error) {
    const graph *g = job->order->g;
    for (size_t i = g->node_count; i-- > 0;) {
        const miai_node *node = g->nodes[i];
        if (opens_a_body(node) && !job->closers[i]) {
            return refuse_node(node, "no Loop that the outputs need lists it", error);
        }
        for (size_t k = 0; node->op == MIAI_OP_LOOP && k <= (size_t)node->attrs->carried; k++) {
            const miai_node *opener = k == 0 ? node->inputs[0] : loop_value(node, k - 1);
            if (job->closers[opener->index]) {
                return refuse_node(opener, "it must be listed once, by one Loop", error);
            }
            job->closers[opener->index] = node;
        }
    }
    return MIAI_OK;
}

static const miai_node *innermost(const scheduler *job, const number_set *loops) {
    return loops->count > 0 ? job->order->g->nodes[loops->items[0]] : NULL;
}

static const number_set *find_value_loops(const scheduler *job, const miai_node *node) {
    set_store *sets = job->order->sets;
    const number_set *loops =
        opens_a_body(node) ? set_append(sets, &empty_set, job->closers[node->index]->index) : &empty_set;
    for (size_t k = 0; k < node->input_count; k++) {
        loops = set_merge(sets, loops, job->value_loops[node->inputs[k]->index]);
    }
    return node->op == MIAI_OP_LOOP ? set_without_first(sets, loops) : loops;
}

/* An inner loop closes before the one around it, so the first of a node's loops is the innermost. */
static miai_status find_loops_of(const scheduler *job, const miai_node *node, miai_error *error) {
    set_store *sets = job->order->sets;
    const number_set *loops = &empty_set;
    for (size_t k = 0; k < count_awaited(job, node); k++) {
        loops = set_merge(sets, loops, job->loops[awaited(job, node, k)->index]);
    }
    if (opens_a_body(node)) {
        size_t own = job->closers[node->index]->index;
        const number_set *outer = node->op == MIAI_OP_LOOP_VALUE ? job->loops[node->inputs[1]->index] : loops;
        if (outer->count > 0 && outer->items[0] <= own) {
            return refuse_escape(node, error);
        }
        loops = set_merge(sets, loops, set_append(sets, &empty_set, own));
    } else if (node->op == MIAI_OP_LOOP) {
        if (loops->count > 0 && loops->items[0] != node->index) {
            return refuse_escape(node, error);
        }
        loops = set_without_first(sets, loops);
    }
    job->loops[node->index] = loops;
    job->value_loops[node->index] = find_value_loops(job, node);
    job->order->places[node->index] =
        (node_place){job->guards[node->index], innermost(job, loops), innermost(job, job->value_loops[node->index]), 0};
    return MIAI_OK;
}

static miai_status check_sets(const set_store *sets, miai_error *error) {
    if (sets->is_too_deep) {
        return error_set(error, MIAI_ERROR_LIMIT, "its loops or branches nest past the limit of %d", LIMIT_NESTING);
    }
    return sets->memory->ran_out ? error_no_memory(error) : MIAI_OK;
}

static miai_status find_loops(const scheduler *job, miai_error *error) {
    const graph *g = job->order->g;
    miai_status status = find_closers(job, error);
    for (size_t i = g->node_count; status == MIAI_OK && i-- > 0;) {
        status = find_loops_of(job, job->readers_first[i], error);
        status = status == MIAI_OK ? check_sets(job->order->sets, error) : status;
    }
    for (size_t i = 0; status == MIAI_OK && i < g->output_count; i++) {
        status = job->loops[g->outputs[i].node->index]->count > 0 ? refuse_escape(g->outputs[i].node, error) : MIAI_OK;
    }
    /* A loop may lie in another without depending on all those around that one. So count them here too. */
    for (size_t i = 0; status == MIAI_OK && i < g->node_count; i++) {
        size_t depth = 0;
        for (const miai_node *loop = job->order->places[i].loop; loop && depth <= LIMIT_NESTING; depth++) {
            loop = job->order->places[loop->index].loop;
        }
        job->order->sets->is_too_deep |= depth > LIMIT_NESTING;
        status = check_sets(job->order->sets, error);
    }
    return status;
}

/* ---- Leads ---- */

static bool needs_earlier_stage(const scheduler *job, const miai_node *reader, size_t position) {
    const node_schedule *order = job->order;
    const miai_node *before = awaited(job, reader, position);
    return position >= reader->input_count || is_outside_stages(order, reader) || is_outside_stages(order, before) ||
           job->guards[before->index] != job->guards[reader->index] ||
           order->places[before->index].changes_with != order->places[reader->index].changes_with ||
           (op_input_decides_shape(reader->op, position) && order->origins[before->index] == FROM_DATA);
}

/* The lead that a node needs, for `reader` to find it computed. */
static size_t lead_for(const scheduler *job, const miai_node *reader, size_t position) {
    const node_place *places = job->order->places;
    const miai_node *body = places[awaited(job, reader, position)->index].loop;
    if (body == reader) {
        return 0;
    }
    size_t lead = places[reader->index].lead + needs_earlier_stage(job, reader, position);
    for (const miai_node *loop = places[reader->index].loop; loop && loop != body; loop = places[loop->index].loop) {
        lead = places[loop->index].lead + 1;
    }
    return lead;
}

static void find_leads(const scheduler *job) {
    const graph *g = job->order->g;
    node_place *places = job->order->places;
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *reader = job->readers_first[i];
        for (size_t k = 0; k < count_awaited(job, reader); k++) {
            node_place *before = &places[awaited(job, reader, k)->index];
            size_t lead = lead_for(job, reader, k);
            before->lead = lead > before->lead ? lead : before->lead;
        }
    }
    for (size_t i = 0; i < g->node_count; i++) {
        places[i] = is_shape_in_stage(job->order, g->nodes[i]) ? places[g->nodes[i]->inputs[0]->index] : places[i];
    }
}

static miai_status find_places(const scheduler *job, miai_error *error) {
    const node_schedule *order = job->order;
    find_origins(order->g, order->is_tested, order->origins);
    find_guards(order->g, order, order->sets, job->guards);
    miai_status status = check_sets(order->sets, error);
    if (status == MIAI_OK) {
        sort_readers_first(job);
        status = find_loops(job, error);
    }
    if (status == MIAI_OK) {
        find_leads(job);
    }
    return status;
}

miai_status schedule_nodes(const node_schedule *order, miai_error *error) {
    arena scratch = {0};
    size_t count = order->g->node_count;
    scheduler job = {
        .order = order,
        .readers_first = arena_alloc(&scratch, count, sizeof(miai_node *)),
        .guards = arena_alloc(&scratch, count, sizeof(number_set *)),
        .loops = arena_alloc(&scratch, count, sizeof(number_set *)),
        .value_loops = arena_alloc(&scratch, count, sizeof(number_set *)),
        .closers = arena_alloc(&scratch, count, sizeof(miai_node *)),
        .reader_counts = arena_alloc(&scratch, count, sizeof(size_t)),
    };
    miai_status status = scratch.ran_out ? error_no_memory(error) : find_places(&job, error);
    arena_free(&scratch);
    return status;
}
