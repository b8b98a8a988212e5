/* Einsum: operands are contracted two at a time, each pair by one MatMul. */
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/ops_matmul.h"
#include "core/formats/onnx/sizes.h"

#include <math.h>
#include <string.h>

/* A label names an axis. The first ones are for the axes under an ellipsis, which end at FIRST_LETTER. Letters follow
 * in ASCII order. That is also the order of an output that the equation leaves out. */
#define FIRST_LETTER MIAI_MAX_RANK
#define LETTER_COUNT 26
#define LABEL_COUNT (FIRST_LETTER + 2 * LETTER_COUNT)
#define LABEL_BIT(label) ((label_set)1 << (label))
#define ELLIPSIS_LABELS (LABEL_BIT(FIRST_LETTER) - 1)

#define MOST_OPERANDS 32
#define GUESSED_SIZE 64 /* of a symbolic axis, when the order of contractions is chosen */

typedef uint64_t label_set;

typedef struct term {
    const miai_node *node;
    int rank;
    int labels[MIAI_MAX_RANK];
} term;

typedef struct einsum {
    onnx_call *call;
    graph *g;
    term operands[MOST_OPERANDS];
    size_t count;
    term output;
    double sizes[LABEL_COUNT];
} einsum;

static label_set labels_of(const term *t) {
    label_set set = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        set |= LABEL_BIT(t->labels[axis]);
    }
    return set;
}

static int count_of(label_set set) {
    int count = 0;
    for (; set; set &= set - 1) {
        count++;
    }
    return count;
}

/* The first axis with this label, or -1. */
static int axis_of(const term *t, int label) {
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->labels[axis] == label) {
            return axis;
        }
    }
    return -1;
}

static void append(einsum *job, term *t, int label) {
    if (t->rank == MIAI_MAX_RANK) {
        onnx_refuse(job->call, "a term or a partial result has more than the limit of %d axes", MIAI_MAX_RANK);
    } else {
        t->labels[t->rank++] = label;
    }
}

/* Appends those labels of `from` that are in the set, in their order. */
static void append_from(einsum *job, term *t, const term *from, label_set set) {
    for (int axis = 0; axis < from->rank; axis++) {
        if (set & LABEL_BIT(from->labels[axis])) {
            append(job, t, from->labels[axis]);
        }
    }
}

/* ---- The equation ---- */

static int letter_label(char letter) {
    if (letter >= 'A' && letter <= 'Z') {
        return FIRST_LETTER + (letter - 'A');
    }
    return letter >= 'a' && letter <= 'z' ? FIRST_LETTER + LETTER_COUNT + (letter - 'a') : -1;
}

/* Reads letters and up to one ellipsis, which stands for `hidden` axes. Returns the first character that is left. */
static const char *read_term(einsum *job, const char *text, int hidden, term *t) {
    bool has_ellipsis = false;
    t->rank = 0;
    for (;; text++) {
        if (letter_label(*text) >= 0) {
            append(job, t, letter_label(*text));
        } else if (!has_ellipsis && strncmp(text, "...", 3) == 0) {
            for (int label = FIRST_LETTER - hidden; label < FIRST_LETTER; label++) {
                append(job, t, label);
            }
            has_ellipsis = true;
            text += 2;
        } else if (*text != ' ') {
            return text;
        }
    }
}

static const char *read_operands(einsum *job, const char *text) {
    for (size_t i = 0; i < job->count; i++) {
        term *t = &job->operands[i];
        const miai_node *x = job->call->inputs[i];
        if (i > 0 && *text++ != ',') {
            onnx_refuse(job->call, "the equation must have %zu terms of letters, one for each input", job->count);
            return NULL;
        }
        read_term(job, text, 0, t); /* counts the letters */
        text = read_term(job, text, x->rank - t->rank, t);
        if (t->rank != x->rank) {
            onnx_refuse(job->call, "input %zu has %d axes, but its term in the equation has %d", i, x->rank, t->rank);
            return NULL;
        }
        t->node = widened(job->g, x);
    }
    return text;
}

static void read_output(einsum *job, const char *text) {
    label_set seen = 0;
    label_set repeated = 0;
    for (size_t i = 0; i < job->count; i++) {
        for (int axis = 0; axis < job->operands[i].rank; axis++) {
            int label = job->operands[i].labels[axis];
            int64_t size = job->call->inputs[i]->shape[axis];
            job->sizes[label] = fmax(job->sizes[label], dim_is_number(size) ? (double)size : GUESSED_SIZE);
            repeated |= seen & LABEL_BIT(label) & ~ELLIPSIS_LABELS;
            seen |= LABEL_BIT(label);
        }
    }
    if (strncmp(text, "->", 2) == 0) {
        text = read_term(job, text + 2, count_of(seen & ELLIPSIS_LABELS), &job->output);
    } else {
        for (int label = 0; label < LABEL_COUNT; label++) {
            if (seen & ~repeated & LABEL_BIT(label)) {
                append(job, &job->output, label);
            }
        }
    }
    label_set wanted = labels_of(&job->output);
    if (*text) {
        onnx_refuse(job->call, "the equation cannot be read from '%.20s' on", text);
    } else if ((wanted & ~seen) || count_of(wanted) != job->output.rank) {
        onnx_refuse(job->call, "the equation's output repeats a letter, or has one that no input has");
    }
}

/* ---- Steps on one operand ---- */

/* t's tensor with its axes in the order of another term's labels. */
static const miai_node *arranged(einsum *job, const term *t, const term *order) {
    int64_t perm[MIAI_MAX_RANK] = {0};
    for (int axis = 0; axis < order->rank; axis++) {
        perm[axis] = axis_of(t, order->labels[axis]);
    }
    return build_transpose(job->g, t->node, (miai_ints){(size_t)order->rank, perm});
}

/* Replaces two axes by their diagonal, as the last axis. In a flattened square that is every (side + 1)th element. */
static term diagonal(einsum *job, const term *t, int first, int second) {
    graph *g = job->g;
    term result = {0};
    int64_t perm[MIAI_MAX_RANK];
    for (int axis = 0; axis < t->rank; axis++) {
        if (axis != first && axis != second) {
            perm[result.rank] = axis;
            append(job, &result, t->labels[axis]);
        }
    }
    int others = result.rank;
    perm[others] = first;
    perm[others + 1] = second;
    append(job, &result, t->labels[first]);
    const miai_node *x = build_transpose(g, t->node, (miai_ints){(size_t)others + 2, perm});
    const miai_node *side = size_of(g, t->node, first);
    x = reshape_to(g, x, NODES(shape_between(g, x, 0, others), times(g, side, side)));
    const miai_node *places = count_up(g, side);
    result.node = build_gather(g, x, times(g, places, build_with_scalar(g, MIAI_OP_ADD, side, 1)), -1);
    return result;
}

static void take_diagonals(einsum *job, term *t) {
    for (int axis = 1; axis < t->rank; axis++) {
        int first = axis_of(t, t->labels[axis]);
        if (first < axis) {
            *t = diagonal(job, t, first, axis);
            axis = 0;
        }
    }
}

static void sum_all_but(einsum *job, term *t, label_set kept) {
    int64_t axes[MIAI_MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        if (!(kept & LABEL_BIT(t->labels[axis]))) {
            axes[count++] = axis;
        }
    }
    if (count) {
        term result = {.node = build_reduce(job->g, MIAI_OP_REDUCE_SUM, t->node, (miai_ints){count, axes}, false)};
        append_from(job, &result, t, kept);
        *t = result;
    }
}

/* ---- Contraction ---- */

/* A summed axis of size 1 stretches to the other operand's size. MatMul does that only for the batch axes. */
static void stretch_summed_axes(einsum *job, term *t, const term *other, label_set summed) {
    const miai_node *sizes[MIAI_MAX_RANK];
    for (int axis = 0; axis < t->rank; axis++) {
        int label = t->labels[axis];
        sizes[axis] =
            summed & LABEL_BIT(label) ? size_of(job->g, other->node, axis_of(other, label)) : size_number(job->g, 1);
    }
    t->node = summed ? expand_to(job->g, t->node, sizes, (size_t)t->rank) : t->node;
}

/* Axes [batch..., rows..., columns...] as [batch..., rows, columns]. */
static const miai_node *as_matrices(graph *g, const miai_node *x, int first_row, int first_column, int rank) {
    const miai_node *batch = shape_between(g, x, 0, first_row);
    const miai_node *rows = size_product(g, x, first_row, first_column);
    return reshape_to(g, x, NODES(batch, rows, size_product(g, x, first_column, rank)));
}

/* `needed` has the labels of the output and of all other operands. */
static term contract(einsum *job, term left, term right, label_set needed) {
    graph *g = job->g;
    label_set shared = labels_of(&left) & labels_of(&right);
    label_set summed = shared & ~needed;
    stretch_summed_axes(job, &left, &right, summed);
    stretch_summed_axes(job, &right, &left, summed);

    term result = {0};
    append_from(job, &result, &left, shared & needed);
    int batch_end = result.rank;
    term right_order = result;
    append_from(job, &result, &left, ~shared);
    int rows_end = result.rank;
    term left_order = result;
    append_from(job, &result, &right, ~shared);
    append_from(job, &left_order, &left, summed);
    append_from(job, &right_order, &left, summed);
    int summed_end = right_order.rank;
    append_from(job, &right_order, &right, ~shared);

    const miai_node *a = arranged(job, &left, &left_order);
    const miai_node *b = arranged(job, &right, &right_order);
    const miai_node *rows = as_matrices(g, a, batch_end, rows_end, left.rank);
    const miai_node *columns = as_matrices(g, b, batch_end, summed_end, right.rank);
    const miai_node *y = summed ? matmul_of_any_type(job->call, rows, columns) : times(g, rows, columns);
    result.node = reshape_to(g, y,
                             NODES(shape_between(g, y, 0, batch_end), shape_between(g, a, batch_end, rows_end),
                                   shape_between(g, b, summed_end, right.rank)));
    return result;
}

static label_set needed_without(const einsum *job, size_t first, size_t second) {
    label_set needed = labels_of(&job->output);
    for (size_t i = 0; i < job->count; i++) {
        needed |= i == first || i == second ? 0 : labels_of(&job->operands[i]);
    }
    return needed;
}

static double contracted_size(const einsum *job, size_t first, size_t second) {
    label_set kept = labels_of(&job->operands[first]) | labels_of(&job->operands[second]);
    kept &= needed_without(job, first, second);
    double size = 1;
    for (int label = 0; label < LABEL_COUNT; label++) {
        size *= kept & LABEL_BIT(label) ? job->sizes[label] : 1;
    }
    return size;
}

/* Takes the pair with the smallest result, so that a chain of matrices and a vector never multiplies two matrices. */
static void contract_best_pair(einsum *job) {
    size_t first = 0;
    size_t second = 1;
    double smallest = INFINITY;
    for (size_t i = 0; i < job->count; i++) {
        for (size_t k = i + 1; k < job->count; k++) {
            double size = contracted_size(job, i, k);
            if (size < smallest) {
                smallest = size;
                first = i;
                second = k;
            }
        }
    }
    term *operands = job->operands;
    operands[first] = contract(job, operands[first], operands[second], needed_without(job, first, second));
    operands[second] = operands[--job->count];
}

static void convert_einsum(onnx_call *call) {
    einsum job = {.call = call, .g = call->g, .count = call->input_count};
    const char *equation = onnx_text(call, "equation", NULL);
    if (!equation || job.count > MOST_OPERANDS) {
        onnx_refuse(call, "it needs an equation, and at most %d inputs", MOST_OPERANDS);
        return;
    }
    const char *rest = read_operands(&job, equation);
    if (rest) {
        read_output(&job, rest);
    }
    for (size_t i = 0; i < job.count && !onnx_failed(call); i++) {
        take_diagonals(&job, &job.operands[i]);
        sum_all_but(&job, &job.operands[i], needed_without(&job, i, i));
    }
    while (job.count > 1 && !onnx_failed(call)) {
        contract_best_pair(&job);
    }
    call->outputs[0] = as_type(job.g, arranged(&job, &job.operands[0], &job.output), call->inputs[0]->dtype);
}

const onnx_op onnx_einsum_ops[] = {
    {"Einsum", 12, 1, SIZE_MAX, convert_einsum, 0, false},
    {0},
};
