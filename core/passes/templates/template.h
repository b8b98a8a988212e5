/*
 * A template is an outline with its patterns fused. It serves all sizes at which the same symbols are 0, 1 or equal to
 * each other. A plan's graph is a copy of it, in which only the nodes whose sizes vary are inferred again.
 */
#ifndef MIAI_PASSES_TEMPLATES_TEMPLATE_H
#define MIAI_PASSES_TEMPLATES_TEMPLATE_H

#include "core/passes/patterns/primes.h"
#include "core/passes/templates/fixed.h"
#include "core/passes/templates/outline.h"

/* The sizes of one plan. */
typedef struct measured_sizes {
    const miai_tensor *inputs;
    const int64_t *of_dims;        /* from outline_measure */
    const int64_t *codes;          /* for each dim: 0, 1, or 2 plus the position of its size in `distinct` */
    int64_t distinct[MOST_PRIMES]; /* the symbols' sizes above 1 */
    size_t distinct_count;
    bool has_batch; /* the first of those is a batch size */
} measured_sizes;

typedef struct plan_template {
    graph *graph;
    fixed_part *fixed;   /* NULL, or what has been cut out of `graph` because it is the same in all plans */
    bool is_fused;       /* if not, some pattern needs the real sizes, and each plan fuses its own */
    size_primes primes;  /* one for each distinct size */
    uint8_t *actions;    /* by node: how a plan makes its copy */
    size_t *first_alike; /* by node: the first that is inferred in the same way, which may be itself */
    size_t most_inputs;  /* of a node */
} plan_template;

/* MIAI_ERROR_UNSUPPORTED, MODEL or LIMIT if no template can serve such sizes. `sharer` is the one backend of
 * the plans, if they are to share a fixed part, and otherwise NULL. */
miai_status template_make(plan_template *made, const outline *shapes, const measured_sizes *sizes,
                          const backend_list *sharer, fold_cache *cache, miai_error *error);
void template_free(plan_template *gone);

/* The sized and fused graph of a plan. It keeps alive what it needs of the template. */
graph *template_fill(const plan_template *from, const outline *shapes, const measured_sizes *sizes, fold_cache *cache,
                     miai_error *error);

#endif
