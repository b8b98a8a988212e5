/* The library's side of `miai exec`: the settings that the command passes down, and what it is told in return. Any
 * thread may call these. Only exec_link_config can fail, and the others do nothing outside `miai exec`. */
#ifndef MIAI_ONNXRUNTIME_EXEC_LINK_H
#define MIAI_ONNXRUNTIME_EXEC_LINK_H

#include <miai/miai.h>

/* The config file's settings, with those of `miai exec` on top. The caller frees the config. */
miai_config *exec_link_config(miai_error *error);

/* The program asked for the API. */
void exec_link_called(void);

/* Passes a message to the command, which prints it once. False outside `miai exec`. */
bool exec_link_log(miai_log_level level, const char *message);

/* One session's link. */
typedef struct exec_link exec_link;

/* Reports a session that was opened with `config`. `label` names the model for the user. `file` is the ONNX model in
 * memory, or else `path` is its file. The link needs none of the arguments afterwards. NULL when no runs are wanted. */
exec_link *exec_link_open(const char *label, const miai_model *model, const miai_session *session,
                          const miai_config *config, const void *file, size_t file_size, const char *path);

/* Reports a model that could not be loaded or run. `reason` may have several lines. */
void exec_link_refused(const char *label, const char *reason);

/* A run in progress. */
typedef struct exec_run {
    const exec_link *link;
    uint64_t number;
    uint64_t seed; /* the caller sets this from miai_context_run_seed, before the run is ended */
    bool is_checked;
    bool is_recorded;
} exec_run;

/* Counts a run, and decides whether the command wants its tensors. `link` may be NULL. */
exec_run exec_link_next_run(const exec_link *link);

/* The inputs are taken before the run, since an output may overwrite one. Tensors are named. */
void exec_link_begin_run(exec_run *run, const miai_tensor *inputs, size_t input_count);

/* `outputs` are those that the program asked for, or NULL if the run failed. */
void exec_link_end_run(const exec_run *run, const miai_tensor *outputs, size_t output_count);

void exec_link_close(exec_link *link);

#endif
