/*
 * What the `miai` command is made of: tensor files, conversion, reports and checks. An engine needs none of it.
 *
 * Reports are JSON text that follows a schema in schemas/, and only ever gains fields. Free one with miai_text_free.
 */
#ifndef MIAI_TOOLS_H
#define MIAI_TOOLS_H

#include <miai/miai.h>

#ifdef __cplusplus
extern "C" {
#endif

MIAI_EXPORT void miai_text_free(char *text);

/* ---- Tensors that own their name and data ---- */

/* Reads a .npy file, an ONNX tensor (.pb), or an array of a .npz archive: the one that a path such as "all.npz/x"
 * names, or else the one with the wanted name, or else the only one. With `wanted`, the result has that name and type:
 * other types are converted, with a notice to the config's log, if no value is damaged beyond rounding. */
MIAI_EXPORT miai_tensor *miai_tensor_load(const char *path, const miai_tensor_info *wanted, const miai_config *config,
                                          miai_error *error);
MIAI_EXPORT miai_status miai_tensor_save(const miai_tensor *tensor, const char *path, miai_error *error);

/*
 * As miai_model_input_shapes, but it looks for sizes that the model accepts where neither `dims` nor the model gives
 * one. An open first axis starts at `batch`, and any other at 32. If it finds none, it gives the nearest, and planning
 * then says what does not fit. Sizes past the limits are refused here, before any memory is taken for the inputs.
 * Zero `inputs` first. Where an input's values decide a shape, put its tensor there, or they come from `seed`.
 */
MIAI_EXPORT miai_status miai_model_sample_shapes(const miai_model *model, const miai_dim *dims, size_t dim_count,
                                                 int64_t batch, uint64_t seed, miai_tensor *inputs, miai_error *error);

/* Seeded values for the input that `shape` names and describes, plausible by the model's metadata and graph. */
MIAI_EXPORT miai_tensor *miai_tensor_sample(const miai_model *model, const miai_tensor *shape, uint64_t seed,
                                            miai_error *error);
MIAI_EXPORT void miai_tensor_free(miai_tensor *tensor);

/*
 * ---- Writing files ----
 *
 * A call replaces all of its files or none, and keeps their permissions. While it renames them, it blocks signals in
 * the calling thread. A call that takes a config refuses to replace the files that the config protects.
 */

/* Protects a file that is an input, whatever path or link leads to it. miai_config_read protects the file it reads. */
MIAI_EXPORT miai_status miai_config_protect_file(miai_config *config, const char *path, miai_error *error);

/* Protects the files that the model was loaded from. Calls that take the model itself do so anyway. */
MIAI_EXPORT miai_status miai_config_protect_model(miai_config *config, const miai_model *model, miai_error *error);

/* A file to write, with either a tensor, which is written as .npy, or a text. This struct never grows. */
typedef struct miai_file {
    const char *path;
    const miai_tensor *tensor;
    const char *text;
} miai_file;

/* With a `folder`, the paths are relative to it, missing folders are made, and a symbolic link at a path is replaced.
 * With NULL, a link is followed. Put last the file that refers to the others. */
MIAI_EXPORT miai_status miai_files_write(const char *folder, const miai_file *files, size_t count,
                                         const miai_config *config, miai_error *error);

/* Finds out, before a long job, whether a file could be written. It leaves the file as it is. */
MIAI_EXPORT miai_status miai_file_check_writable(const char *path, const miai_config *config, miai_error *error);

/* A hash of the model's graph, weights and metadata, to tell whether a path still holds the same model. Compare only
 * those that one release of miai has made. */
MIAI_EXPORT uint64_t miai_model_fingerprint(const miai_model *model);

/* ---- Conversion ---- */

/* Writes a manifest, and beside it a safetensors file: STEM.safetensors, or STEM-2.safetensors and so on if that name
 * is taken. It replaces only weights that it wrote earlier for a manifest at this path. */
MIAI_EXPORT miai_status miai_model_save(const miai_model *model, const char *path, miai_error *error);

/* The same, with a report of the paths that were written: "manifest", and "weights" or null. */
MIAI_EXPORT char *miai_convert(const miai_model *model, const char *path, const miai_config *config, miai_error *error);

/* ---- Reports ---- */

/* The op table. */
MIAI_EXPORT char *miai_report_ops(miai_error *error);

/* Each backend that can be found, with its devices and keys, or the reason why it did not load. */
MIAI_EXPORT char *miai_report_backends(const miai_config *config, miai_error *error);

/* Name, format, inputs, outputs, op counts and metadata. */
MIAI_EXPORT char *miai_report_model(const miai_model *model, miai_error *error);

/* The opened backends, with device and arithmetic, and the thread count. */
MIAI_EXPORT char *miai_report_session(const miai_session *session, miai_error *error);

/* The plan for inputs of these shapes: FLOPs, memory, what was lowered, and each step with its backend and nodes.
 * Data is read only from inputs that decide a shape. */
MIAI_EXPORT char *miai_report_plan(miai_context *context, const miai_tensor *inputs, size_t input_count,
                                   miai_error *error);

/* The same after `repeats` timed runs, with each step's median time. */
MIAI_EXPORT char *miai_report_profile(miai_context *context, const miai_tensor *inputs, size_t input_count,
                                      size_t repeats, miai_error *error);

/* ---- Checking ---- */

/* When to search for the nodes at which the two sides part. */
typedef enum miai_localise {
    MIAI_LOCALISE_ON_MISMATCH = 0, /* up to the first fault */
    MIAI_LOCALISE_ALWAYS = 1,      /* through the whole model */
    MIAI_LOCALISE_NEVER = 2
} miai_localise;

/* What a check is about to ask of a backend. The library owns it, and may add fields at the end. */
typedef struct miai_check_work {
    const char *task;  /* "opening", "compiling", "running" or "closing" */
    bool is_tested;    /* false on the side to compare with */
    size_t piece;      /* from 1 in a `piecewise` check; 0 for anything but such a piece */
    double operations; /* a rough measure of the work; infinite for the default `reference` */
} miai_check_work;

typedef void (*miai_watch_fn)(void *user, const miai_check_work *work);

/* Zero it, then set `size` to MIAI_CHECK_OPTIONS_SIZE. Fields are only appended, and 0 is each one's default. */
typedef struct miai_check_options {
    size_t size;
    const miai_config *against; /* NULL: the tested config with backend `reference`, at full precision */
    bool exact;                 /* floats too must have equal bits */

    /* Outputs to compare with, in place of a second run: one for each of the model's, matched as inputs are. */
    const miai_tensor *expected;
    size_t expected_count;
    bool expected_half; /* they were computed at half precision */

    /* Localising needs a second run, so with `expected` leave both at 0. */
    miai_localise localise;
    const char *reproducer_dir; /* where to write a fault that is found, as a model with its inputs */

    /* For a caller that checks in a child process, to learn where a backend crashes or hangs. */
    miai_watch_fn watch;
    void *watch_user;
    bool piecewise;     /* compare nothing, and run each node alone, and then each group of fused nodes */
    size_t fatal_piece; /* with `piecewise`: run nothing, and report this piece as the crash; SIZE_MAX for none */
} miai_check_options;

#define MIAI_CHECK_OPTIONS_SIZE (offsetof(miai_check_options, fatal_piece) + sizeof(size_t))

/* Runs the model as miai_run does under `config`, and as it is written under the other, and compares the outputs.
 * A mismatch is no error: the report says `passed`. */
MIAI_EXPORT char *miai_check(const miai_model *model, const miai_config *config, const miai_tensor *inputs,
                             size_t input_count, const miai_check_options *options, miai_error *error);

/* ---- Tuning ---- */

/* Zero it, then set `size` to MIAI_TUNE_OPTIONS_SIZE. Fields are only appended, and 0 is each one's default. */
typedef struct miai_tune_options {
    size_t size;
    double seconds; /* the budget, besides compiling; 30 by default */
    uint64_t seed;  /* for the order of the search, and the values that candidates are checked on */
} miai_tune_options;

#define MIAI_TUNE_OPTIONS_SIZE (offsetof(miai_tune_options, seed) + sizeof(uint64_t))

/* Tunes the config's backends for inputs of these shapes, and stores the winners for sessions that are opened later.
 * Data is read only from inputs that decide a shape. A store that cannot be written is a warning, not an error. */
MIAI_EXPORT char *miai_tune(const miai_model *model, const miai_config *config, const miai_tensor *inputs,
                            size_t input_count, const miai_tune_options *options, miai_error *error);

#ifdef __cplusplus
}
#endif

#endif
