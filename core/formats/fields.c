#include "core/formats/fields.h"

#include "core/base/error.h"
#include "core/base/map.h"
#include "core/base/suggest.h"

#include <string.h>

/* A longer path to the value would push the cause out of the error message. */
#define DEEPEST_NAMED_PLACE 4

static miai_status check_own_keys(const cJSON *object, miai_status failure, miai_error *error) {
    map seen = {0};
    miai_status status = MIAI_OK;
    for (const cJSON *item = object->child; item && status == MIAI_OK; item = item->next) {
        if (map_get_text(&seen, item->string)) {
            status = error_set(error, failure, "the key '%s' appears twice", item->string);
        } else if (!map_put_text(&seen, item->string, item)) {
            status = error_no_memory(error);
        }
    }
    map_free(&seen);
    return status;
}

static void add_place(const json_walk *walk, miai_error *error) {
    for (size_t level = walk->depth < DEEPEST_NAMED_PLACE ? walk->depth : DEEPEST_NAMED_PLACE; level > 0; level--) {
        const cJSON *parent = walk->parents[level - 1];
        const cJSON *item = level == walk->depth ? walk->value : walk->parents[level];
        if (cJSON_IsArray(parent)) {
            size_t index = 0;
            for (const cJSON *earlier = parent->child; earlier != item; earlier = earlier->next) {
                index++;
            }
            error_prefix(error, "%s[%zu]", parent->string ? parent->string : "", index);
        } else if (cJSON_IsObject(item)) {
            error_prefix(error, "%s", item->string);
        }
    }
}

static miai_status check_keys(const cJSON *root, miai_status failure, miai_error *error) {
    json_walk walk;
    json_walk_start(&walk, root);
    do {
        bool enters_object = !walk.is_leaving && cJSON_IsObject(walk.value);
        miai_status status = enters_object ? check_own_keys(walk.value, failure, error) : MIAI_OK;
        if (status != MIAI_OK) {
            add_place(&walk, error);
            return status;
        }
    } while (json_walk_next(&walk));
    return MIAI_OK;
}

cJSON *fields_parse(const void *text, size_t size, miai_status status, miai_error *error) {
    cJSON *root = json_parse(text, size, status, error);
    if (root && (json_check_characters(text, size, status, error) != MIAI_OK ||
                 fields_expect(root, cJSON_Object, "the document", status, error) != MIAI_OK ||
                 check_keys(root, status, error) != MIAI_OK)) {
        cJSON_Delete(root);
        return NULL;
    }
    return root;
}

static void append_kinds(int kinds, miai_error *error) {
    static const struct {
        int bits;
        const char *name;
    } names[] = {{cJSON_Number, "a number"},  {cJSON_String, "a string"},    {cJSON_Array, "a list"},
                 {cJSON_Object, "an object"}, {FIELD_BOOL, "true or false"}, {cJSON_NULL, "null"}};
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (kinds & names[i].bits) {
            error_append(error, "%s%s", separator, names[i].name);
            separator = " or ";
        }
    }
}

miai_status fields_expect(const cJSON *value, int kinds, const char *what, miai_status status, miai_error *error) {
    if (value->type & kinds) {
        return MIAI_OK;
    }
    error_set(error, status, "%s must be ", what);
    append_kinds(kinds, error);
    error_append(error, ", not ");
    append_kinds(value->type, error);
    return status;
}

static miai_status check_member(const cJSON *item, const field *fields, miai_error *error) {
    for (const field *known = fields; known->key; known++) {
        if (strcmp(known->key, item->string) == 0) {
            return fields_expect(item, known->kinds, known->key, MIAI_ERROR_MODEL, error);
        }
    }
    suggestion best = suggest_for(item->string);
    for (const field *known = fields; known->key; known++) {
        suggest_offer(&best, known->key);
    }
    error_set(error, MIAI_ERROR_MODEL, "unknown key '%s'", item->string);
    suggest_append(&best, error);
    return MIAI_ERROR_MODEL;
}

miai_status fields_check(const cJSON *object, const field *fields, miai_error *error) {
    miai_status status = fields_expect(object, cJSON_Object, "this", MIAI_ERROR_MODEL, error);
    for (const cJSON *item = object->child; item && status == MIAI_OK; item = item->next) {
        status = check_member(item, fields, error);
    }
    for (const field *known = fields; known->key && status == MIAI_OK; known++) {
        if (known->required && !field_value(object, known->key)) {
            status = error_set(error, MIAI_ERROR_MODEL, "the key '%s' is missing", known->key);
        }
    }
    return status;
}

cJSON *field_value(const cJSON *object, const char *key) {
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *field_text(const cJSON *object, const char *key) {
    return cJSON_GetStringValue(field_value(object, key));
}

size_t field_count(const cJSON *list) {
    return (size_t)cJSON_GetArraySize(list);
}
