#include "steps.h"

#include "core/base/error.h"
#include "core/config/config.h"
#include "core/graph/attrs.h"
#include "core/runtime/model.h"

#include <stdlib.h>
#include <string.h>

/* ---- Digests. None allocates. ---- */

static bool note_text(objects *made, const char *text) {
    made->digest = text ? hash_bytes(text, strlen(text), made->digest) : made->digest;
    return text != NULL;
}

static bool note_report(objects *made, char *report) {
    bool done = note_text(made, report);
    miai_text_free(report);
    return done;
}

/* For a report that holds times. */
static bool drop_report(char *report) {
    bool done = report != NULL;
    miai_text_free(report);
    return done;
}

static bool note_tensor(objects *made, const miai_tensor *tensor) {
    made->digest = tensor ? hash_bytes(tensor->data, tensor_bytes(tensor), made->digest) : made->digest;
    return tensor != NULL;
}

static bool note_model(objects *made) {
    const graph *g = made->model ? made->model->net.graph : NULL;
    for (size_t i = 0; g && i < g->node_count; i++) {
        const miai_node *node = g->nodes[i];
        note_text(made, node->name);
        note_text(made, node_describe(g, node).text);
        made->digest = attrs_hash(node->op, node->attrs, made->digest + node->content_id + node->use_count);
    }
    return note_text(made, miai_model_metadata_json(made->model));
}

/* ---- Configs ---- */

static bool new_config(objects *made, const char *unused, miai_error *error) {
    (void)unused;
    return (made->config = miai_config_new(error)) != NULL;
}

static bool set_key(objects *made, const char *pair, miai_error *error) {
    char key[64];
    size_t length = strcspn(pair, "=");
    (void)snprintf(key, sizeof key, "%.*s", (int)length, pair);
    return miai_config_set(made->config, key, pair + length + 1, error) == MIAI_OK;
}

static bool read_config(objects *made, const char *path, miai_error *error) {
    return miai_config_read(made->config, path, error) == MIAI_OK;
}

static bool share_pool(objects *made, const char *threads, miai_error *error) {
    miai_pool *pool = miai_pool_new(strtoul(threads, NULL, 10), error);
    bool done = pool != NULL;
    miai_config_set_pool(made->config, pool);
    miai_pool_free(pool);
    return done;
}

/* ---- Files ---- */

static bool load_model(objects *made, const char *path, miai_error *error) {
    made->model = miai_model_load(path, made->config, error);
    return note_model(made);
}

static bool load_memory(objects *made, const char *path, miai_error *error) {
    blob *file = blob_from_file(path, error);
    made->model = file ? miai_model_load_memory(file->data, file->size, NULL, 0, made->config, error) : NULL;
    blob_release(file);
    return note_model(made);
}

/* From a folder with model.onnx, whose initializer "inside" is f32[40, 4]. */
static bool load_parts(objects *made, const char *folder, miai_error *error) {
    static const float zeros[40 * 4];
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/model.onnx", folder);
    blob *file = blob_from_file(path, error);
    miai_model_parts parts = {.size = MIAI_MODEL_PARTS_SIZE,
                              .data = file ? file->data : NULL,
                              .data_size = file ? file->size : 0,
                              .folder = folder,
                              .initializers = &(miai_tensor){"inside", MIAI_F32, 2, {40, 4}, zeros},
                              .initializer_count = 1};
    made->model = file ? miai_model_load_parts(&parts, made->config, error) : NULL;
    blob_release(file);
    return note_model(made);
}

static bool note_file(objects *made, const char *path, miai_error *error) {
    blob *file = blob_from_file(path, error);
    bool done = file != NULL;
    made->digest = done ? hash_bytes(file->data, file->size, made->digest) : made->digest;
    blob_release(file);
    return done;
}

static bool save_model(objects *made, const char *path, miai_error *error) {
    return miai_model_save(made->model, path, error) == MIAI_OK;
}

/* As the model's next input. */
static bool load_tensor(objects *made, const char *path, miai_error *error) {
    size_t next = made->input_count;
    made->tensors[next] = miai_tensor_load(path, miai_model_input(made->model, next), made->config, error);
    if (made->tensors[next]) {
        made->inputs[made->input_count++] = *made->tensors[next];
    }
    return note_tensor(made, made->tensors[next]);
}

static bool save_tensor(objects *made, const char *path, miai_error *error) {
    return miai_tensor_save(made->inputs, path, error) == MIAI_OK;
}

/* ---- Running ---- */

/* Every symbolic size is `size`. */
static bool sample_inputs(objects *made, const char *size, miai_error *error) {
    for (size_t i = made->input_count; i < miai_model_input_count(made->model) && i < MOST_INPUTS; i++) {
        const miai_tensor_info *declared = miai_model_input(made->model, i);
        miai_tensor shape = {declared->name, declared->dtype, declared->rank, {0}, NULL};
        for (int axis = 0; axis < shape.rank; axis++) {
            shape.shape[axis] = declared->shape[axis] < 0 ? strtol(size, NULL, 10) : declared->shape[axis];
        }
        made->tensors[i] = miai_tensor_sample(made->model, &shape, 1, error);
        if (!made->tensors[i]) {
            return false;
        }
        made->inputs[made->input_count++] = *made->tensors[i];
    }
    return true;
}

static bool new_session(objects *made, const char *unused, miai_error *error) {
    (void)unused;
    return (made->session = miai_session_new(made->model, made->config, error)) != NULL;
}

static bool new_context(objects *made, const char *unused, miai_error *error) {
    (void)unused;
    return (made->context = miai_context_new(made->session, error)) != NULL;
}

static bool prepare(objects *made, const char *largest_batch, miai_error *error) {
    if (made->batcher) {
        return miai_batcher_prepare(made->batcher, NULL, 0, error) == MIAI_OK;
    }
    return miai_context_prepare(made->context, strtol(largest_batch, NULL, 10), NULL, 0, error) == MIAI_OK;
}

static bool new_batcher(objects *made, const char *largest_batch, miai_error *error) {
    miai_batcher_options options = {MIAI_BATCHER_OPTIONS_SIZE, strtol(largest_batch, NULL, 10), 2, NULL, 0};
    return (made->batcher = miai_batcher_new(&made->session, 1, &options, error)) != NULL;
}

static bool new_request(objects *made, const char *unused, miai_error *error) {
    (void)unused;
    return (made->request = miai_request_new(made->batcher, error)) != NULL;
}

static bool run(objects *made, const char *unused, miai_error *error) {
    (void)unused;
    miai_status status = made->request ? miai_request_run(made->request, made->inputs, made->input_count, error)
                                       : miai_run(made->context, made->inputs, made->input_count, error);
    for (size_t i = 0; status == MIAI_OK && i < miai_model_output_count(made->model); i++) {
        const char *name = miai_model_output(made->model, i)->name;
        note_tensor(made, made->request ? miai_request_output(made->request, name) : miai_output(made->context, name));
    }
    return status == MIAI_OK;
}

/* ---- Tools ---- */

static bool report(objects *made, const char *subject, miai_error *error) {
    if (strcmp(subject, "ops") == 0) {
        return note_report(made, miai_report_ops(error));
    }
    if (strcmp(subject, "backends") == 0) {
        return note_report(made, miai_report_backends(made->config, error));
    }
    if (strcmp(subject, "model") == 0) {
        return note_report(made, miai_report_model(made->model, error));
    }
    if (strcmp(subject, "session") == 0) {
        return note_report(made, miai_report_session(made->session, error));
    }
    if (strcmp(subject, "plan") == 0) {
        return note_report(made, miai_report_plan(made->context, made->inputs, made->input_count, error));
    }
    return drop_report(miai_report_profile(made->context, made->inputs, made->input_count, 1, error));
}

static bool check(objects *made, const char *reproducer_dir, miai_error *error) {
    miai_check_options options = {.size = MIAI_CHECK_OPTIONS_SIZE, .reproducer_dir = reproducer_dir};
    return note_report(made, miai_check(made->model, made->config, made->inputs, made->input_count, &options, error));
}

static bool conform(objects *made, const char *name, miai_error *error) {
    made->conform = made->conform ? made->conform : miai_conform_new(made->config, error);
    char *result = made->conform ? miai_conform_run(made->conform, name, 1, error) : NULL;
    made->digest += result && strstr(result, "\"passed\"");
    return drop_report(result);
}

static const struct {
    const char *name;
    bool (*take)(objects *made, const char *argument, miai_error *error);
} steps[] = {
    {"config", new_config},   {"set", set_key},          {"read", read_config},
    {"pool", share_pool},     {"load", load_model},      {"memory", load_memory},
    {"parts", load_parts},    {"save", save_model},      {"file", note_file},
    {"tensor", load_tensor},  {"sample", sample_inputs}, {"save-tensor", save_tensor},
    {"session", new_session}, {"context", new_context},  {"prepare", prepare},
    {"batcher", new_batcher}, {"request", new_request},  {"run", run},
    {"report", report},       {"check", check},          {"conform", conform},
};

bool step_take(objects *made, const char *word, miai_error *error) {
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (strlen(steps[i].name) == length && strncmp(steps[i].name, word, length) == 0) {
            return steps[i].take(made, word[length] ? word + length + 1 : NULL, error);
        }
    }
    error_set(error, MIAI_ERROR_USAGE, "there is no such step");
    return false;
}

void objects_free(objects *made, const objects *kept) {
    for (size_t i = kept->input_count; i < made->input_count; i++) {
        miai_tensor_free(made->tensors[i]);
    }
    miai_conform_free(kept->conform ? NULL : made->conform);
    miai_request_free(kept->request ? NULL : made->request);
    miai_batcher_free(kept->batcher ? NULL : made->batcher);
    miai_context_free(kept->context ? NULL : made->context);
    miai_session_free(kept->session ? NULL : made->session);
    miai_model_free(kept->model ? NULL : made->model);
    miai_config_free(kept->config ? NULL : made->config);
}
