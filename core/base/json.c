/* Walking a JSON tree, and finding a value in one. */
#include "core/base/json.h"

#include "core/base/error.h"

#include <string.h>

void json_walk_start(json_walk *walk, const cJSON *root) {
    walk->value = root;
    walk->is_leaving = false;
    walk->depth = 0;
}

bool json_walk_next(json_walk *walk) {
    const cJSON *value = walk->value;
    if (!walk->is_leaving && (cJSON_IsArray(value) || cJSON_IsObject(value))) {
        if (!value->child) {
            walk->is_leaving = true;
            return true;
        }
        if (walk->depth == COUNT_OF(walk->parents)) {
            return false;
        }
        walk->parents[walk->depth++] = value;
        walk->value = value->child;
        return true;
    }
    if (walk->depth == 0) {
        return false;
    }
    walk->is_leaving = !value->next;
    walk->value = value->next ? value->next : walk->parents[--walk->depth];
    return true;
}

const cJSON *json_at(const cJSON *root, const char *path) {
    while (root && cJSON_IsObject(root)) {
        size_t length = strcspn(path, ".");
        const cJSON *member = root->child;
        while (member && !(strncmp(member->string, path, length) == 0 && member->string[length] == '\0')) {
            member = member->next;
        }
        if (path[length] == '\0') {
            return member;
        }
        root = member;
        path += length + 1;
    }
    return NULL;
}
