/* A model's inputs: read from the user's files, sized by --dim, and sampled where there is no file. */
#ifndef MIAI_CLI_SUPPORT_INPUTS_H
#define MIAI_CLI_SUPPORT_INPUTS_H

#include "job.h"

#include <cJSON.h>

extern const option input_options[];
extern const option sample_options[];

typedef enum input_policy {
    INPUTS_REQUIRED,  /* each needs a file, and --dim must agree with the files */
    INPUTS_OPTIONAL,  /* --dim must agree with the files that there are */
    INPUTS_REBATCHED, /* as optional, but the files' rows are repeated or cut to the batch that --dim asks for */
    INPUTS_CHECKED    /* as rebatched, but an open batch is 2, since one row would hide a backend that mixes rows up */
} input_policy;

/* Zero it before use. */
typedef struct input_set {
    cli_job *job;
    miai_model *loaded; /* if files give optional inputs: the job's model, while one that requires them stands in */
    input_policy policy;
    size_t count;
    miai_tensor *tensors; /* in the model's order; without a file, the data is NULL until sampled */
    struct input_source *sources;
    miai_dim *dims;
    const char **dim_files; /* for each of `dims`, the file that gave its size, or NULL */
    bool *dim_is_mixed;     /* and whether the files give it several sizes, as they may where names are labels */
    size_t dim_count;
} input_set;

bool inputs_read(input_set *inputs, cli_job *job, input_policy policy);

/* Reads required inputs. Without --input-dir they come from a record's `folder`, which may be NULL, and so do the
 * optional inputs that `optional_names` lists. */
bool inputs_read_recorded(input_set *inputs, cli_job *job, const char *folder, const cJSON *optional_names);

/* Gives seeded values to the inputs that have no data. */
bool inputs_sample(input_set *inputs);

/* The name of the first input's first dimension, or NULL if its size is fixed or the files disagree on it. */
const char *inputs_batch_name(const input_set *inputs);

/* The size of that dimension, fixed or not; 1 if there is none. */
int64_t inputs_batch(const input_set *inputs);

/* Sizes and fills the inputs for another batch. The model must have a batch name. */
bool inputs_set_batch(input_set *inputs, int64_t batch);

/* Adds "inputs": each one's name, dtype, shape and file. */
void inputs_describe(const input_set *inputs, cJSON *report);

/* If the job failed on inputs of which some were sampled, this also says so in its error. */
void inputs_free(input_set *inputs);

#endif
