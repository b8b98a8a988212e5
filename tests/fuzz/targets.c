/* What each fuzzer does with one input. */
#include "tests/fuzz/targets.h"

#include "core/backend/tunings.h"
#include "core/base/error.h"
#include "core/formats/fields.h"
#include "core/formats/onnx/tensor.h"
#include "core/formats/tensors/npy.h"
#include "core/formats/tensors/npz.h"
#include "core/formats/tensors/safetensors.h"

#include <string.h>

/* Has each kind of node for which `cpu` has knobs. */
static const char tunable_model[] =
    "{'miai': 1, 'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': ['batch', 8, 7, 7]}],"
    " 'constants': {'c': {'dtype': 'f32', 'shape': [], 'values': [0.25]}}, 'outputs': ['y'], 'nodes': ["
    " {'op': 'Expand', 'inputs': ['c'], 'outputs': ['w3'], 'attrs': {'shape': [20, 8, 3, 3]}},"
    " {'op': 'Expand', 'inputs': ['c'], 'outputs': ['w1'], 'attrs': {'shape': [3, 20, 1, 1]}},"
    " {'op': 'Expand', 'inputs': ['c'], 'outputs': ['w'], 'attrs': {'shape': [7, 70]}},"
    " {'op': 'Conv', 'inputs': ['x', 'w3'], 'outputs': ['a'], 'attrs': {'pads': [1, 1, 1, 1]}},"
    " {'op': 'Conv', 'inputs': ['a', 'w1'], 'outputs': ['b']},"
    " {'op': 'MatMul', 'inputs': ['b', 'w'], 'outputs': ['y']}]}";

static const char small_model[] =
    "{'miai': 1, 'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': ['batch', 3]}], 'outputs': ['y'],"
    " 'nodes': [{'op': 'Softmax', 'inputs': ['x'], 'outputs': ['y']}]}";

/* Takes tensors `a` and `b` of any type and shape. */
static const char weighted_model[] =
    "{'miai': 1, 'weights': 'w', 'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': ['batch', 1]}],"
    " 'outputs': ['y', 'a', 'b'], 'nodes': ["
    " {'op': 'Cast', 'inputs': ['a'], 'outputs': ['f'], 'attrs': {'to': 'f32'}},"
    " {'op': 'Reshape', 'inputs': ['f'], 'outputs': ['row'], 'attrs': {'shape': [1, -1]}},"
    " {'op': 'MatMul', 'inputs': ['x', 'row'], 'outputs': ['y']}]}";

/* `text` has ' for each ". */
static miai_model *load_own(const char *text, const void *weights, size_t weights_size, miai_error *error) {
    char json[1024];
    size_t size = (size_t)snprintf(json, sizeof json, "%s", text);
    for (char *quote = json; (quote = strchr(quote, '\'')) != NULL;) {
        *quote = '"';
    }
    return miai_model_load_memory(json, size, weights, weights_size, NULL, error);
}

static const miai_model *load_once(const char *text, miai_model **model) {
    miai_error error;
    if (!*model && !(*model = load_own(text, NULL, 0, &error))) {
        fail("%s", error.message);
    }
    return *model;
}

static void write_file(const fuzz_input *input, const char *path) {
    FILE *stream = fopen(path, "wb");
    if (!stream || fwrite(input->data, 1, input->size, stream) != input->size || fclose(stream) != 0) {
        fail("cannot write %s", path);
    }
}

/* ---- Models ---- */

static void test_model(fuzz_input *input, const void *weights, size_t weights_size) {
    miai_error error = {0};
    miai_model *model = miai_model_load_memory(input->data, input->size, weights, weights_size, input->config, &error);
    parsed(model != NULL, &error);
    exercise_model(input, model);
}

static void test_manifest(fuzz_input *input) {
    static const char weights[] =
        "\x39\0\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}   01234567";
    test_model(input, weights, sizeof weights - 1);
}

static void test_katago(fuzz_input *input) {
    miai_config_set(input->config, "katago.full_board", draw(&input->random, 2) ? "true" : "false", NULL);
    test_model(input, NULL, 0);
}

/* ---- Tensors ---- */

static void run_on_tensor(fuzz_input *input, const miai_tensor *tensor) {
    char text[512];
    int length = snprintf(text, sizeof text, "{'miai': 1, 'inputs': [{'name': 'x', 'dtype': '%s', 'shape': [",
                          miai_dtype_name(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++) {
        length += snprintf(text + length, sizeof text - (size_t)length, "%s'd%d'", axis ? "," : "", axis);
    }
    (void)snprintf(text + length, sizeof text - (size_t)length,
                   "]}], 'outputs': ['y'], 'nodes': [{'op': 'Transpose', 'inputs': ['x'], 'outputs': ['t']},"
                   " {'op': 'Cast', 'inputs': ['t'], 'outputs': ['y'], 'attrs': {'to': 'f32'}}]}");
    miai_error error = {0};
    miai_config_set(input->config, "backend", draw(&input->random, 2) ? "cpu" : "reference", NULL);
    miai_model *model = load_own(text, NULL, 0, &error);
    miai_session *session = miai_session_new(model, input->config, &error);
    miai_context *context = miai_context_new(session, &error);
    miai_tensor given = *tensor;
    given.name = NULL;
    tally.ran += checked(miai_run(context, &given, 1, &error) == MIAI_OK, &error);
    miai_context_free(context);
    miai_session_free(session);
    miai_model_free(model);
}

static void test_tensor(fuzz_input *input, miai_tensor *(*read)(const blob *, const tensor_request *, miai_error *)) {
    miai_error error = {0};
    miai_tensor_info wanted = {.name = "x", .dtype = (miai_dtype)draw(&input->random, DTYPE_COUNT), .rank = -1};
    tensor_request request = {.wanted = draw(&input->random, 2) ? &wanted : NULL, .log = &(logger){0}};
    blob *file = blob_copy(input->data, input->size);
    miai_tensor *tensor = read(file, &request, &error);
    blob_release(file);
    parsed(tensor != NULL, &error);
    if (tensor) {
        run_on_tensor(input, tensor);
    }
    miai_tensor_free(tensor);
}

static void test_npy(fuzz_input *input) {
    test_tensor(input, npy_read);
}

static miai_tensor *read_archive(const blob *file, const tensor_request *request, miai_error *error) {
    return npz_read(file, NULL, request, error);
}

static void test_npz(fuzz_input *input) {
    test_tensor(input, read_archive);
}

/* Any bytes will do for external data, so the model is its own. */
static void test_onnx(fuzz_input *input) {
    if (is_onnx_model(input->data, input->size)) {
        test_model(input, input->data, input->size);
    } else {
        test_tensor(input, onnx_read_tensor_file);
    }
}

static void read_every_tensor(const safetensors *file, miai_error *error) {
    for (const cJSON *entry = file->header->child; entry; entry = entry->next) {
        miai_tensor tensor;
        size_t offset = 0;
        if (safetensors_has(file, entry->string) &&
            checked(safetensors_find(file, entry->string, &tensor, &offset, error) == MIAI_OK, error)) {
            touch(file->bytes->data + offset, tensor_bytes(&tensor));
        }
    }
}

static void test_safetensors(fuzz_input *input) {
    miai_error error = {0};
    safetensors file;
    blob *bytes = blob_copy(input->data, input->size);
    if (parsed(safetensors_open(bytes, &file, &error) == MIAI_OK, &error)) {
        read_every_tensor(&file, &error);
        miai_model *model = load_own(weighted_model, input->data, input->size, &error);
        checked(model != NULL, &error);
        exercise_model(input, model);
    }
    safetensors_close(&file);
    blob_release(bytes);
}

/* ---- Settings ---- */

static bool leaves_folder(const cJSON *paths) {
    const char *text = cJSON_GetStringValue(paths);
    bool leaves = text && (text[0] == '/' || strstr(text, ":/") || strstr(text, ".."));
    for (const cJSON *item = paths ? paths->child : NULL; item && !leaves; item = item->next) {
        leaves = leaves_folder(item);
    }
    return leaves;
}

/* A config may name any folder to load plugins from, and the fuzzer must stay in its own. */
static bool names_other_folders(const fuzz_input *input) {
    cJSON *root = json_parse(input->data, input->size, MIAI_ERROR_CONFIG, NULL);
    bool found = leaves_folder(field_value(root, "plugin_path")) || leaves_folder(field_value(root, "cache_dir"));
    cJSON_Delete(root);
    return found;
}

static void test_config(fuzz_input *input) {
    static miai_model *model;
    if (names_other_folders(input)) {
        return;
    }
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/config.json", input->scratch);
    write_file(input, path);
    miai_error error = {0};
    if (parsed(miai_config_read(input->config, path, &error) == MIAI_OK, &error)) {
        exercise_config(input, load_once(small_model, &model));
    }
}

static void test_tunings(fuzz_input *input) {
    static miai_model *model;
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/tunings/cpu-fuzz.json", input->scratch);
    write_file(input, path);
    miai_error error = {0};
    cJSON *root = tunings_parse(path, input->data, input->size, &error);
    parsed(root != NULL, &error);
    cJSON_Delete(root);
    /* A store that does not parse is ignored, and one such run is like another. */
    if (root || draw(&input->random, 16) == 0) {
        static const char *const levels[] = {"auto", "avx2", "portable"};
        miai_config_set(input->config, "backend", "cpu", NULL);
        miai_config_set(input->config, "precision", draw(&input->random, 4) ? "full" : "half", NULL);
        miai_config_set(input->config, "cpu.isa", levels[draw(&input->random, COUNT_OF(levels))], NULL);
        exercise_config(input, load_once(tunable_model, &model));
    }
}

const fuzz_target fuzz_targets[] = {
    {"manifest", test_manifest, mutate_json},
    {"config", test_config, mutate_json},
    {"safetensors", test_safetensors, mutate_safetensors},
    {"npy", test_npy, mutate_npy},
    {"npz", test_npz, mutate_zip},
    {"katago", test_katago, mutate_katago},
    {"onnx", test_onnx, mutate_onnx},
    {"tunings", test_tunings, mutate_json},
    {0},
};
