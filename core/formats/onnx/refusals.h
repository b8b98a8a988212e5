/* Collects every reason why a model cannot run, so that one message lists them all. */
#ifndef MIAI_FORMATS_ONNX_REFUSALS_H
#define MIAI_FORMATS_ONNX_REFUSALS_H

#include "core/graph/graph.h"

typedef struct refusal refusal;

/* A zeroed struct is empty. */
typedef struct refusal_list {
    refusal *first;
    refusal *last;
    map by_subject;
    map by_kind;
    arena memory;
} refusal_list;

/*
 * If the graph has failed through a fault of the model, moves that failure to the list, so that reading can go on.
 * `subject` is an op, an input or an output; `node` is a node's name, or NULL. Any other failure stays in the graph,
 * and gets its location.
 */
void refusals_collect(refusal_list *list, graph *g, const char *subject, const char *node);

/* Adds the entries of another list. A lack of memory is recorded in the graph. */
void refusals_add_all(refusal_list *list, const refusal_list *from, graph *g);

/* MIAI_OK if there is none. */
miai_status refusals_report(const refusal_list *list, miai_error *error);
void refusals_free(refusal_list *list);

#endif
