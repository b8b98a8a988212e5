/* What a program can ask of a config and of a session. */
#include "fixtures.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* clang-format off */
static const char scaled[] = JSON({
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f16", "shape": ["batch", 2]},
               {"name": "scale", "dtype": "f16", "shape": [2], "default": "ones"}],
    "constants": {"ones": {"dtype": "f16", "shape": [2], "values": [1, 1]}},
    "nodes": [{"op": "Mul", "inputs": ["x", "scale"], "outputs": ["y"]},
              {"op": "Less", "inputs": ["x", "y"], "outputs": ["grew"]}],
    "outputs": ["grew", "y"]});
/* clang-format on */

static void expect_rows_of_two(const miai_tensor_info *info, const char *name, miai_dtype dtype) {
    ck_assert_str_eq(info->name, name);
    ck_assert(info->dtype == dtype && info->rank == 2 && info->shape[0] == -1 && info->shape[1] == 2);
    ck_assert_str_eq(info->dim_names[0], "batch");
    ck_assert_ptr_null(info->dim_names[1]);
}

START_TEST(a_session_describes_its_freed_model) {
    miai_session *session = fixture_session(fixture_model(scaled), CONFIG("backend", "reference"));
    ck_assert_uint_eq(miai_session_input_count(session), 1);
    ck_assert_uint_eq(miai_session_optional_input_count(session), 1);
    ck_assert_uint_eq(miai_session_output_count(session), 2);
    expect_rows_of_two(miai_session_input(session, 0), "x", MIAI_F16);
    expect_rows_of_two(miai_session_output(session, 0), "grew", MIAI_BOOL);
    expect_rows_of_two(miai_session_output(session, 1), "y", MIAI_F16);
    ck_assert_str_eq(miai_session_optional_input(session, 0)->name, "scale");
    ck_assert(!miai_session_input(session, 1) && !miai_session_optional_input(session, 1));
    ck_assert(!miai_session_output(session, 2) && !miai_session_output(NULL, 0) && !miai_session_input_count(NULL));
    miai_session_free(session);
}
END_TEST

START_TEST(a_key_is_set_even_to_its_default) {
    miai_config *config = CONFIG("threads", "0", "katago.full_board", "false");
    ck_assert_int_eq(miai_config_set(config, "precision", "double", NULL), MIAI_ERROR_CONFIG);
    miai_config *copy = miai_config_copy(config, NULL);
    miai_config_free(config);
    ck_assert(miai_config_is_set(copy, "threads") && miai_config_is_set(copy, "katago.full_board"));
    const char *const unset[] = {"precision", "backend", "cpu.isa", "thread", "", NULL};
    for (size_t i = 0; i < sizeof unset / sizeof *unset; i++) {
        ck_assert(!miai_config_is_set(copy, unset[i]));
    }
    ck_assert(!miai_config_is_set(NULL, "threads"));
    miai_config_free(copy);
}
END_TEST

static miai_status read_text(miai_config *config, const char *text) {
    char path[] = "/tmp/miai-config-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    miai_status status = miai_config_read(config, path, NULL);
    ck_assert_int_eq(unlink(path), 0);
    return status;
}

START_TEST(a_file_sets_its_keys_unless_it_fails) {
    miai_config *config = miai_config_new(NULL);
    ck_assert_int_eq(read_text(config, "{\"threads\": 2, \"precision\": 3}"), MIAI_ERROR_CONFIG);
    ck_assert(!miai_config_is_set(config, "threads"));
    ck_assert_int_eq(read_text(config, "{\"threads\": 2, \"backend\": [\"reference\"]}"), MIAI_OK);
    ck_assert(miai_config_is_set(config, "threads") && miai_config_is_set(config, "backend"));
    ck_assert(!miai_config_is_set(config, "device"));
    miai_config_free(config);
}
END_TEST

UNIT_SUITE(session) {
    tcase_add_test(tests, a_session_describes_its_freed_model);
    tcase_add_test(tests, a_key_is_set_even_to_its_default);
    tcase_add_test(tests, a_file_sets_its_keys_unless_it_fails);
}
