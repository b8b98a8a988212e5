#include "core/runtime/variant.h"

#include "core/base/error.h"
#include "core/runtime/optimise.h"

#include <stdlib.h>
#include <string.h>

static void free_from(variant *first) {
    while (first) {
        variant *next = first->next;
        map_free(&first->input_positions);
        free(first->decides_shape);
        staging_free(first->staging);
        graph_free(first->graph);
        free(first);
        first = next;
    }
}

void variants_free(variant_list *list) {
    free_from(atomic_load(&list->first));
}

static miai_status index_inputs(variant *made, miai_error *error) {
    const graph *g = made->graph;
    made->decides_shape = calloc(g->input_count, sizeof *made->decides_shape);
    bool stored = made->decides_shape != NULL;
    for (size_t i = 0; stored && i < g->input_count; i++) {
        stored = map_put_text(&made->input_positions, g->inputs[i]->name, &g->inputs[i]);
    }
    return stored ? find_stages(g, &made->staging, made->decides_shape, error) : error_no_memory(error);
}

static variant *make_variant(const optional_inputs *optional, const bool *given, fusion_level level, bool reproducible,
                             miai_error *error) {
    size_t count = optional_inputs_count(optional);
    variant *made = calloc(1, sizeof *made + count * sizeof *given);
    if (!made) {
        error_no_memory(error);
        return NULL;
    }
    memcpy(made->given, given, count * sizeof *given);
    graph *bound = optional_inputs_bind(optional, given, error);
    /* Another thread may be planning, so no backend can be asked here. */
    made->graph = bound ? optimise_model_graph(bound, level, &(backend_list){0}, false, reproducible, error) : NULL;
    graph_free(bound);
    if (!made->graph || index_inputs(made, error) != MIAI_OK) {
        free_from(made);
        return NULL;
    }
    return made;
}

static variant *find_variant(variant *first, const bool *given, size_t count) {
    while (first && memcmp(first->given, given, count * sizeof *given) != 0) {
        first = first->next;
    }
    return first;
}

/* The list only grows at its head, so it needs no lock. If two threads make one variant, the loser frees its copy. */
const variant *variant_for(variant_list *list, const optional_inputs *optional, const bool *given, fusion_level level,
                           bool reproducible, miai_error *error) {
    size_t count = optional_inputs_count(optional);
    variant *first = atomic_load(&list->first);
    variant *found = find_variant(first, given, count);
    variant *made = found ? NULL : make_variant(optional, given, level, reproducible, error);
    while (made && !found) {
        made->next = first;
        if (atomic_compare_exchange_strong(&list->first, &first, made)) {
            return made;
        }
        made->next = NULL;
        found = find_variant(first, given, count);
    }
    free_from(made);
    return found;
}
