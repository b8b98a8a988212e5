/* Outputs in the caller's memory. */
#include "allocations.h"
#include "fixtures.h"

#include "core/runtime/context.h"

#include <miai/backend.h>

#define ROWS 7
#define UNWRITTEN 12345.0F

/* clang-format off */
/* `twin` is the node of `negated`, which later nodes read, and `same` is the input. */
static const char rows_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", 2]}],
    "constants": {"swap": {"dtype": "f32", "shape": [2, 2], "values": [0, 1, 1, 0]}},
    "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["negated"]},
              {"op": "Identity", "inputs": ["negated"], "outputs": ["twin"]},
              {"op": "Identity", "inputs": ["x"], "outputs": ["same"]},
              {"op": "MatMul", "inputs": ["negated", "swap"], "outputs": ["swapped"]},
              {"op": "Add", "inputs": ["swapped", "x"], "outputs": ["gap"]}],
    "outputs": ["negated", "twin", "same", "gap"]});

/* An output that is a constant, one that is empty, and one that is also a requirement. */
static const char odd_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "i32", "shape": [2]}],
    "constants": {"fixed": {"dtype": "i32", "shape": [2], "values": [5, 6]}},
    "nodes": [{"op": "Slice", "inputs": ["x"], "outputs": ["none"], "attrs": {"starts": [0], "ends": [0]}},
              {"op": "Less", "inputs": ["x", "fixed"], "outputs": ["small"]}],
    "requires": [{"tensor": "small", "message": "x is too large"}],
    "outputs": ["fixed", "none", "small"]});
/* clang-format on */

static const char *const names[] = {"negated", "twin", "same", "gap"};
#define OUTPUTS (sizeof names / sizeof *names)

/* Backend "negator" takes only Neg, so a later segment reads its output. It notes where it last wrote. */
static void *last_written;

static bool supports_neg(void *device, const miai_node *node) {
    (void)device;
    return node->op == MIAI_OP_NEG;
}

static miai_status negate(void *device, const miai_node *node, const void *const *inputs, void *output,
                          miai_error *error) {
    (void)device, (void)error;
    for (size_t i = 0; i < miai_node_count(node); i++) {
        ((float *)output)[i] = -((const float *)inputs[0])[i];
    }
    last_written = output;
    return MIAI_OK;
}

/* With slices of 3 rows at most, a batch of ROWS runs as 3, 2 and 2. */
static const struct {
    const char *backend;
    int64_t slice_rows;
} setups[] = {{"negator,reference", 0}, {"negator,reference", 3}, {"auto", 0}, {"auto", 3}};
#define SETUPS ((int)(sizeof setups / sizeof *setups))

static miai_context *open_rows(int setup) {
    static const miai_backend negator = {MIAI_BACKEND_HEADER, .name = "negator", .supports = supports_neg,
                                         .run_node = negate};
    miai_config *config = CONFIG("backend", setups[setup].backend);
    ck_assert_int_eq(miai_config_add_backend(config, &negator, NULL), MIAI_OK);
    miai_context *context = fixture_context(fixture_model(rows_model), config);
    context->session->slice_rows = setups[setup].slice_rows;
    return context;
}

/* Row i is (i, 10 i + 1). */
static miai_status run_rows(miai_context *context, float *x, int64_t rows, miai_error *error) {
    for (int64_t i = 0; i < rows; i++) {
        x[2 * i] = (float)i;
        x[2 * i + 1] = (float)(10 * i + 1);
    }
    return miai_run(context, &(miai_tensor){"x", MIAI_F32, 2, {rows, 2}, x}, 1, error);
}

static void expect_rows(const miai_context *context, size_t output, int64_t rows) {
    const miai_tensor *result = miai_output(context, names[output]);
    ck_assert(result && result->dtype == MIAI_F32 && result->rank == 2);
    ck_assert(result->shape[0] == rows && result->shape[1] == 2);
    const float *values = result->data;
    for (int64_t i = 0; i < rows; i++) {
        float a = (float)i;
        float b = (float)(10 * i + 1);
        const float expected[OUTPUTS][2] = {{-a, -b}, {-a, -b}, {a, b}, {a - b, b - a}};
        ck_assert_msg(values[2 * i] == expected[output][0] && values[2 * i + 1] == expected[output][1],
                      "row %d of %s is wrong", (int)i, names[output]);
    }
}

static void bind_to(miai_context *context, const char *name, void *data, size_t bytes) {
    miai_error error = {0};
    ASSERT_OK(miai_context_bind_output(context, name, data, bytes, &error), error);
}

static void expect_refusal(miai_status status, const miai_error *error, miai_status expected, const char *part) {
    ck_assert_int_eq(status, expected);
    ASSERT_CONTAINS(error->message, part);
}

START_TEST(any_set_of_outputs_may_be_bound) {
    miai_context *context = open_rows(_i);
    miai_error error = {0};
    float x[2 * ROWS];
    float memory[OUTPUTS][2 * ROWS + 1];
    for (unsigned set = 1U << OUTPUTS; set-- > 0;) {
        for (size_t i = 0; i < OUTPUTS; i++) {
            for (size_t k = 0; k <= (size_t)2 * ROWS; k++) {
                memory[i][k] = UNWRITTEN;
            }
            bind_to(context, names[i], set >> i & 1 ? memory[i] : NULL, sizeof memory[i]);
        }
        ASSERT_OK(run_rows(context, x, ROWS, &error), error);
        for (size_t i = 0; i < OUTPUTS; i++) {
            expect_rows(context, i, ROWS);
            const void *data = miai_output(context, names[i])->data;
            ck_assert(set >> i & 1 ? data == memory[i] : context_owns(context, data) && memory[i][0] == UNWRITTEN);
            ck_assert(memory[i][(size_t)2 * ROWS] == UNWRITTEN);
        }
    }
    miai_context_free(context);
}
END_TEST

START_TEST(the_kernel_itself_writes_to_bound_memory) {
    miai_context *context = open_rows(_i);
    miai_error error = {0};
    float x[2 * ROWS];
    float negated[ROWS][2];
    bind_to(context, "negated", negated, sizeof negated);
    ASSERT_OK(run_rows(context, x, ROWS, &error), error);
    ck_assert_ptr_eq(last_written, negated[setups[_i].slice_rows ? 5 : 0]);
    miai_context_free(context);
}
END_TEST

START_TEST(an_output_may_overlap_the_input) {
    miai_context *context = open_rows(_i);
    miai_error error = {0};
    float memory[6 * ROWS];
    float *x = memory + (ptrdiff_t)2 * ROWS;
    for (size_t output = 0; output < OUTPUTS; output++) {
        for (ptrdiff_t shift = 1 - 2 * ROWS; shift < (ptrdiff_t)2 * ROWS; shift++) {
            bind_to(context, names[output], x + shift, sizeof(float[ROWS][2]));
            ASSERT_OK(run_rows(context, x, ROWS, &error), error);
            ck_assert_ptr_eq(miai_output(context, names[output])->data, x + shift);
            for (size_t i = 0; i < OUTPUTS; i++) {
                expect_rows(context, i, ROWS);
            }
        }
        bind_to(context, names[output], NULL, 0);
    }
    miai_context_free(context);
}
END_TEST

START_TEST(bad_memory_is_refused_and_the_context_goes_on) {
    miai_context *context = open_rows(_i);
    miai_error error = {0};
    float x[2 * ROWS];
    float memory[4 * ROWS];
    size_t bytes = sizeof x;
    expect_refusal(miai_context_bind_output(context, "gab", memory, bytes, &error), &error, MIAI_ERROR_USAGE,
                   "did you mean 'gap'");
    expect_refusal(miai_context_bind_output(context, "gap", (char *)memory + 2, bytes, &error), &error,
                   MIAI_ERROR_USAGE, "output 'gap' is not aligned");

    bind_to(context, "gap", memory, bytes - 1);
    expect_refusal(run_rows(context, x, ROWS, &error), &error, MIAI_ERROR_USAGE,
                   "takes 56 bytes, but it is bound to only 55");
    ck_assert_ptr_null(miai_output(context, "gap"));
    ASSERT_OK(run_rows(context, x, ROWS - 1, &error), error);

    bind_to(context, "gap", (void *)miai_output(context, "same")->data, bytes);
    expect_refusal(run_rows(context, x, ROWS, &error), &error, MIAI_ERROR_USAGE, "is a result of this context");

    bind_to(context, "gap", memory, bytes);
    bind_to(context, "twin", &memory[2 * ROWS - 1], bytes);
    expect_refusal(run_rows(context, x, ROWS, &error), &error, MIAI_ERROR_USAGE,
                   "output 'gap' overlaps that for output 'twin'");
    ASSERT_OK(miai_context_select_outputs(context, (const char *[]){"gap"}, 1, &error), error);
    ASSERT_OK(run_rows(context, x, ROWS, &error), error);
    expect_rows(context, 3, ROWS);
    miai_context_free(context);
}
END_TEST

START_TEST(constant_empty_and_required_outputs) {
    miai_context *context = fixture_context(fixture_model(odd_model), CONFIG("backend", _i ? "auto" : "reference"));
    miai_error error = {0};
    int32_t fixed[2] = {0};
    uint8_t small[2] = {0};
    bind_to(context, "fixed", fixed, sizeof fixed);
    bind_to(context, "none", fixed, 0);
    bind_to(context, "small", small, sizeof small);
    ASSERT_OK(miai_run(context, &(miai_tensor){"x", MIAI_I32, 1, {2}, (int32_t[]){1, 2}}, 1, &error), error);
    ck_assert(fixed[0] == 5 && fixed[1] == 6 && small[0] && small[1]);
    ck_assert_int_eq(miai_output(context, "none")->shape[0], 0);
    expect_refusal(miai_run(context, &(miai_tensor){"x", MIAI_I32, 1, {2}, (int32_t[]){1, 9}}, 1, &error), &error,
                   MIAI_ERROR_INPUT, "x is too large");
    miai_context_free(context);
}
END_TEST

typedef struct store {
    void *places[OUTPUTS];
    size_t calls[OUTPUTS];
    int64_t rows; /* that the last call was asked for; -1 if it was asked for anything odd */
} store;

static void *hand_out(void *user, size_t index, const miai_tensor *output) {
    store *own = user;
    bool is_sound = strcmp(output->name, names[index]) == 0 && output->dtype == MIAI_F32 && output->rank == 2 &&
                    output->shape[1] == 2 && !output->data;
    own->calls[index]++;
    own->rows = is_sound ? output->shape[0] : -1;
    return own->places[index];
}

START_TEST(the_allocator_serves_each_selected_unbound_output_once) {
    miai_context *context = open_rows(_i);
    miai_error error = {0};
    float x[2 * ROWS];
    float memory[2][2 * ROWS];
    store own = {.places = {NULL, NULL, memory[0], x}};
    miai_context_set_output_allocator(context, hand_out, &own);
    bind_to(context, "negated", memory[1], sizeof memory[1]);
    ASSERT_OK(miai_context_select_outputs(context, (const char *[]){"negated", "same", "gap"}, 3, &error), error);
    ASSERT_OK(run_rows(context, x, ROWS, &error), error);
    ck_assert(own.calls[0] == 0 && own.calls[1] == 0 && own.calls[2] == 1 && own.calls[3] == 1 && own.rows == ROWS);
    for (size_t i = 2; i < OUTPUTS; i++) {
        ck_assert_ptr_eq(miai_output(context, names[i])->data, own.places[i]);
        expect_rows(context, i, ROWS);
    }

    own.places[3] = (char *)memory + 1;
    expect_refusal(run_rows(context, x, ROWS, &error), &error, MIAI_ERROR_USAGE, "'gap' is not aligned");
    own.places[3] = memory[1];
    expect_refusal(run_rows(context, x, ROWS, &error), &error, MIAI_ERROR_USAGE, "overlaps");
    own.places[3] = NULL;
    expect_refusal(run_rows(context, x, ROWS, &error), &error, MIAI_ERROR_MEMORY, "the 56 bytes of 'gap'");
    ASSERT_OK(run_rows(context, x, 0, &error), error);
    expect_rows(context, 3, 0);

    miai_context_set_output_allocator(context, NULL, NULL);
    ASSERT_OK(run_rows(context, x, ROWS, &error), error);
    expect_rows(context, 3, ROWS);
    ck_assert_uint_eq(own.calls[3], 5);
    miai_context_free(context);
}
END_TEST

#ifdef HAVE_CPU_BACKEND
START_TEST(a_prepared_run_allocates_nothing) {
    miai_context *context = open_rows(_i);
    miai_error error = {0};
    float x[2 * ROWS];
    float memory[OUTPUTS][2 * ROWS];
    store own = {.places = {NULL, memory[1], memory[2], x}};
    ASSERT_OK(miai_context_prepare(context, ROWS, NULL, 0, &error), error);
    size_t before = allocations_counted();
    miai_context_set_output_allocator(context, hand_out, &own);
    miai_status status = miai_context_bind_output(context, "negated", memory[0], sizeof memory[0], &error);
    for (int64_t rows = 1; status == MIAI_OK && rows <= ROWS; rows++) {
        status = run_rows(context, x, rows, &error);
    }
    size_t after = allocations_counted();
    ASSERT_OK(status, error);
    ck_assert_uint_eq(after, before);
    miai_context_free(context);
}
END_TEST
#endif

UNIT_SUITE(outputs) {
    tcase_add_loop_test(tests, any_set_of_outputs_may_be_bound, 0, SETUPS);
    tcase_add_loop_test(tests, the_kernel_itself_writes_to_bound_memory, 0, 2);
    tcase_add_loop_test(tests, an_output_may_overlap_the_input, 0, SETUPS);
    tcase_add_loop_test(tests, bad_memory_is_refused_and_the_context_goes_on, 0, SETUPS);
    tcase_add_loop_test(tests, constant_empty_and_required_outputs, 0, 2);
    tcase_add_loop_test(tests, the_allocator_serves_each_selected_unbound_output_once, 0, SETUPS);
#ifdef HAVE_CPU_BACKEND
    tcase_add_loop_test(tests, a_prepared_run_allocates_nothing, 2, SETUPS);
#endif
}
