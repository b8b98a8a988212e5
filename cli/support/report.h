/* Building reports, and the pieces that several subcommands print from them. */
#ifndef MIAI_CLI_SUPPORT_REPORT_H
#define MIAI_CLI_SUPPORT_REPORT_H

#include <cJSON.h>
#include <miai/tools.h>

/* Parses and frees one of the library's reports. NULL gives NULL, and leaves the library's error. */
cJSON *report_parse(char *text, miai_error *error);

/* Adds one of the library's reports under `key`. */
bool report_nest(cJSON *report, const char *key, char *text, miai_error *error);

/* The report if it is `complete`; otherwise frees it and gives NULL. */
cJSON *report_finish(cJSON *report, bool complete);

cJSON *report_append_object(cJSON *array);

/* Appends an object with the tensor's name, dtype and shape. */
cJSON *report_append_tensor(cJSON *array, const miai_tensor *tensor);

/* The items of an array or object, largest first by the number under `key`, or by their own with a NULL key.
 * Ends with NULL; free it with free(). */
const cJSON **report_sorted(const cJSON *items, const char *key);

const cJSON *field(const cJSON *object, const char *key);
const char *text_field(const cJSON *object, const char *key); /* empty if it is no string */
double number_field(const cJSON *object, const char *key);

/* Short text to pass straight to printf. */
typedef struct phrase {
    char text[48];
} phrase;

phrase phrase_seconds(double seconds);
phrase phrase_bytes(double bytes);
phrase phrase_amount(double amount, const char *unit); /* with k, M, G or T before the unit */

void print_value(const cJSON *value); /* a string, number or flag */
void print_list(const cJSON *values);
void print_tensor(const cJSON *tensor); /* name, dtype and shape */
void print_session(const char *label, const cJSON *session);

/* Prints a line about one of a plan's "stages". */
void print_stage(const cJSON *stage);

#endif
