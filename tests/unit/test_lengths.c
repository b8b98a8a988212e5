/* Sizes that change on every run: what a new one costs, what plans keep, and that planning stalls no other thread. */
#include "allocations.h"
#include "fixtures.h"

#include <math.h>
#include <miai/backend.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define WIDTH 4
#define LONGEST 600
#define FIXED_NODES_PER_LAYER 4

/* ---- A backend that computes nothing, and counts what it is asked to compile ---- */

static struct {
    const miai_host *host;
    size_t compiled_nodes;
    size_t programs;
    atomic_bool blocks; /* a compile stays in a job of the pool while this is set */
    atomic_size_t blocked_tasks;
    atomic_size_t run_tasks;
} idle;

static miai_status idle_list(const miai_host *host, miai_device_info *const *devices, size_t capacity, size_t *count,
                             miai_error *error) {
    (void)host, (void)capacity, (void)error;
    *devices[0] = (miai_device_info){MIAI_DEVICE_HOST, "idle", "1"};
    *count = 1;
    return MIAI_OK;
}

static miai_status idle_open(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                             miai_error *error) {
    (void)args, (void)opened, (void)error;
    idle.host = host;
    return MIAI_OK;
}

static bool idle_supports(void *device, const miai_node *node) {
    (void)device, (void)node;
    return true;
}

static void block(void *user, size_t task, size_t worker) {
    (void)user, (void)task, (void)worker;
    idle.blocked_tasks += idle.blocks;
    while (idle.blocks) {
        sched_yield();
    }
}

static miai_status idle_compile(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error) {
    (void)device, (void)error;
    if (idle.blocks) {
        idle.host->parallel_for(idle.host, 2, block, NULL);
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        idle.compiled_nodes += graph->nodes[i]->input_count > 0;
    }
    compiled->program = &idle;
    idle.programs++;
    return MIAI_OK;
}

static void idle_release(void *device, void *program) {
    (void)device, (void)program;
    idle.programs--;
}

static void count_task(void *user, size_t task, size_t worker) {
    (void)user, (void)task, (void)worker;
    idle.run_tasks++;
}

static miai_status idle_submit(void *device, const void *program, const miai_run_args *args, miai_error *error) {
    (void)device, (void)program, (void)args, (void)error;
    idle.host->parallel_for(idle.host, 2, count_task, NULL);
    return MIAI_OK;
}

static const miai_backend idle_backend = {
    MIAI_BACKEND_HEADER,       .name = "idle",          .list_devices = idle_list, .open = idle_open,
    .supports = idle_supports, .compile = idle_compile, .release = idle_release,   .submit = idle_submit,
};

static miai_config *on_idle(miai_config *config) {
    idle.compiled_nodes = 0;
    ck_assert_int_eq(miai_config_add_backend(config, &idle_backend, NULL), MIAI_OK);
    ck_assert_int_eq(miai_config_set(config, "backend", "idle", NULL), MIAI_OK);
    ck_assert_int_eq(miai_config_set(config, "threads", "2", NULL), MIAI_OK);
    return config;
}

/* ---- Models ---- */

/* clang-format off */
/* y = x + a square table that follows from the length, as a position bias does. */
static const char table_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": [1, "length", 1]}],
    "constants": {"zero": {"dtype": "i64", "shape": [], "values": [0]},
                  "one": {"dtype": "i64", "shape": [], "values": [1]}},
    "nodes": [{"op": "Shape", "inputs": ["x"], "outputs": ["sizes"]},
              {"op": "Gather", "inputs": ["sizes", "one"], "outputs": ["length"]},
              {"op": "Range", "inputs": ["zero", "length", "one"], "outputs": ["places"]},
              {"op": "Cast", "inputs": ["places"], "outputs": ["row"], "attrs": {"to": "f32"}},
              {"op": "Reshape", "inputs": ["row"], "outputs": ["column"], "attrs": {"shape": [-1, 1]}},
              {"op": "Sub", "inputs": ["row", "column"], "outputs": ["table"]},
              {"op": "Add", "inputs": ["x", "table"], "outputs": ["y"]}],
    "outputs": ["y"]});

/* One layer of a decoder: token hN attends to the past and itself, and becomes hN+1. Each # is N, and each @ is N+1. */
static const char decoder_layer[] = JSON(
    {"op": "Concat", "inputs": ["past", "h#"], "outputs": ["keys#"], "attrs": {"axis": 1}},
    {"op": "Transpose", "inputs": ["keys#"], "outputs": ["turned#"], "attrs": {"perm": [0, 2, 1]}},
    {"op": "MatMul", "inputs": ["h#", "turned#"], "outputs": ["scores#"]},
    {"op": "Softmax", "inputs": ["scores#"], "outputs": ["weights#"]},
    {"op": "MatMul", "inputs": ["weights#", "keys#"], "outputs": ["mixed#"]},
    {"op": "Mul", "inputs": ["mixed#", "scale"], "outputs": ["scaled#"]},
    {"op": "Sin", "inputs": ["scaled#"], "outputs": ["bent#"]},
    {"op": "Neg", "inputs": ["bent#"], "outputs": ["change#"]},
    {"op": "Add", "inputs": ["h#", "change#"], "outputs": ["h@"]},);

/* A layer with blanks for a constant, an op and its operands, and an axis. Its last five nodes are fixed. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments become JSON */
#define OPEN_LAYER(factor, op, left, right, axis) JSON( \
    {"op": "Concat", "inputs": ["past", "h#"], "outputs": ["keys#"], "attrs": {"axis": 1}}, \
    {"op": "Mul", "inputs": ["keys#", factor], "outputs": ["small#"]}, \
    {"op": op, "inputs": [left, right], "outputs": ["scores#"]}, \
    {"op": "Softmax", "inputs": ["scores#"], "outputs": ["weights#"], "attrs": {"axis": axis}}, \
    {"op": "ReduceMax", "inputs": ["weights#"], "outputs": ["a#"], "attrs": {"axes": [1], "keepdims": 1}}, \
    {"op": "Sin", "inputs": ["a#"], "outputs": ["b#"]}, \
    {"op": "Cos", "inputs": ["b#"], "outputs": ["c#"]}, \
    {"op": "Sub", "inputs": ["c#", "a#"], "outputs": ["d#"]}, \
    {"op": "Mul", "inputs": ["d#", "scale"], "outputs": ["e#"]}, \
    {"op": "Add", "inputs": ["h#", "e#"], "outputs": ["h@"]},)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Each differs from the first in one thing, and all have the same shapes. */
static const char *const similar_layers[] = {
    OPEN_LAYER("scale", "Sub", "keys#", "small#", 1),
    OPEN_LAYER("half", "Sub", "keys#", "small#", 1),
    OPEN_LAYER("scale", "Add", "keys#", "small#", 1),
    OPEN_LAYER("scale", "Sub", "small#", "keys#", 1),
    OPEN_LAYER("scale", "Sub", "keys#", "small#", 2),
};

static const char decoder_start[] = "{" JSON(
    "miai": 1,
    "inputs": [{"name": "h0", "dtype": "f32", "shape": [1, 1, 4]},
               {"name": "past", "dtype": "f32", "shape": [1, "length", 4]}],
    "constants": {"scale": {"dtype": "f32", "shape": [], "values": [0.125]},
                  "half": {"dtype": "f32", "shape": [], "values": [0.5]}},
    "outputs": ["y"],) "\"nodes\": [";
/* clang-format on */

/* The layers take their texts in turn. */
static miai_model *decoder_of(int layers, const char *const *texts, size_t text_count) {
    static char text[1 << 16];
    char *end = text + sprintf(text, "%s", decoder_start);
    for (int layer = 0; layer < layers; layer++) {
        for (const char *c = texts[(size_t)layer % text_count]; *c; c++) {
            end += *c == '#' || *c == '@' ? sprintf(end, "%d", layer + (*c == '@')) : sprintf(end, "%c", *c);
        }
    }
    (void)sprintf(end, "{\"op\": \"Identity\", \"inputs\": [\"h%d\"], \"outputs\": [\"y\"]}]}", layers);
    return fixture_model(text);
}

static miai_model *decoder(int layers) {
    return decoder_of(layers, (const char *[]){decoder_layer}, 1);
}

static float values[LONGEST * WIDTH];

static const float *run_decoder(miai_context *context, int64_t length) {
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        values[i] = sinf((float)i);
    }
    miai_tensor inputs[] = {{"h0", MIAI_F32, 3, {1, 1, WIDTH}, values + 1},
                            {"past", MIAI_F32, 3, {1, length, WIDTH}, values}};
    return miai_run(context, inputs, 2, NULL) == MIAI_OK ? miai_output(context, "y")->data : NULL;
}

static bool run_table(miai_context *context, int64_t length) {
    return miai_run(context, &(miai_tensor){"x", MIAI_F32, 3, {1, length, 1}, values}, 1, NULL) == MIAI_OK;
}

/* ---- The cost of a new length ---- */

START_TEST(a_new_length_compiles_one_layers_attention) {
    int layers = 20 * _i;
    miai_context *context = fixture_context(decoder(layers), on_idle(CONFIG("precision", "full")));
    ck_assert(run_decoder(context, 5));
    ck_assert_uint_ge(idle.compiled_nodes, (size_t)layers * FIXED_NODES_PER_LAYER);
    for (int64_t length = 6; length < 200; length++) {
        idle.compiled_nodes = 0;
        ck_assert(run_decoder(context, length));
        ck_assert_uint_eq(idle.compiled_nodes, 2); /* Concat and Attention */
    }
    miai_context_free(context);
    ck_assert_uint_eq(idle.programs, 0);
}
END_TEST

START_TEST(layers_share_a_program_only_if_they_are_the_same) {
    size_t kinds = sizeof similar_layers / sizeof *similar_layers;
    miai_context *context =
        fixture_context(decoder_of(20, similar_layers, kinds), on_idle(CONFIG("precision", "full")));
    ck_assert(run_decoder(context, 5));
    idle.compiled_nodes = 0;
    ck_assert(run_decoder(context, 6));
    ck_assert_uint_eq(idle.compiled_nodes, kinds * 5);
    miai_context_free(context);
}
END_TEST

#ifdef HAVE_CPU_BACKEND
START_TEST(similar_layers_keep_their_own_results) {
    size_t kinds = sizeof similar_layers / sizeof *similar_layers;
    miai_context *shared = fixture_context(decoder_of(20, similar_layers, kinds), CONFIG("backend", "cpu"));
    miai_context *written = fixture_context(decoder_of(20, similar_layers, kinds), CONFIG("backend", "reference"));
    for (int64_t length = 2; length < 8; length++) {
        const float *got = run_decoder(shared, length);
        const float *expected = run_decoder(written, length);
        ck_assert(got && expected);
        for (size_t k = 0; k < WIDTH; k++) {
            ck_assert_float_eq_tol(got[k], expected[k], 1e-5F);
        }
    }
    miai_context_free(shared);
    miai_context_free(written);
}
END_TEST

START_TEST(generation_takes_few_allocations_and_stops_growing) {
    const size_t layers = 40;
    miai_context *context = fixture_context(decoder((int)layers), CONFIG("backend", "cpu"));
    size_t counted = 0;
    size_t held = 0;
    bool ran = true;
    for (int64_t length = 2; length < 500; length++) {
        counted = length == 200 ? allocations_counted() : counted;
        held = length == 200 ? allocations_held() : held;
        ran = ran && run_decoder(context, length);
    }
    size_t per_length = (allocations_counted() - counted) / 300;
    size_t held_at_end = allocations_held();
    ck_assert(ran);
    ck_assert_uint_le(per_length, 3 * layers);
    ck_assert_uint_le(held_at_end, held);
    miai_context_free(context);
}
END_TEST

/* A failed allocation must leave nothing behind that changes a later plan. */
START_TEST(planning_survives_each_failed_allocation) {
    miai_context *context = fixture_context(decoder(16), CONFIG("backend", "cpu", "threads", "1"));
    float expected[WIDTH];
    size_t before = allocations_counted();
    memcpy(expected, run_decoder(context, 7), sizeof expected);
    size_t count = allocations_counted() - before;
    miai_context_free(context);
    for (size_t spared = 0; spared < count; spared++) {
        size_t held = allocations_held();
        context = fixture_context(decoder(16), CONFIG("backend", "cpu", "threads", "1"));
        allocations_fail(spared, 1);
        const float *got = run_decoder(context, 7);
        allocations_fail(0, 0);
        got = got ? got : run_decoder(context, 7);
        ck_assert_ptr_nonnull(got);
        ck_assert_mem_eq(got, expected, sizeof expected);
        miai_context_free(context);
        ck_assert_uint_eq(allocations_held(), held);
    }
}
END_TEST

/* Among these lengths are those of the model's fixed sizes, and the primes that a template uses in their place. */
START_TEST(results_do_not_depend_on_earlier_lengths) {
    static const int64_t lengths[] = {11, 3, 13, 4, 0, 12, 1, 143, 2, 10, 121, 40};
    miai_context *veteran = fixture_context(decoder(20), CONFIG("backend", "cpu", "max_cached_plans", "1"));
    miai_context *written = fixture_context(decoder(20), CONFIG("backend", "reference", "lowering", "never"));
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        miai_context *fresh = fixture_context(decoder(20), CONFIG("backend", "cpu"));
        const float *got = run_decoder(veteran, lengths[i]);
        const float *alone = run_decoder(fresh, lengths[i]);
        const float *expected = run_decoder(written, lengths[i]);
        ck_assert(got && alone && expected);
        ck_assert_mem_eq(got, alone, WIDTH * sizeof(float));
        for (size_t k = 0; k < WIDTH; k++) {
            ck_assert_float_eq_tol(got[k], expected[k], 1e-5F);
        }
        miai_context_free(fresh);
    }
    miai_context_free(veteran);
    miai_context_free(written);
}
END_TEST
#endif

/* ---- What the cache keeps ---- */

/* From length 512 on, the table takes over 1 MiB. A plan is charged for two of them, and 8 times over as it is quick to
 * make. */
static const struct {
    const char *most_plans;
    const char *mib;
    int64_t first_length;
    size_t idle_plans;
} cache_limits[] = {
    {"64", "48", 512, 2}, {"64", "100", 512, 5}, {"64", "0", 512, 0}, {"3", "4096", 512, 3}, {"64", "48", 2, 18},
};

START_TEST(the_cache_is_bounded_in_bytes_and_in_plans) {
    miai_config *config =
        CONFIG("max_cached_plans", cache_limits[_i].most_plans, "plan_cache_mib", cache_limits[_i].mib);
    miai_context *context = fixture_context(fixture_model(table_model), on_idle(config));
    for (int64_t i = 0; i < 20; i++) {
        ck_assert(run_table(context, cache_limits[_i].first_length + i));
    }
    ck_assert_uint_eq(idle.programs, 2 + cache_limits[_i].idle_plans); /* the context held two as it changed plans */
    miai_context_free(context);
}
END_TEST

START_TEST(prepared_plans_stay_whatever_the_budget) {
    miai_session *session = fixture_session(fixture_model(table_model), on_idle(CONFIG("plan_cache_mib", "0")));
    miai_context *context = miai_context_new(session, NULL);
    ck_assert_int_eq(miai_context_prepare(context, 1, &(miai_dim){"length", 300}, 1, NULL), MIAI_OK);
    ck_assert(run_table(context, 7) && run_table(context, 8));
    idle.compiled_nodes = 0;
    ck_assert(run_table(context, 300));
    ck_assert_uint_eq(idle.compiled_nodes, 0);
    miai_context_free(context);
    miai_session_free(session);
}
END_TEST

/* ---- Other threads ---- */

static void *run_new_length(void *context) {
    return run_table(context, 9) ? context : NULL;
}

/* The compile holds the pool's threads until the runs are over, so a run that waited for it would never end. */
START_TEST(warm_runs_go_on_while_another_thread_compiles) {
    miai_session *session = fixture_session(fixture_model(table_model), on_idle(CONFIG("precision", "full")));
    miai_context *planning = miai_context_new(session, NULL);
    miai_context *warm = miai_context_new(session, NULL);
    ck_assert(run_table(warm, 3) && run_table(warm, 4));
    idle.blocks = true;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, run_new_length, planning), 0);
    while (idle.blocked_tasks < 2) {
        sched_yield();
    }
    idle.run_tasks = 0;
    ck_assert(run_table(warm, 4) && run_table(warm, 3));
    miai_context *passing = miai_context_new(session, NULL);
    ck_assert(run_table(passing, 4));
    miai_context_free(passing);
    ck_assert_uint_eq(idle.run_tasks, 6);

    idle.blocks = false;
    void *result = NULL;
    pthread_join(thread, &result);
    ck_assert_ptr_nonnull(result);
    miai_context_free(planning);
    miai_context_free(warm);
    miai_session_free(session);
}
END_TEST

UNIT_SUITE(lengths) {
    tcase_add_loop_test(tests, a_new_length_compiles_one_layers_attention, 1, 3);
    tcase_add_test(tests, layers_share_a_program_only_if_they_are_the_same);
#ifdef HAVE_CPU_BACKEND
    tcase_add_test(tests, similar_layers_keep_their_own_results);
    tcase_add_test(tests, generation_takes_few_allocations_and_stops_growing);
    tcase_add_test(tests, planning_survives_each_failed_allocation);
    tcase_add_test(tests, results_do_not_depend_on_earlier_lengths);
#endif
    tcase_add_loop_test(tests, the_cache_is_bounded_in_bytes_and_in_plans, 0,
                        sizeof cache_limits / sizeof *cache_limits);
    tcase_add_test(tests, prepared_plans_stay_whatever_the_budget);
    tcase_add_test(tests, warm_runs_go_on_while_another_thread_compiles);
}
