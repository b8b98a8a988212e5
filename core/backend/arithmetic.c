#include "core/backend/arithmetic.h"

#include "core/backend/program.h"
#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/base/random.h"
#include "core/graph/build.h"

#include <math.h>
#include <miai/half.h>
#include <string.h>

#define FAULT_FLUSHES "flushes subnormal numbers to zero"
#define FAULT_ROUNDS "does not round to the nearest even number"
#define FAULT_DIVIDES "does not round a division correctly"
#define FAULT_ROOTS "does not round a square root correctly"

/* Elements that the probe divides and takes roots of: whole vectors and a tail. A divider that is only close, as OpenCL
 * allows, is wrong in many of them. */
#define COUNT 1031

/* Each has a result of the same number. */
typedef enum trial_kind {
    TRIAL_FORMULA, /* (a * b + c) / d, in three ops */
    TRIAL_ROOT,    /* sqrt(d) */
    TRIAL_DOT,     /* a MatMul of (c, a) by (1, b), which is fma(a, b, c) */
    TRIAL_KINDS
} trial_kind;

typedef struct trial {
    float a, b, c, d;
    float expected;
    const char *fault;
} trial;

/* The results follow from IEEE 754. tests/reproducible/test_opening.py works them out again in fractions. */
static const trial formulas[] = {
    {1, 1, 0x1p-24F, 1, 1, FAULT_ROUNDS},
    {0x1.000002p0F, 1, 0x1p-24F, 1, 0x1.000004p0F, FAULT_ROUNDS},
    {-1, 1, -0x1.8p-24F, 1, -0x1.000002p0F, FAULT_ROUNDS},
    {0x1.000002p0F, 0x1.8p0F, 0, 1, 0x1.800004p0F, FAULT_ROUNDS},
    {0x1.001p0F, 0x1.001p0F, -1, 1, 0x1p-11F, "fuses a multiplication and an addition that are separate ops"},
    {0x1p-100F, 0x1p-40F, 0, 1, 0x1p-140F, FAULT_FLUSHES},
    {0x1p-149F, 0x1p100F, 0, 1, 0x1p-49F, FAULT_FLUSHES},
    {0x1.8p-126F, 1, -0x1p-126F, 1, 0x1p-127F, FAULT_FLUSHES},
    {0x1p-100F, 1, 0, 0x1p-140F, 0x1p40F, FAULT_FLUSHES},
    {5, 1, 0, 3, 0x1.aaaaaap0F, FAULT_DIVIDES},
    {0x1p127F, 1, 0, 0x1.8p127F, 0x1.555556p-1F, FAULT_DIVIDES},
    {0x1p-126F, 1, 0, 3, 0x1.555558p-128F, FAULT_DIVIDES},
};

static const trial roots[] = {
    {0, 0, 0, 0x1p-148F, 0x1p-74F, FAULT_FLUSHES},
    {0, 0, 0, 2, 0x1.6a09e6p0F, FAULT_ROOTS},
    {0, 0, 0, 0x1.000002p0F, 1, FAULT_ROOTS},
    {0, 0, 0, 0x1.fffffep1F, 0x1.fffffep0F, FAULT_ROOTS},
};

static const trial dots[] = {
    {0x1.001p0F, 0x1.001p0F, -1, 0, 0x1.0008p-11F, "does not fuse the multiplications and additions of a MatMul"},
    {0x1.001p0F, 0x1.001p0F, 0x1p-80F, 0, 0x1.002002p0F, "rounds a fused multiply-add twice"},
    {0x1p-100F, 0x1p-40F, 0x1p-149F, 0, 0x1.008p-140F, FAULT_FLUSHES},
};

#define DOTS COUNT_OF(dots)

typedef struct probe_data {
    float a[COUNT], b[COUNT], c[COUNT], d[COUNT], squares[COUNT];
    float left[DOTS][2], right[2][DOTS];
    float results[TRIAL_KINDS][COUNT]; /* those of `dots` are on the diagonal of a matrix */
} probe_data;

miai_status arithmetic_check_version(const backend *loaded, miai_error *error) {
    const miai_backend *table = &loaded->plugin.table;
    if (!loaded->config->reproducible || table->arithmetic_version == MIAI_ARITHMETIC_VERSION) {
        return MIAI_OK;
    }
    error_set(error, MIAI_ERROR_BACKEND, "backend '%s' is not reproducible: ", table->name);
    if (table->arithmetic_version == 0) {
        error_append(error, "it does not declare an arithmetic_version");
    } else {
        error_append(error, "it has version %u of the arithmetic, and this miai has %d",
                     (unsigned)table->arithmetic_version, MIAI_ARITHMETIC_VERSION);
    }
    return MIAI_ERROR_BACKEND;
}

/* ---- The probe ---- */

/* Any positive normal number. */
static float random_operand(size_t seed) {
    random_state random = {seed};
    return miai_f32_from_bits((uint32_t)(0x00800000U + random_bits(&random) % 0x7f000000U));
}

/* Past its table, a kind has random operands, and the host's own result. */
static trial trial_at(trial_kind kind, size_t i) {
    if (kind == TRIAL_DOT) {
        return dots[i];
    }
    float a = random_operand(2 * i);
    float d = random_operand(2 * i + 1);
    if (kind == TRIAL_ROOT) {
        return i < COUNT_OF(roots) ? roots[i] : (trial){0, 0, 0, d, sqrtf(d), FAULT_ROOTS};
    }
    return i < COUNT_OF(formulas) ? formulas[i] : (trial){a, 1, 0, d, a / d, FAULT_DIVIDES};
}

static void fill_operands(probe_data *data) {
    for (size_t i = 0; i < COUNT; i++) {
        trial next = trial_at(TRIAL_FORMULA, i);
        data->a[i] = next.a;
        data->b[i] = next.b;
        data->c[i] = next.c;
        data->d[i] = next.d;
        data->squares[i] = trial_at(TRIAL_ROOT, i).d;
    }
    for (size_t i = 0; i < DOTS; i++) {
        data->left[i][0] = dots[i].c;
        data->left[i][1] = dots[i].a;
        data->right[0][i] = 1;
        data->right[1][i] = dots[i].b;
    }
}

static const miai_node *add_vector(graph *g, const char *name) {
    return graph_input(g, name, MIAI_F32, 1, &(int64_t){COUNT});
}

/* Builds one kind's graph, and lists its inputs' data. */
static const miai_node *build_trials(graph *g, trial_kind kind, const probe_data *data, const void **inputs) {
    if (kind == TRIAL_DOT) {
        inputs[0] = data->left;
        inputs[1] = data->right;
        const miai_node *left = graph_input(g, "left", MIAI_F32, 2, (const int64_t[]){DOTS, 2});
        return build_binary(g, MIAI_OP_MATMUL, left, graph_input(g, "right", MIAI_F32, 2, (const int64_t[]){2, DOTS}));
    }
    if (kind == TRIAL_ROOT) {
        inputs[0] = data->squares;
        return build_unary(g, MIAI_OP_SQRT, add_vector(g, "d"));
    }
    inputs[0] = data->a;
    inputs[1] = data->b;
    inputs[2] = data->c;
    inputs[3] = data->d;
    const miai_node *x = add_vector(g, "a");
    x = build_binary(g, MIAI_OP_MUL, x, add_vector(g, "b"));
    x = build_binary(g, MIAI_OP_ADD, x, add_vector(g, "c"));
    return build_binary(g, MIAI_OP_DIV, x, add_vector(g, "d"));
}

static miai_status run_on_stream(const program *compiled, miai_run_args *args, miai_error *error) {
    const backend *owner = compiled->owner;
    const miai_backend *table = &owner->plugin.table;
    miai_error cause;
    backend_clear_cause(&cause);
    miai_status status = table->stream_new ? table->stream_new(compiled->device, &args->stream, &cause) : MIAI_OK;
    if (status != MIAI_OK) {
        return backend_explain(owner, status, &cause, error);
    }
    if (table->compile && table->stream_reserve) {
        status = table->stream_reserve(compiled->device, args->stream, compiled->handle, &cause);
    }
    status = status == MIAI_OK ? program_submit(compiled, args, error) : backend_explain(owner, status, &cause, error);
    status = status == MIAI_OK ? program_wait(compiled, args, error) : status;
    if (table->stream_new && table->stream_free) {
        table->stream_free(compiled->device, args->stream);
    }
    return status;
}

static miai_status run_graph(backend *opened, graph *g, const void *const *inputs, void *output, miai_error *error) {
    miai_graph view = {g->node_count, g->nodes, g->input_count, g->inputs, 1, &g->outputs[0].node};
    program compiled;
    miai_run_args args = {.inputs = inputs, .outputs = &output};
    miai_status status = program_compile(&compiled, opened, &view, &g->memory, error);
    if (status == MIAI_OK) {
        args.workspace = system_allocate(compiled.workspace_bytes + 1);
        status = args.workspace ? run_on_stream(&compiled, &args, error) : error_no_memory(error);
    }
    system_deallocate(args.workspace);
    program_release(&compiled);
    return status;
}

static bool supports_all(const backend *opened, const graph *g) {
    bool supports = true;
    for (size_t i = 0; supports && i < g->node_count; i++) {
        supports = g->nodes[i]->input_count == 0 || opened->plugin.table.supports(opened->opened.device, g->nodes[i]);
    }
    return supports;
}

static miai_status judge_results(const backend *opened, trial_kind kind, const float *results, miai_error *error) {
    for (size_t i = 0; i < (kind == TRIAL_DOT ? DOTS : COUNT); i++) {
        trial tried = trial_at(kind, i);
        float found = results[kind == TRIAL_DOT ? i * (DOTS + 1) : i];
        if (found != tried.expected) {
            miai_error cause;
            error_set(&cause, MIAI_ERROR_BACKEND, "it is not reproducible: it %s (bits %08x where %08x are right)",
                      tried.fault, (unsigned)miai_f32_to_bits(found), (unsigned)miai_f32_to_bits(tried.expected));
            return backend_explain(opened, MIAI_ERROR_BACKEND, &cause, error);
        }
    }
    return MIAI_OK;
}

/* A backend need not prove ops that it declines. */
static miai_status try_kind(backend *opened, trial_kind kind, probe_data *data, miai_error *error) {
    graph *g = graph_new(error);
    if (!g) {
        return MIAI_ERROR_MEMORY;
    }
    const void *inputs[4] = {NULL};
    g->scope = "probe";
    graph_add_result(g, "result", build_trials(g, kind, data, inputs));
    miai_status status = graph_status(g, error);
    if (status == MIAI_OK && supports_all(opened, g)) {
        status = run_graph(opened, g, inputs, data->results[kind], error);
        status = status == MIAI_OK ? judge_results(opened, kind, data->results[kind], error) : status;
    }
    graph_free(g);
    return status;
}

miai_status arithmetic_check_device(backend *opened, miai_error *error) {
    if (!opened->config->reproducible) {
        return MIAI_OK;
    }
    probe_data *data = system_allocate(sizeof *data);
    if (!data) {
        return error_no_memory(error);
    }
    memset(data, 0, sizeof *data);
    fill_operands(data);
    knob_chooser stored = opened->chooser; /* so that opening reads no tunings */
    opened->chooser = (knob_chooser){0};
    miai_status status = MIAI_OK;
    for (int kind = 0; status == MIAI_OK && kind < TRIAL_KINDS; kind++) {
        status = try_kind(opened, (trial_kind)kind, data, error);
    }
    opened->chooser = stored;
    system_deallocate(data);
    return status;
}
