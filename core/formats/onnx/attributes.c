#include "core/formats/onnx/attributes.h"

#include "core/base/limit.h"
#include "core/formats/onnx/convert.h"
#include "core/formats/onnx/sparse.h"

#include <string.h>

static onnx_attribute *find(const onnx_site *site, const char *name) {
    for (size_t i = 0; i < site->attribute_count; i++) {
        if (strcmp(site->attributes[i].name, name) == 0) {
            return &site->attributes[i];
        }
    }
    return NULL;
}

/*
 * Resolves an attribute that refers to one of the enclosing function. NULL if neither the call nor a default gives it.
 */
static const Pb__Attribute *follow_reference(const onnx_scope *scope, const char *name) {
    if (!scope->function) {
        graph_fail(scope->reader->g, MIAI_ERROR_MODEL, "an attribute refers to '%s' outside any function", name);
        return NULL;
    }
    const onnx_attribute *given = find(scope->call, name);
    if (given && given->value->kind == ATTRIBUTE_GRAPH) {
        graph_fail(scope->reader->g, MIAI_ERROR_MODEL, "a graph as an attribute of a function is not supported");
    }
    for (size_t i = 0; !given && i < scope->function->n_defaults; i++) {
        if (strcmp(text_or_empty(scope->function->defaults[i]->name), name) == 0) {
            return scope->function->defaults[i];
        }
    }
    return given ? given->value : NULL;
}

void site_bind_attributes(onnx_site *site) {
    onnx_reader *reader = site->scope->reader;
    const Pb__Node *message = site->message;
    const Pb__Function *function = site->scope->function;
    if (message->n_attributes > LIMIT_ONNX_ATTRIBUTES || (function && function->n_defaults > LIMIT_ONNX_ATTRIBUTES)) {
        graph_fail(reader->g, MIAI_ERROR_LIMIT, "there are more than the limit of %d attributes",
                   LIMIT_ONNX_ATTRIBUTES);
        return;
    }
    site->attributes = reader_alloc(reader, message->n_attributes, sizeof *site->attributes);
    for (size_t i = 0; site->attributes && i < message->n_attributes; i++) {
        const Pb__Attribute *written = message->attributes[i];
        const char *reference = text_or_empty(written->reference);
        const Pb__Attribute *value = *reference ? follow_reference(site->scope, reference) : written;
        if (value) {
            site->attributes[site->attribute_count++] = (onnx_attribute){text_or_empty(written->name), value, false};
        }
    }
}

const Pb__Attribute *site_attribute(const onnx_site *site, const char *name, attribute_kind kind) {
    static const char *const kinds[] = {"",
                                        "a float",
                                        "an integer",
                                        "a string",
                                        "a tensor",
                                        "a graph",
                                        "a list of floats",
                                        "a list of integers",
                                        "a list of strings",
                                        [ATTRIBUTE_SPARSE] = "a sparse tensor",
                                        [ATTRIBUTE_TYPE] = "a type"};
    onnx_attribute *attribute = find(site, name);
    if (!attribute) {
        return NULL;
    }
    attribute->was_read = true;
    const Pb__Attribute *value = attribute->value;
    if (value->kind != (int32_t)kind || (kind == ATTRIBUTE_TENSOR && !value->tensor) ||
        (kind == ATTRIBUTE_SPARSE && !value->sparse)) {
        graph_fail(site->scope->reader->g, MIAI_ERROR_MODEL, "attribute '%s' must be %s", name, kinds[kind]);
        return NULL;
    }
    return value;
}

/* Tools keep their own notes under names that start with "__". consumed_inputs was a hint about memory. */
static bool is_harmless(const onnx_site *site, const char *name) {
    return strncmp(name, "__", 2) == 0 || (site->scope->opset < 6 && strcmp(name, "consumed_inputs") == 0);
}

void site_refuse_unread(const onnx_site *site) {
    for (size_t i = 0; i < site->attribute_count; i++) {
        if (!site->attributes[i].was_read && !is_harmless(site, site->attributes[i].name)) {
            graph_fail(site->scope->reader->g, MIAI_ERROR_MODEL, "attribute '%s' is not supported",
                       site->attributes[i].name);
        }
    }
}

bool onnx_has_attr(const onnx_call *call, const char *name) {
    return find(call->site, name) != NULL;
}

void onnx_ignore_attr(onnx_call *call, const char *name) {
    onnx_attribute *attribute = find(call->site, name);
    if (attribute) {
        attribute->was_read = true;
    }
}

int64_t onnx_int(onnx_call *call, const char *name, int64_t fallback) {
    const Pb__Attribute *value = site_attribute(call->site, name, ATTRIBUTE_INTEGER);
    return value ? value->integer : fallback;
}

/* Only 0 and 1 are accepted, since runtimes differ on whether any other number is true. */
bool onnx_flag(onnx_call *call, const char *name, bool fallback) {
    int64_t value = onnx_int(call, name, fallback);
    if (value != 0 && value != 1) {
        onnx_refuse(call, "attribute '%s' must be 0 or 1, but is %lld", name, (long long)value);
    }
    return value == 1;
}

/* A default is an f32 like any other value, also where the op computes in f64. */
double onnx_real(onnx_call *call, const char *name, double fallback) {
    const Pb__Attribute *value = site_attribute(call->site, name, ATTRIBUTE_REAL);
    return value ? value->real : (float)fallback;
}

static const char *terminated(onnx_call *call, ProtobufCBinaryData bytes) {
    char *text = onnx_scratch(call, bytes.len + 1, 1);
    if (text && bytes.len > 0) {
        memcpy(text, bytes.data, bytes.len);
    }
    return text;
}

const char *onnx_text(onnx_call *call, const char *name, const char *fallback) {
    const Pb__Attribute *value = site_attribute(call->site, name, ATTRIBUTE_TEXT);
    const char *text = value ? terminated(call, value->text) : NULL;
    return text ? text : fallback;
}

const char *const *onnx_texts(onnx_call *call, const char *name, size_t *count) {
    const Pb__Attribute *value = site_attribute(call->site, name, ATTRIBUTE_TEXTS);
    const char **texts = value ? (const char **)onnx_scratch(call, value->n_texts + 1, sizeof *texts) : NULL;
    for (size_t i = 0; texts && i < value->n_texts; i++) {
        texts[i] = terminated(call, value->texts[i]);
    }
    *count = texts && !onnx_failed(call) ? value->n_texts : 0;
    return texts;
}

miai_ints onnx_ints(onnx_call *call, const char *name) {
    const Pb__Attribute *value = site_attribute(call->site, name, ATTRIBUTE_INTEGERS);
    return value ? (miai_ints){value->n_integers, value->integers} : (miai_ints){0};
}

const miai_node *onnx_reals(onnx_call *call, const char *name) {
    const Pb__Attribute *value = site_attribute(call->site, name, ATTRIBUTE_REALS);
    return value ? graph_constant(call->g, MIAI_F32, 1, &(int64_t){(int64_t)value->n_reals}, value->reals) : NULL;
}

static void remember(onnx_reader *reader, const void *field, const miai_node *constant) {
    if (constant && !map_put(&reader->constants, field, sizeof(void *), constant)) {
        reader_checked(reader, NULL);
    }
}

const miai_node *onnx_tensor_attr(onnx_call *call, const char *name) {
    onnx_reader *reader = call->site->scope->reader;
    const Pb__Attribute *value = site_attribute(call->site, name, ATTRIBUTE_TENSOR);
    const miai_node *constant = value ? map_get(&reader->constants, &value->tensor, sizeof(void *)) : NULL;
    if (value) {
        onnx_set_narrow_result(call, narrow_type_of(value->tensor->element_type));
    }
    if (value && !constant) {
        constant = onnx_constant(call->g, &reader->file, value->tensor);
        remember(reader, &value->tensor, constant);
    }
    return constant;
}

const miai_node *onnx_sparse_attr(onnx_call *call, const char *name) {
    onnx_reader *reader = call->site->scope->reader;
    const Pb__Attribute *value = site_attribute(call->site, name, ATTRIBUTE_SPARSE);
    const miai_node *dense = value ? map_get(&reader->constants, &value->sparse, sizeof(void *)) : NULL;
    if (value && !dense) {
        dense = onnx_sparse_constant(call->g, &reader->file, value->sparse);
        remember(reader, &value->sparse, dense);
    }
    return dense;
}

int onnx_choice(onnx_call *call, const char *name, const char *const *choices, int fallback) {
    const char *text = onnx_text(call, name, NULL);
    for (int i = 0; text && choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0) {
            return i;
        }
    }
    if (text) {
        onnx_refuse(call, "%s '%s' is not supported", name, text);
    }
    return fallback;
}

miai_dtype onnx_dtype_attr(onnx_call *call, const char *name, miai_dtype fallback) {
    const Pb__Attribute *value = site_attribute(call->site, name, ATTRIBUTE_INTEGER);
    if (value && !onnx_failed(call)) {
        onnx_dtype(value->integer, &fallback, &call->g->error);
    }
    return fallback;
}
