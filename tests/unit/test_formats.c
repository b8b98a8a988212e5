/* What the command cannot show of manifests and configs: locales, graphs built in memory, and failed calls. */
#include "unit.h"

#include "core/base/os/system.h"
#include "core/config/paths.h"
#include "core/formats/manifest/manifest.h"
#include "core/formats/network.h"
#include "core/graph/build.h"

#include <locale.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h> /* where macOS declares mkdtemp */

extern char **environ;

static char folder[32];
static arena memory;
static miai_error error;

static bool run_program(char *const *arguments) {
    pid_t child = 0;
    int status = 0;
    return posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

static void make_folder(void) {
    (void)snprintf(folder, sizeof folder, "/tmp/miai-formats-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(folder));
}

static void remove_folder(void) {
    ck_assert(run_program((char *[]){"rm", "-r", folder, NULL}));
    arena_free(&memory);
}

static char *in_folder(const char *name) {
    return arena_format(&memory, "%s/%s", folder, name);
}

static const char *save_text(const char *name, const char *text) {
    FILE *stream = fopen(in_folder(name), "w");
    ck_assert_ptr_nonnull(stream);
    ck_assert(fputs(text, stream) >= 0 && fclose(stream) == 0);
    return in_folder(name);
}

static network load(const char *path) {
    import_source source = {.bytes = blob_from_file(path, &error), .path = path};
    ASSERT_MADE(source.bytes, error);
    network net;
    const importer *format = NULL;
    ASSERT_OK(network_import(&source, &net, &format, &error), error);
    blob_release(source.bytes);
    return net;
}

static void write_and_reload(network *net) {
    ASSERT_OK(graph_status(net->graph, &error), error);
    ASSERT_OK(manifest_write(net, &(manifest_target){.path = in_folder("written.json")}, NULL, &error), error);
    network_clear(net);
    *net = load(in_folder("written.json"));
}

static void use_comma_locale(void) {
    if (strcmp(localeconv()->decimal_point, ",") != 0 && !setlocale(LC_NUMERIC, "de_DE.UTF-8")) {
        bool built = run_program((char *[]){"localedef", "-i", "de_DE", "-f", "ISO-8859-1", in_folder("comma"), NULL});
        ck_assert_msg(built, "this test needs a German locale, or its source (Debian: locales)");
        ck_assert_int_eq(setenv("LOCPATH", folder, 1), 0);
        ck_assert_ptr_nonnull(setlocale(LC_NUMERIC, "comma"));
        ck_assert_int_eq(unsetenv("LOCPATH"), 0);
    }
    ck_assert_str_eq(localeconv()->decimal_point, ",");
}

START_TEST(numbers_ignore_a_comma_locale) {
    use_comma_locale();
    network net = load(save_text("model.json",
                                 "{\"miai\": 1, \"inputs\": [], \"outputs\": [\"y\"], \"metadata\": {\"komi\": 7.5},"
                                 "\"constants\": {\"c\": {\"dtype\": \"f32\", \"shape\": [1], \"values\": [0.1]}},"
                                 "\"nodes\": [{\"op\": \"RMSNormalization\", \"inputs\": [\"c\", \"c\"],"
                                 "\"outputs\": [\"y\"], \"attrs\": {\"epsilon\": 1.25e-7}}]}"));
    write_and_reload(&net);
    const miai_node *norm = net.graph->outputs[0].node;
    ck_assert(norm->attrs->epsilon == 1.25e-7);
    ck_assert(*(const float *)norm->inputs[0]->data == 0.1F);
    ck_assert(json_at(net.metadata, "komi")->valuedouble == 7.5);
    network_clear(&net);

    miai_config *config = miai_config_new(&error);
    ASSERT_OK(miai_config_read(config, save_text("config.json", "{\"a.b\": 0.5}"), &error), error);
    ck_assert_str_eq(config_option_value(config, "a.b"), "0.5");
    miai_config_free(config);

    ck_assert_str_eq(localeconv()->decimal_point, ",");
    (void)setlocale(LC_NUMERIC, "");
}
END_TEST

START_TEST(katago_numbers_ignore_a_comma_locale) {
    use_comma_locale();
    import_source source = {.bytes = blob_from_file(save_text("net.txt", "net 13 22 19 0.5 1.5e1 2,5"), &error)};
    ASSERT_MADE(source.bytes, error);
    network net;
    const importer *format = NULL;
    ck_assert_int_eq(network_import(&source, &net, &format, &error), MIAI_ERROR_MODEL);
    ASSERT_CONTAINS(error.message, "found \"2,5\"");
    blob_release(source.bytes);

    ck_assert_str_eq(localeconv()->decimal_point, ",");
    (void)setlocale(LC_NUMERIC, "");
}
END_TEST

START_TEST(clashing_names_keep_the_wiring) {
    network net = {.graph = graph_new(&error)};
    graph *g = net.graph;
    const miai_node *x = graph_input(g, "x", MIAI_F32, 0, NULL);
    const miai_node *first = graph_name(g, build_unary(g, MIAI_OP_EXP, x), "x", NULL);
    const miai_node *second = graph_name(g, build_unary(g, MIAI_OP_SIN, first), "x_1", NULL);
    const miai_node *third = graph_name(g, build_unary(g, MIAI_OP_COS, second), "y", NULL);
    const miai_node *last = graph_name(g, build_binary(g, MIAI_OP_SUB, third, first), "inner", NULL);
    graph_add_result(g, "y", last);
    graph_add_result(g, "again", last);
    graph_add_result(g, "echo", x);
    write_and_reload(&net);

    const graph_output *outputs = net.graph->outputs;
    ck_assert_str_eq(outputs[0].name, "y");
    ck_assert_str_eq(outputs[1].name, "again");
    ck_assert_str_eq(outputs[2].name, "echo");
    last = outputs[0].node;
    first = last->inputs[1];
    ck_assert(last->op == MIAI_OP_SUB && last->inputs[0]->op == MIAI_OP_COS && first->op == MIAI_OP_EXP);
    ck_assert_str_eq(last->inputs[0]->inputs[0]->name, "x_1");
    ck_assert_ptr_eq(first->inputs[0], net.graph->inputs[0]);
    ck_assert(outputs[1].node->op == MIAI_OP_IDENTITY && outputs[1].node->inputs[0] == last);
    ck_assert(outputs[2].node->op == MIAI_OP_IDENTITY && outputs[2].node->inputs[0] == net.graph->inputs[0]);
    network_clear(&net);
}
END_TEST

START_TEST(an_output_cannot_take_an_input_s_name) {
    network net = {.graph = graph_new(&error)};
    graph_add_result(net.graph, "x",
                     build_unary(net.graph, MIAI_OP_EXP, graph_input(net.graph, "x", MIAI_F32, 0, NULL)));
    ck_assert_int_eq(manifest_write(&net, &(manifest_target){.path = in_folder("written.json")}, NULL, &error),
                     MIAI_ERROR_MODEL);
    ck_assert(!system_file_exists(in_folder("written.json")));
    network_clear(&net);
}
END_TEST

START_TEST(a_failed_call_leaves_the_config_as_it_was) {
    miai_config *original = miai_config_new(&error);
    ASSERT_OK(miai_config_set(original, "backend", "one,two", &error), error);
    ASSERT_OK(miai_config_set(original, "a.b", "kept", &error), error);
    ck_assert_int_eq(miai_config_set(original, "backend", "three,BAD", &error), MIAI_ERROR_CONFIG);
    const char *path = save_text("config.json", "{\"backend\": \"four\", \"a.b\": 1, \"threads\": 3, \"oops\": 1}");
    ck_assert_int_eq(miai_config_read(original, path, NULL), MIAI_ERROR_CONFIG);

    miai_config *config = miai_config_copy(original, &error);
    miai_config_free(original);
    ck_assert(config->backend_count == 2 && config->threads == 0 && config->max_cached_plans == 64);
    ck_assert_str_eq(config->backends[0], "one");
    ck_assert_str_eq(config_option_value(config, "a.b"), "kept");
    miai_config_free(config);
}
END_TEST

START_TEST(the_cache_folder_has_an_order) {
    ck_assert((unsetenv("HOME") | unsetenv("XDG_CACHE_HOME") | unsetenv("MIAI_CACHE_DIR")) == 0);
    ck_assert_ptr_null(config_cache_dir(NULL, &memory));
    static const char *const steps[][3] = {{"HOME", "/home", "/home/.cache/miai"},
                                           {"XDG_CACHE_HOME", "/xdg", "/xdg/miai"},
                                           {"MIAI_CACHE_DIR", "/own", "/own"}};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        ck_assert_int_eq(setenv(steps[i][0], steps[i][1], 1), 0);
        ck_assert_str_eq(config_cache_dir(NULL, &memory), steps[i][2]);
    }
    miai_config *config = miai_config_new(&error);
    ASSERT_OK(miai_config_read(config, save_text("config.json", "{\"cache_dir\": \"here\"}"), &error), error);
    ck_assert_str_eq(config_cache_dir(config, &memory), in_folder("here"));
    miai_config_free(config);
}
END_TEST

UNIT_SUITE(formats) {
    tcase_add_checked_fixture(tests, make_folder, remove_folder);
    tcase_add_test(tests, numbers_ignore_a_comma_locale);
    tcase_add_test(tests, katago_numbers_ignore_a_comma_locale);
    tcase_add_test(tests, clashing_names_keep_the_wiring);
    tcase_add_test(tests, an_output_cannot_take_an_input_s_name);
    tcase_add_test(tests, a_failed_call_leaves_the_config_as_it_was);
    tcase_add_test(tests, the_cache_folder_has_an_order);
}
