/*
 * The functions behind the `miai` command: tensor files, conversion, reports, checking and tuning. A program that only
 * runs models needs none of them.
 *
 * A function that returns `char *` gives a report as JSON text, or NULL on failure. The caller frees it with
 * miai_text_free. The schemas in schemas/ describe the reports, and later releases only add fields.
 */
#ifndef MIAI_TOOLS_H
#define MIAI_TOOLS_H

#include <miai/miai.h>

#ifdef __cplusplus
extern "C" {
#endif

MIAI_EXPORT void miai_text_free(char *text);

/* ---- Tensors that own their name and data. Free them with miai_tensor_free. ---- */

/* Reads a .npy file, an ONNX tensor (.pb), or one array of a .npz archive. A path such as "all.npz/x" names the
 * array; otherwise it is the one with the wanted name, or the only one. If `wanted` is not NULL, the result has its
 * name and type. Data of another type is converted, with a notice to the config's log, unless that would change a
 * value by more than rounding. The tensors of an ONNX sequence are "x.pb/elements" and "x.pb/shapes". Those of an
 * optional are "present", and either "value" or "value.elements" and "value.shapes". */
MIAI_EXPORT miai_tensor *miai_tensor_load(const char *path, const miai_tensor_info *wanted, const miai_config *config,
                                          miai_error *error);

/* Writes any tensor as a .npy file. */
MIAI_EXPORT miai_status miai_tensor_save(const miai_tensor *tensor, const char *path, miai_error *error);

/* As miai_model_input_shapes, but searches for sizes that the model accepts where neither `dims` nor the model gives
 * one. The search starts at `batch` for a first axis, and at 32 for any other. If no sizes fit, the nearest are
 * returned, and planning then says what is wrong. Sizes past the limits are refused here, before memory is allocated
 * for the inputs. Zero `inputs` first. If an input's values decide a shape, put its tensor in `inputs`, or its
 * values are drawn from `seed`. */
MIAI_EXPORT miai_status miai_model_sample_shapes(const miai_model *model, const miai_dim *dims, size_t dim_count,
                                                 int64_t batch, uint64_t seed, miai_tensor *inputs, miai_error *error);

/* Makes a tensor of random values for the input that `shape` names and describes. The values follow from `seed`, and
 * are plausible given the model's metadata and graph. */
MIAI_EXPORT miai_tensor *miai_tensor_sample(const miai_model *model, const miai_tensor *shape, uint64_t seed,
                                            miai_error *error);
MIAI_EXPORT void miai_tensor_free(miai_tensor *tensor);

/*
 * ---- Writing files ----
 *
 * A call replaces all of its files or none, and keeps their permissions. While it renames them, it blocks signals in
 * the calling thread. A call that takes a config refuses to replace the files that the config protects.
 */

/* Marks an input file, so that no output overwrites it through any path or link. miai_config_read does so for the
 * file that it reads. */
MIAI_EXPORT miai_status miai_config_protect_file(miai_config *config, const char *path, miai_error *error);

/* Protects the files that the model was loaded from. Calls that take the model as an argument do so anyway. */
MIAI_EXPORT miai_status miai_config_protect_model(miai_config *config, const miai_model *model, miai_error *error);

/* A file to write, with either a tensor, which is written as .npy, or a text. This struct never grows. */
typedef struct miai_file {
    const char *path;
    const miai_tensor *tensor;
    const char *text;
} miai_file;

/* Writes `count` files. With a `folder`, their paths are relative to it, missing folders are made, and a symbolic
 * link at a path is replaced. With NULL, a link is followed. If one file refers to the others, put it last. */
MIAI_EXPORT miai_status miai_files_write(const char *folder, const miai_file *files, size_t count,
                                         const miai_config *config, miai_error *error);

/* Tests whether a file could be written, without changing it. Use this before a long job. */
MIAI_EXPORT miai_status miai_file_check_writable(const char *path, const miai_config *config, miai_error *error);

/* A hash of the model's graph, weights and metadata, to tell whether a path still holds the same model. Fingerprints
 * from different releases of miai cannot be compared. */
MIAI_EXPORT uint64_t miai_model_fingerprint(const miai_model *model);

/* ---- Conversion ---- */

/* Writes a manifest at `path`, and its weights beside it as STEM.safetensors, or STEM-2.safetensors and so on if
 * that name is taken. The only weights file that this replaces is one written earlier for a manifest at the same
 * path. */
MIAI_EXPORT miai_status miai_model_save(const miai_model *model, const char *path, miai_error *error);

/* As miai_model_save, but also respects the config's protected files, and reports the paths that were written:
 * "manifest", and "weights" or null. */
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
 * Data is read only from inputs that decide a shape, but a model in stages is run, and needs it all. The context's
 * last outputs become invalid. */
MIAI_EXPORT char *miai_report_plan(miai_context *context, const miai_tensor *inputs, size_t input_count,
                                   miai_error *error);

/* As miai_report_plan, with each step's median time over `repeats` runs (at least 1, at most 1000). */
MIAI_EXPORT char *miai_report_profile(miai_context *context, const miai_tensor *inputs, size_t input_count,
                                      size_t repeats, miai_error *error);

/* ---- Checking ---- */

/* When to search for the nodes at which the two runs diverge. */
typedef enum miai_localise {
    MIAI_LOCALISE_ON_MISMATCH = 0, /* up to the first fault */
    MIAI_LOCALISE_ALWAYS = 1,      /* through the whole model */
    MIAI_LOCALISE_NEVER = 2
} miai_localise;

/* What a check is about to ask of a backend. The library owns it, and may add fields at the end. */
typedef struct miai_check_work {
    const char *task;  /* "opening", "compiling", "running" or "closing" */
    bool is_tested;    /* false on the side to compare with */
    size_t piece;      /* in a `piecewise` check, the piece's number from 1; otherwise 0 */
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

    /* Outputs of an earlier run under the tested config, to test in place of a new run. They are matched as inputs
     * are, and some may be left out. The tested backend is not opened, so nothing is localised, and the report's
     * "session" is null. If it has "judged_by_steps", only a check without `actual` can settle the run. Since 0.2. */
    const miai_tensor *actual;
    size_t actual_count;
} miai_check_options;

#define MIAI_CHECK_OPTIONS_SIZE (offsetof(miai_check_options, actual_count) + sizeof(size_t))

/* Runs the model under `config` as miai_run would, and under `options->against` without fusion (with it, if `exact`),
 * and compares the outputs. A mismatch is not an error: see `passed` in the report. */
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

/* Tunes the config's backends for inputs of these shapes, and stores the fastest settings for sessions that are
 * opened later. Data is read as by miai_report_plan. A store that cannot be written causes a warning, not an error. */
MIAI_EXPORT char *miai_tune(const miai_model *model, const miai_config *config, const miai_tensor *inputs,
                            size_t input_count, const miai_tune_options *options, miai_error *error);

#ifdef __cplusplus
}
#endif

#endif
