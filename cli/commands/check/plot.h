/* The plot of error against depth, as SVG. */
#ifndef MIAI_CLI_COMMANDS_CHECK_PLOT_H
#define MIAI_CLI_COMMANDS_CHECK_PLOT_H

#include <cJSON.h>
#include <stdio.h>

void check_plot_write(FILE *page, const cJSON *localisation, double tolerance);

#endif
