/* Parses and prints cJSON trees in any locale and without recursion. Errors give a line and a column. */
#ifndef MIAI_BASE_JSON_H
#define MIAI_BASE_JSON_H

#include "core/base/limit.h"

#include <cJSON.h>
#include <miai/types.h>

/* A failure has `status` and gives line and column; the caller adds the file's name. */
cJSON *json_parse(const void *text, size_t size, miai_status status, miai_error *error);

/* Refuses what json_parse lets through: bytes that are not UTF-8, and NUL, which would cut a string short. */
miai_status json_check_characters(const void *text, size_t size, miai_status status, miai_error *error);

/* Text to be freed with free(), in which numbers keep every digit. NULL if out of memory. */
char *json_print(const cJSON *value, miai_error *error); /* indented */
char *json_print_line(const cJSON *value);
char *json_print_compact(const cJSON *value); /* without white space */

/* Visits each value in the order of the text, without recursion. A list or object is visited again when it is left. */
typedef struct json_walk {
    const cJSON *value;
    bool is_leaving;
    size_t depth;                                /* 0 at the root, and once the walk is complete */
    const cJSON *parents[LIMIT_JSON_DEPTH + 16]; /* a report may hold a whole document */
} json_walk;

void json_walk_start(json_walk *walk, const cJSON *root);
bool json_walk_next(json_walk *walk);

/* The value at a dotted path of object keys, or NULL. */
const cJSON *json_at(const cJSON *root, const char *path);

/*
 * Builds a document and remembers whether memory ran out, so that there is one check, at the end.
 * A NULL key appends to an array. A NULL text or a number that is not finite becomes null.
 */
typedef struct json_builder {
    cJSON *root;
    bool failed;
} json_builder;

json_builder json_begin(void);                                                     /* the root is an object */
cJSON *json_add(json_builder *json, cJSON *parent, const char *key, cJSON *value); /* takes `value`, even if NULL */
cJSON *json_add_object(json_builder *json, cJSON *parent, const char *key);
cJSON *json_add_array(json_builder *json, cJSON *parent, const char *key);
void json_add_text(json_builder *json, cJSON *parent, const char *key, const char *text);
void json_add_number(json_builder *json, cJSON *parent, const char *key, double number);
void json_add_bool(json_builder *json, cJSON *parent, const char *key, bool flag);
void json_add_ints(json_builder *json, cJSON *parent, const char *key, const int64_t *items, size_t count);

/* Both end the builder: one gives the document, the other its text. */
cJSON *json_finish(json_builder *json, miai_error *error);
char *json_finish_text(json_builder *json, miai_error *error);

#endif
