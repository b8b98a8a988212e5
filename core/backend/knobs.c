#include "core/backend/knobs.h"

#include "core/base/error.h"
#include "core/formats/number.h"
#include "core/graph/ops.h"
#include "core/graph/tensor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

knob_list knobs_offered(const miai_knob *knobs, size_t count, const int64_t *defaults) {
    knob_list list = {knobs, count <= MIAI_MAX_KNOBS ? count : 0, {{0}}};
    for (size_t i = 0; i < list.count; i++) {
        list.defaults.of[i] = defaults[i];
    }
    return list;
}

size_t knob_position(const miai_knob *knob, int64_t value) {
    size_t position = 0;
    while (position < knob->choice_count && knob->choices[position] != value) {
        position++;
    }
    return position;
}

bool knobs_equal(const knob_values *a, const knob_values *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

void knob_write(json_builder *json, cJSON *parent, const char *key, const miai_knob *knob, int64_t value) {
    size_t position = knob_position(knob, value);
    if (knob->labels && position < knob->choice_count) {
        json_add_text(json, parent, key, knob->labels[position]);
    } else {
        json_add_number(json, parent, key, (double)value);
    }
}

void knobs_write(json_builder *json, cJSON *parent, const char *key, const knob_list *list, const knob_values *values) {
    cJSON *object = json_add_object(json, parent, key);
    for (size_t i = 0; i < list->count; i++) {
        knob_write(json, object, list->knobs[i].name, &list->knobs[i], values->of[i]);
    }
}

/* `value` holds the default on entry. The default is allowed even if the backend does not list it as a choice. */
static bool read_value(const cJSON *item, const miai_knob *knob, int64_t *value) {
    for (size_t i = 0; i < knob->choice_count; i++) {
        if (cJSON_IsString(item) ? knob->labels && strcmp(knob->labels[i], item->valuestring) == 0
                                 : cJSON_GetNumberValue(item) == (double)knob->choices[i]) {
            *value = knob->choices[i];
            return true;
        }
    }
    return cJSON_GetNumberValue(item) == (double)*value;
}

miai_status knobs_read(const cJSON *object, const knob_list *list, knob_values *values, miai_error *error) {
    *values = list->defaults;
    for (const cJSON *item = object->child; item; item = item->next) {
        size_t i = 0;
        while (i < list->count && strcmp(list->knobs[i].name, item->string) != 0) {
            i++;
        }
        if (i == list->count) {
            return error_set(error, MIAI_ERROR_CONFIG, "there is no knob \"%.60s\"", item->string);
        }
        if (!read_value(item, &list->knobs[i], &values->of[i])) {
            return error_set(error, MIAI_ERROR_CONFIG, "the value of \"%s\" is none of its choices", item->string);
        }
    }
    return MIAI_OK;
}

bool input_is_batched(const miai_node *node, size_t position) {
    const miai_node *input = node->inputs[position];
    bool is_weights = position > 0 && (node->op == MIAI_OP_CONV || (node->op == MIAI_OP_MATMUL && input->rank == 2));
    return !input->data && !is_weights && node->rank > 1 && input->rank == node->rank &&
           input->shape[0] == node->shape[0] && (position == 0 || input_is_batched(node, 0));
}

int64_t node_batch(const miai_node *node) {
    return input_is_batched(node, 0) ? node->shape[0] : 1;
}

static void write_sizes(FILE *text, const int64_t *sizes, size_t count, bool batched) {
    (void)fputs(batched ? "[N" : "[", text);
    for (size_t i = batched; i < count; i++) {
        (void)fprintf(text, "%s%lld", i ? "," : "", (long long)sizes[i]);
    }
    (void)fputc(']', text);
}

static void write_attribute(FILE *text, const attr_spec *spec, const void *value) {
    if (spec->kind == ATTR_INTS) {
        (void)fprintf(text, " %s=", spec->name);
        write_sizes(text, ((const miai_ints *)value)->items, ((const miai_ints *)value)->count, false);
    } else if (spec->kind == ATTR_REAL) {
        (void)fprintf(text, " %s=%s", spec->name, number_write_real(*(const double *)value).text);
    } else {
        (void)fprintf(text, " %s=%lld", spec->name, (long long)*(const int64_t *)value);
    }
}

const char *node_signature(const miai_node *node, arena *memory) {
    char *written = NULL;
    size_t length = 0;
    FILE *text = open_memstream(&written, &length);
    if (!text) {
        return NULL;
    }
    (void)fprintf(text, "%s(", op_name(node->op));
    for (size_t i = 0; i < node->input_count; i++) {
        const miai_node *input = node->inputs[i];
        (void)fprintf(text, "%s%s%s", i ? ", " : "", input->data ? "const " : "", miai_dtype_name(input->dtype));
        write_sizes(text, input->shape, (size_t)input->rank, input_is_batched(node, i));
    }
    (void)fputc(')', text);
    for (const attr_spec *spec = op_spec_of(node->op)->attrs; spec && spec->name; spec++) {
        write_attribute(text, spec, attr_value(node->attrs, spec));
    }
    bool complete = !ferror(text);
    complete = fclose(text) == 0 && complete && written;
    const char *signature = complete ? arena_text(memory, written) : NULL;
    free(written);
    return signature;
}
