/* What the plans of many batch sizes hold. */
#include "fixtures.h"

#include "core/runtime/context.h"
#include "plugins/cpu/reference/reference.h"

#include <stdlib.h>

#define WIDTH 64

/* y = x + table[0:width] + position in x. Both terms are first made as large as x, from its shape alone. */
/* clang-format off */
static const char growing_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", "width"]}],
    "constants": {"zero": {"dtype": "i64", "shape": [], "values": [0]},
                  "one": {"dtype": "i64", "shape": [], "values": [1]}},
    "nodes": [{"op": "Shape", "inputs": ["x"], "outputs": ["shape"]},
              {"op": "Gather", "inputs": ["shape", "zero"], "outputs": ["rows"]},
              {"op": "Gather", "inputs": ["shape", "one"], "outputs": ["width"]},
              {"op": "Range", "inputs": ["zero", "width", "one"], "outputs": ["columns"]},
              {"op": "Cast", "inputs": ["columns"], "outputs": ["roots"], "attrs": {"to": "f32"}},
              {"op": "Mul", "inputs": ["roots", "roots"], "outputs": ["table"]},
              {"op": "Expand", "inputs": ["table", "shape"], "outputs": ["tables"]},
              {"op": "Mul", "inputs": ["rows", "width"], "outputs": ["count"]},
              {"op": "Range", "inputs": ["zero", "count", "one"], "outputs": ["flat"]},
              {"op": "Cast", "inputs": ["flat"], "outputs": ["real"], "attrs": {"to": "f32"}},
              {"op": "Reshape", "inputs": ["real", "shape"], "outputs": ["positions"]},
              {"op": "Add", "inputs": ["tables", "positions"], "outputs": ["offsets"]},
              {"op": "Mish", "inputs": ["x"], "outputs": ["soft"]},
              {"op": "Add", "inputs": ["soft", "offsets"], "outputs": ["y"]}],
    "outputs": ["y"]});
/* clang-format on */

/* Lowering simplifies the graph once more, which must not fold what planning left to the run. */
static miai_context *open_context(bool lowers) {
    return fixture_context(fixture_model(growing_model),
                           CONFIG("backend", "cpu", "threads", "1", "lowering", lowers ? "always" : "auto"));
}

/* The bytes of the constants of all prepared plans, with shared ones counted once. */
static size_t constant_bytes(const miai_context *context) {
    map seen = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < context->prepared_count; i++) {
        const graph *g = context->prepared[i]->plan->graph;
        for (size_t k = 0; k < g->node_count; k++) {
            const miai_node *node = g->nodes[k];
            if (node->data && !map_get(&seen, &node->data, sizeof node->data)) {
                ck_assert(map_put(&seen, &node->data, sizeof node->data, node));
                bytes += miai_node_bytes(node);
            }
        }
    }
    map_free(&seen);
    return bytes;
}

static void run_and_verify(miai_context *context, int64_t rows, int64_t width) {
    miai_error error = {0};
    float *zeros = calloc((size_t)(rows * width), sizeof *zeros);
    ASSERT_OK(miai_run(context, &(miai_tensor){"x", MIAI_F32, 2, {rows, width}, zeros}, 1, &error), error);
    const float *y = miai_output(context, "y")->data;
    bool is_right = true;
    for (int64_t i = 0; i < rows * width; i++) {
        is_right = is_right && y[i] == (float)((i % width) * (i % width) + i);
    }
    ck_assert(is_right);
    free(zeros);
}

START_TEST(memory_grows_linearly_with_the_largest_batch) {
    size_t bytes[2];
    for (int i = 0; i < 2; i++) {
        miai_error error = {0};
        miai_context *context = open_context(_i);
        ASSERT_OK(miai_context_prepare(context, i ? 256 : 64, &(miai_dim){"width", WIDTH}, 1, &error), error);
        bytes[i] = constant_bytes(context);
        run_and_verify(context, 1, WIDTH);
        run_and_verify(context, 37, WIDTH);
        run_and_verify(context, 64, WIDTH);
        miai_context_free(context);
    }
    ck_assert_uint_le(bytes[1], 4 * bytes[0]);
}
END_TEST

START_TEST(what_is_the_same_for_every_batch_is_still_folded) {
    miai_context *context = open_context(false);
    run_and_verify(context, 3, 2000);
    const graph *g = context->current->plan->graph;
    size_t tables = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        tables += g->nodes[i]->data && strcmp(g->nodes[i]->name, "table") == 0;
    }
    ck_assert_uint_eq(tables, 1);
    miai_context_free(context);
}
END_TEST

static bool supports_all_but_expand(void *device, const miai_node *node) {
    return node->op != MIAI_OP_EXPAND && reference_backend.supports(device, node);
}

START_TEST(what_no_backend_runs_is_folded_after_all) {
    miai_error error = {0};
    miai_backend partial = reference_backend;
    partial.name = "partial";
    partial.supports = supports_all_but_expand;
    miai_config *config = CONFIG("backend", "partial");
    ASSERT_OK(miai_config_add_backend(config, &partial, &error), error);
    miai_context *context = fixture_context(fixture_model(growing_model), config);
    run_and_verify(context, 37, WIDTH);
    miai_context_free(context);
}
END_TEST

UNIT_SUITE(prepare) {
    tcase_add_loop_test(tests, memory_grows_linearly_with_the_largest_batch, 0, 2);
    tcase_add_test(tests, what_no_backend_runs_is_folded_after_all);
    tcase_add_test(tests, what_is_the_same_for_every_batch_is_still_folded);
}
