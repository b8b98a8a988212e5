/* Records: the inputs and outputs of a run, which `check --save` writes and `check --expected` holds a backend to. */
#ifndef MIAI_CLI_COMMANDS_CHECK_RECORD_H
#define MIAI_CLI_COMMANDS_CHECK_RECORD_H

#include "support/inputs.h"

/* What --expected names. Zero it before use. */
typedef struct expected_set {
    const char *folder;   /* NULL without --expected */
    cJSON *record;        /* NULL for a plain folder of outputs */
    miai_tensor *tensors; /* in the model's order */
    miai_tensor **owned;
    size_t count;
    bool half;     /* it was recorded at half precision */
    bool is_exact; /* it was recorded in reproducible mode, and is replayed in it */
} expected_set;

/* For `check --save`: the first loads the model and the inputs, and the second runs them and gives the record. */
bool record_read_inputs(cli_job *job, input_set *inputs);
cJSON *record_save(cli_job *job, const input_set *inputs);
bool is_record(const cJSON *report);
void print_record(const cJSON *record);

/* Loads the model and the inputs of a check, and with --expected also the outputs. */
bool check_read_files(cli_job *job, input_set *inputs, expected_set *expected);

/* With --expected, adds "expected" to the report. */
void expected_describe(const expected_set *expected, cJSON *report);
void print_expected(const cJSON *described);
void expected_free(expected_set *expected);

#endif
