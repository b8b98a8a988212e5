#include "core/runtime/slots.h"

#include "core/base/error.h"

#include <stdlib.h>
#include <string.h>

static void free_table(slot_table *table) {
    for (size_t i = 0; i < table->twins.count; i++) {
        twin_destroy(table->twins.items[i]);
    }
    free(table->twins.items);
    for (size_t i = 0; table->stages && i < table->cut->stage_count; i++) {
        plan_cache_drop(&table->session->plans, table->stages[i].held);
    }
    arena_free(&table->memory);
    free(table);
}

void slot_tables_free(slot_table *list) {
    while (list) {
        slot_table *next = list->next;
        free_table(list);
        list = next;
    }
}

static void allocate_lists(slot_table *table) {
    const staging *cut = table->cut;
    arena *memory = &table->memory;
    table->slots = arena_alloc(memory, cut->slot_count, sizeof *table->slots);
    table->stages = arena_alloc(memory, cut->stage_count, sizeof *table->stages);
    table->is_action_needed = arena_alloc(memory, cut->action_count, sizeof(bool));
    table->action_times = arena_alloc(memory, cut->action_count, sizeof *table->action_times);
    table->wanted = arena_alloc(memory, cut->source->result_count, sizeof(bool));
    for (size_t i = 0; table->stages && i < cut->stage_count; i++) {
        const graph *g = cut->stages[i].graph;
        table->stages[i].inputs = arena_alloc(memory, g->input_count, sizeof(miai_tensor));
        table->stages[i].shapes = arena_alloc(memory, g->input_count, sizeof(miai_tensor));
        table->stages[i].wanted = arena_alloc(memory, g->result_count, sizeof(bool));
    }
}

static void set_sources(const slot_table *table, const uint64_t *run_seed) {
    const graph *g = table->cut->source;
    for (size_t i = 0; i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        if ((node->data || node->op == MIAI_OP_RUN_SEED) && table->cut->slot_of[i] != NO_SLOT) {
            slot_of(table, node)->tensor = tensor_of_node(node);
            slot_of(table, node)->tensor.data = node->data ? node->data : run_seed;
        }
    }
}

/* ---- What the wanted results need ---- */

static void mark_stage(slot_table *table, size_t number, bool *is_needed) {
    const graph_stage *part = &table->cut->stages[number];
    for (size_t i = 0; i < part->graph->result_count; i++) {
        *is_needed |= table->stages[number].wanted[i] = table->slots[part->writes[i]].is_needed;
    }
    for (size_t i = 0; *is_needed && i < part->graph->input_count; i++) {
        table->slots[part->reads[i]].is_needed = true;
    }
}

static void mark_inputs(const slot_table *table, const miai_node *node) {
    for (size_t k = 0; k < node->input_count; k++) {
        slot_of(table, node->inputs[k])->is_needed = true;
    }
}

static void mark_loop(const slot_table *table, const miai_node *loop, bool *is_needed) {
    for (size_t i = 0; i <= loop_result_count(loop); i++) {
        *is_needed |= slot_of(table, loop)[i].is_needed;
    }
    if (!*is_needed) {
        return;
    }
    mark_inputs(table, loop->inputs[0]);
    slot_of(table, loop->inputs[1])->is_needed = true;
    for (size_t i = 0; i < loop_result_count(loop); i++) {
        if (loop_carries(loop, i)) {
            mark_inputs(table, loop_value(loop, i));
        }
        slot_of(table, loop_next(loop, i))->is_needed |=
            loop_carries(loop, i) || slot_of_result(table, loop, i)->is_needed;
    }
}

static void mark_action(slot_table *table, size_t position) {
    const run_action *next = &table->cut->actions[position];
    bool *is_needed = &table->is_action_needed[position];
    *is_needed = false;
    if (next->kind == ACTION_STAGE) {
        mark_stage(table, next->stage, is_needed);
    } else if (next->kind == ACTION_LOOP_END) {
        mark_loop(table, next->node, is_needed);
    } else if (next->kind == ACTION_LOOP_START) {
        *is_needed = table->is_action_needed[next->partner];
    } else if (slot_of(table, next->node)->is_needed) {
        *is_needed = true;
        mark_inputs(table, next->node);
    }
    for (size_t i = 0; *is_needed && i < next->place.guard->count; i++) {
        slot_of(table, table->cut->source->nodes[test_condition(next->place.guard->items[i])])->is_needed = true;
    }
}

static void find_needs(slot_table *table) {
    const staging *cut = table->cut;
    for (size_t i = 0; i < cut->slot_count; i++) {
        table->slots[i].is_needed = false;
    }
    for (size_t i = 0; i < cut->source->output_count; i++) {
        slot_of(table, cut->source->outputs[i].node)->is_needed |= i >= cut->source->result_count || table->wanted[i];
    }
    for (size_t i = cut->action_count; i-- > 0;) {
        mark_action(table, i);
    }
}

void slot_table_bind(slot_table *table, const miai_tensor *inputs, const bool *wanted) {
    const graph *g = table->cut->source;
    for (size_t i = 0; i < g->input_count; i++) {
        slot_of(table, g->inputs[i])->tensor = inputs[i];
    }
    size_t bytes = g->result_count * sizeof *wanted;
    if (memcmp(table->wanted, wanted, bytes) != 0) {
        memcpy(table->wanted, wanted, bytes);
        find_needs(table);
    }
}

slot_table *slot_table_for(slot_table **list, miai_session *session, const staging *cut, const uint64_t *run_seed,
                           miai_error *error) {
    for (slot_table *table = *list; table; table = table->next) {
        if (table->cut == cut) {
            return table;
        }
    }
    slot_table *table = malloc(sizeof *table);
    if (table) {
        *table = (slot_table){.next = *list, .session = session, .cut = cut};
        allocate_lists(table);
        if (!table->memory.ran_out) {
            set_sources(table, run_seed);
            find_needs(table);
            return *list = table;
        }
        free_table(table);
    }
    error_no_memory(error);
    return NULL;
}

/* ---- Memory ---- */

static bool buffer_has(const twin *buffer, const void *data) {
    return buffer && (uintptr_t)data - (uintptr_t)buffer->host < buffer->host_capacity;
}

bool slot_tables_own(const slot_table *list, const void *data) {
    for (const slot_table *table = list; table; table = table->next) {
        for (size_t i = 0; i < table->cut->slot_count; i++) {
            if (buffer_has(table->slots[i].own, data) || buffer_has(table->slots[i].spare, data)) {
                return true;
            }
        }
    }
    return false;
}

void slot_tables_set_aside(slot_table *list, const void *data) {
    for (const slot_table *table = list; table; table = table->next) {
        for (tensor_slot *slot = table->slots; slot < table->slots + table->cut->slot_count; slot++) {
            if (buffer_has(slot->own, data)) {
                twin *other = slot->lent;
                slot->lent = slot->own;
                slot->own = other;
            }
        }
    }
}

/* Keeps the first `kept_bytes`. */
static miai_status grow(slot_table *table, twin **buffer, size_t bytes, size_t kept_bytes, miai_error *error) {
    if (!*buffer) {
        twin *made = arena_alloc(&table->memory, 1, sizeof *made);
        if (!made || twin_list_add(&table->twins, made, error) != MIAI_OK) {
            error_no_memory(error);
            return MIAI_ERROR_MEMORY;
        }
        twin_init(made);
        *buffer = made;
    }
    return twin_reserve(*buffer, bytes, kept_bytes, error);
}

static miai_status copy_to(slot_table *table, twin **buffer, size_t offset, const tensor_slot *from,
                           miai_error *error) {
    size_t bytes = tensor_bytes(&from->tensor);
    miai_status status = grow(table, buffer, offset + bytes, offset, error);
    if (status == MIAI_OK && bytes > 0) {
        memcpy((uint8_t *)(*buffer)->host + offset, from->tensor.data, bytes);
    }
    return status;
}

miai_status slot_reserve(slot_table *table, tensor_slot *target, miai_error *error) {
    miai_status status = grow(table, &target->own, tensor_bytes(&target->tensor), 0, error);
    target->tensor.data = status == MIAI_OK ? target->own->host : NULL;
    return status;
}

miai_status slot_keep(slot_table *table, tensor_slot *target, miai_error *error) {
    const void *data = target->tensor.data;
    if (buffer_has(target->own, data) || slot_tables_own(table, data)) {
        return MIAI_OK;
    }
    miai_status status = copy_to(table, &target->own, 0, target, error);
    target->tensor.data = status == MIAI_OK ? target->own->host : data;
    return status;
}

miai_status slot_append(slot_table *table, tensor_slot *target, const tensor_slot *part, miai_error *error) {
    miai_tensor *whole = &target->tensor;
    size_t filled = tensor_bytes(whole);
    whole->shape[0] += part->tensor.shape[0];
    miai_status status = shape_check(whole->dtype, whole->rank, whole->shape, NULL, error);
    status = status == MIAI_OK ? copy_to(table, &target->own, filled, part, error) : status;
    whole->data = status == MIAI_OK ? target->own->host : NULL;
    return status;
}

/* Whether the carried value can take over the memory of its next one, which is written anew in each iteration. */
static bool takes_over(const slot_table *table, const tensor_slot *carried, const tensor_slot *next) {
    return table->cut->slots[next - table->slots].moves_to == (size_t)(carried - table->slots);
}

/* The memory that is given back gets the same room, or a later run would find it too small. */
static miai_status take_buffer(slot_table *table, tensor_slot *carried, twin **filled, miai_error *error) {
    twin *emptied = carried->own;
    carried->own = *filled;
    *filled = emptied;
    carried->tensor = carried->incoming;
    carried->tensor.data = carried->own->host;
    return grow(table, filled, tensor_bytes(&carried->tensor), 0, error);
}

bool slots_carry_copies(const slot_table *table, const miai_node *loop, size_t position) {
    const tensor_slot *carried = slot_of_result(table, loop, position);
    const tensor_slot *next = slot_of(table, loop_next(loop, position));
    return next != carried && !takes_over(table, carried, next);
}

/* One value may be another's next. So all are copied before any changes. */
miai_status slots_carry(slot_table *table, const miai_node *loop, miai_error *error) {
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && loop_carries(loop, i); i++) {
        tensor_slot *carried = slot_of_result(table, loop, i);
        const tensor_slot *next = slot_of(table, loop_next(loop, i));
        carried->incoming = next->tensor;
        if (slots_carry_copies(table, loop, i)) {
            status = copy_to(table, &carried->spare, 0, next, error);
        }
    }
    for (size_t i = 0; status == MIAI_OK && loop_carries(loop, i); i++) {
        tensor_slot *carried = slot_of_result(table, loop, i);
        tensor_slot *next = slot_of(table, loop_next(loop, i));
        if (next != carried) {
            status =
                take_buffer(table, carried, takes_over(table, carried, next) ? &next->own : &carried->spare, error);
        }
    }
    return status;
}
