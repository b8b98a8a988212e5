/* The host's side of the plugin ABI, seen by a backend that is part of the test. */
#include "fixtures.h"

#include <miai/backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* clang-format off */
/* y = sqrt(-x) + -x, in which only Neg and Add suit the backend below. */
static const char split_model[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch"]}],
    "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["negated"]},
              {"op": "Sqrt", "inputs": ["negated"], "outputs": ["root"]},
              {"op": "Neg", "inputs": ["x"], "outputs": ["again"]},
              {"op": "Add", "inputs": ["root", "again"], "outputs": ["y"]}],
    "outputs": ["y"]});
/* clang-format on */

/* This backend computes only when waited for, as a GPU may. Its graphs must be one node deep. */
static struct {
    miai_device_kind kind;
    bool fails_to_open;
    int compiled;
    int programs;
    int streams;
    int buffers;
    void *pages[2]; /* of the last two buffers */
    int in_flight;
    char warning[256];
} late;

static miai_status late_list(const miai_host *host, miai_device_info *const *devices, size_t capacity, size_t *count,
                             miai_error *error) {
    (void)host, (void)capacity, (void)error;
    *devices[0] = (miai_device_info){MIAI_DEVICE_INTEGRATED_GPU, "Small One", "1"};
    *devices[1] = (miai_device_info){late.kind, "Large 4090", "1"};
    *count = 2;
    return MIAI_OK;
}

static miai_status late_open(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                             miai_error *error) {
    (void)args, (void)opened;
    /* The parentheses keep Check's macro `fail` away. */
    return late.fails_to_open ? (host->fail)(error, MIAI_ERROR_BACKEND, "the known answer was %d", 41) : MIAI_OK;
}

static bool late_supports(void *device, const miai_node *node) {
    (void)device;
    return node->op == MIAI_OP_NEG || node->op == MIAI_OP_ADD;
}

static miai_status late_compile(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error) {
    (void)device, (void)error;
    compiled->program = (void *)graph;
    late.compiled++;
    late.programs++;
    return MIAI_OK;
}

static void late_release(void *device, void *program) {
    (void)device, (void)program;
    late.programs--;
}

static miai_status late_submit(void *device, const void *program, const miai_run_args *args, miai_error *error) {
    (void)device, (void)program, (void)error;
    late.in_flight += args->stream == &late;
    return MIAI_OK;
}

static miai_status late_wait(void *device, const void *program, const miai_run_args *args, miai_error *error) {
    (void)device, (void)error;
    const miai_graph *graph = program;
    for (size_t k = 0; k < graph->output_count; k++) {
        for (size_t i = 0; i < miai_node_count(graph->outputs[k]); i++) {
            float first = ((const float *)args->inputs[0])[i];
            bool adds = graph->outputs[k]->op == MIAI_OP_ADD;
            ((float *)args->outputs[k])[i] = adds ? first + ((const float *)args->inputs[1])[i] : -first;
        }
    }
    late.in_flight--;
    return MIAI_OK;
}

static miai_status late_stream_new(void *device, void **stream, miai_error *error) {
    (void)device, (void)error;
    *stream = &late;
    late.streams++;
    return MIAI_OK;
}

static void late_stream_free(void *device, void *stream) {
    (void)device, (void)stream;
    late.streams--;
}

static void *late_buffer_new(void *device, size_t bytes) {
    (void)device;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return late.pages[late.buffers++ % 2] = aligned_alloc(page, (bytes / page + 1) * page);
}

static void late_buffer_free(void *device, void *buffer) {
    (void)device;
    late.buffers--;
    free(buffer);
}

static const miai_backend late_backend = {
    MIAI_BACKEND_HEADER,
    .name = "late",
    .list_devices = late_list,
    .open = late_open,
    .supports = late_supports,
    .compile = late_compile,
    .release = late_release,
    .submit = late_submit,
    .wait = late_wait,
    .stream_new = late_stream_new,
    .stream_free = late_stream_free,
    .buffer_new = late_buffer_new,
    .buffer_free = late_buffer_free,
};

static void keep_warning(void *user, miai_log_level level, const char *message) {
    (void)user;
    if (level == MIAI_LOG_WARNING && late.warning[0] == '\0') {
        (void)snprintf(late.warning, sizeof late.warning, "%s", message);
    }
}

static miai_config *with_late(miai_config *config) {
    miai_error error = {0};
    memset(&late, 0, sizeof late);
    ASSERT_OK(miai_config_add_backend(config, &late_backend, &error), error);
    miai_config_set_log(config, keep_warning, NULL);
    return config;
}

static const float squares[] = {-1, -4, -9, -16, -25, -36};

static miai_tensor first_squares(int count) {
    return (miai_tensor){"x", MIAI_F32, 1, {count}, squares};
}

START_TEST(declined_nodes_go_to_the_next_backend_and_two_runs_overlap) {
    miai_error error = {0};
    miai_model *model = fixture_model(split_model);
    miai_config *config = with_late(CONFIG("backend", "late,reference"));
    miai_session *session = miai_session_new(model, config, &error);
    miai_context *contexts[] = {miai_context_new(session, &error), miai_context_new(session, &error)};
    miai_tensor input = first_squares(3);
    ASSERT_OK(miai_submit(contexts[0], &input, 1, &error), error);
    ASSERT_OK(miai_submit(contexts[1], &input, 1, &error), error);
    ck_assert_int_eq(late.compiled, 2); /* both Negs share a segment, and both contexts a plan */
    ck_assert_int_eq(late.in_flight, 2);
    ck_assert_int_eq(late.buffers, 2);
    ck_assert_ptr_null(miai_output(contexts[0], "y"));
    ck_assert_int_eq(miai_submit(contexts[0], &input, 1, &error), MIAI_ERROR_USAGE);
    ASSERT_OK(miai_wait(contexts[0], &error), error);
    const float *y = miai_output(contexts[0], "y")->data;
    ck_assert(y[0] == 2 && y[1] == 6 && y[2] == 12);
    ck_assert_int_eq(miai_wait(contexts[0], &error), MIAI_ERROR_USAGE);
    miai_session_free(session);
    miai_context_free(contexts[0]);
    miai_context_free(contexts[1]);
    ck_assert(late.in_flight == 0 && late.programs == 0 && late.streams == 0 && late.buffers == 0);
    miai_config_free(config);
    miai_model_free(model);
}
END_TEST

static bool frees_all_and_is_refused(miai_session *session, miai_context *context, void *buffer) {
    miai_error error = {0};
    miai_tensor input = first_squares(3);
    bool is_refused = miai_run(context, &input, 1, &error) == MIAI_ERROR_BACKEND && strstr(error.message, "forked");
    input = first_squares(6);
    is_refused &= miai_run(context, &input, 1, &error) == MIAI_ERROR_BACKEND && strstr(error.message, "forked");
    is_refused &= !miai_buffer_new(session, 1, &error) && strstr(error.message, "forked");
    miai_buffer_free(buffer);
    miai_context_free(context);
    miai_session_free(session);
    return is_refused;
}

/* A driver may keep its pinned pages from a child, which protecting them imitates. */
START_TEST(a_child_does_not_touch_the_memory_of_the_parents_driver) {
    miai_error error = {0};
    miai_model *model = fixture_model(split_model);
    miai_config *config = with_late(CONFIG("backend", "late,reference"));
    miai_session *session = miai_session_new(model, config, &error);
    miai_context *context = miai_context_new(session, &error);
    miai_tensor input = first_squares(3);
    ASSERT_OK(miai_run(context, &input, 1, &error), error);
    void *buffer = miai_buffer_new(session, 100, &error);
    ck_assert_int_eq(late.buffers, 2);
    pid_t child = fork();
    if (child == 0) {
        bool is_hidden = mprotect(late.pages[0], 1, PROT_NONE) == 0 && mprotect(late.pages[1], 1, PROT_NONE) == 0;
        _exit(!(is_hidden && frees_all_and_is_refused(session, context, buffer)));
    }
    int status = -1;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    miai_buffer_free(buffer);
    miai_context_free(context);
    miai_session_free(session);
    ck_assert_int_eq(late.buffers, 0);
    miai_config_free(config);
    miai_model_free(model);
}
END_TEST

START_TEST(nothing_falls_back_silently) {
    miai_error error = {0};
    miai_context *context = fixture_context(fixture_model(split_model), with_late(CONFIG("backend", "late")));
    miai_tensor input = first_squares(3);
    ck_assert_int_eq(miai_run(context, &input, 1, &error), MIAI_ERROR_UNSUPPORTED);
    ASSERT_CONTAINS(error.message, "Sqrt on f32 (node 'root')");
    ASSERT_CONTAINS(error.message, "--backend late,reference");
    miai_context_free(context);
}
END_TEST

START_TEST(the_plan_cache_keeps_only_the_most_recent) {
    miai_context *context = fixture_context(fixture_model(split_model),
                                            with_late(CONFIG("backend", "late,reference", "max_cached_plans", "2")));
    const int batches[] = {1, 2, 3, 4, 5, 6, 4, 5, 6, 1};
    const int plans_built[] = {1, 2, 3, 4, 5, 6, 6, 6, 6, 7};
    for (size_t i = 0; i < sizeof batches / sizeof *batches; i++) {
        miai_tensor input = first_squares(batches[i]);
        ck_assert_int_eq(miai_run(context, &input, 1, NULL), MIAI_OK);
        ck_assert_int_eq(late.compiled, 2L * plans_built[i]);
        ck_assert_int_le(late.programs, 2L * 4); /* two idle plans, the one in use, and the one before it */
    }
    miai_context_free(context);
}
END_TEST

static const struct {
    const char *backend;
    const char *device;
    miai_device_kind kind;
    bool fails_to_open;
    const char *taken; /* NULL: neither of its devices */
    const char *complaint;
} choices[] = {
    {"auto", NULL, MIAI_DEVICE_DISCRETE_GPU, false, "Large 4090", NULL},
    {"auto", NULL, MIAI_DEVICE_UNIFIED_GPU, false, "Large 4090", NULL},
    {"auto", NULL, MIAI_DEVICE_OTHER, false, NULL, NULL},
    {"auto", "small", MIAI_DEVICE_DISCRETE_GPU, false, "Small One", NULL},
    {"auto", NULL, MIAI_DEVICE_DISCRETE_GPU, true, NULL, "on Large 4090 (driver 1): the known answer was 41"},
    {"late", NULL, MIAI_DEVICE_DISCRETE_GPU, true, NULL, "on Large 4090 (driver 1): the known answer was 41"},
    {"late", NULL, MIAI_DEVICE_OTHER, false, "Small One", NULL},
    {"late", "1", MIAI_DEVICE_OTHER, false, "Large 4090", NULL},
    {"late", "4090", MIAI_DEVICE_OTHER, false, "Large 4090", NULL},
    {"late", "2", MIAI_DEVICE_OTHER, false, NULL, "no device '2'. It has:\n  0: Small One"},
};

START_TEST(chooses_a_device) {
    miai_error error = {0};
    miai_model *model = fixture_model(split_model);
    miai_config *config =
        with_late(CONFIG("backend", choices[_i].backend, choices[_i].device ? "device" : NULL, choices[_i].device));
    late.kind = choices[_i].kind;
    late.fails_to_open = choices[_i].fails_to_open;
    miai_session *session = miai_session_new(model, config, &error);
    ck_assert_int_eq(session != NULL, choices[_i].taken || strcmp(choices[_i].backend, "auto") == 0);
    if (session) {
        size_t found =
            fixture_count_in(miai_report_session(session, NULL), choices[_i].taken ? choices[_i].taken : "\"late\"");
        ck_assert_uint_eq(found, choices[_i].taken != NULL);
    }
    if (choices[_i].complaint) {
        ASSERT_CONTAINS(session ? late.warning : error.message, choices[_i].complaint);
    }
    miai_session_free(session);
    miai_config_free(config);
    miai_model_free(model);
}
END_TEST

UNIT_SUITE(backends) {
    tcase_add_test(tests, declined_nodes_go_to_the_next_backend_and_two_runs_overlap);
    tcase_add_test(tests, a_child_does_not_touch_the_memory_of_the_parents_driver);
    tcase_add_test(tests, nothing_falls_back_silently);
    tcase_add_test(tests, the_plan_cache_keeps_only_the_most_recent);
    tcase_add_loop_test(tests, chooses_a_device, 0, sizeof choices / sizeof *choices);
}
