/* The shape rule of LSTM, GRU and RNN. */
#include "core/graph/shape/rules.h"

/* The optional last input has a vector of this many parts for each direction. */
static bool match_last_input(shape_job *job, int64_t parts) {
    int64_t *shape = job->node->shape;
    int64_t width = dim_multiply(job->dims, shape[3], parts);
    return shape_need_rank(job, 4, 2) && shape_match(job, &shape[2], job->inputs[4]->shape[0], "the directions") &&
           shape_match(job, &width, job->inputs[4]->shape[1], "the sizes of the units and the last input");
}

bool shape_recurrent(shape_job *job) {
    if (!shape_need_rank(job, 0, 4) || !shape_need_rank(job, 1, 1) || !shape_need_rank(job, 2, 3) ||
        !shape_need_rank(job, 3, 4)) {
        return false;
    }
    if (job->attrs->clip < 0) {
        return shape_fail(job, "clip must not be negative");
    }
    miai_op op = job->node->op;
    const int64_t *x = job->inputs[0]->shape;
    const int64_t *weights = job->inputs[2]->shape;
    const int64_t *state = job->inputs[3]->shape;
    int64_t *shape = job->node->shape;
    int64_t state_count = (int64_t)miai_recurrent_states(op);
    shape[0] = dim_add(job->dims, x[0], state_count);
    shape[2] = job->attrs->direction == MIAI_DIRECTION_BIDIRECTIONAL ? 2 : 1;
    shape[3] = weights[2];
    if (!shape_match(job, &shape[3], state[3], "the units of weights and state")) {
        return false;
    }
    int64_t gates = dim_multiply(job->dims, shape[3], (int64_t)miai_recurrent_gates(op));
    return shape_match(job, &state_count, state[0], "the counts of states") &&
           shape_match(job, &gates, weights[1], "the sizes of the gates and the weights") &&
           shape_match(job, &gates, x[3], "the sizes of the gates and the input") &&
           shape_match(job, &shape[1], state[1], "the batches of input and state") &&
           shape_match(job, &shape[1], job->inputs[1]->shape[0], "the batches of input and lengths") &&
           shape_match(job, &shape[2], x[2], "the directions") &&
           shape_match(job, &shape[2], weights[0], "the directions") &&
           shape_match(job, &shape[2], state[2], "the directions") &&
           (job->input_count < 5 || match_last_input(job, op == MIAI_OP_LSTM ? 3 : 1));
}
