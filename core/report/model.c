/* The report on a model as it was loaded. */
#include "core/runtime/model.h"

#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/report/common.h"

char *miai_report_model(const miai_model *model, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!model) {
        error_null_argument(error, "model");
        return NULL;
    }
    const graph *g = model->net.graph;
    json_builder json = json_begin();
    json_add_text(&json, json.root, "name", miai_model_name(model));
    json_add_text(&json, json.root, "format", model->format);
    cJSON *inputs = json_add_array(&json, json.root, "inputs");
    for (size_t i = 0; i < g->input_count; i++) {
        report_tensor(&json, inputs, g, g->inputs[i]->name, g->inputs[i]);
    }
    cJSON *optional = json_add_array(&json, json.root, "optional_inputs");
    for (size_t i = 0; i < miai_model_optional_input_count(model); i++) {
        const graph *declared = model->net.optional->declared;
        report_tensor(&json, optional, declared, declared->inputs[i]->name, declared->inputs[i]);
    }
    cJSON *outputs = json_add_array(&json, json.root, "outputs");
    for (size_t i = 0; i < g->result_count; i++) {
        report_tensor(&json, outputs, g, g->outputs[i].name, g->outputs[i].node);
    }
    size_t counts[OP_CAPACITY] = {0};
    size_t parameters = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        counts[g->nodes[i]->op]++;
        parameters += g->nodes[i]->data && g->nodes[i]->use_count > 0 ? miai_node_count(g->nodes[i]) : 0;
    }
    report_op_counts(&json, json.root, counts);
    json_add_number(&json, json.root, "parameter_count", (double)parameters);
    json_add(&json, json.root, "metadata", cJSON_CreateObjectReference(model->net.metadata->child));
    return json_finish_text(&json, error);
}
