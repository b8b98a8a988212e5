/* Shape rules. Each validates a node, sets its shape, and puts its attributes in canonical form. */
#ifndef MIAI_GRAPH_SHAPE_H
#define MIAI_GRAPH_SHAPE_H

#include "core/graph/graph.h"

/* The most elements of an integer tensor that shape arithmetic follows. */
#define KNOWN_MAX 16

/* When a rule runs, types are checked, each input's rank is known, and the node has its first input's shape. */
struct shape_job {
    graph *g;
    miai_node *node;
    miai_attrs *attrs;
    const miai_node *const *inputs;
    size_t input_count;
};

/* Checks types and runs the op's rule. On failure the graph holds the error. */
bool shape_infer(shape_job *job);

/* The elements of a node that is just being added, as dims, or NULL if they cannot be told yet. */
const int64_t *known_infer(shape_job *job);

/* Copies out the elements of a small integer or bool scalar or vector, if they are known as dims. */
bool known_values(const miai_node *node, int64_t values[KNOWN_MAX], size_t *count);

/* ---- For rules. Those that return bool give false after recording a failure. ---- */

bool shape_fail(shape_job *job, const char *format, ...) MIAI_PRINTF(2, 3);
bool shape_need_rank(shape_job *job, size_t position, int rank);
bool shape_match(shape_job *job, int64_t *dim, int64_t other, const char *what);
bool shape_normalise_axis(shape_job *job, int64_t *axis, int rank);
bool shape_set_list(shape_job *job, miai_ints *list, const int64_t *items, size_t count);
bool shape_broadcast(shape_job *job, int *rank, int64_t *shape, int other_rank, const int64_t *other);

/* A list that is an attribute, or the input at `position`. */
typedef struct dim_list {
    bool count_known;
    bool all_numbers;
    size_t count;
    int64_t items[KNOWN_MAX];
} dim_list;

bool shape_read_list(shape_job *job, const miai_ints *attribute, size_t position, dim_list *list);

bool shape_elementwise(shape_job *job);
bool shape_reduce(shape_job *job);
bool shape_of_shape(shape_job *job);
bool shape_range(shape_job *job);
bool shape_if(shape_job *job);

bool shape_reshape(shape_job *job);
bool shape_transpose(shape_job *job);
bool shape_expand(shape_job *job);
bool shape_slice(shape_job *job);
bool shape_concat(shape_job *job);
bool shape_gather(shape_job *job);

bool shape_matmul(shape_job *job);
bool shape_conv(shape_job *job);
bool shape_pool(shape_job *job);
bool shape_softmax(shape_job *job);
bool shape_batch_norm(shape_job *job);
bool shape_norm(shape_job *job);
bool shape_rotary(shape_job *job);
bool shape_attention(shape_job *job);

bool shape_along_axis(shape_job *job);
bool shape_scatter(shape_job *job);

#endif
