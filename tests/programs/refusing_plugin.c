/* A backend "refusing" for test_conform.py. It takes Neg, and then cannot compile it. */
#include <miai/backend.h>

static bool supports(void *device, const miai_node *node) {
    (void)device;
    return node->op == MIAI_OP_NEG;
}

static miai_status compile(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error) {
    (void)device;
    (void)graph;
    (void)compiled;
    (void)error;
    return MIAI_ERROR_UNSUPPORTED;
}

static void release(void *device, void *program) {
    (void)device;
    (void)program;
}

static miai_status submit(void *device, const void *program, const miai_run_args *args, miai_error *error) {
    (void)device;
    (void)program;
    (void)args;
    (void)error;
    return MIAI_OK;
}

const miai_backend *miai_backend_entry(void) {
    static const miai_backend backend = {MIAI_BACKEND_HEADER, .name = "refusing", .supports = supports,
                                         .compile = compile,  .release = release, .submit = submit};
    return &backend;
}
