/* Writing a report's fields into a page, where users' text stays text. */
#ifndef MIAI_CLI_SUPPORT_HTML_H
#define MIAI_CLI_SUPPORT_HTML_H

#include <cJSON.h>
#include <stdio.h>

void html_text(FILE *page, const char *text);

/*
 * Writes `markup`, with each {key} replaced by that field of `object`, escaped. A list's items are joined by commas.
 * Numbers get seven digits, or three as {~key}; null is a dash.
 */
void html_fill(FILE *page, const char *markup, const cJSON *object);

#endif
