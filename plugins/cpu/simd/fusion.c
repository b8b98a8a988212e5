#include "cpu/simd/fusion.h"

#include "cpu/simd/copy.h"

#define SHORT_ROW 16      /* columns below which a row wastes most of a vector */
#define COLUMN_BLOCK 4800 /* a longer row is split between tasks */

typedef struct stage_rule {
    stage_kind kind;    /* STAGE_LOAD, which is 0, for an op that has no stage */
    stage_kind swapped; /* when the running value is the second operand */
} stage_rule;

#define UNARY_RULE(name, expression) [MIAI_OP_##name] = {.kind = STAGE_##name},
#define COMMUTATIVE_RULE(name, expression) [MIAI_OP_##name] = {.kind = STAGE_##name, .swapped = STAGE_##name},
#define NONCOMMUTATIVE_RULE(name, expression)                                                                          \
    [MIAI_OP_##name] = {.kind = STAGE_##name, .swapped = STAGE_##name##_SWAPPED},

// clang-format off
static const stage_rule rules[] = {
    VECTOR_UNARY_OPS(UNARY_RULE)
    VECTOR_COMMUTATIVE_OPS(COMMUTATIVE_RULE)
    VECTOR_NONCOMMUTATIVE_OPS(NONCOMMUTATIVE_RULE)
    VECTOR_LONG_UNARY_OPS(UNARY_RULE)
    VECTOR_LONG_BINARY_OPS(NONCOMMUTATIVE_RULE)

    /* These compute the exp of several vectors together, so kernels/epilogue.h spells them out. */
    [MIAI_OP_SIGMOID] = {.kind = STAGE_SIGMOID},
    [MIAI_OP_SILU] = {.kind = STAGE_SILU},
    [MIAI_OP_MISH] = {.kind = STAGE_MISH},
};
// clang-format on

/* The value of a constant of one element, and 0 for any other node. */
static float scalar_or_zero(const miai_node *node) {
    return node->data && miai_node_count(node) == 1 ? *(const float *)node->data : 0;
}

static stage_rule rule_of(const miai_node *node) {
    if (node->op == MIAI_OP_POW) {
        float power = scalar_or_zero(node->inputs[1]);
        if (power == 2 || power == 3) {
            return (stage_rule){.kind = power == 2 ? STAGE_SQUARE : STAGE_CUBE};
        }
    }
    if (node->op == MIAI_OP_MOD && node->attrs->fmod) {
        return (stage_rule){STAGE_FMOD, STAGE_FMOD_SWAPPED};
    }
    if (node->op == MIAI_OP_GELU && node->attrs->approximate) {
        return (stage_rule){.kind = STAGE_GELU_TANH};
    }
    return (size_t)node->op < sizeof rules / sizeof *rules ? rules[node->op] : (stage_rule){.kind = STAGE_LOAD};
}

/* The other stages already compute what reproducible mode defines. */
static stage_rule reproducible_rule_of(const miai_node *node) {
    stage_rule rule = rule_of(node);
    if (rule.kind == STAGE_DIV && scalar_or_zero(node->inputs[1]) == 0) {
        return (stage_rule){STAGE_DEFINED_DIV, STAGE_DEFINED_DIV_SWAPPED};
    }
    return rule.kind == STAGE_POW ? (stage_rule){STAGE_DEFINED_POW, STAGE_DEFINED_POW_SWAPPED} : rule;
}

bool is_fusable(const miai_node *node) {
    return node->dtype == MIAI_F32 && rule_of(node).kind != STAGE_LOAD;
}

void step_add_operand(builder *b, step *opened, const miai_node *node, stage_kind kind, view operand) {
    frame_strides strides;
    view fitted = ensure_fits(b, operand, node->rank, node->shape, &opened->epilogue.cut, &strides);
    step_add_stage(opened, kind, fitted.at, strides);
}

/* Whether `input` is the latest value of an open step, whose epilogue has room for `stages` more and two stores. */
static bool can_follow(const builder *b, const miai_node *input, const miai_node *node, size_t stages) {
    const value *head = step_head_of(b, input);
    return head->is_open && head->tail == input->index && head->owner->epilogue.count + stages + 2 <= MAX_STAGES &&
           input->rank == node->rank && miai_node_count(input) == miai_node_count(node);
}

/* Moves `node` into the open step of `input`. If other nodes read `input` too, the step stores it first. */
static step *follow(builder *b, const miai_node *input, const miai_node *node) {
    value *head = step_head_of(b, input);
    if (input->use_count > 1) {
        step_epilogue *epilogue = &head->owner->epilogue;
        bool may_stay_local = input->dtype == MIAI_F32;
        epilogue->rereads[epilogue->count] = may_stay_local ? (uint8_t)smaller(input->use_count - 1, MAX_STAGES) : 0;
        step_add_store(b, head->owner, input);
    }
    head->tail = node->index;
    b->values[node->index].owner = head->owner;
    b->values[node->index].head = b->values[input->index].head;
    return head->owner;
}

const decoding *pending_decoding(const builder *b, const miai_node *node) {
    return b->values[node->index].compute ? &b->values[node->index].decoded : NULL;
}

step *join_step(builder *b, const miai_node *input, const miai_node *node) {
    const decoding *from = pending_decoding(b, input);
    if (!from) {
        return can_follow(b, input, node, 1) ? follow(b, input, node) : NULL;
    }
    if (!can_follow(b, from->bytes, node, 2)) {
        return NULL;
    }
    step *opened = follow(b, from->bytes, node);
    if (from->is_shared && from->bytes->use_count == 1) {
        step_add_store(b, opened, from->bytes);
    }
    if (from->zero != 0 || from->scale != 1) {
        opened->epilogue.stages[opened->epilogue.count++] =
            (stage){.kind = STAGE_DEQUANTISE, .inner = from->zero, .outer = from->scale};
    }
    return opened;
}

stage decoding_stage(const decoding *from, stage_kind kind) {
    return (stage){.kind = STAGE_READ_BYTES,
                   .is_signed = from->bytes->dtype == MIAI_I8,
                   .combines = (uint8_t)kind,
                   .inner = from->zero,
                   .outer = from->scale};
}

/* What a stage reads for this input. An earlier value of the same step has been stored by now, and is read back. */
static view operand_view(builder *b, const step *opened, const miai_node *input) {
    const decoding *from = pending_decoding(b, input);
    const miai_node *stored = from ? from->bytes : input;
    return opened && b->values[stored->index].owner == opened ? b->values[stored->index].stored : value_view(b, stored);
}

/* Completes the last stage, which has got the operand_view of `input`. */
static void decode_operand(const builder *b, step *opened, const miai_node *input) {
    const decoding *from = pending_decoding(b, input);
    stage *last = &opened->epilogue.stages[opened->epilogue.count - 1];
    if (from) {
        stage placed = *last;
        *last = decoding_stage(from, placed.kind);
        last->splat = placed.splat;
        last->sample_stride = placed.sample_stride;
        last->point_stride = placed.point_stride;
    }
}

/* If the node is a Mul by a constant of one element, returns that. */
static const float *scalar_factor(const miai_node *node) {
    for (size_t i = 0; node->op == MIAI_OP_MUL && i < 2; i++) {
        if (node->inputs[i]->data && miai_node_count(node->inputs[i]) == 1) {
            return node->inputs[i]->data;
        }
    }
    return NULL;
}

/* Mul, Mish and Mul become one stage, if `node` is the last and no store lies between them. The bits stay the same. */
static bool merge_scaled_mish(step_epilogue *epilogue, const miai_node *node, size_t position) {
    size_t count = epilogue->count;
    if (count < 2 || epilogue->stages[count - 1].kind != STAGE_MISH || epilogue->stages[count - 2].kind != STAGE_MUL) {
        return false;
    }
    const float *inner = scalar_factor(node->inputs[position]->inputs[0]);
    const float *outer = scalar_factor(node);
    if (!inner || !outer || epilogue->places[count - 2].data != inner) {
        return false;
    }
    epilogue->stages[count - 2] = (stage){.kind = STAGE_SCALED_MISH, .inner = *inner, .outer = *outer};
    epilogue->places[count - 2] = (place){0};
    epilogue->count--;
    return true;
}

/* Adds the node's own stage. The running value is its input at `position`. */
static void add_node(builder *b, step *opened, const miai_node *node, size_t position) {
    stage_rule rule = b->device->host->reproducible ? reproducible_rule_of(node) : rule_of(node);
    if (stage_is_unary(rule.kind)) {
        opened->epilogue.stages[opened->epilogue.count++] = (stage){.kind = rule.kind};
        return;
    }
    if (merge_scaled_mish(&opened->epilogue, node, position)) {
        return;
    }
    const miai_node *other = node->inputs[1 - position];
    step_add_operand(b, opened, node, position == 0 ? rule.kind : rule.swapped, operand_view(b, opened, other));
    decode_operand(b, opened, other);
}

static void run_elementwise(const job *run, size_t task, void *scratch) {
    (void)scratch;
    const step_epilogue *epilogue = &run->step->epilogue;
    const size_t *blocks = run->plan;
    size_t rows = epilogue->samples * epilogue->points;
    size_t first = part_start(rows * *blocks, task, run->step->task_count);
    size_t end = part_start(rows * *blocks, task + 1, run->step->task_count);
    while (first < end) {
        size_t column = first / rows * COLUMN_BLOCK;
        patch part = {.point = first % rows, .column = column};
        part.point_count = smaller(end - first, rows - part.point);
        part.column_count = smaller(COLUMN_BLOCK, epilogue->columns - column);
        job_run_epilogue(run, part);
        first += part.point_count;
    }
}

static bool all_fit(const view *operands, size_t count, const frame *cut) {
    frame_strides strides;
    for (size_t i = 0; i < count; i++) {
        if (!view_fits(&operands[i], cut, &strides)) {
            return false;
        }
    }
    return true;
}

/* The columns stay a single axis if that is long enough, so that later per-channel operands fit the frame too. */
static frame choose_frame(const view *operands, size_t count, layout order) {
    int rank = operands->rank;
    int first_column = rank > 0 ? rank - 1 : 0;
    frame chosen = {order, first_column > 1 ? 1 : 0, first_column};
    for (bool found = false; first_column >= 0; first_column--) {
        if (found && view_extent(operands, order, chosen.first_column, rank) >= SHORT_ROW) {
            break;
        }
        for (int attempt = 0; attempt <= first_column; attempt++) {
            frame cut = {order, (attempt + 1) % (first_column + 1), first_column};
            if (all_fit(operands, count, &cut)) {
                chosen = cut;
                found = true;
                break;
            }
        }
    }
    return chosen;
}

step *open_elementwise(builder *b, const miai_node *node, frame cut, view source) {
    view shape = view_of_shape(node);
    size_t columns = view_extent(&shape, cut.order, cut.first_column, node->rank);
    size_t blocks = divide_up(columns, COLUMN_BLOCK);
    size_t tasks = task_count_for(b, miai_node_count(node) / columns * blocks, smaller(columns, COLUMN_BLOCK) + 16);
    step *made = step_new(b, "elementwise", run_elementwise, tasks, &blocks, sizeof blocks);
    step_open(b, made, node, cut);
    step_add_operand(b, made, node, STAGE_LOAD, source);
    return made;
}

static void start_elementwise(builder *b, const miai_node *node) {
    view operands[2] = {0};
    size_t position = node->input_count == 2 && miai_node_count(node->inputs[1]) > miai_node_count(node->inputs[0]);
    for (size_t i = 0; i < node->input_count; i++) {
        operands[i] = view_broadcast(operand_view(b, NULL, node->inputs[i]), node->rank, node->shape);
    }
    frame cut = choose_frame(operands, node->input_count, view_layout(&operands[position]));
    step *opened = open_elementwise(b, node, cut, operand_view(b, NULL, node->inputs[position]));
    decode_operand(b, opened, node->inputs[position]);
    add_node(b, opened, node, position);
}

static void compute_decoding(builder *b, const miai_node *node) {
    if (!join_step(b, node, node)) {
        view bytes = operand_view(b, NULL, node);
        decode_operand(b, open_elementwise(b, node, choose_frame(&bytes, 1, view_layout(&bytes)), bytes), node);
    }
    b->values[node->index].compute = NULL;
}

void defer_decoding(builder *b, const miai_node *node, decoding from) {
    from.is_shared |= node->use_count > 1;
    b->values[node->index].decoded = from;
    b->values[node->index].compute = compute_decoding;
}

void plan_fusable(builder *b, const miai_node *node) {
    /* If both inputs are in open steps, join the later one, and read the earlier one's value from memory. */
    size_t preferred = node->input_count == 2 && node->inputs[1]->index > node->inputs[0]->index;
    if (node->input_count == 2 && pending_decoding(b, node->inputs[preferred]) &&
        can_follow(b, node->inputs[1 - preferred], node, 1)) {
        preferred = 1 - preferred; /* bytes cost less memory than the other's floats */
    }
    for (size_t i = 0; i < node->input_count; i++) {
        size_t position = preferred ^ i;
        step *opened = join_step(b, node->inputs[position], node);
        if (opened) {
            add_node(b, opened, node, position);
            return;
        }
    }
    start_elementwise(b, node);
}

/* Lists the axes whose size is not 1, and returns how many there are. */
static int long_axes(const miai_node *node, int *axes) {
    int count = 0;
    for (int axis = 0; axis < node->rank; axis++) {
        if (node->shape[axis] != 1) {
            axes[count++] = axis;
        }
    }
    return count;
}

/* `renamed` gets the axis that each long axis of the input becomes. False unless only axes of size 1 come or go. */
static bool keeps_long_axes(const miai_node *reshape, int *renamed) {
    int from[MIAI_MAX_RANK];
    int to[MIAI_MAX_RANK];
    int count = long_axes(reshape->inputs[0], from);
    bool keeps = long_axes(reshape, to) == count;
    for (int i = 0; keeps && i < count; i++) {
        keeps = reshape->inputs[0]->shape[from[i]] == reshape->shape[to[i]];
        renamed[from[i]] = to[i];
    }
    return keeps;
}

bool fuse_reshape(builder *b, const miai_node *node) {
    const miai_node *input = node->inputs[0];
    const value *head = step_head_of(b, input);
    int renamed[MIAI_MAX_RANK];
    if (!head->is_open || head->tail != input->index || input->use_count > 1 || !keeps_long_axes(node, renamed)) {
        return false;
    }
    frame *cut = &follow(b, input, node)->epilogue.cut;
    frame fresh = {ROW_MAJOR, 0, 0};
    int count = 0;
    for (int axis = 0; axis < node->rank; axis++) {
        if (node->shape[axis] == 1) {
            fresh.order.axes[count++] = axis;
        }
    }
    fresh.first_point = fresh.first_column = count;
    for (int position = 0; position < input->rank; position++) {
        if (input->shape[cut->order.axes[position]] != 1) {
            fresh.order.axes[count++] = renamed[cut->order.axes[position]];
            fresh.first_point += position < cut->first_point;
            fresh.first_column += position < cut->first_column;
        }
    }
    *cut = fresh;
    return true;
}

bool fuse_rotary_embedding(builder *b, const miai_node *node) {
    if (!node->attrs->interleaved || node->attrs->num_heads != 1) {
        return false;
    }
    view tables[2] = {value_packed(b, node->inputs[1], ROW_MAJOR), value_packed(b, node->inputs[2], ROW_MAJOR)};
    if (!can_follow(b, node->inputs[0], node, 2)) {
        return false;
    }
    const frame *cut = &step_head_of(b, node->inputs[0])->owner->epilogue.cut;
    if (cut->first_point != 1 || cut->first_column != 2 || cut->order.axes[0] != 0 || cut->order.axes[1] != 1) {
        return false;
    }
    step *opened = follow(b, node->inputs[0], node);
    for (size_t i = 0; i < 2; i++) {
        frame_strides strides = {tables[i].shape[0] > 1 ? tables[i].strides[0] : 0, tables[i].strides[1], 1};
        step_add_stage(opened, i == 0 ? STAGE_ROTATE : STAGE_SINES, tables[i].at, strides);
    }
    return true;
}
