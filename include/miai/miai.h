/*
 * The application API.
 *
 *   config    settings; optional, and copied by whatever uses it
 *   model     a loaded network, independent of any backend
 *   session   a model on opened backends, with its compiled plans; serves many threads
 *   context   one thread's memory for running a session
 *
 * A function that makes an object returns NULL on failure. Given NULL for a model, session or context, a function
 * fails and keeps an error that is already recorded, so a chain of calls on a zeroed miai_error needs one check.
 * Each _free accepts NULL, and objects may be freed in any order. The library never prints, exits or aborts.
 */
#ifndef MIAI_MIAI_H
#define MIAI_MIAI_H

#include <miai/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct miai_config miai_config;
typedef struct miai_pool miai_pool;
typedef struct miai_model miai_model;
typedef struct miai_session miai_session;
typedef struct miai_context miai_context;
struct miai_backend;

/* A view of row-major data, aligned to its element size. This struct never grows. */
typedef struct miai_tensor {
    const char *name;
    miai_dtype dtype;
    int rank;
    int64_t shape[MIAI_MAX_RANK];
    const void *data;
} miai_tensor;

/* The size of one symbolic dimension. This struct never grows. */
typedef struct miai_dim {
    const char *name;
    int64_t size;
} miai_dim;

/* An input or output as the model declares it. The library owns these, and may add fields at the end. */
typedef struct miai_tensor_info {
    const char *name;
    miai_dtype dtype;
    int rank;                             /* -1 where only a run can tell */
    int64_t shape[MIAI_MAX_RANK];         /* -1 where the size is not fixed */
    const char *dim_names[MIAI_MAX_RANK]; /* for those, a name such as "batch" or "height*width", or "?" */
} miai_tensor_info;

MIAI_EXPORT const char *miai_version(void);
MIAI_EXPORT const char *miai_dtype_name(miai_dtype dtype);

/* ---- Config. Wherever one is taken, NULL means the defaults. ---- */

typedef void (*miai_log_fn)(void *user, miai_log_level level, const char *message);
typedef void (*miai_progress_fn)(void *user, const char *task, double fraction_done);

MIAI_EXPORT miai_config *miai_config_new(miai_error *error);
MIAI_EXPORT miai_config *miai_config_copy(const miai_config *config, miai_error *error);
MIAI_EXPORT void miai_config_free(miai_config *config);

/* Reads a JSON file over the present settings. With a NULL path it takes the first of $MIAI_CONFIG,
 * $XDG_CONFIG_HOME/miai/config.json and the system's file; it is no error if the last two are absent. */
MIAI_EXPORT miai_status miai_config_read(miai_config *config, const char *path, miai_error *error);

/* Sets one key from text, as `--set KEY=VALUE` does. A key of the form NAME.key is checked when the config is used. */
MIAI_EXPORT miai_status miai_config_set(miai_config *config, const char *key, const char *value, miai_error *error);

/* Callbacks may come from any thread that calls into the library. */
MIAI_EXPORT void miai_config_set_log(miai_config *config, miai_log_fn log, void *user);
MIAI_EXPORT void miai_config_set_progress(miai_config *config, miai_progress_fn progress, void *user);

/* Makes sessions share `pool` in place of starting their own threads. */
MIAI_EXPORT void miai_config_set_pool(miai_config *config, miai_pool *pool);

/* Offers a backend that is part of the program. It is found before any plugin, and must outlive its sessions. */
MIAI_EXPORT miai_status miai_config_add_backend(miai_config *config, const struct miai_backend *backend,
                                                miai_error *error);

/* `threads` counts the caller; 0 means the CPUs that this process may use. */
MIAI_EXPORT miai_pool *miai_pool_new(size_t threads, miai_error *error);
MIAI_EXPORT void miai_pool_free(miai_pool *pool);

/* ---- Models ---- */

/* The format is told by the content. */
MIAI_EXPORT miai_model *miai_model_load(const char *path, const miai_config *config, miai_error *error);

/* Copies what it needs. `weights` stands for a manifest's safetensors file or an ONNX model's data file, if any. */
MIAI_EXPORT miai_model *miai_model_load_memory(const void *data, size_t size, const void *weights, size_t weights_size,
                                               const miai_config *config, miai_error *error);
MIAI_EXPORT void miai_model_free(miai_model *model);

/* What these return lives as long as the model. An index past the end gives NULL. */
MIAI_EXPORT const char *miai_model_name(const miai_model *model);
MIAI_EXPORT size_t miai_model_input_count(const miai_model *model);
MIAI_EXPORT size_t miai_model_output_count(const miai_model *model);
MIAI_EXPORT const miai_tensor_info *miai_model_input(const miai_model *model, size_t index);
MIAI_EXPORT const miai_tensor_info *miai_model_output(const miai_model *model, size_t index);

/* Inputs that have a default, which miai_model_input does not list. A run may give any of them, by name. Since 0.2. */
MIAI_EXPORT size_t miai_model_optional_input_count(const miai_model *model);
MIAI_EXPORT const miai_tensor_info *miai_model_optional_input(const miai_model *model, size_t index);

/* A new model, in which these optional inputs are required ones that follow the model's own, and the others keep their
 * defaults for good. It shares the weights. miai_context_prepare and the batcher need such a model. Since 0.2. */
MIAI_EXPORT miai_model *miai_model_require_inputs(const miai_model *model, const char *const *names, size_t count,
                                                  miai_error *error);

/* The whole metadata object as JSON text, and single values by a dotted path such as "katago.version".
 * A flag reads as the number 0 or 1. A missing value gives `fallback`, or NULL. */
MIAI_EXPORT const char *miai_model_metadata_json(const miai_model *model);
MIAI_EXPORT double miai_model_metadata_number(const miai_model *model, const char *path, double fallback);
MIAI_EXPORT const char *miai_model_metadata_text(const miai_model *model, const char *path);

/* Describes each input in `inputs` (miai_model_input_count of them) with NULL data. A dimension that `dims` leaves
 * out takes the model's default, or 1. */
MIAI_EXPORT miai_status miai_model_input_shapes(const miai_model *model, const miai_dim *dims, size_t dim_count,
                                                miai_tensor *inputs, miai_error *error);

/* ---- Running ---- */

MIAI_EXPORT miai_session *miai_session_new(const miai_model *model, const miai_config *config, miai_error *error);
MIAI_EXPORT void miai_session_free(miai_session *session);

/* Memory for inputs that the session's device reads fastest. Any other memory works too. */
MIAI_EXPORT void *miai_buffer_new(miai_session *session, size_t bytes, miai_error *error);
MIAI_EXPORT void miai_buffer_free(void *buffer);

MIAI_EXPORT miai_context *miai_context_new(miai_session *session, miai_error *error);
MIAI_EXPORT void miai_context_free(miai_context *context);

/* Later runs compute only these outputs. A count of 0 selects all again. */
MIAI_EXPORT miai_status miai_context_select_outputs(miai_context *context, const char *const *names, size_t count,
                                                    miai_error *error);

/* Compiles, and reserves memory for, every batch size up to `largest_batch`, so that no such run plans or allocates.
 * The batch is the symbolic first dimension of the first input; `dims` gives the other sizes. */
MIAI_EXPORT miai_status miai_context_prepare(miai_context *context, int64_t largest_batch, const miai_dim *dims,
                                             size_t dim_count, miai_error *error);

/* Inputs are matched by name, or by position where the name is NULL. */
MIAI_EXPORT miai_status miai_run(miai_context *context, const miai_tensor *inputs, size_t input_count,
                                 miai_error *error);

/* miai_run in two halves. The inputs' data must not change in between. Two contexts keep two batches in flight. */
MIAI_EXPORT miai_status miai_submit(miai_context *context, const miai_tensor *inputs, size_t input_count,
                                    miai_error *error);
MIAI_EXPORT miai_status miai_wait(miai_context *context, miai_error *error);

/* A result of the last run, valid until the context is next run, prepared or freed.
 * NULL if that run failed, or the output is unknown or not selected. */
MIAI_EXPORT const miai_tensor *miai_output(const miai_context *context, const char *name);

#ifdef __cplusplus
}
#endif

#endif
