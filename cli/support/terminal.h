/* Messages and progress on standard error, and keeping users' text from controlling the terminal. */
#ifndef MIAI_CLI_SUPPORT_TERMINAL_H
#define MIAI_CLI_SUPPORT_TERMINAL_H

#include <cJSON.h>
#include <miai/types.h>

void terminal_set_verbose(bool verbose);
void terminal_error(const char *message);
void terminal_say(const char *format, ...) MIAI_PRINTF(1, 2); /* the same, formatted */

/* The library's callbacks. Progress is drawn only on a terminal. */
void terminal_log(void *user, miai_log_level level, const char *message);
void terminal_progress(void *user, const char *task, double fraction_done);
void terminal_end_progress(void);

/* Turns each byte of control characters and of broken UTF-8 into '?'. */
void terminal_clean_text(char *text);

/* The same in every key and string. An "error" keeps its lines. */
void terminal_clean_report(cJSON *report);

/* Valid UTF-8 with every control character escaped, whatever the strings hold. */
void terminal_print_json(const cJSON *report);

#endif
