/* A check's report as one page that needs no script and no other file. */
#ifndef MIAI_CLI_COMMANDS_CHECK_PAGE_H
#define MIAI_CLI_COMMANDS_CHECK_PAGE_H

#include "support/job.h"

#include <cJSON.h>

bool check_page_write(cli_job *job, const cJSON *report, const char *path);

#endif
