/* A backend "marker" for test_config.py. Its Neg gives MARK, or the key marker.value, which shows who ran and how. */
#include <miai/backend.h>
#include <stdlib.h>

#ifndef MARK
#define MARK 0
#endif

#ifndef ARITHMETIC
#define ARITHMETIC 0
#endif

static float mark = MARK;

/* strtof would want the locale's decimal mark, and an option always has a point. */
static float read_decimal(const char *text) {
    char *end = NULL;
    float value = (float)strtol(text, &end, 10);
    float unit = 1;
    for (const char *digit = end + (*end == '.'); *digit; digit++) {
        unit *= 10;
        value += (float)(*digit - '0') / unit;
    }
    return value;
}

static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    (void)args;
    (void)opened;
    (void)error;
    const char *value = host->option(host, "value");
    mark = value ? read_decimal(value) : MARK;
    const char *local = host->option(host, "local");
    if (local) {
        mark = strtof(local, NULL);
    }
    return MIAI_OK;
}

static bool supports(void *device, const miai_node *node) {
    (void)device;
    return node->op == MIAI_OP_NEG && node->dtype == MIAI_F32 && node->rank == 0;
}

static miai_status run_node(void *device, const miai_node *node, const void *const *inputs, void *output,
                            miai_error *error) {
    (void)device;
    (void)node;
    (void)inputs;
    (void)error;
    *(float *)output = mark;
    return MIAI_OK;
}

const miai_backend *miai_backend_entry(void) {
    static const miai_option options[] = {{"value", NULL, "the result"},
                                          {"mode", "quick|slow", "unused"},
                                          {"local", NULL, "the result, written with the locale's decimal mark"},
                                          {0}};
    static const miai_backend backend = {
        MIAI_BACKEND_HEADER,
        .name = "marker",
        .options = options,
        .open = open_device,
        .supports = supports,
        .run_node = run_node,
        .arithmetic_version = ARITHMETIC,
    };
    return &backend;
}
