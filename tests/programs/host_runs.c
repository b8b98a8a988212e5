/* Scenes of host.c in which a program supplies the outputs' memory, cancels runs, and opens unlike sessions. */
#include "host.h"

#include <stdlib.h>
#include <string.h>

#define GUARD_BYTES ((size_t)256)
#define GUARD 0xa5

static size_t bytes_of(const miai_tensor *tensor) {
    return miai_shape_count(tensor->rank, tensor->shape) * miai_dtype_size(tensor->dtype);
}

static miai_status run_job(const job *opened, miai_context *context) {
    return miai_run(context, opened->inputs, opened->input_count, &error);
}

static const miai_tensor *output_at(const job *opened, const miai_context *context, size_t index) {
    return miai_output(context, miai_session_output(opened->session, index)->name);
}

/* Compares with the results of a plain run. */
static void require_same_outputs(const job *opened, const miai_context *context) {
    miai_context *plain = miai_context_new(opened->session, &error);
    REQUIRE(run_job(opened, plain) == MIAI_OK);
    for (size_t i = 0; i < miai_session_output_count(opened->session); i++) {
        const miai_tensor *expected = output_at(opened, plain, i);
        const miai_tensor *actual = output_at(opened, context, i);
        REQUIRE(memcmp(actual->shape, expected->shape, sizeof actual->shape) == 0);
        REQUIRE(memcmp(actual->data, expected->data, bytes_of(expected)) == 0);
    }
    miai_context_free(plain);
}

/* Memory between guards, which is aligned to the element size and no more. */
static void *allocate_guarded(void *blocks, size_t index, const miai_tensor *output) {
    size_t bytes = bytes_of(output) + 2 * GUARD_BYTES;
    uint8_t *block = ((void **)blocks)[index] = malloc(bytes);
    REQUIRE(block);
    memset(block, GUARD, bytes);
    return block + GUARD_BYTES - miai_dtype_size(output->dtype);
}

static void require_guards(const uint8_t *block, const miai_tensor *output) {
    const uint8_t *start = output->data;
    REQUIRE(start == block + GUARD_BYTES - miai_dtype_size(output->dtype));
    for (const uint8_t *at = block; at < block + bytes_of(output) + 2 * GUARD_BYTES; at++) {
        REQUIRE(*at == GUARD || (at >= start && at < start + bytes_of(output)));
    }
}

/* BACKEND MODEL INPUT... */
void supply_outputs(char **arguments) {
    job opened = open_job(config_for(arguments[0]), arguments[1], arguments + 2);
    size_t count = miai_session_output_count(opened.session);
    void **blocks = calloc(count, sizeof *blocks);
    miai_context *context = miai_context_new(opened.session, &error);
    miai_context_set_output_allocator(context, allocate_guarded, blocks);
    REQUIRE(blocks && run_job(&opened, context) == MIAI_OK);
    require_same_outputs(&opened, context);
    for (size_t i = 0; i < count; i++) {
        require_guards(blocks[i], output_at(&opened, context, i));
        free(blocks[i]);
    }
    free(blocks);
    miai_context_free(context);
    close_job(&opened);
}

static bool count_down(void *polls_left) {
    return (*(size_t *)polls_left)-- == 0;
}

/* BACKEND MODEL INPUT... Cancels at each poll in turn, and prints how many polls a run makes. */
void cancel_runs(char **arguments) {
    job opened = open_job(config_for(arguments[0]), arguments[1], arguments + 2);
    miai_context *context = miai_context_new(opened.session, &error);
    size_t polls_left = 0;
    size_t polls = 0;
    miai_context_set_cancel(context, count_down, &polls_left);
    while (run_job(&opened, context) != MIAI_OK) {
        REQUIRE(error.status == MIAI_ERROR_CANCELLED && polls_left == SIZE_MAX && !output_at(&opened, context, 0));
        polls_left = ++polls;
    }
    require_same_outputs(&opened, context);
    printf("%zu\n", polls);
    miai_context_free(context);
    close_job(&opened);
}

static miai_config *config_with_full_board(const char *value) {
    miai_config *config = config_for("auto");
    REQUIRE(strcmp(value, "unset") == 0 || miai_config_set(config, "katago.full_board", value, &error) == MIAI_OK);
    return config;
}

/* FULL_BOARD MODEL INPUT... Loads the model with that value of the key, and opens a session for each value. Prints for
 * each the first logit of `value`, or why its run fails. */
void share_a_network(char **arguments) {
    static const char *const values[] = {"true", "false", "unset"};
    job opened = open_job(config_with_full_board(arguments[0]), arguments[1], arguments + 2);
    miai_context *contexts[3];
    for (size_t i = 0; i < 3; i++) {
        miai_config *config = config_with_full_board(values[i]);
        miai_session *session = miai_session_new(opened.model, config, &error);
        contexts[i] = miai_context_new(session, &error);
        miai_session_free(session);
        miai_config_free(config);
    }
    miai_model_free(opened.model);
    opened.model = NULL;
    for (size_t i = 0; i < 3; i++) {
        if (run_job(&opened, contexts[i]) == MIAI_OK) {
            printf("%.9g\n", (double)*(const float *)miai_output(contexts[i], "value")->data);
        } else {
            (void)puts(error.message);
        }
        miai_context_free(contexts[i]);
    }
    close_job(&opened);
}
