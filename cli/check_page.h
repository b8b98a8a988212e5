/* A check's report as one page that needs no script and no other file. */
#ifndef MIAI_CLI_CHECK_PAGE_H
#define MIAI_CLI_CHECK_PAGE_H

#include <cJSON.h>
#include <miai/types.h>
#include <stdio.h>

bool check_page_write(const cJSON *report, const char *path, miai_error *error);

/* Error against depth, as SVG. */
void check_plot_write(FILE *page, const cJSON *localisation, double tolerance);

#endif
