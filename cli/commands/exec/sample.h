/* The tensors of one of the program's runs, as the library wrote them. */
#ifndef MIAI_CLI_COMMANDS_EXEC_SAMPLE_H
#define MIAI_CLI_COMMANDS_EXEC_SAMPLE_H

#include <cJSON.h>
#include <miai/miai.h>

typedef struct run_sample {
    miai_tensor *tensors; /* the inputs, and then the outputs */
    size_t input_count;
    size_t output_count;
    uint64_t seed; /* of the run, if there are outputs */
    char *bytes;
} run_sample;

/* Call sample_free in any case. */
bool sample_read(run_sample *sample, const char *path, miai_error *error);
void sample_free(run_sample *sample);

/* Writes FOLDER/inputs/ and FOLDER/outputs/, and adds to the array `words` the options that read those inputs. */
bool sample_save(const run_sample *sample, const char *folder, cJSON *words, miai_error *error);

#endif
