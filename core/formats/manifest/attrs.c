#include "core/formats/manifest/attrs.h"

#include "core/base/error.h"
#include "core/base/suggest.h"
#include "core/formats/fields.h"
#include "core/formats/number.h"
#include "core/graph/tensor.h"

#include <string.h>

static bool given_as_input(const attr_spec *spec, size_t input_count) {
    return spec->as_input != 0 && input_count > spec->as_input;
}

/* ---- Reading ---- */

miai_status manifest_read_dtype(const char *name, miai_dtype *dtype, miai_error *error) {
    if (dtype_from_name(name, dtype)) {
        return MIAI_OK;
    }
    error_set(error, MIAI_ERROR_MODEL, "unknown type '%s' (the types are", name);
    suggestion best = suggest_for(name);
    for (size_t known = 0; known < DTYPE_COUNT; known++) {
        error_append(error, " %s", miai_dtype_name((miai_dtype)known));
        suggest_offer(&best, miai_dtype_name((miai_dtype)known));
    }
    error_append(error, ")");
    suggest_append(&best, error);
    return MIAI_ERROR_MODEL;
}

static miai_status read_list(const cJSON *list, arena *memory, miai_ints *result, miai_error *error) {
    int64_t *items = arena_alloc(memory, field_count(list), sizeof *items);
    if (!items) {
        return error_no_memory(error);
    }
    *result = (miai_ints){0, items};
    for (const cJSON *item = list->child; item; item = item->next) {
        miai_status status = number_read(item, items, MIAI_I64, result->count++, error);
        if (status != MIAI_OK) {
            return status;
        }
    }
    return MIAI_OK;
}

static miai_status read_word(const char *word, const attr_spec *spec, int64_t *value, miai_error *error) {
    if (spec->kind == ATTR_DTYPE) {
        miai_dtype dtype = MIAI_F32;
        miai_status status = manifest_read_dtype(word, &dtype, error);
        *value = dtype;
        return status;
    }
    for (*value = 0; spec->choices[*value]; ++*value) {
        if (strcmp(word, spec->choices[*value]) == 0) {
            return MIAI_OK;
        }
    }
    error_set(error, MIAI_ERROR_MODEL, "'%s' is not one of", word);
    for (size_t i = 0; spec->choices[i]; i++) {
        error_append(error, "%s %s", i ? "," : "", spec->choices[i]);
    }
    return MIAI_ERROR_MODEL;
}

static miai_status read_flag(const cJSON *item, int64_t *value, miai_error *error) {
    uint8_t flag = 0;
    if (number_read(item, &flag, MIAI_BOOL, 0, NULL) != MIAI_OK) {
        return error_set(error, MIAI_ERROR_MODEL, "this must be 0, 1, false or true");
    }
    *value = flag;
    return MIAI_OK;
}

static miai_status read_value(const cJSON *item, const attr_spec *spec, arena *memory, void *value, miai_error *error) {
    miai_status status = MIAI_OK;
    switch (spec->kind) {
    case ATTR_INT:
        return number_read(item, value, MIAI_I64, 0, error);
    case ATTR_FLAG:
        return read_flag(item, value, error);
    case ATTR_REAL:
        return number_read_real(item, value, error);
    case ATTR_INTS:
        status = fields_expect(item, cJSON_Array, "this", MIAI_ERROR_MODEL, error);
        return status == MIAI_OK ? read_list(item, memory, value, error) : status;
    default:
        status = fields_expect(item, cJSON_String, "this", MIAI_ERROR_MODEL, error);
        return status == MIAI_OK ? read_word(item->valuestring, spec, value, error) : status;
    }
}

static miai_status read_attr(const cJSON *item, miai_op op, arena *memory, miai_attrs *attrs, miai_error *error) {
    const attr_spec *specs = op_spec_of(op)->attrs;
    for (const attr_spec *spec = specs; spec->name; spec++) {
        if (strcmp(spec->name, item->string) == 0) {
            miai_status status = read_value(item, spec, memory, attr_field(attrs, spec), error);
            if (status != MIAI_OK) {
                error_prefix(error, "attribute '%s'", spec->name);
            }
            return status;
        }
    }
    error_set(error, MIAI_ERROR_MODEL, "%s has no attribute '%s'", op_name(op), item->string);
    suggestion best = suggest_for(item->string);
    for (const attr_spec *spec = specs; spec->name; spec++) {
        suggest_offer(&best, spec->name);
    }
    suggest_append(&best, error);
    return MIAI_ERROR_MODEL;
}

miai_status manifest_read_attrs(const cJSON *object, miai_op op, size_t input_count, arena *memory, miai_attrs *attrs,
                                miai_error *error) {
    *attrs = op_default_attrs(op);
    miai_status status = MIAI_OK;
    for (const cJSON *item = object ? object->child : NULL; item && status == MIAI_OK; item = item->next) {
        status = read_attr(item, op, memory, attrs, error);
    }
    for (const attr_spec *spec = op_spec_of(op)->attrs; spec->name && status == MIAI_OK; spec++) {
        bool written = field_value(object, spec->name) != NULL;
        bool as_input = given_as_input(spec, input_count);
        if (written && as_input) {
            status = error_set(error, MIAI_ERROR_MODEL, "'%s' is given both as an attribute and as inputs[%zu]",
                               spec->name, spec->as_input);
        } else if (spec->required && !written && !as_input) {
            status = error_set(error, MIAI_ERROR_MODEL, "%s needs the attribute '%s'", op_name(op), spec->name);
        }
    }
    return status;
}

/* ---- Writing ---- */

void manifest_write_values(FILE *stream, const void *data, miai_dtype dtype, size_t count) {
    (void)fputc('[', stream);
    for (size_t i = 0; i < count; i++) {
        (void)fprintf(stream, "%s%s", i ? ", " : "", number_write(data, dtype, i).text);
    }
    (void)fputc(']', stream);
}

static void write_value(FILE *stream, const attr_spec *spec, const void *value) {
    const miai_ints *list = value;
    const int64_t *integer = value;
    switch (spec->kind) {
    case ATTR_REAL:
        (void)fputs(number_write_real(*(const double *)value).text, stream);
        break;
    case ATTR_INTS:
        manifest_write_values(stream, list->items, MIAI_I64, list->count);
        break;
    case ATTR_DTYPE:
        (void)fprintf(stream, "\"%s\"", miai_dtype_name((miai_dtype)*integer));
        break;
    case ATTR_CHOICE:
        (void)fprintf(stream, "\"%s\"", spec->choices[*integer]);
        break;
    default:
        (void)fputs(number_write(integer, MIAI_I64, 0).text, stream);
    }
}

static bool needs_writing(const miai_node *node, const attr_spec *spec, const miai_attrs *defaults) {
    if (given_as_input(spec, node->input_count)) {
        return false;
    }
    const void *value = attr_value(node->attrs, spec);
    if (spec->kind == ATTR_INTS) {
        return spec->required || ((const miai_ints *)value)->count > 0;
    }
    return spec->required || memcmp(value, attr_value(defaults, spec), sizeof(int64_t)) != 0;
}

void manifest_write_attrs(FILE *stream, const miai_node *node) {
    miai_attrs defaults = op_default_attrs(node->op);
    bool opened = false;
    for (const attr_spec *spec = op_spec_of(node->op)->attrs; spec->name; spec++) {
        if (needs_writing(node, spec, &defaults)) {
            (void)fprintf(stream, "%s\"%s\": ", opened ? ", " : ", \"attrs\": {", spec->name);
            write_value(stream, spec, attr_value(node->attrs, spec));
            opened = true;
        }
    }
    (void)fputs(opened ? "}" : "", stream);
}
