/*
 * Checks on parsed JSON that manifests, safetensors headers and configs share. The caller adds the location to errors.
 */
#ifndef MIAI_FORMATS_FIELDS_H
#define MIAI_FORMATS_FIELDS_H

#include "core/base/json.h"

#define FIELD_BOOL (cJSON_True | cJSON_False)

/* One key of an object. A list of them ends with a NULL key. */
typedef struct field {
    const char *key;
    int kinds; /* cJSON's type bits */
    bool required;
} field;

/* Parses a document that must be an object, in which no object has a key twice. */
cJSON *fields_parse(const void *text, size_t size, miai_status status, miai_error *error);

/* Refuses a value of another kind: "WHAT must be a list, not a number". */
miai_status fields_expect(const cJSON *value, int kinds, const char *what, miai_status status, miai_error *error);

/* Checks an object against its fields: none may be unknown, missing or of the wrong kind. */
miai_status fields_check(const cJSON *object, const field *fields, miai_error *error);

/* These accept NULL, and give NULL for a missing key. */
cJSON *field_value(const cJSON *object, const char *key);
const char *field_text(const cJSON *object, const char *key);

size_t field_count(const cJSON *list);

#endif
