#include "pairs.h"

#include "status.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_ENTRY_KEY 1024
#define LONGEST_ENTRY_VALUE 8192

OrtStatus *text_replace(char **text, const char *value) {
    char *copy = strdup(value ? value : "");
    if (copy) {
        free(*text);
        *text = copy;
    }
    return status_if_null(copy);
}

/* The count if the key is absent. */
static size_t position_of(const OrtKeyValuePairs *pairs, const char *key) {
    size_t i = 0;
    while (i < pairs->count && strcmp(pairs->keys[i], key) != 0) {
        i++;
    }
    return i;
}

static bool append_text(char ***list, size_t count, const char *text) {
    char **longer = realloc(*list, (count + 1) * sizeof *longer);
    if (!longer) {
        return false;
    }
    *list = longer;
    longer[count] = strdup(text);
    return longer[count] != NULL;
}

bool pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    size_t i = position_of(pairs, key);
    if (i < pairs->count) {
        return !text_replace(&pairs->values[i], value);
    }
    if (!append_text(&pairs->keys, i, key)) {
        return false;
    }
    if (!append_text(&pairs->values, i, value)) {
        free(pairs->keys[i]);
        return false;
    }
    pairs->count++;
    return true;
}

bool pairs_set_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *from) {
    bool stored = true;
    for (size_t i = 0; stored && i < from->count; i++) {
        stored = pairs_set(pairs, from->keys[i], from->values[i]);
    }
    return stored;
}

void pairs_clear(OrtKeyValuePairs *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        free(pairs->keys[i]);
        free(pairs->values[i]);
    }
    free(pairs->keys);
    free(pairs->values);
    *pairs = (OrtKeyValuePairs){0};
}

OrtStatus *pairs_set_entry(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    if (!key || !value || !*key || strlen(key) > LONGEST_ENTRY_KEY || strlen(value) > LONGEST_ENTRY_VALUE) {
        return status_new(ORT_INVALID_ARGUMENT, "a config entry needs a key of 1 to %d bytes, and a value of up to %d",
                          LONGEST_ENTRY_KEY, LONGEST_ENTRY_VALUE);
    }
    return pairs_set(pairs, key, value) ? NULL : status_no_memory();
}

void ort_CreateKeyValuePairs(OrtKeyValuePairs **out) {
    *out = calloc(1, sizeof **out);
}

void ort_AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    if (key && *key && value) {
        (void)pairs_set(pairs, key, value); /* this call has no way to report a failure */
    }
}

const char *ort_GetKeyValue(const OrtKeyValuePairs *pairs, const char *key) {
    size_t i = key ? position_of(pairs, key) : pairs->count;
    return i < pairs->count ? pairs->values[i] : NULL;
}

void ort_GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **keys, const char *const **values,
                          size_t *count) {
    *keys = (const char *const *)pairs->keys;
    *values = (const char *const *)pairs->values;
    *count = pairs->count;
}

void ort_RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key) {
    size_t i = key ? position_of(pairs, key) : pairs->count;
    if (i < pairs->count) {
        free(pairs->keys[i]);
        free(pairs->values[i]);
        pairs->count--;
        memmove(pairs->keys + i, pairs->keys + i + 1, (pairs->count - i) * sizeof *pairs->keys);
        memmove(pairs->values + i, pairs->values + i + 1, (pairs->count - i) * sizeof *pairs->values);
    }
}

void ort_ReleaseKeyValuePairs(OrtKeyValuePairs *pairs) {
    if (pairs) {
        pairs_clear(pairs);
        free(pairs);
    }
}
