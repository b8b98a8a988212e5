/*
 * A session's outlines and templates. Which template serves a plan, if any, follows from the plan's own sizes. So a
 * plan is the same whichever sizes came before it.
 */
#ifndef MIAI_PASSES_TEMPLATES_CACHE_H
#define MIAI_PASSES_TEMPLATES_CACHE_H

#include "core/passes/simplify.h"
#include "core/passes/templates/fixed.h"

typedef struct template_entry template_entry;

/* A zeroed struct is empty. Not thread-safe. */
typedef struct template_cache {
    template_entry *outlines; /* the most recently used first */
} template_cache;

typedef struct template_request {
    const specialisation *target;
    int64_t batch;              /* as for pass_specialise_for_plan */
    const backend_list *sharer; /* as for template_make; the same in all of a cache's requests */
    fold_cache *cache;

    graph *sized; /* the result: a plan's graph with its patterns fused, or NULL if no template serves the inputs */
    fixed_part *fixed; /* NULL, or what `sized` lacks. Borrowed until the next request */
} template_request;

/* Fails only when memory runs out. Inputs that do not fit the model just get no graph. */
miai_status template_cache_serve(template_cache *templates, template_request *request, miai_error *error);
void template_cache_free(template_cache *templates);

#endif
