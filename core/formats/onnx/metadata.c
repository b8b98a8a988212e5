#include "core/formats/onnx/metadata.h"

#include "core/base/utf8.h"
#include "core/formats/onnx/nested.h"

#include <stdio.h>
#include <string.h>

static void add_if_utf8(json_builder *json, cJSON *parent, const char *key, const char *text) {
    if (key && text && utf8_is_valid(key) && utf8_is_valid(text)) {
        json_add_text(json, parent, key, text);
    }
}

/* Of a key that is given twice, the first value counts: a manifest with both would not load. */
static void add_properties(json_builder *json, cJSON *properties, const Pb__Model *model) {
    map seen = {0};
    for (size_t i = 0; i < model->n_properties; i++) {
        const Pb__Pair *pair = model->properties[i];
        if (pair->key && !map_get_text(&seen, pair->key)) {
            json->failed |= !map_put_text(&seen, pair->key, pair);
            add_if_utf8(json, properties, pair->key, pair->value);
        }
    }
    map_free(&seen);
}

static void add_shape(json_builder *json, cJSON *list, const Pb__Shape *shape) {
    for (size_t axis = 0; axis < shape->n_dimensions; axis++) {
        const Pb__Dimension *dimension = shape->dimensions[axis];
        const char *label = text_or_empty(dimension->name);
        if (dimension->has_size && dimension->size >= 0) {
            json_add_number(json, list, NULL, (double)dimension->size);
        } else {
            json_add_text(json, list, NULL, *label && utf8_is_valid(label) ? label : NULL);
        }
    }
}

static bool is_part_of(const char *name, const char *container) {
    size_t length = strlen(container);
    return strncmp(name, container, length) == 0 &&
           (strcmp(name + length, ".shapes") == 0 || strcmp(name + length, ".present") == 0);
}

/* The declared shapes of the outputs whose sizes vary. They only describe: no run is held to them. */
static void add_output_shapes(json_builder *json, cJSON *facts, const graph *g, const Pb__Graph *message) {
    cJSON *shapes = NULL;
    /* The graph has the outputs in the file's order, without repeats. */
    for (size_t i = 0, next = 0; i < message->n_outputs && next < g->result_count; i++) {
        const graph_output *output = &g->outputs[next];
        if (strcmp(text_or_empty(message->outputs[i]->name), output->name) != 0) {
            continue;
        }
        do {
            next++;
        } while (next < g->result_count && is_part_of(g->outputs[next].name, output->name));
        const Pb__Type *type = message->outputs[i]->type;
        const Pb__Shape *shape = type && type->tensor ? type->tensor->shape : NULL;
        if (shape && shape->n_dimensions <= MIAI_MAX_RANK && !node_is_sized(output->node)) {
            shapes = shapes ? shapes : json_add_object(json, facts, "output_shapes");
            add_shape(json, json_add_array(json, shapes, output->name), shape);
        }
    }
}

/* miai has one output of each name. If the file lists one twice, its own list is kept for those who go by position. */
static void add_listed_outputs(json_builder *json, cJSON *facts, const Pb__Graph *message) {
    map seen = {0};
    bool repeats = false;
    for (size_t i = 0; !repeats && i < message->n_outputs; i++) {
        const char *name = text_or_empty(message->outputs[i]->name);
        repeats = map_get_text(&seen, name) != NULL;
        json->failed |= !map_put_text(&seen, name, name);
    }
    map_free(&seen);
    cJSON *names = repeats ? json_add_array(json, facts, "listed_outputs") : NULL;
    for (size_t i = 0; names && i < message->n_outputs; i++) {
        json_add_text(json, names, NULL, text_or_empty(message->outputs[i]->name));
    }
}

bool onnx_label_is_placeholder(const char *label) {
    return strcmp(label, "?") == 0 || strcmp(label, "*") == 0 || strcmp(label, "None") == 0;
}

const char *onnx_name_of_axis(onnx_reader *reader, const char *input, size_t axis) {
    return reader_checked(reader, arena_format(&reader->file.memory, "%s.%zu", input, axis));
}

/* The placeholders of the inputs, by the names that took their place. */
static void add_replaced_labels(json_builder *json, cJSON *facts, onnx_reader *reader, const Pb__Graph *message) {
    cJSON *labels = NULL;
    map seen = {0};
    for (size_t i = 0; i < message->n_inputs; i++) {
        const Pb__Type *type = message->inputs[i]->type;
        const Pb__Shape *shape = type && type->tensor ? type->tensor->shape : NULL;
        for (size_t axis = 0; shape && axis < shape->n_dimensions && axis < MIAI_MAX_RANK; axis++) {
            const char *label = text_or_empty(shape->dimensions[axis]->name);
            if (!onnx_label_is_placeholder(label)) {
                continue;
            }
            const char *name = onnx_name_of_axis(reader, text_or_empty(message->inputs[i]->name), axis);
            json->failed |= !name;
            if (name && !map_get_text(&seen, name)) {
                json->failed |= !map_put_text(&seen, name, name);
                labels = labels ? labels : json_add_object(json, facts, "replaced_labels");
                add_if_utf8(json, labels, name, label);
            }
        }
    }
    map_free(&seen);
}

static const char *denotation_of(const Pb__Dimension *dimension) {
    const char *text = text_or_empty(dimension->denotation);
    return *text && utf8_is_valid(text) ? text : NULL;
}

/* What each dimension of an input stands for, such as DATA_BATCH. Most files do not say. */
static void add_denotations(json_builder *json, cJSON *facts, const Pb__Graph *message) {
    cJSON *inputs = NULL;
    for (size_t i = 0; i < message->n_inputs; i++) {
        const char *name = text_or_empty(message->inputs[i]->name);
        const Pb__Type *type = message->inputs[i]->type;
        const Pb__Shape *shape = type && type->tensor ? type->tensor->shape : NULL;
        bool has_any = false;
        for (size_t axis = 0; shape && axis < shape->n_dimensions; axis++) {
            has_any |= denotation_of(shape->dimensions[axis]) != NULL;
        }
        if (has_any && utf8_is_valid(name) && !cJSON_GetObjectItemCaseSensitive(inputs, name)) {
            inputs = inputs ? inputs : json_add_object(json, facts, "denotations");
            cJSON *list = json_add_array(json, inputs, name);
            for (size_t axis = 0; axis < shape->n_dimensions; axis++) {
                json_add_text(json, list, NULL, denotation_of(shape->dimensions[axis]));
            }
        }
    }
}

/* A version may use all 64 bits. One that a JSON number would round is given as text. */
static void add_version(json_builder *json, cJSON *facts, int64_t version) {
    const int64_t largest_exact = 999999999999999; /* cJSON prints 15 digits */
    if (version >= -largest_exact && version <= largest_exact) {
        json_add_number(json, facts, "model_version", (double)version);
        return;
    }
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%lld", (long long)version);
    json_add_text(json, facts, "model_version", digits);
}

static void add_containers(json_builder *json, cJSON *facts, const container_note *first) {
    cJSON *kinds = first ? json_add_object(json, facts, "containers") : NULL;
    map seen = {0};
    for (const container_note *note = first; note; note = note->next) {
        if (!map_get_text(&seen, note->name)) {
            json->failed |= !map_put_text(&seen, note->name, note);
            json_add_text(json, kinds, note->name,
                          note->is_optional ? (note->is_sequence ? "optional sequence" : "optional") : "sequence");
        }
    }
    map_free(&seen);
}

static void add_hints(json_builder *json, const graph *g) {
    if (g->dims.repeats_labels) {
        json_add_bool(json, json_add_object(json, json->root, "miai"), "dims_are_labels", true);
    }
}

cJSON *onnx_metadata(onnx_reader *reader, const Pb__Model *model, miai_error *error) {
    json_builder json = json_begin();
    cJSON *facts = json_add_object(&json, json.root, "onnx");
    json_add_number(&json, facts, "ir_version", (double)model->ir_version);
    json_add_number(&json, facts, "opset", onnx_default_opset(reader, model->opsets, model->n_opsets, 1));
    add_if_utf8(&json, facts, "producer", model->producer);
    add_if_utf8(&json, facts, "producer_version", model->producer_version);
    add_if_utf8(&json, facts, "domain", model->domain);
    if (model->has_version) {
        add_version(&json, facts, model->version);
    }
    add_if_utf8(&json, facts, "description", model->description);
    add_if_utf8(&json, facts, "graph_name", model->graph->name);
    add_if_utf8(&json, facts, "graph_description", model->graph->description);
    add_properties(&json, json_add_object(&json, facts, "properties"), model);
    add_output_shapes(&json, facts, reader->g, model->graph);
    add_listed_outputs(&json, facts, model->graph);
    add_replaced_labels(&json, facts, reader, model->graph);
    add_denotations(&json, facts, model->graph);
    add_containers(&json, facts, reader->containers);
    add_hints(&json, reader->g);
    return json_finish(&json, error);
}
