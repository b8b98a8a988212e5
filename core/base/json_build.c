/* Building a JSON document. */
#include "core/base/json.h"

#include "core/base/error.h"

#include <math.h>

json_builder json_begin(void) {
    cJSON *root = cJSON_CreateObject();
    return (json_builder){root, !root};
}

cJSON *json_add(json_builder *json, cJSON *parent, const char *key, cJSON *value) {
    if (parent && value && (key ? cJSON_AddItemToObject(parent, key, value) : cJSON_AddItemToArray(parent, value))) {
        return value;
    }
    cJSON_Delete(value);
    json->failed = true;
    return NULL;
}

cJSON *json_add_object(json_builder *json, cJSON *parent, const char *key) {
    return json_add(json, parent, key, cJSON_CreateObject());
}

cJSON *json_add_array(json_builder *json, cJSON *parent, const char *key) {
    return json_add(json, parent, key, cJSON_CreateArray());
}

void json_add_text(json_builder *json, cJSON *parent, const char *key, const char *text) {
    json_add(json, parent, key, text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

void json_add_number(json_builder *json, cJSON *parent, const char *key, double number) {
    json_add(json, parent, key, isfinite(number) ? cJSON_CreateNumber(number) : cJSON_CreateNull());
}

void json_add_bool(json_builder *json, cJSON *parent, const char *key, bool flag) {
    json_add(json, parent, key, cJSON_CreateBool(flag));
}

void json_add_ints(json_builder *json, cJSON *parent, const char *key, const int64_t *items, size_t count) {
    cJSON *array = json_add_array(json, parent, key);
    for (size_t i = 0; i < count; i++) {
        json_add_number(json, array, NULL, (double)items[i]);
    }
}

cJSON *json_finish(json_builder *json, miai_error *error) {
    cJSON *root = json->root;
    json->root = NULL;
    if (json->failed) {
        cJSON_Delete(root);
        error_no_memory(error);
        return NULL;
    }
    return root;
}

char *json_finish_text(json_builder *json, miai_error *error) {
    cJSON *root = json_finish(json, error);
    char *text = root ? json_print(root, error) : NULL;
    cJSON_Delete(root);
    return text;
}
