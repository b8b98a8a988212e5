/* For scripts/test-packages. Usage: run_model MODEL BACKEND IN OUT reads IN/NAME.npy and writes OUT/NAME.npy. */
#include <miai/tools.h>
#include <stdio.h>

#define MAX_INPUTS 8
#define PATH_SIZE 4096

static bool run(const miai_model *model, miai_context *context, const char *folder, miai_error *error) {
    miai_tensor *loaded[MAX_INPUTS] = {0};
    miai_tensor inputs[MAX_INPUTS];
    size_t count = 0;
    for (const miai_tensor_info *wanted; count < MAX_INPUTS && (wanted = miai_model_input(model, count)); count++) {
        char path[PATH_SIZE];
        (void)snprintf(path, sizeof path, "%s/%s.npy", folder, wanted->name);
        loaded[count] = miai_tensor_load(path, wanted, NULL, error);
        if (!loaded[count]) {
            break;
        }
        inputs[count] = *loaded[count];
    }
    bool done = error->status == MIAI_OK && miai_run(context, inputs, count, error) == MIAI_OK;
    for (size_t i = 0; i < count; i++) {
        miai_tensor_free(loaded[i]);
    }
    return done;
}

static void save(const miai_model *model, const miai_context *context, const char *folder, miai_error *error) {
    for (size_t i = 0; error->status == MIAI_OK && i < miai_model_output_count(model); i++) {
        const char *name = miai_model_output(model, i)->name;
        char path[PATH_SIZE];
        (void)snprintf(path, sizeof path, "%s/%s.npy", folder, name);
        miai_tensor_save(miai_output(context, name), path, error);
    }
}

int main(int count, char **words) {
    if (count != 5) {
        (void)fputs("Usage: run_model MODEL BACKEND IN OUT\n", stderr);
        return 2;
    }
    miai_error error = {0};
    miai_config *config = miai_config_new(&error);
    bool configured = config && miai_config_set(config, "backend", words[2], &error) == MIAI_OK;
    miai_model *model = configured ? miai_model_load(words[1], config, &error) : NULL;
    miai_session *session = miai_session_new(model, config, &error);
    miai_context *context = miai_context_new(session, &error);
    if (context && run(model, context, words[3], &error)) {
        save(model, context, words[4], &error);
    }
    if (error.status != MIAI_OK) {
        (void)fprintf(stderr, "%s\n", error.message);
    }
    miai_context_free(context);
    miai_session_free(session);
    miai_model_free(model);
    miai_config_free(config);
    return error.status != MIAI_OK;
}
