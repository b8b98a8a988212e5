/*
 * The plugin ABI: all that a backend author needs.
 *
 * A plugin is a module named miai-NAME.so that exports miai_backend_entry. It does not link to libmiai; it reaches
 * the core through miai_host.
 *
 * The minor version rises when an op, an attribute, a slot or a field is appended. Any other change raises the major
 * version. A plugin loads in every host with its major version. Slots past its `size` count as NULL. Before it uses a
 * host function or field from a later minor version than 0, it checks host->abi_minor.
 */
#ifndef MIAI_BACKEND_H
#define MIAI_BACKEND_H

#include <miai/half.h>
#include <miai/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MIAI_ABI_MAJOR 1
#define MIAI_ABI_MINOR 1

/* Of docs/arithmetic.md, which defines every bit of a reproducible result. It rises whenever one of them changes. */
#define MIAI_ARITHMETIC_VERSION 1

/* ---- Graphs ---- */

/* docs/ops.md defines each. Ops are only appended, so a backend must decline values that it does not know. */
typedef enum miai_op {
    MIAI_OP_INPUT = 0, /* these two compute nothing, and are never offered to `supports` */
    MIAI_OP_CONSTANT,

    MIAI_OP_ABS,
    MIAI_OP_NEG,
    MIAI_OP_FLOOR,
    MIAI_OP_ROUND,
    MIAI_OP_SQRT,
    MIAI_OP_EXP,
    MIAI_OP_LOG,
    MIAI_OP_SIN,
    MIAI_OP_COS,
    MIAI_OP_ERF,
    MIAI_OP_TANH,
    MIAI_OP_RELU,
    MIAI_OP_SIGMOID,
    MIAI_OP_SOFTPLUS,
    MIAI_OP_SILU,
    MIAI_OP_MISH,
    MIAI_OP_GELU,

    MIAI_OP_ADD,
    MIAI_OP_SUB,
    MIAI_OP_MUL,
    MIAI_OP_DIV,
    MIAI_OP_MOD,
    MIAI_OP_POW,
    MIAI_OP_MIN,
    MIAI_OP_MAX,
    MIAI_OP_EQUAL,
    MIAI_OP_LESS,
    MIAI_OP_LESS_OR_EQUAL,
    MIAI_OP_GREATER,
    MIAI_OP_GREATER_OR_EQUAL,
    MIAI_OP_WHERE,
    MIAI_OP_CAST,

    MIAI_OP_BITWISE_AND,
    MIAI_OP_BITWISE_OR,
    MIAI_OP_BITWISE_XOR,
    MIAI_OP_BITWISE_NOT,
    MIAI_OP_SHIFT_LEFT,
    MIAI_OP_SHIFT_RIGHT,
    MIAI_OP_COUNT_ONES,
    MIAI_OP_REVERSE_BITS,
    MIAI_OP_LEADING_ZEROS,
    MIAI_OP_TRAILING_ZEROS,
    MIAI_OP_FIND_FIRST_SET,

    MIAI_OP_REDUCE_SUM,
    MIAI_OP_REDUCE_MEAN,
    MIAI_OP_REDUCE_PROD,
    MIAI_OP_REDUCE_MIN,
    MIAI_OP_REDUCE_MAX,
    MIAI_OP_REDUCE_AND,
    MIAI_OP_REDUCE_OR,
    MIAI_OP_REDUCE_XOR,

    MIAI_OP_RESHAPE,
    MIAI_OP_TRANSPOSE,
    MIAI_OP_EXPAND,
    MIAI_OP_SLICE,
    MIAI_OP_CONCAT,
    MIAI_OP_GATHER,

    MIAI_OP_MATMUL,
    MIAI_OP_CONV,
    MIAI_OP_MAX_POOL,
    MIAI_OP_AVERAGE_POOL,
    MIAI_OP_SOFTMAX,
    MIAI_OP_BATCH_NORMALIZATION,
    MIAI_OP_LAYER_NORMALIZATION,
    MIAI_OP_RMS_NORMALIZATION,
    MIAI_OP_ROTARY_EMBEDDING,
    MIAI_OP_ATTENTION,

    MIAI_OP_CUM_SUM,
    MIAI_OP_ARG_SORT,
    MIAI_OP_SCATTER_ELEMENTS,

    MIAI_OP_IDENTITY, /* the core resolves these four while planning, so no plugin meets them */
    MIAI_OP_SHAPE,
    MIAI_OP_RANGE,
    MIAI_OP_IF,

    MIAI_OP_LOOP_INDEX, /* the core runs loops, so no plugin meets these four either */
    MIAI_OP_LOOP_VALUE,
    MIAI_OP_LOOP,
    MIAI_OP_LOOP_RESULT,

    MIAI_OP_LSTM,
    MIAI_OP_GRU,
    MIAI_OP_RNN,

    MIAI_OP_MATMUL_INTEGER,
    MIAI_OP_CONV_INTEGER,

    MIAI_OP_RUN_SEED, /* a plugin meets this only as an input */
    MIAI_OP_THREEFRY,
    MIAI_OP_DFT,
    MIAI_OP_DET,
    MIAI_OP_ROI_ALIGN,

    MIAI_OP_MATMUL_COMPRESSED
} miai_op;

/* The kind of an op. Dispatch on this, never on a range of miai_op. Families are only appended, like ops. */
typedef enum miai_family {
    MIAI_FAMILY_SOURCE = 0, /* Input and Constant */
    MIAI_FAMILY_UNARY,      /* elementwise: one input, and a result of its type */
    MIAI_FAMILY_BINARY,     /* elementwise: two inputs that broadcast, and a result of their type */
    MIAI_FAMILY_COMPARISON, /* elementwise: two inputs that broadcast, and a bool result */
    MIAI_FAMILY_SELECT,     /* elementwise: Where */
    MIAI_FAMILY_CAST,       /* elementwise: Cast */
    MIAI_FAMILY_REDUCTION,  /* over attrs->axes */
    MIAI_FAMILY_MOVEMENT,   /* copies elements without computing on them */
    MIAI_FAMILY_NETWORK,    /* MatMul, Conv, pools, Softmax, normalisations, attention and recurrent layers */
    MIAI_FAMILY_AXIS,       /* works on each line along attrs->axis */
    MIAI_FAMILY_PLANNING    /* resolved by the core, so no plugin meets it */
} miai_family;

static inline bool miai_family_is_elementwise(miai_family family) {
    return family == MIAI_FAMILY_UNARY || family == MIAI_FAMILY_BINARY || family == MIAI_FAMILY_COMPARISON ||
           family == MIAI_FAMILY_SELECT || family == MIAI_FAMILY_CAST;
}

/* How ScatterElements combines an update with the element at its index. */
typedef enum miai_reduction {
    MIAI_REDUCTION_NONE = 0,
    MIAI_REDUCTION_ADD,
    MIAI_REDUCTION_MUL,
    MIAI_REDUCTION_MIN,
    MIAI_REDUCTION_MAX
} miai_reduction;

/* The elementwise op of a miai_reduction; Identity where the update replaces the element. */
static inline miai_op miai_reduction_op(int64_t reduction) {
    static const miai_op ops[] = {MIAI_OP_IDENTITY, MIAI_OP_ADD, MIAI_OP_MUL, MIAI_OP_MIN, MIAI_OP_MAX};
    return ops[reduction];
}

typedef enum miai_direction {
    MIAI_DIRECTION_FORWARD = 0,
    MIAI_DIRECTION_REVERSE,
    MIAI_DIRECTION_BIDIRECTIONAL
} miai_direction;

/* Whether the direction at `index`, along the directions axis of a recurrent op, starts at a sequence's end. */
static inline bool miai_direction_is_reverse(int64_t direction, size_t index) {
    return direction == MIAI_DIRECTION_REVERSE || index == 1;
}

static inline size_t miai_recurrent_gates(miai_op op) {
    return op == MIAI_OP_LSTM ? 4 : op == MIAI_OP_GRU ? 3 : 1;
}

static inline size_t miai_recurrent_states(miai_op op) {
    return op == MIAI_OP_LSTM ? 2 : 1;
}

typedef enum miai_activation_kind {
    MIAI_ACTIVATION_SIGMOID = 0,
    MIAI_ACTIVATION_TANH,
    MIAI_ACTIVATION_RELU,
    MIAI_ACTIVATION_AFFINE,
    MIAI_ACTIVATION_LEAKY_RELU,
    MIAI_ACTIVATION_THRESHOLDED_RELU,
    MIAI_ACTIVATION_SCALED_TANH,
    MIAI_ACTIVATION_HARD_SIGMOID,
    MIAI_ACTIVATION_ELU,
    MIAI_ACTIVATION_SOFTSIGN,
    MIAI_ACTIVATION_SOFTPLUS
} miai_activation_kind;

/* A function inside a recurrent op. This struct never grows. */
typedef struct miai_activation {
    int64_t kind; /* a miai_activation_kind */
    double alpha;
    double beta;
} miai_activation;

/* What RoiAlign makes of each bin. */
typedef enum miai_pooling {
    MIAI_POOLING_AVERAGE = 0,
    MIAI_POOLING_MAX,
    MIAI_POOLING_MAX_PIXEL
} miai_pooling;

typedef struct miai_ints {
    size_t count;
    const int64_t *items;
} miai_ints;

/*
 * The attributes of all ops. A backend gets them in one canonical form: defaults are filled in, no axis is negative,
 * and what a manifest gave as a further input (a shape, axes, slice bounds) has become an attribute.
 */
typedef struct miai_attrs {
    int64_t axis;      /* of an op that works along one; the first normalised axis of Layer- and RMSNormalization */
    miai_ints axes;    /* reductions: ascending, and empty only for a scalar. Slice: every axis, in order */
    int64_t keepdims;  /* reductions */
    miai_ints perm;    /* Transpose: output axis i is input axis perm[i] */
    miai_ints shape;   /* Reshape, Expand: as written; use the node's own shape */
    int64_t allowzero; /* Reshape */
    miai_ints starts;  /* Slice: output index i on an axis reads input index starts + i * steps */
    miai_ints ends;    /* Slice: use the node's own shape */
    miai_ints steps;   /* Slice */
    miai_ints kernel_shape; /* Conv and pools: height, width */
    miai_ints strides;
    miai_ints dilations;
    miai_ints pads;            /* top, left, bottom, right */
    int64_t group;             /* Conv */
    int64_t ceil_mode;         /* pools */
    int64_t count_include_pad; /* AveragePool */
    int64_t to;                /* Cast: a miai_dtype */
    int64_t fmod;              /* Mod */
    int64_t approximate;       /* Gelu: 0 for "none", 1 for "tanh". Cast: only for the core, so ignore it */
    double epsilon;            /* norms */
    double scale;              /* Attention: the factor on q.k */
    int64_t q_num_heads;
    int64_t kv_num_heads;
    int64_t num_heads; /* RotaryEmbedding */
    int64_t interleaved;
    int64_t descending; /* ArgSort */
    int64_t reduction;  /* ScatterElements: a miai_reduction */
    int64_t varies;     /* these three are for the ops of a loop */
    int64_t carried;
    int64_t position;

    /* LSTM, GRU and RNN */
    int64_t direction;              /* a miai_direction */
    miai_activation activations[3]; /* f, g and h */
    double clip;                    /* bounds what goes into f and g; 0 for no bound */
    int64_t input_forget;
    int64_t linear_before_reset;

    int64_t onesided;       /* Dft */
    int64_t pooling;        /* RoiAlign, whose bins kernel_shape counts: a miai_pooling */
    int64_t sampling_ratio; /* RoiAlign */

    /* MatMulCompressed */
    int64_t transposed;      /* b, scales and zeros have N first, and then K */
    int64_t bits;            /* of the integers that share each byte of b; 0 if each has its own */
    int64_t block_size;      /* the K that share a scale; 0 for all */
    int64_t activation_bits; /* to which a backend may round a; 0 for float32 accuracy */
} miai_attrs;

/* An op and the one tensor that it makes. The host owns the node, and may append fields. */
typedef struct miai_node miai_node;
struct miai_node {
    miai_op op;
    miai_dtype dtype;
    int rank;
    int64_t shape[MIAI_MAX_RANK]; /* never empty for a computed node, though its inputs may be */
    size_t index;                 /* the position in its graph's `nodes` */
    size_t use_count;             /* reads by nodes of its graph, plus one if it is an output */
    const char *name;             /* a user's text: never paste it into code */
    size_t input_count;           /* optional inputs are the last ones */
    const miai_node *const *inputs;
    const miai_attrs *attrs;
    const void *data;    /* a constant's elements, aligned to their size; otherwise NULL */
    uint64_t content_id; /* a hash of a constant's type, shape and data: the key for sharing packed weights */
    miai_family family;  /* of `op`. Since ABI 1.1: an older host's nodes end before this field */
};

/* Nodes come after their inputs. Each is used; outputs are distinct, and computed by the graph. */
typedef struct miai_graph {
    size_t node_count;
    const miai_node *const *nodes; /* inputs and constants too */
    size_t input_count;
    const miai_node *const *inputs;
    size_t output_count;
    const miai_node *const *outputs;
} miai_graph;

static inline size_t miai_node_count(const miai_node *node) {
    return miai_shape_count(node->rank, node->shape);
}

static inline size_t miai_node_bytes(const miai_node *node) {
    return miai_node_count(node) * miai_dtype_size(node->dtype);
}

/* ---- What docs/arithmetic.md decides once for all backends ---- */

#define MIAI_DOT_BLOCK 512 /* terms of a dot product that form one chain */
#define MIAI_DOT_GROUP 32  /* blocks whose sums are added before they join the total */

/* For a 3x3 filter: the tile with the fewest multiplications. */
static inline int64_t miai_winograd_square_tile(int64_t height, int64_t width) {
    int64_t best = 0;
    int64_t fewest = 9 * height * width;
    for (int64_t tile = 2; tile <= 5; tile += tile == 2 ? 2 : 1) {
        int64_t products = (tile + 2) * (tile + 2) * ((height + tile - 1) / tile) * ((width + tile - 1) / tile);
        best = products < fewest ? tile : best;
        fewest = products < fewest ? products : fewest;
    }
    return best;
}

/* For a filter along one axis, `side`. */
static inline int64_t miai_winograd_line_tile(const miai_node *conv, int side) {
    const int64_t *filter = conv->inputs[1]->shape;
    int64_t taps = filter[2 + side];
    int64_t tile = taps == 5 ? 3 : 4;
    bool is_line = conv->inputs[0]->shape[3 - side] == 1 && conv->shape[3 - side] == 1 &&
                   conv->attrs->pads.items[1 - side] == 0 && conv->attrs->strides.items[side] == 1;
    bool pays = taps >= 3 && taps <= 32 && filter[0] >= 16 && filter[1] >= 16 && filter[0] * filter[1] <= 131072 &&
                conv->shape[2 + side] > 7 * tile * conv->attrs->dilations.items[side];
    return is_line && pays ? tile : 0;
}

/* The outputs along a side of the Winograd tile with which a reproducible f32 Conv is computed, or 0 for none. */
static inline int64_t miai_winograd_tile(const miai_node *conv) {
    const int64_t *filter = conv->inputs[1]->shape;
    const int64_t *strides = conv->attrs->strides.items;
    const int64_t *dilations = conv->attrs->dilations.items;
    if (!conv->inputs[1]->data || conv->attrs->group != 1 || miai_node_count(conv->inputs[0]) == 0 ||
        filter[1] * filter[2] * filter[3] > (int64_t)MIAI_DOT_BLOCK * MIAI_DOT_GROUP) {
        return 0;
    }
    if (filter[2] == 1 || filter[3] == 1) {
        return miai_winograd_line_tile(conv, filter[3] == 1 ? 0 : 1);
    }
    bool is_plain = strides[0] == 1 && strides[1] == 1 && dilations[0] == 1 && dilations[1] == 1;
    bool pays = filter[2] == 3 && filter[3] == 3 && filter[0] >= 8 && filter[1] >= 8;
    return is_plain && pays ? miai_winograd_square_tile(conv->shape[2], conv->shape[3]) : 0;
}

/* ---- What the host offers ---- */

#define MIAI_ALIGNMENT 64

/* A buffer that is in use from step `first` to step `last`, both included. This struct never grows. */
typedef struct miai_lifetime {
    size_t bytes;
    size_t first;
    size_t last;
    size_t offset; /* the result */
} miai_lifetime;

/* `worker` is below host->thread_count, and no two tasks of one call that run at once share it. */
typedef void (*miai_task_fn)(void *user, size_t task, size_t worker);

/* One thread's part in `parallel_workers`. */
typedef void (*miai_worker_fn)(void *user, size_t worker);

/* One thing that a backend can vary in how it computes a node. This struct never grows. */
typedef struct miai_knob {
    const char *name;
    size_t choice_count;
    const int64_t *choices;
    const char *const *labels; /* NULL, or a word for each choice */
} miai_knob;

#define MIAI_MAX_KNOBS 16

/* Valid from `open` until `close` returns; during `list_devices`, for that call. */
typedef struct miai_host miai_host;
struct miai_host {
    uint32_t abi_major;
    uint32_t abi_minor;
    size_t thread_count;

    /* Records a failure and returns `status`. The host adds the backend's and the device's name. */
    miai_status (*fail)(miai_error *error, miai_status status, const char *format, ...) MIAI_PRINTF(3, 4);
    void (*log)(const miai_host *host, miai_log_level level, const char *format, ...) MIAI_PRINTF(3, 4);

    /* The user's value for one of this backend's declared keys, without the "NAME." in front; NULL if not set. */
    const char *(*option)(const miai_host *host, const char *key);

    const char *(*op_name)(miai_op op);
    const char *(*dtype_name)(miai_dtype dtype);

    /* A monotonic clock. */
    double (*seconds)(void);

    /* Runs tasks 0 to count - 1 on the session's threads, handed out in order, and returns when all are done.
     * It allocates nothing. A task must not call it, or wait for another task. */
    void (*parallel_for)(const miai_host *host, size_t count, miai_task_fn task, void *user);

    /* Gives each buffer an offset, a multiple of `alignment`, so that no two in use at once overlap. */
    miai_status (*plan_memory)(miai_lifetime *buffers, size_t count, size_t alignment, size_t *total_bytes,
                               miai_error *error);

    /* Memory aligned to MIAI_ALIGNMENT; large blocks are on huge pages where the system has them. NULL on failure. */
    void *(*allocate)(size_t bytes);
    void (*deallocate)(void *memory);

    /*
     * Call this from `compile`, once for each node that can be computed in several ways. `values` comes with the
     * default of each knob, and leaves with the stored tuning, or with the candidate that the tuner is trying. The
     * tuner runs a candidate by compiling the node alone, so neither knobs nor defaults may depend on the node's
     * neighbours. If the values do not go together or do not fit the device, fail the compile with
     * MIAI_ERROR_UNSUPPORTED.
     */
    void (*choose)(const miai_host *host, const miai_node *node, const miai_knob *knobs, size_t knob_count,
                   int64_t *values);

    /* A cache on disk, for compiled kernels, from `open` on. The device and its driver are part of every key. An entry
     * that is missing or damaged is NULL; free any other with `deallocate`. A failure to store is the host's to report.
     */
    void *(*cache_load)(const miai_host *host, const void *key, size_t key_size, size_t *size);
    void (*cache_store)(const miai_host *host, const void *key, size_t key_size, const void *data, size_t size);

    /* Does nothing and returns true, since the data of every constant is always readable. */
    bool (*read_constant)(const miai_host *host, const miai_node *constant);

    /*
     * Since ABI 1.1, for a backend that shares out its tasks itself. Calls `work` on this thread as worker 0, and at
     * most once for each other worker below `count`, and returns when those calls have. A worker whose thread is busy
     * is left out, so worker 0 must do whatever remains. From one call to the next, a worker keeps its thread if it
     * can. The rules of `parallel_for` apply.
     */
    void (*parallel_workers)(const miai_host *host, size_t count, miai_worker_fn work, void *user);

    /* Since ABI 1.1. Call this from `compile` once the backend has its own copy of a constant, and runs seldom or never
     * read the original. The host may move that out of memory. It stays readable, only more slowly. */
    void (*constant_is_packed)(const miai_host *host, const miai_node *constant);

    /* Since ABI 1.1. Every result must be the one that docs/arithmetic.md defines, and the precision is full. If the
     * device cannot do that, `open` fails with the reason. Set only for a backend with the host's `arithmetic_version`.
     */
    bool reproducible;
};

/* ---- What a backend offers ---- */

typedef enum miai_precision {
    MIAI_PRECISION_FULL = 0,
    MIAI_PRECISION_HALF = 1
} miai_precision;

/* `auto` takes a discrete or unified GPU, and then a host device. The others are used only when asked for. */
typedef enum miai_device_kind {
    MIAI_DEVICE_OTHER = 0,
    MIAI_DEVICE_HOST = 1, /* tuned native code on this process's own processor, for every op */
    MIAI_DEVICE_INTEGRATED_GPU = 2,
    MIAI_DEVICE_UNIFIED_GPU = 3, /* a strong GPU on the host's memory, as in Apple's processors */
    MIAI_DEVICE_DISCRETE_GPU = 4
} miai_device_kind;

/* The host zeroes these next structs before a backend fills them in, and may append fields. */
typedef struct miai_device_info {
    miai_device_kind kind;
    char name[128];
    char driver[128];
} miai_device_info;

typedef struct miai_opened {
    void *device;
    char arithmetic[64]; /* what is really used, for reports; "f32" if left empty */
    char variant[64];    /* which kernels, if there is a choice: an instruction set, say */
    char build[64];      /* changes whenever the kernels do, so that tunings of another build are not used */
} miai_opened;

typedef struct miai_compiled {
    void *program;
    size_t workspace_bytes; /* host memory that each run is lent */
    size_t step_count;      /* 0 if the backend does not report steps */
} miai_compiled;

typedef struct miai_step {
    const char *kernel; /* both live as long as the program */
    const miai_node *const *nodes;
    size_t node_count;
} miai_step;

typedef struct miai_open_args {
    size_t device_index;
    miai_precision precision;
} miai_open_args;

/* How a step divides among host->thread_count threads, if each has a core. This struct never grows. */
typedef struct miai_step_split {
    size_t task_count;      /* in each phase */
    size_t phase_count;     /* the threads wait for each other after each */
    double task_seconds;    /* of all tasks together */
    double longest_seconds; /* of the busiest thread, summed over the phases */
} miai_step_split;

/* This struct and all that it points to stay valid until the run is waited for. */
typedef struct miai_run_args {
    const void *const *inputs; /* row-major, in the graph's order, aligned to the element size */
    void *const *outputs;      /* likewise; they overlap nothing else */
    void *workspace;           /* aligned to MIAI_ALIGNMENT; its content does not last between runs */
    void *stream;              /* from `stream_new`, or NULL */
    double *step_seconds;      /* NULL, or room for each step's time */

    /* Since ABI 1.1: an older host's struct ends before these. Read the first two only through miai_run_is_cancelled.
     */
    bool (*is_cancelled)(void *user);
    void *cancel_user;

    /* Since ABI 1.1, and only for a backend with `tensor_new`. Each is NULL, or has an entry for each input or output.
     * An entry that is not NULL is a tensor of this device, which stands in for the host memory at that position. */
    void *const *input_tensors;
    void *const *output_tensors;

    /* Since ABI 1.1: NULL, or a zeroed entry for each step. A backend may then run its tasks one at a time, to time
     * them, and fill these in. */
    miai_step_split *step_splits;
} miai_run_args;

/* Whether the caller wants the run stopped. A backend may ask between steps, from `submit` or `wait` and on the thread
 * that called it. If so, it waits for the work that it has started, and returns MIAI_ERROR_CANCELLED. */
static inline bool miai_run_is_cancelled(const miai_host *host, const miai_run_args *args) {
    return host->abi_minor >= 1 && args->is_cancelled && args->is_cancelled(args->cancel_user);
}

/* A config key NAME.key. This struct never grows. */
typedef struct miai_option {
    const char *key;     /* without "NAME." */
    const char *choices; /* such as "true|false"; NULL for any text */
    const char *help;
} miai_option;

/*
 * A backend fills `name`, `supports`, and either `run_node` or all of `compile`, `release` and `submit`.
 * Every other slot may be NULL.
 *
 * On one device, `supports`, `compile` and `release` are called by one thread at a time. Everything else may
 * be called at any moment from many threads, also on one program, but a stream has one run at a time.
 */
typedef struct miai_backend {
    uint32_t size; /* MIAI_BACKEND_HEADER sets these three */
    uint16_t abi_major;
    uint16_t abi_minor;
    const char *name; /* from a-z, 0-9, _ and -; the same as in the file's name */
    const char *description;
    const miai_option *options; /* ends with a NULL key */

    /* Describes up to `capacity` devices. A failure says why there is none. If NULL: one device of kind OTHER. */
    miai_status (*list_devices)(const miai_host *host, miai_device_info *const *devices, size_t capacity, size_t *count,
                                miai_error *error);

    /* Each session opens its own device. If NULL, the other slots get a NULL `device`. */
    miai_status (*open)(const miai_host *host, const miai_open_args *args, miai_opened *opened, miai_error *error);
    void (*close)(void *device);

    /* Whether the backend takes this op with these types, shapes and attributes. The node lasts for the call. */
    bool (*supports)(void *device, const miai_node *node);

    /* The simple way: compute one node from row-major host memory, constants included. The host does the rest. */
    miai_status (*run_node)(void *device, const miai_node *node, const void *const *inputs, void *output,
                            miai_error *error);

    /* The fast way: take a whole graph of supported nodes. It and its constants stay valid until `release`. */
    miai_status (*compile)(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error);
    void (*release)(void *device, void *program);

    /* Starts a run, or finishes it too if `wait` is NULL. `wait` is called once after each `submit` that succeeded. */
    miai_status (*submit)(void *device, const void *program, const miai_run_args *args, miai_error *error);
    miai_status (*wait)(void *device, const void *program, const miai_run_args *args, miai_error *error);

    /* Names a step and the nodes that it covers. If NULL, the program is reported as one step. */
    void (*describe_step)(const void *program, size_t index, miai_step *step);

    /* State of one calling context, such as a queue and device memory. `stream_reserve` is called before a stream
     * runs a program, so that `submit` need not allocate; it must be cheap when there is nothing to do. */
    miai_status (*stream_new)(void *device, void **stream, miai_error *error);
    miai_status (*stream_reserve)(void *device, void *stream, const void *program, miai_error *error);
    void (*stream_free)(void *device, void *stream);

    /* Host memory, aligned to MIAI_ALIGNMENT, that the device reaches fastest: for inputs and outputs. */
    void *(*buffer_new)(void *device, size_t bytes);
    void (*buffer_free)(void *device, void *buffer);

    /* Never called; leave it NULL. */
    bool (*packs)(void *device, const miai_node *node, size_t input);

    /* Since ABI 1.1: the MIAI_DTYPE_BIT of each type after MIAI_BOOL that the backend knows. It is offered no node that
     * reads or makes another such type. */
    uint64_t newer_dtypes;

    /* Since ABI 1.1: device memory that holds a row-major tensor from one run to a later one, on any stream. Fill all
     * three or none; without them such tensors pass through host memory. `bytes` is never 0, and a run may use fewer.
     * `tensor_read` copies the first `bytes` to the host, and is called only once the writing run has been waited for.
     */
    miai_status (*tensor_new)(void *device, size_t bytes, void **tensor, miai_error *error);
    miai_status (*tensor_read)(void *device, void *tensor, size_t bytes, void *to, miai_error *error);
    void (*tensor_free)(void *device, void *tensor);

    /* Since ABI 1.1: MIAI_ARITHMETIC_VERSION, if the backend obeys host->reproducible. Otherwise 0. */
    uint32_t arithmetic_version;
} miai_backend;

#define MIAI_DTYPE_BIT(dtype) ((uint64_t)1 << (dtype))

#define MIAI_BACKEND_HEADER .size = sizeof(miai_backend), .abi_major = MIAI_ABI_MAJOR, .abi_minor = MIAI_ABI_MINOR

/* The one symbol that a plugin exports. The table must last as long as the module. */
MIAI_EXPORT const miai_backend *miai_backend_entry(void);

#ifdef __cplusplus
}
#endif

#endif
