/* Running miai_check in a worker, and finding the node if the backend crashes or hangs there. */
#ifndef MIAI_CLI_COMMANDS_CHECK_WORKER_H
#define MIAI_CLI_COMMANDS_CHECK_WORKER_H

#include "support/inputs.h"

/* The report of miai_check, or NULL with job->error set. After a crash or a hang it has "crash". */
cJSON *check_in_worker(cli_job *job, const input_set *inputs, const miai_check_options *options);

#endif
