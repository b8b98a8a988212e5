/* Models in which some optional inputs have become required ones. */
#include "core/runtime/model.h"

#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/suggest.h"

#include <stdlib.h>
#include <string.h>

static miai_model *model_with(const miai_model *model, const bool *given, miai_error *error) {
    const network *old = &model->net;
    network net = {.graph = optional_inputs_bind(old->optional, given, error),
                   .is_from_manifest = old->is_from_manifest};
    if (!net.graph) {
        error_prefix(error, "%s", model->source);
        return NULL;
    }
    net.name = old->name ? strdup(old->name) : NULL;
    net.metadata = cJSON_Duplicate(old->metadata, true);
    if ((old->name && !net.name) || !net.metadata || !file_list_add_all(&net.sources, &old->sources)) {
        network_clear(&net);
        error_no_memory(error);
        return NULL;
    }
    /* The hint covers only the original inputs, and a run that gives optional ones is never sliced. */
    cJSON_DeleteItemFromObjectCaseSensitive(cJSON_GetObjectItemCaseSensitive(net.metadata, "miai"), "independent_rows");
    return model_from_network(&net, model->format, model->source, error);
}

miai_status model_for_tensors(const miai_model *model, const miai_tensor *tensors, size_t count, miai_model **made,
                              miai_error *error) {
    *made = NULL;
    bool *given = calloc(miai_model_optional_input_count(model) + 1, sizeof *given);
    if (!given) {
        return error_no_memory(error);
    }
    miai_error cause = {0};
    if (optional_inputs_mark(model->net.optional, tensors, count, given)) {
        *made = model_with(model, given, &cause);
    }
    free(given);
    return cause.status == MIAI_OK ? MIAI_OK : error_copy(error, &cause);
}

static bool mark_name(const miai_model *model, const char *name, bool *given, miai_error *error) {
    size_t position = 0;
    if (optional_inputs_find(model->net.optional, name, &position)) {
        given[position] = true;
        return true;
    }
    suggestion best = suggest_for(name ? name : "");
    for (size_t i = 0; i < miai_model_optional_input_count(model); i++) {
        suggest_offer(&best, model->optional_inputs[i].name);
    }
    error_set(error, MIAI_ERROR_USAGE, "%s has no optional input '%s'", model->source, name ? name : "");
    suggest_append(&best, error);
    return false;
}

miai_model *miai_model_require_inputs(const miai_model *model, const char *const *names, size_t count,
                                      miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!model || !names || count == 0) {
        (void)(model ? error_set(error, MIAI_ERROR_USAGE, "name at least one optional input")
                     : error_null_argument(error, "model"));
        return NULL;
    }
    bool *given = calloc(miai_model_optional_input_count(model) + 1, sizeof *given);
    bool marked = given != NULL;
    if (!given) {
        error_no_memory(error);
    }
    for (size_t i = 0; marked && i < count; i++) {
        marked = mark_name(model, names[i], given, error);
    }
    miai_model *made = marked ? model_with(model, given, error) : NULL;
    free(given);
    return made;
}
