/* The metrics of a check's report, as text. */
#ifndef MIAI_CLI_COMMANDS_CHECK_METRICS_H
#define MIAI_CLI_COMMANDS_CHECK_METRICS_H

#include <cJSON.h>

/* Prints nothing for a model that has none. */
void print_metrics(const cJSON *metrics);

/* One column of a table of errors. */
void print_error_column(const cJSON *object, const char *key);

#endif
