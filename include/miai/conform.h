/*
 * The cases of `miai conform`: small graphs that hold a backend to `reference`. See docs/conformance.md.
 *
 * A case runs in the calling process, so a plugin that crashes takes the caller with it.
 */
#ifndef MIAI_CONFORM_H
#define MIAI_CONFORM_H

#include <miai/tools.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct miai_conform miai_conform;

/* A report whose "cases" each have "name", "subject" and "dtype". It loads no plugin and starts no thread. */
MIAI_EXPORT char *miai_conform_list(miai_error *error);

/* Opens the first of the config's backends, for one thread to run cases on. */
MIAI_EXPORT miai_conform *miai_conform_new(const miai_config *config, miai_error *error);
MIAI_EXPORT void miai_conform_free(miai_conform *runner);

/* For miai_report_session only. It lives as long as the runner. */
MIAI_EXPORT const miai_session *miai_conform_session(const miai_conform *runner);

/* Runs the named case on data that follows from its name and `seed`. A failed case is no error: the report, a "case"
 * of schemas/conform.schema.json, gives its "outcome". */
MIAI_EXPORT char *miai_conform_run(miai_conform *runner, const char *name, uint64_t seed, miai_error *error);

#ifdef __cplusplus
}
#endif

#endif
