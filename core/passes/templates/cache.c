#include "core/passes/templates/cache.h"

#include "core/base/error.h"
#include "core/passes/templates/template.h"

#include <stdlib.h>
#include <string.h>

#define MOST_KEPT 4 /* outlines of one graph, and templates of one outline */

/* An outline or a template. Its graph is NULL if none could be made, so that this is not tried again. */
struct template_entry {
    template_entry *next;
    const void *source; /* the graph or the outline that it was made from */
    outline shapes;
    template_entry *templates; /* of that outline */
    plan_template fused;
    size_t key_count;
    int64_t key[];
};

static void free_entries(template_entry *entry) {
    while (entry) {
        template_entry *next = entry->next;
        free_entries(entry->templates);
        template_free(&entry->fused);
        outline_free(&entry->shapes);
        free(entry);
        entry = next;
    }
}

void template_cache_free(template_cache *templates) {
    free_entries(templates->outlines);
    templates->outlines = NULL;
}

static template_entry *take_out(template_entry **link) {
    template_entry *entry = *link;
    *link = entry->next;
    entry->next = NULL;
    return entry;
}

/* Moves the entry with this key to the front, or puts an empty one there. NULL when out of memory. */
static template_entry *find_or_add(template_entry **list, const void *source, const int64_t *key, size_t key_count,
                                   bool *is_new) {
    template_entry *entry = NULL;
    size_t kept = 0;
    for (template_entry **link = list; !entry && *link;) {
        bool is_kin = (*link)->source == source;
        if (is_kin && (*link)->key_count == key_count && memcmp((*link)->key, key, key_count * sizeof *key) == 0) {
            entry = take_out(link);
        } else if (is_kin && ++kept == MOST_KEPT) {
            free_entries(take_out(link));
        } else {
            link = &(*link)->next;
        }
    }
    *is_new = !entry;
    entry = entry ? entry : calloc(1, sizeof *entry + key_count * sizeof *key);
    if (entry) {
        entry->source = source;
        entry->key_count = key_count;
        memcpy(entry->key, key, key_count * sizeof *key);
        entry->next = *list;
        *list = entry;
    }
    return entry;
}

/* The position of a size among the distinct ones, to which it is added if it is new. MOST_PRIMES if there is no room.
 */
static size_t position_of(measured_sizes *sizes, int64_t size) {
    size_t position = 0;
    while (position < sizes->distinct_count && sizes->distinct[position] != size) {
        position++;
    }
    if (position == sizes->distinct_count && position < MOST_PRIMES) {
        sizes->distinct[sizes->distinct_count++] = size;
    }
    return position;
}

/* A size with a default, such as a board's, is a setting that seldom changes, and its plans fuse the most they can. */
static bool may_vary(const graph *g, const miai_node *input, int axis) {
    return input->rank == RANK_UNKNOWN ||
           (!dim_is_number(input->shape[axis]) && dim_default(&g->dims, input->shape[axis]) == 0);
}

static bool is_batch_axis(const template_request *request, const miai_node *input, int axis) {
    const dim_table *dims = &request->target->source->dims;
    return axis == 0 || (axis < input->rank && dim_as_labelled(dims, input->shape[axis]) == request->batch);
}

/* Writes the outline's key, which starts with outline_make's codes. Returns its length, or 0 if a template would gain
 * nothing because at most the batch size varies. */
static size_t make_outline_key(const template_request *request, measured_sizes *sizes, int64_t *key) {
    const specialisation *target = request->target;
    const graph *g = target->source;
    int64_t *end = key;
    bool has_values = false;
    bool has_length = false;
    for (size_t i = 0; i < g->input_count; i++) {
        for (int axis = 0; axis < target->inputs[i].rank; axis++) {
            int64_t size = target->inputs[i].shape[axis];
            size_t position = size > 1 && may_vary(g, g->inputs[i], axis) ? position_of(sizes, size) : MOST_PRIMES;
            *end++ = position < MOST_PRIMES ? -1 - (int64_t)position : size;
            has_length |= position < MOST_PRIMES && !is_batch_axis(request, g->inputs[i], axis);
        }
    }
    for (size_t i = 0; i < g->input_count; i++) {
        has_values |= target->inputs[i].data != NULL;
        *end++ = 2 * target->inputs[i].rank + (target->inputs[i].data != NULL);
    }
    for (size_t i = 0; i < g->result_count; i++) {
        *end++ = !target->wanted_results || target->wanted_results[i];
    }
    sizes->has_batch = sizes->has_batch && key[0] < 0;
    /* A template may fuse less than a plan would. So a batch that is as large as a length must not do without one. */
    bool gains = has_values || sizes->distinct_count > (sizes->has_batch ? 1 : 0) || (has_length && g->reproducible);
    return gains ? (size_t)(end - key) : 0;
}

/* Fills `codes`, which are the template's key. False if there are too many distinct sizes, or none. */
static bool classify_sizes(const dim_table *dims, measured_sizes *sizes, int64_t *codes) {
    for (size_t i = 0; i < dims->count; i++) {
        int64_t size = sizes->of_dims[i];
        codes[i] = size > 1 ? 2 + (int64_t)position_of(sizes, size) : size;
        if (codes[i] == 2 + MOST_PRIMES) {
            return false;
        }
    }
    sizes->codes = codes;
    return sizes->distinct_count > 0;
}

/* An entry that failed for lack of memory must be made again, or plans would depend on what came before. */
static miai_status forget_if_starved(template_entry **list, miai_status status) {
    if (status == MIAI_ERROR_MEMORY) {
        free_entries(take_out(list));
    }
    return status;
}

static miai_status serve_from_outline(template_entry *parent, template_request *request, measured_sizes *sizes,
                                      arena *scratch, miai_error *cause) {
    const outline *shapes = &parent->shapes;
    size_t count = shapes->graph->dims.count;
    int64_t *of_dims = arena_alloc(scratch, count, sizeof *of_dims);
    int64_t *codes = arena_alloc(scratch, count, sizeof *codes);
    miai_status status = of_dims && codes ? outline_measure(shapes, sizes->inputs, of_dims, cause) : MIAI_ERROR_MEMORY;
    sizes->of_dims = of_dims;
    if (status != MIAI_OK || !classify_sizes(&shapes->graph->dims, sizes, codes)) {
        return status;
    }
    bool is_new = false;
    template_entry *entry = find_or_add(&parent->templates, shapes, codes, count, &is_new);
    if (!entry) {
        return MIAI_ERROR_MEMORY;
    }
    if (is_new) {
        status = template_make(&entry->fused, shapes, sizes, request->sharer, request->cache, cause);
    }
    if (status != MIAI_OK || !entry->fused.graph) {
        return forget_if_starved(&parent->templates, status);
    }
    request->sized = template_fill(&entry->fused, shapes, sizes, request->cache, cause);
    request->fixed = request->sized ? entry->fused.fixed : NULL;
    return request->sized ? MIAI_OK : cause->status;
}

static miai_status serve_from_source(template_cache *templates, template_request *request, arena *scratch) {
    const specialisation *target = request->target;
    const graph *g = target->source;
    measured_sizes sizes = {.inputs = target->inputs, .has_batch = request->batch != DIM_UNKNOWN};
    int64_t *key = arena_alloc(scratch, g->input_count * (MIAI_MAX_RANK + 1) + g->result_count + 1, sizeof *key);
    size_t key_count = key ? make_outline_key(request, &sizes, key) : 0;
    if (key_count == 0) {
        return key ? MIAI_OK : MIAI_ERROR_MEMORY;
    }
    bool is_new = false;
    template_entry *entry = find_or_add(&templates->outlines, g, key, key_count, &is_new);
    if (!entry) {
        return MIAI_ERROR_MEMORY;
    }
    miai_error cause;
    miai_status status = is_new ? outline_make(&entry->shapes, target, key, request->cache, &cause) : MIAI_OK;
    status = entry->shapes.graph ? serve_from_outline(entry, request, &sizes, scratch, &cause)
                                 : forget_if_starved(&templates->outlines, status);
    return status;
}

miai_status template_cache_serve(template_cache *templates, template_request *request, miai_error *error) {
    arena scratch = {0};
    miai_status status = serve_from_source(templates, request, &scratch);
    arena_free(&scratch);
    return status == MIAI_ERROR_MEMORY ? error_no_memory(error) : MIAI_OK;
}
