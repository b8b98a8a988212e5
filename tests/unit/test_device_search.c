/* The order in which devices are tried, on three backends that are part of the test. */
#include "fixtures.h"

#include <miai/backend.h>
#include <stdio.h>

/* clang-format off */
static const char negation[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": [1]}],
    "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["y"]}],
    "outputs": ["y"]});
/* clang-format on */

enum {
    THIRD,
    OPENCL,
    CUDA,
    BACKEND_COUNT
};

/*
 * A backend's devices are a letter each, which is also the device's name: `i` is an integrated GPU, and the others are
 * discrete. `tried` and `works` list devices by the backend's initial and their index.
 */
static const struct {
    const char *devices[BACKEND_COUNT];
    const char *backend;
    const char *device;
    const char *works;
    const char *tried;
} machines[] = {
    {{"", "n", "n"}, "auto", NULL, "o0 c0", "c0"},         {{"", "n", "n"}, "auto", NULL, "o0", "c0 o0"},
    {{"", "nm", "nm"}, "auto", NULL, "", "c0 o0 c1 o1"},   {{"", "nn", "nn"}, "auto", NULL, "c1 o1", "c0 o0 c1"},
    {{"", "an", "n"}, "auto", NULL, "o1 c0", "o0 c0"},     {{"t", "a", ""}, "auto", NULL, "t0 o0", "t0"},
    {{"it", "ab", ""}, "auto", NULL, "t0 o1", "t1 o0 o1"}, {{"t", "an", "n"}, "auto", "n", "t0 o0 o1", "c0 o1"},
    {{"t", "an", "n"}, "auto", "n", "t0 o0", "c0 o1"},     {{"t", "iab", "a"}, "opencl", NULL, "t0 o0 c0", "o1 o2 o0"},
    {{"t", "ab", "a"}, "opencl", NULL, "t0 c0", "o0 o1"},  {{"t", "ab", "a"}, "opencl", "0", "o1", "o0"},
};

static struct {
    int row;
    char tried[64];
    int open_count;
    char warnings[MIAI_MESSAGE_SIZE];
} machine;

static miai_status list(int backend, miai_device_info *const *devices, size_t *count) {
    const char *letters = machines[machine.row].devices[backend];
    for (*count = 0; letters[*count]; ++*count) {
        devices[*count]->name[0] = letters[*count];
        devices[*count]->kind = letters[*count] == 'i' ? MIAI_DEVICE_INTEGRATED_GPU : MIAI_DEVICE_DISCRETE_GPU;
    }
    return MIAI_OK;
}

static miai_status open_device(char initial, const miai_host *host, const miai_open_args *args, miai_error *error) {
    const char name[] = {initial, (char)('0' + args->device_index), '\0'};
    size_t end = strlen(machine.tried);
    (void)snprintf(machine.tried + end, sizeof machine.tried - end, "%s%s", end ? " " : "", name);
    if (!strstr(machines[machine.row].works, name)) {
        return (host->fail)(error, MIAI_ERROR_BACKEND, "%s is broken", name); /* `fail` is also a macro of Check */
    }
    machine.open_count++;
    return MIAI_OK;
}

static void close_device(void *device) {
    (void)device;
    machine.open_count--;
}

static bool supports(void *device, const miai_node *node) {
    (void)device, (void)node;
    return false;
}

static miai_status run_node(void *device, const miai_node *node, const void *const *inputs, void *output,
                            miai_error *error) {
    (void)device, (void)node, (void)inputs, (void)output, (void)error;
    return MIAI_ERROR_UNSUPPORTED;
}

#define BACKEND(id, index)                                                                                             \
    static miai_status list_##id(const miai_host *host, miai_device_info *const *devices, size_t capacity,             \
                                 size_t *count, miai_error *error) {                                                   \
        (void)host, (void)capacity, (void)error;                                                                       \
        return list(index, devices, count);                                                                            \
    }                                                                                                                  \
    static miai_status open_##id(const miai_host *host, const miai_open_args *args, miai_opened *opened,               \
                                 miai_error *error) {                                                                  \
        (void)opened;                                                                                                  \
        return open_device(*#id, host, args, error);                                                                   \
    }                                                                                                                  \
    static const miai_backend id##_backend = {MIAI_BACKEND_HEADER, .name = #id,           .list_devices = list_##id,   \
                                              .open = open_##id,   .close = close_device, .supports = supports,        \
                                              .run_node = run_node}

BACKEND(third, THIRD);
BACKEND(opencl, OPENCL);
BACKEND(cuda, CUDA);

static void keep_warning(void *user, miai_log_level level, const char *message) {
    (void)user;
    size_t end = strlen(machine.warnings);
    (void)snprintf(machine.warnings + end, sizeof machine.warnings - end, "%s",
                   level == MIAI_LOG_WARNING ? message : "");
}

/* Returns whether the last device that was tried works. */
static bool assert_gives_each_reason(const char *text) {
    bool works = false;
    for (size_t at = 0; at < strlen(machine.tried); at += 3) {
        char reason[16];
        (void)snprintf(reason, sizeof reason, "%.2s", machine.tried + at);
        works = strstr(machines[machine.row].works, reason) != NULL;
        (void)snprintf(reason, sizeof reason, "%.2s is broken", machine.tried + at);
        ck_assert_int_eq(strstr(text, reason) == NULL, works);
    }
    return works;
}

START_TEST(tries_devices_in_turn) {
    memset(&machine, 0, sizeof machine);
    machine.row = _i;
    miai_error error = {0};
    const char *device = machines[_i].device;
    miai_config *config = CONFIG("backend", machines[_i].backend, device ? "device" : NULL, device);
    const miai_backend *tables[] = {&third_backend, &opencl_backend, &cuda_backend};
    for (size_t i = 0; i < BACKEND_COUNT; i++) {
        ASSERT_OK(miai_config_add_backend(config, tables[i], &error), error);
    }
    miai_config_set_log(config, keep_warning, NULL);
    miai_model *model = fixture_model(negation);
    miai_session *session = miai_session_new(model, config, &error);
    ck_assert_str_eq(machine.tried, machines[_i].tried);
    bool works = assert_gives_each_reason(session ? machine.warnings : error.message);
    ck_assert_int_eq(session != NULL, works || (!device && strcmp(machines[_i].backend, "auto") == 0));
    ck_assert_int_eq(machine.open_count, works);
    miai_session_free(session);
    ck_assert_int_eq(machine.open_count, 0);
    miai_model_free(model);
    miai_config_free(config);
}
END_TEST

UNIT_SUITE(device_search) {
    tcase_add_loop_test(tests, tries_devices_in_turn, 0, sizeof machines / sizeof *machines);
}
