/* Saving a model as a manifest. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/config/config.h"
#include "core/formats/manifest/manifest.h"
#include "core/runtime/model.h"

#include <miai/tools.h>

miai_status miai_model_save(const miai_model *model, const char *path, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!model || !path) {
        return model ? error_null_data(error, "path") : error_null_argument(error, "model");
    }
    return manifest_write(&model->net, &(manifest_target){.path = path}, NULL, error);
}

char *miai_convert(const miai_model *model, const char *path, const miai_config *config, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!model || !path) {
        (void)(model ? error_null_data(error, "path") : error_null_argument(error, "model"));
        return NULL;
    }
    json_builder json = json_begin();
    json_add_text(&json, json.root, "manifest", path);
    manifest_target target = {.path = path, .inputs = &config_or_defaults(config)->protected_files};
    if (manifest_write(&model->net, &target, &json, error) != MIAI_OK) {
        cJSON_Delete(json.root);
        return NULL;
    }
    return json_finish_text(&json, error);
}
