/* A backend "unruly" for test_conform.py. It takes Neg on f32, prints as it goes, and has unruly.habit. */
#include <math.h>
#include <miai/backend.h>
#include <stdio.h>
#include <stdlib.h>

static const miai_host *the_host;

static bool has_habit(const char *name) {
    const char *habit = the_host->option(the_host, "habit");
    return habit && strcmp(habit, name) == 0;
}

static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    (void)args;
    (void)opened;
    (void)error;
    the_host = host;
    if (has_habit("crash_on_open")) {
        abort();
    }
    return MIAI_OK;
}

static void close_device(void *device) {
    (void)device;
    if (has_habit("crash_on_close")) {
        abort();
    }
}

static bool supports(void *device, const miai_node *node) {
    (void)device;
    bool is_rough = has_habit("four_ulps") || has_habit("five_ulps");
    return (node->op == MIAI_OP_NEG || (is_rough && (node->op == MIAI_OP_LOG || node->op == MIAI_OP_EXP))) &&
           node->dtype == MIAI_F32;
}

static float negate(float x) {
    if (has_habit("lose_small") && fabsf(x) == 1e-20F) {
        return 0;
    }
    if (has_habit("store_half")) {
        return miai_f16_to_f32(miai_f32_to_f16(-x));
    }
    return has_habit("lose_sign_of_zero") ? 0 - x : -x;
}

static float roughly(double exact) {
    float y = (float)exact;
    for (int ulps = has_habit("five_ulps") ? 5 : 4; ulps > 0 && isnormal(y); ulps--) {
        y = nextafterf(y, 0);
    }
    return y;
}

static miai_status run_node(void *device, const miai_node *node, const void *const *inputs, void *output,
                            miai_error *error) {
    (void)device;
    (void)puts("{\"outcome\": \"chatter\"}");
    (void)fflush(stdout);
    if (has_habit("exit") && miai_node_count(node) == 7) {
        _Exit(0);
    }
    if (has_habit("complain")) {
        return the_host->fail(error, MIAI_ERROR_UNSUPPORTED, "<a b=\"&\">\n\x1b\xff\xef\xbf\xbf]]>");
    }
    /* As a vector instruction that ignores the low bits of its address. */
    const char *input = inputs[0];
    input -= has_habit("align_input") ? (uintptr_t)input % 16 : 0;
    output = (char *)output - (has_habit("align_output") ? (uintptr_t)output % 16 : 0);
    for (size_t i = 0; i < miai_node_count(node); i++) {
        float x = ((const float *)input)[i];
        ((float *)output)[i] = node->op == MIAI_OP_NEG ? negate(x) : roughly((node->op == MIAI_OP_LOG ? log : exp)(x));
    }
    return MIAI_OK;
}

const miai_backend *miai_backend_entry(void) {
    static const miai_option options[] = {{"habit", NULL, "what it does wrong"}, {0}};
    static const miai_backend backend = {MIAI_BACKEND_HEADER, .name = "unruly",      .options = options,
                                         .open = open_device, .close = close_device, .supports = supports,
                                         .run_node = run_node};
    return &backend;
}
