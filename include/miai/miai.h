/*
 * The application API.
 *
 *   config    settings; optional, and copied by whatever uses it
 *   model     a loaded network, independent of any backend
 *   session   a model on opened backends, with its compiled plans; serves many threads
 *   context   one thread's memory for running a session
 *   value     an output that stays where it was computed, to be the input of a later run
 *
 * A function that makes an object returns NULL on failure. The caller owns the object and frees it with its _free
 * function. Each _free accepts NULL, and objects may be freed in any order.
 *
 * A function that is given NULL for a model, session or context fails, and keeps any error that is already recorded.
 * So a chain of calls on a zeroed miai_error needs only one check, at its end. The library never prints, exits or
 * aborts.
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
typedef struct miai_value miai_value;
struct miai_backend;

/* A view of row-major data that is aligned to its element size. The struct owns neither `name` nor `data`, and never
 * grows. */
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
    int rank;                              /* -1 where only a run can tell */
    int64_t shape[MIAI_MAX_RANK];          /* -1 where the size is not fixed */
    const char *dim_names[MIAI_MAX_RANK];  /* for those, a name such as "batch" or "height*width", or "?" */
    const char *dim_labels[MIAI_MAX_RANK]; /* for those, what the model's file calls it, or NULL. Since 0.2. */
} miai_tensor_info;

/* A file that is held in memory. The struct owns neither `name` nor `data`, and never grows. Since 0.2. */
typedef struct miai_memory_file {
    const char *name;
    const void *data;
    size_t size;
} miai_memory_file;

/* Both return static text, such as "0.2.0" and "f32". */
MIAI_EXPORT const char *miai_version(void);
MIAI_EXPORT const char *miai_dtype_name(miai_dtype dtype);

/* ---- Config. A function that only reads a config takes NULL for the defaults. ---- */

/* `message` and `task` are valid only during the call. Only checking and tuning report progress, from 0 to 1. */
typedef void (*miai_log_fn)(void *user, miai_log_level level, const char *message);
typedef void (*miai_progress_fn)(void *user, const char *task, double fraction_done);

/* A new config holds the defaults: no file is read until miai_config_read. */
MIAI_EXPORT miai_config *miai_config_new(miai_error *error);
MIAI_EXPORT miai_config *miai_config_copy(const miai_config *config, miai_error *error);
MIAI_EXPORT void miai_config_free(miai_config *config);

/* Reads a JSON file whose keys override the current settings. A NULL `path` means the first of $MIAI_CONFIG,
 * $XDG_CONFIG_HOME/miai/config.json and the system's file; the last two may be absent. A failure sets no key. */
MIAI_EXPORT miai_status miai_config_read(miai_config *config, const char *path, miai_error *error);

/* Sets one key from text, as `--set KEY=VALUE` does, and copies both strings. A key of the form NAME.key is not
 * checked until the config is used. */
MIAI_EXPORT miai_status miai_config_set(miai_config *config, const char *key, const char *value, miai_error *error);

/* Whether a file or miai_config_set gave the key a value, even the default one. False for an unknown key. Since 0.2. */
MIAI_EXPORT bool miai_config_is_set(const miai_config *config, const char *key);

/* `user` is passed to the callback, and must outlive every session made with the config. A callback may run on any
 * thread that calls into the library, and on a batcher's threads. */
MIAI_EXPORT void miai_config_set_log(miai_config *config, miai_log_fn log, void *user);
MIAI_EXPORT void miai_config_set_progress(miai_config *config, miai_progress_fn progress, void *user);

/* Makes sessions share `pool` instead of starting their own threads; the `threads` key is then ignored. The config
 * and its sessions keep the pool alive, so the caller may free it at once. NULL undoes this. */
MIAI_EXPORT void miai_config_set_pool(miai_config *config, miai_pool *pool);

/* Adds a backend that is linked into the program. The backend takes precedence over a plugin of the same name. Its
 * table is not copied, and must outlive the config and its sessions. */
MIAI_EXPORT miai_status miai_config_add_backend(miai_config *config, const struct miai_backend *backend,
                                                miai_error *error);

/* Starts a thread pool. `threads` includes the calling thread; 0 means one per CPU that this process may use. */
MIAI_EXPORT miai_pool *miai_pool_new(size_t threads, miai_error *error);
MIAI_EXPORT void miai_pool_free(miai_pool *pool);

/* ---- Models ---- */

/* Loads an ONNX model, a KataGo network or a manifest. The format is detected from the content, not from the name. */
MIAI_EXPORT miai_model *miai_model_load(const char *path, const miai_config *config, miai_error *error);

/* Loads a model from `size` bytes at `data`. `weights` is NULL, or the content of a manifest's safetensors file or
 * of an ONNX model's external data file. Both buffers are copied, so the caller may free them afterwards. */
MIAI_EXPORT miai_model *miai_model_load_memory(const void *data, size_t size, const void *weights, size_t weights_size,
                                               const miai_config *config, miai_error *error);

/* An ONNX model in several parts. Zero it, then set `size` to MIAI_MODEL_PARTS_SIZE. Fields are only appended, and 0 is
 * each one's default. Since 0.2. */
typedef struct miai_model_parts {
    size_t size;
    const char *path; /* the model's file; if NULL, the model is the `data_size` bytes at `data` */
    const void *data;
    size_t data_size;

    /* Each external data file that the model names is looked for among `files`, by that name, and then in `folder`,
     * which is that of `path` by default. A name that would lead out of the folder is refused. */
    const miai_memory_file *files;
    size_t file_count;
    const char *folder;

    /* Values that replace the main graph's initializers of the same name, type and shape. The data of a replaced one is
     * never read. A name that no initializer has causes a warning. */
    const miai_tensor *initializers;
    size_t initializer_count;
} miai_model_parts;

#define MIAI_MODEL_PARTS_SIZE (offsetof(miai_model_parts, initializer_count) + sizeof(size_t))

/* Copies what the model needs, so the caller may free all parts afterwards. Since 0.2. */
MIAI_EXPORT miai_model *miai_model_load_parts(const miai_model_parts *parts, const miai_config *config,
                                              miai_error *error);
MIAI_EXPORT void miai_model_free(miai_model *model);

/* The model owns what these return. An index past the end gives NULL. */
MIAI_EXPORT const char *miai_model_name(const miai_model *model);
MIAI_EXPORT size_t miai_model_input_count(const miai_model *model);
MIAI_EXPORT size_t miai_model_output_count(const miai_model *model);
MIAI_EXPORT const miai_tensor_info *miai_model_input(const miai_model *model, size_t index);
MIAI_EXPORT const miai_tensor_info *miai_model_output(const miai_model *model, size_t index);

/* Inputs that have a default, which miai_model_input does not list. A run may give any of them, by name. Since 0.2. */
MIAI_EXPORT size_t miai_model_optional_input_count(const miai_model *model);
MIAI_EXPORT const miai_tensor_info *miai_model_optional_input(const miai_model *model, size_t index);

/* Makes a new model in which the named optional inputs are required, and follow the model's own inputs. The other
 * optional inputs are fixed at their defaults. The two models share their weights. miai_context_prepare and the
 * batcher need such a model to use optional inputs. Since 0.2. */
MIAI_EXPORT miai_model *miai_model_require_inputs(const miai_model *model, const char *const *names, size_t count,
                                                  miai_error *error);

/* The whole metadata object as JSON text, and single values by a dotted path such as "katago.version". The model
 * owns the text. A boolean reads as the number 0 or 1. A missing value gives `fallback`, or NULL. */
MIAI_EXPORT const char *miai_model_metadata_json(const miai_model *model);
MIAI_EXPORT double miai_model_metadata_number(const miai_model *model, const char *path, double fallback);
MIAI_EXPORT const char *miai_model_metadata_text(const miai_model *model, const char *path);

/* Fills the caller's array `inputs`, of miai_model_input_count tensors, with each input's name, type and shape, and
 * NULL data. `dims` gives the symbolic sizes; one that it leaves out takes the model's default, or 1. */
MIAI_EXPORT miai_status miai_model_input_shapes(const miai_model *model, const miai_dim *dims, size_t dim_count,
                                                miai_tensor *inputs, miai_error *error);

/* ---- Running ---- */

/* Opens the config's backends for the model. The session keeps what it needs of both, so either may be freed at
 * once. Plans are compiled later, when a context first prepares or runs a set of input sizes. */
MIAI_EXPORT miai_session *miai_session_new(const miai_model *model, const miai_config *config, miai_error *error);
MIAI_EXPORT void miai_session_free(miai_session *session);

/* The same as the miai_model_ functions of these names, for the session's model. The session owns what they return.
 * Since 0.2. */
MIAI_EXPORT size_t miai_session_input_count(const miai_session *session);
MIAI_EXPORT size_t miai_session_optional_input_count(const miai_session *session);
MIAI_EXPORT size_t miai_session_output_count(const miai_session *session);
MIAI_EXPORT const miai_tensor_info *miai_session_input(const miai_session *session, size_t index);
MIAI_EXPORT const miai_tensor_info *miai_session_optional_input(const miai_session *session, size_t index);
MIAI_EXPORT const miai_tensor_info *miai_session_output(const miai_session *session, size_t index);

/* Allocates `bytes` of host memory, aligned to 64 bytes, for example for inputs. The memory comes from the session's
 * first backend if that has an allocator. Of miai's own, `cuda` has: its memory is pinned, which spares a run a
 * copy. Free the buffer with miai_buffer_free; until then it keeps the session alive. */
MIAI_EXPORT void *miai_buffer_new(miai_session *session, size_t bytes, miai_error *error);
MIAI_EXPORT void miai_buffer_free(void *buffer);

/* A context keeps its session alive. Only one thread at a time may use a context. Freeing one waits for a run that
 * is in flight. */
MIAI_EXPORT miai_context *miai_context_new(miai_session *session, miai_error *error);
MIAI_EXPORT void miai_context_free(miai_context *context);

/* Makes later runs compute only the `count` named outputs. A count of 0 selects all of them again. */
MIAI_EXPORT miai_status miai_context_select_outputs(miai_context *context, const char *const *names, size_t count,
                                                    miai_error *error);

/* Makes later runs write the named output to the start of the `bytes` at `data`, which must be aligned to the element
 * size. NULL `data` undoes this. A run fails if the output does not fit, or overlaps another output. It may overlap an
 * input, at the cost of one copy. After a run that failed, the memory's content is undefined. Since 0.2. */
MIAI_EXPORT miai_status miai_context_bind_output(miai_context *context, const char *name, void *data, size_t bytes,
                                                 miai_error *error);

/* Returns memory for `output`, which has its name, type and shape but no data, and is valid only during the call.
 * `index` is as for miai_session_output. NULL fails the run with MIAI_ERROR_MEMORY, unless the output is empty. */
typedef void *(*miai_output_fn)(void *user, size_t index, const miai_tensor *output);

/* Makes each later run call `allocate` once for every selected output that is not bound, from miai_submit and as soon
 * as its shape is known. The rules of bound memory apply, and the caller owns the memory, also if the run then fails.
 * NULL undoes this. Since 0.2. */
MIAI_EXPORT void miai_context_set_output_allocator(miai_context *context, miai_output_fn allocate, void *user);

/* Makes later runs call `is_cancelled` before they start and between their steps, on the thread that runs the context.
 * If it returns true, the run fails with MIAI_ERROR_CANCELLED, and the context is ready for another. To cancel from
 * another thread, have the callback read an atomic flag. NULL undoes this. Since 0.2. */
typedef bool (*miai_cancel_fn)(void *user);
MIAI_EXPORT void miai_context_set_cancel(miai_context *context, miai_cancel_fn is_cancelled, void *user);

/* Compiles a plan and reserves memory for every batch size up to `largest_batch`, so that those runs neither plan
 * nor allocate; only `reference` still allocates scratch memory. The batch is the symbolic first dimension of the
 * first input, and `dims` gives the other sizes. A context keeps the 4096 plans that it prepared last. Where the
 * model computes a size from its data, what follows is planned only by a run. */
MIAI_EXPORT miai_status miai_context_prepare(miai_context *context, int64_t largest_batch, const miai_dim *dims,
                                             size_t dim_count, miai_error *error);

/* Runs the model and waits for its outputs. Inputs are matched by name, or by position where the name is NULL. The
 * data is only read. It may be an output of this context's last run, which then lasts until this run ends. */
MIAI_EXPORT miai_status miai_run(miai_context *context, const miai_tensor *inputs, size_t input_count,
                                 miai_error *error);

/* miai_run in two halves. The inputs' data must stay valid and unchanged until miai_wait returns. On a GPU,
 * miai_submit returns while the device works, so two contexts keep two batches in flight. On `cpu` and `reference`,
 * and for a model that runs in stages, miai_submit does all the work. */
MIAI_EXPORT miai_status miai_submit(miai_context *context, const miai_tensor *inputs, size_t input_count,
                                    miai_error *error);
MIAI_EXPORT miai_status miai_wait(miai_context *context, miai_error *error);

/* Replays random numbers: a new session whose config has this `seed` draws in its first run what the context's last
 * run drew. Since 0.2. */
MIAI_EXPORT uint64_t miai_context_run_seed(const miai_context *context);

/* An output of the last run. The context owns it, and it is valid until the context is next run, prepared, asked for
 * a report or freed. NULL if that run failed, or the output is unknown or not selected. If the output went to the
 * caller's memory, `data` points there. */
MIAI_EXPORT const miai_tensor *miai_output(const miai_context *context, const char *name);

/* ---- Values: key-value caches and recurrent state. All since 0.2. ---- */

/* A new value is empty. A run fills it with an output of any type and shape, which stays on the device that computed
 * it. A later run of that session reads it there, with no copy. Any other session reads it through host memory. A value
 * on a device keeps its session alive. Many threads may read a value at once, but not while a run writes it. */
MIAI_EXPORT miai_value *miai_value_new(miai_error *error);
MIAI_EXPORT void miai_value_free(miai_value *value);

/* Makes later runs put the named output in `value`, instead of any other memory, so miai_output gives NULL for it. A
 * run that fails leaves the value as it was. The context keeps the value alive. NULL undoes this. */
MIAI_EXPORT miai_status miai_context_bind_output_value(miai_context *context, const char *name, miai_value *value,
                                                       miai_error *error);

/* Makes later runs take the named input from `value`, unless they list that input or the value is empty. Bind one value
 * to an output and to an input, and each run feeds the next. The context keeps the value alive. NULL undoes this. */
MIAI_EXPORT miai_status miai_context_bind_input_value(miai_context *context, const char *name, miai_value *value,
                                                      miai_error *error);

/* The value's type and shape, with NULL data; NULL if it is empty. Valid until a run writes the value. */
MIAI_EXPORT const miai_tensor *miai_value_describe(const miai_value *value);

/* The same with data, which is downloaded on the first call if it is on a device. Fails for an empty value. */
MIAI_EXPORT const miai_tensor *miai_value_read(miai_value *value, miai_error *error);

#ifdef __cplusplus
}
#endif

#endif
