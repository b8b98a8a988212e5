/* Choosing the sizes that neither the user nor the model gives, so that the model accepts them. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/check/harness.h"
#include "core/runtime/context.h"
#include "core/runtime/inputs.h"
#include "core/runtime/model.h"

#include <stdlib.h>
#include <string.h>

/* Sizes of text, pictures and sound, the cheap ones first. Above 1, since a length of 1 hides most faults. */
static const int64_t usual_sizes[] = {32, 64, 48, 128, 224, 256, 512, 1024, 4096, 16000, 16, 8, 4, 3, 2, 1};

#define MOST_FILLED_BYTES 65536 /* of an input that the search gives values */
#define MOST_CANDIDATES 64

/* The search ends when it has planned this many nodes in all, or made this many attempts. */
#define MOST_VISITS 2000000
#define MOST_ATTEMPTS 1000

/* From this size on, inputs are worth a whole plan to find out whether the limits allow them. */
#define LARGE_INPUT_BYTES ((size_t)64 << 20)

#define FITS SIZE_MAX

typedef struct size_search {
    const miai_model *model;
    uint64_t seed;
    const miai_tensor *given; /* data, for those inputs that the caller has */
    graph *graph;
    bool has_stages;
    bool *decides_shape;
    fold_cache folded;

    miai_dim *dims; /* the caller's, then the open ones */
    size_t given_count;
    size_t dim_count;
    bool *is_batch; /* for each of `dims` */
    int64_t candidates[MOST_CANDIDATES];
    size_t candidate_count;
    miai_tensor free_shape; /* for the inputs that declare no rank; rank 0 if there is none */

    miai_tensor *shapes;
    miai_tensor **samples;
    size_t attempts;
    miai_error failure; /* of the last attempt */
    arena memory;
} size_search;

/* ---- One attempt ---- */

static bool lacks_a_rank(const graph *g) {
    for (size_t i = 0; i < g->input_count; i++) {
        if (g->inputs[i]->rank == RANK_UNKNOWN) {
            return true;
        }
    }
    return false;
}

static miai_status shape_inputs(const size_search *job, miai_tensor *inputs, miai_error *error) {
    const graph *g = job->model->net.graph;
    miai_status status = inputs_from_dims(g, job->dims, job->dim_count, inputs, error);
    for (size_t i = 0; status == MIAI_OK && job->free_shape.rank > 0 && i < g->input_count; i++) {
        if (g->inputs[i]->rank == RANK_UNKNOWN) {
            inputs[i].rank = job->free_shape.rank;
            memcpy(inputs[i].shape, job->free_shape.shape, sizeof inputs[i].shape);
            status = shape_check(inputs[i].dtype, inputs[i].rank, inputs[i].shape, NULL, error);
        }
    }
    return status;
}

static miai_status fill_deciding_inputs(size_search *job) {
    for (size_t i = 0; i < job->graph->input_count; i++) {
        miai_tensor *shape = &job->shapes[i];
        if (!job->decides_shape[i] || tensor_bytes(shape) > MOST_FILLED_BYTES) {
            continue;
        }
        if (job->given[i].data && tensor_bytes(&job->given[i]) == tensor_bytes(shape)) {
            shape->data = job->given[i].data;
            continue;
        }
        miai_tensor_free(job->samples[i]);
        job->samples[i] = miai_tensor_sample(job->model, shape, job->seed, &job->failure);
        if (!job->samples[i]) {
            return job->failure.status;
        }
        shape->data = job->samples[i]->data;
    }
    return MIAI_OK;
}

static bool meets_requirements(const graph *sized, miai_error *failure) {
    for (size_t i = sized->result_count; i < sized->output_count; i++) {
        const miai_node *condition = sized->outputs[i].node;
        if (condition->data && memchr(condition->data, 0, miai_node_count(condition))) {
            error_set(failure, MIAI_ERROR_INPUT, "%s", sized->outputs[i].unmet_message);
            return false;
        }
    }
    return true;
}

static bool has_empty_result(const graph *sized) {
    for (size_t i = 0; i < sized->result_count; i++) {
        if (node_is_sized(sized->outputs[i].node) && miai_node_count(sized->outputs[i].node) == 0) {
            return true;
        }
    }
    return false;
}

/* As when a Scan cuts frames from a sound that is shorter than one. Its body would go untested. */
static bool has_idle_loop(const graph *sized) {
    for (size_t i = 0; i < sized->node_count; i++) {
        const miai_node *trips = sized->nodes[i]->op == MIAI_OP_LOOP_INDEX ? sized->nodes[i]->inputs[0] : NULL;
        if (trips && trips->data && *(const int64_t *)trips->data <= 0) {
            return true;
        }
    }
    return false;
}

/* FITS, or else how many nodes take the present sizes: the more, the nearer they are to some that fit. */
static size_t attempt(size_search *job) {
    size_t fitting_count = 0;
    job->attempts++;
    job->failure.status = MIAI_OK;
    if (shape_inputs(job, job->shapes, &job->failure) != MIAI_OK || fill_deciding_inputs(job) != MIAI_OK) {
        return 0;
    }
    specialisation target = {.inputs = job->shapes, .fitting_count = &fitting_count};
    graph *sized =
        (job->has_stages ? pass_bind_sizes : pass_specialise)(job->graph, &target, &job->folded, &job->failure);
    bool fits = sized && meets_requirements(sized, &job->failure) && !has_empty_result(sized) && !has_idle_loop(sized);
    graph_free(sized);
    fold_cache_trim(&job->folded);
    return fits ? FITS : fitting_count;
}

/* ---- The search ---- */

static bool goes_on(const size_search *job, size_t best) {
    return best != FITS && job->failure.status != MIAI_ERROR_MEMORY && job->attempts < MOST_ATTEMPTS &&
           job->attempts * job->graph->node_count < MOST_VISITS;
}

static void add_candidate(size_search *job, int64_t size) {
    bool is_new = size > 0 && job->candidate_count < MOST_CANDIDATES;
    for (size_t i = 0; is_new && i < job->candidate_count; i++) {
        is_new = job->candidates[i] != size;
    }
    if (is_new) {
        job->candidates[job->candidate_count++] = size;
    }
}

/* An open size may have to match one that is given, or one of a weight or a Reshape. */
static void list_candidates(size_search *job) {
    for (size_t i = 0; i < COUNT_OF(usual_sizes); i++) {
        add_candidate(job, usual_sizes[i]);
    }
    for (size_t i = 0; i < job->given_count; i++) {
        add_candidate(job, job->dims[i].size);
    }
    for (size_t i = 0; i < job->graph->node_count; i++) {
        const miai_node *node = job->graph->nodes[i];
        for (int axis = 0; axis < node->rank; axis++) {
            add_candidate(job, dim_is_number(node->shape[axis]) ? node->shape[axis] : 0);
        }
    }
}

/* Gives each candidate in turn to the open sizes from `first` to before `end`, and keeps the one that does best. */
static size_t vary(size_search *job, size_t first, size_t end, miai_dim *best_dims, size_t best) {
    size_t bytes = job->dim_count * sizeof *job->dims;
    for (size_t c = 0; c < job->candidate_count && goes_on(job, best); c++) {
        bool changed = false;
        for (size_t i = first; i < end; i++) {
            if (end - first == 1 || !job->is_batch[i]) {
                changed |= job->dims[i].size != job->candidates[c];
                job->dims[i].size = job->candidates[c];
            }
        }
        size_t score = changed ? attempt(job) : 0;
        if (score > best) {
            best = score;
            memcpy(best_dims, job->dims, bytes);
        }
    }
    memcpy(job->dims, best_dims, bytes);
    return best;
}

/* Tries each candidate as the width of rows, of pictures' channels and of sequences, and as a length. */
static size_t choose_free_shape(size_search *job, size_t best) {
    miai_tensor best_shape = job->free_shape;
    for (size_t c = 0; c < job->candidate_count; c++) {
        int64_t size = job->candidates[c];
        const miai_tensor forms[] = {{.rank = 2, .shape = {2, size}},
                                     {.rank = 4, .shape = {2, size, 32, 32}},
                                     {.rank = 3, .shape = {2, 32, size}},
                                     {.rank = 3, .shape = {2, size, 32}},
                                     {.rank = 1, .shape = {size}}};
        for (size_t i = 0; i < COUNT_OF(forms) && goes_on(job, best); i++) {
            job->free_shape = forms[i];
            size_t score = attempt(job);
            best_shape = score > best ? forms[i] : best_shape;
            best = score > best ? score : best;
        }
    }
    job->free_shape = best_shape;
    return best;
}

/* Varies the lengths together, as the sides of a picture, and then each size alone, for as long as that helps. */
static miai_status search(size_search *job, miai_error *error) {
    miai_dim *best_dims = arena_copy(&job->memory, job->dims, job->dim_count * sizeof *job->dims);
    if (!best_dims) {
        return error_no_memory(error);
    }
    list_candidates(job);
    size_t best = lacks_a_rank(job->graph) ? choose_free_shape(job, 0) : attempt(job);
    for (bool improved = true; improved && goes_on(job, best);) {
        size_t before = best;
        best = vary(job, job->given_count, job->dim_count, best_dims, best);
        for (size_t i = job->dim_count; i-- > job->given_count;) {
            best = vary(job, i, i + 1, best_dims, best);
        }
        improved = best > before;
    }
    return job->failure.status == MIAI_ERROR_MEMORY ? error_copy(error, &job->failure) : MIAI_OK;
}

static miai_status open_search(size_search *job, miai_error *error) {
    job->graph = session_graph_as_written(job->model, NULL, error);
    if (!job->graph) {
        return error->status;
    }
    size_t count = job->graph->input_count;
    job->decides_shape = arena_alloc(&job->memory, count, sizeof *job->decides_shape);
    job->shapes = arena_alloc(&job->memory, count, sizeof *job->shapes);
    job->samples = arena_alloc(&job->memory, count, sizeof(miai_tensor *));
    miai_status status =
        job->memory.ran_out ? error_no_memory(error) : needs_stages(job->graph, &job->has_stages, error);
    /* Only a run knows what stages compute, but a flag or a length among the inputs may settle some of it. */
    for (size_t i = 0; status == MIAI_OK && job->has_stages && i < count; i++) {
        job->decides_shape[i] = node_is_short_integer_list(job->graph->inputs[i]);
    }
    return status != MIAI_OK || job->has_stages ? status : find_deciding_inputs(job->graph, job->decides_shape, error);
}

static void close_search(size_search *job) {
    for (size_t i = 0; job->samples && i < job->graph->input_count; i++) {
        miai_tensor_free(job->samples[i]);
    }
    fold_cache_free(&job->folded);
    graph_free(job->graph);
    arena_free(&job->memory);
}

static miai_status list_dims(size_search *job, const miai_dim *dims, int64_t batch, miai_error *error) {
    const graph *g = job->model->net.graph;
    job->dims = arena_alloc(&job->memory, job->given_count + g->dims.count, sizeof *job->dims);
    job->is_batch = arena_alloc(&job->memory, job->given_count + g->dims.count, sizeof *job->is_batch);
    bool *listed = arena_alloc(&job->memory, g->dims.count, sizeof *listed);
    if (job->memory.ran_out) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < job->given_count; i++) {
        job->dims[job->dim_count++] = dims[i];
        listed[dim_position(dim_find(&g->dims, dims[i].name))] = true;
    }
    for (int axis = 0; axis < MIAI_MAX_RANK; axis++) {
        for (size_t i = 0; i < g->input_count; i++) {
            int64_t dim =
                axis < g->inputs[i]->rank ? dim_as_labelled(&g->dims, g->inputs[i]->shape[axis]) : DIM_UNKNOWN;
            if (!dim_is_number(dim) && dim != DIM_UNKNOWN && !dim_default(&g->dims, dim) &&
                !listed[dim_position(dim)]) {
                listed[dim_position(dim)] = true;
                job->is_batch[job->dim_count] = axis == 0;
                job->dims[job->dim_count++] = (miai_dim){dim_name(&g->dims, dim), axis == 0 ? batch : usual_sizes[0]};
            }
        }
    }
    return MIAI_OK;
}

/* ---- The limits ---- */

/* Plans the model on `reference` to apply the limits. A batch that runs in slices is not bound by the limits of one
 * plan. */
static miai_status check_limits(const miai_model *model, const miai_tensor *inputs, miai_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < miai_model_input_count(model); i++) {
        bytes += tensor_bytes(&inputs[i]);
    }
    if (bytes < LARGE_INPUT_BYTES || (model->independent_rows && model->is_large)) {
        return MIAI_OK;
    }
    miai_error cause = {0};
    miai_config *config = harness_reference_config(config_or_defaults(NULL), &cause);
    miai_session *session = config ? miai_session_new(model, config, &cause) : NULL;
    miai_context *context = miai_context_new(session, &cause);
    if (context) {
        (void)context_bind(context, inputs, miai_model_input_count(model), &cause);
    }
    miai_context_free(context);
    miai_session_free(session);
    miai_config_free(config);
    /* Any other failure is for the real run to report, or to avoid. */
    return cause.status == MIAI_ERROR_LIMIT ? error_copy(error, &cause) : MIAI_OK;
}

static miai_status choose(size_search *job, const miai_dim *dims, int64_t batch, miai_tensor *inputs,
                          miai_error *error) {
    const miai_model *model = job->model;
    job->given = arena_copy(&job->memory, inputs, miai_model_input_count(model) * sizeof *inputs);
    miai_status status =
        job->given ? miai_model_input_shapes(model, dims, job->given_count, inputs, error) : error_no_memory(error);
    status = status == MIAI_OK ? list_dims(job, dims, batch, error) : status;
    if (status == MIAI_OK && (job->dim_count > job->given_count || lacks_a_rank(model->net.graph))) {
        status = open_search(job, error);
        status = status == MIAI_OK ? search(job, error) : status;
        if (status != MIAI_OK) {
            error_prefix(error, "%s", model->source);
        }
    }
    if (status == MIAI_OK && (status = shape_inputs(job, inputs, error)) != MIAI_OK) {
        error_prefix(error, "%s", model->source);
    }
    return status == MIAI_OK ? check_limits(model, inputs, error) : status;
}

miai_status miai_model_sample_shapes(const miai_model *model, const miai_dim *dims, size_t dim_count, int64_t batch,
                                     uint64_t seed, miai_tensor *inputs, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!model) {
        return error_null_argument(error, "model");
    }
    if (!inputs && miai_model_input_count(model) > 0) {
        return error_null_data(error, "list of inputs");
    }
    if (miai_model_input_count(model) == 0) {
        return miai_model_input_shapes(model, dims, dim_count, inputs, error);
    }
    size_search job = {.model = model, .seed = seed, .given_count = dim_count};
    miai_error cause;
    miai_status status = choose(&job, dims, batch, inputs, &cause);
    close_search(&job);
    return status == MIAI_OK ? MIAI_OK : error_copy(error, &cause);
}
