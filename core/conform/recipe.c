#include "core/conform/recipe.h"

#include "core/base/error.h"
#include "core/conform/fill.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define MOST_STEPS 24
#define MOST_OPERANDS 16

typedef struct reader {
    built_case *built;
    graph *g;
    miai_dtype dtype;
    bool half;
    random_state random;
    const miai_node *steps[MOST_STEPS];

    /* The step that is being read. */
    miai_op op;
    miai_attrs attrs;
    const miai_node *operands[MOST_OPERANDS];
} reader;

static const miai_node *bad_word(reader *job, const char *word) {
    return graph_fail(job->g, MIAI_ERROR_USAGE, "cannot read '%s' in its recipe", word);
}

/* Reads numbers that have one character between them, and returns how many. */
static size_t read_numbers(const char *text, int64_t numbers[MIAI_MAX_RANK]) {
    size_t count = 0;
    for (char *end = NULL; count < MIAI_MAX_RANK && *text; text = *end ? end + 1 : end) {
        numbers[count] = strtoll(text, &end, 10);
        if (end == text) {
            break;
        }
        count++;
    }
    return count;
}

static int64_t read_whole_attr(const attr_spec *spec, const char *text) {
    miai_dtype dtype = MIAI_F32;
    if (spec->kind == ATTR_DTYPE && dtype_from_name(text, &dtype)) {
        return dtype;
    }
    for (int64_t i = 0; spec->kind == ATTR_CHOICE && spec->choices[i]; i++) {
        if (strcmp(spec->choices[i], text) == 0) {
            return i;
        }
    }
    return strtoll(text, NULL, 10);
}

static void read_attr(reader *job, const char *name, const char *text) {
    const attr_spec *spec = op_spec_of(job->op)->attrs;
    while (spec && spec->name && strcmp(spec->name, name) != 0) {
        spec++;
    }
    if (!spec || !spec->name) {
        bad_word(job, name);
    } else if (spec->kind == ATTR_INTS) {
        int64_t *items = arena_alloc(&job->g->memory, MIAI_MAX_RANK, sizeof *items);
        *(miai_ints *)attr_field(&job->attrs, spec) = (miai_ints){items ? read_numbers(text, items) : 0, items};
        if (!items) {
            graph_fail(job->g, MIAI_ERROR_MEMORY, "out of memory");
        }
    } else if (spec->kind == ATTR_REAL) {
        *(double *)attr_field(&job->attrs, spec) = strtod(text, NULL);
    } else {
        *(int64_t *)attr_field(&job->attrs, spec) = read_whole_attr(spec, text);
    }
}

static miai_dtype usual_type(const reader *job, size_t position) {
    if (op_has_condition(job->op) && position == 0) {
        return MIAI_BOOL;
    }
    return op_input_is_indices(job->op, position) ? MIAI_I32 : job->dtype;
}

/* An operand's default values: inside the op's domain, and such that each element affects the result. */
static fill_kind usual_fill(miai_op op, size_t position) {
    switch (op) {
    case MIAI_OP_SQRT:
    case MIAI_OP_LOG:
        return FILL_POSITIVE;
    case MIAI_OP_POW:
        return position == 0 ? FILL_POSITIVE : FILL_TIES;
    case MIAI_OP_SHIFT_LEFT:
    case MIAI_OP_SHIFT_RIGHT:
        return position == 1 ? FILL_COUNT : FILL_PLAIN;
    case MIAI_OP_REDUCE_SUM:
    case MIAI_OP_REDUCE_MEAN:
    case MIAI_OP_CUM_SUM:
        return FILL_SUMMAND;
    case MIAI_OP_REDUCE_PROD:
        return FILL_FACTOR;
    case MIAI_OP_REDUCE_AND:
        return FILL_DENSE;
    case MIAI_OP_REDUCE_OR:
        return FILL_SPARSE;
    case MIAI_OP_ARG_SORT:
        return FILL_TIES;
    case MIAI_OP_GATHER:
    case MIAI_OP_SCATTER_ELEMENTS:
        return position == 1 ? FILL_INDEX : FILL_PLAIN;
    case MIAI_OP_ROI_ALIGN:
        return position == 1 ? FILL_INDEX : position == 2 ? FILL_TIES : FILL_PLAIN;
    case MIAI_OP_MATMUL:
    case MIAI_OP_CONV:
        return position == 1 ? FILL_WEIGHTS : FILL_PLAIN;
    case MIAI_OP_LSTM:
    case MIAI_OP_GRU:
    case MIAI_OP_RNN:
        return position == 1 ? FILL_INDEX : position == 2 ? FILL_WEIGHTS : FILL_PLAIN;
    case MIAI_OP_BATCH_NORMALIZATION:
        return position == 4 ? FILL_POSITIVE : FILL_PLAIN;
    case MIAI_OP_ATTENTION:
        return position == 3 ? FILL_HIDE : FILL_PLAIN;
    default:
        return miai_family_is_elementwise(op_spec_of(op)->family) ? FILL_TIES : FILL_PLAIN;
    }
}

/* For a second operand: the length of the axis that it indexes, or the K of the GEMM or convolution that it is part of.
 */
static int64_t usual_extent(const reader *job, const miai_tensor *second) {
    const miai_node *first = job->operands[0];
    if (op_input_is_indices(job->op, 1)) {
        return first->shape[(job->attrs.axis + first->rank) % first->rank];
    }
    if (job->op == MIAI_OP_CONV) {
        return (int64_t)miai_shape_count(second->rank - 1, second->shape + 1);
    }
    return job->op == MIAI_OP_MATMUL ? first->shape[first->rank - 1] : 0;
}

static const miai_node *add_tensor(reader *job, miai_tensor tensor, const fill_spec *fill, bool constant) {
    graph *g = job->g;
    miai_tensor *filled = tensor_new("operand", tensor.dtype, tensor.rank, tensor.shape, NULL);
    if (filled) {
        fill_tensor(filled, fill, &job->random);
        tensor.data = arena_copy(&g->memory, filled->data, tensor_bytes(filled));
        tensor.name = arena_format(&g->memory, "input%zu", g->input_count + 1);
        miai_tensor_free(filled);
    }
    if (!tensor.data || !tensor.name) {
        return graph_fail(g, MIAI_ERROR_MEMORY, "out of memory");
    }
    if (constant) {
        return graph_constant(g, tensor.dtype, tensor.rank, tensor.shape, tensor.data);
    }
    if (g->input_count == RECIPE_MOST_INPUTS) {
        return bad_word(job, tensor.name);
    }
    job->built->inputs[g->input_count] = tensor;
    return graph_input(g, tensor.name, tensor.dtype, tensor.rank, tensor.shape);
}

static const miai_node *read_new_operand(reader *job, char *word, size_t position) {
    char *rest = NULL;
    bool constant = *word == 'c';
    miai_tensor tensor = {.dtype = usual_type(job, position)};
    tensor.rank = (int)read_numbers(strtok_r(word + constant, "@", &rest), tensor.shape);
    fill_spec fill = {
        .kind = usual_fill(job->op, position),
        .extent = position == 1 ? usual_extent(job, &tensor) : 0,
        .position = position,
        .copied = op_spec_of(job->op)->family == MIAI_FAMILY_MOVEMENT,
        .half = job->half,
    };
    if (op_is_recurrent(job->op) && fill.kind == FILL_WEIGHTS) {
        fill.extent = tensor.shape[2];
    }
    for (const char *tag; (tag = strtok_r(NULL, "@", &rest));) {
        if (*tag == '-' || (*tag >= '0' && *tag <= '9')) {
            fill.kind = FILL_VALUE;
            fill.extent = strtoll(tag, NULL, 10);
        } else if (!dtype_from_name(tag, &tensor.dtype) && !fill_from_name(tag, &fill.kind)) {
            return bad_word(job, tag);
        }
    }
    return add_tensor(job, tensor, &fill, constant);
}

static const miai_node *read_operand(reader *job, char *word, size_t position) {
    if (*word != '$') {
        return read_new_operand(job, word, position);
    }
    size_t number = word[1] ? strtoul(word + 1, NULL, 10) : job->built->step_count;
    return number > 0 && number <= job->built->step_count ? job->steps[number - 1] : bad_word(job, word);
}

/* Attributes come first, as the values of an operand may depend on them. */
static const miai_node *read_step(reader *job, char *text) {
    char *rest = NULL;
    const char *name = strtok_r(text, " ,!", &rest);
    if (!name || !op_from_name(name, &job->op)) {
        return bad_word(job, text);
    }
    job->attrs = op_default_attrs(job->op);
    char *words[MOST_OPERANDS];
    size_t count = 0;
    for (char *word; count < MOST_OPERANDS && (word = strtok_r(NULL, " ,", &rest));) {
        char *equals = strchr(word, '=');
        if (equals) {
            *equals = '\0';
            read_attr(job, word, equals + 1);
        } else {
            words[count++] = word;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (!(job->operands[i] = read_operand(job, words[i], i))) {
            return NULL;
        }
    }
    return graph_add(job->g, job->op, job->operands, count, &job->attrs);
}

static void read_steps(reader *job, char *text) {
    char *rest = NULL;
    for (char *step = strtok_r(text, ";", &rest), *next; step && job->g->error.status == MIAI_OK; step = next) {
        next = strtok_r(NULL, ";", &rest);
        bool is_output = !next || strchr(step, '!');
        const miai_node *node = job->built->step_count < MOST_STEPS ? read_step(job, step) : bad_word(job, step);
        if (!node) {
            return;
        }
        job->steps[job->built->step_count++] = node;
        if (is_output) {
            graph_add_result(job->g, node->name, node);
        }
    }
}

miai_status recipe_build(const conform_case *wanted, uint64_t seed, bool half, built_case *result, miai_error *error) {
    miai_error cause;
    *result = (built_case){.graph = graph_new(&cause)};
    char *text = result->graph ? arena_text(&result->graph->memory, wanted->recipe) : NULL;
    if (!text) {
        return error_no_memory(error);
    }
    reader job = {.built = result, .g = result->graph, .dtype = wanted->dtype, .half = half};
    job.random.counter = XXH64(wanted->name, strlen(wanted->name), seed);
    read_steps(&job, text);
    return graph_status(result->graph, error);
}
