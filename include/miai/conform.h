/*
 * The cases of `miai conform`: small graphs on which a backend is compared with `reference`.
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

/* Lists the cases, as a report whose "cases" each have "name", "subject" and "dtype". Loads no plugin and starts no
 * thread. Free the report with miai_text_free. */
MIAI_EXPORT char *miai_conform_list(miai_error *error);

/* Opens the first of the config's backends, and `reference`. Only one thread at a time may use the runner. */
MIAI_EXPORT miai_conform *miai_conform_new(const miai_config *config, miai_error *error);
MIAI_EXPORT void miai_conform_free(miai_conform *runner);

/* The tested backend's session, to pass to miai_report_session and nothing else. The runner owns it. */
MIAI_EXPORT const miai_session *miai_conform_session(const miai_conform *runner);

/* Runs the named case on data that follows from its name and `seed`. A case that fails is not an error: see
 * "outcome" in the report, which is a "case" of schemas/conform.schema.json. Free the report with miai_text_free. */
MIAI_EXPORT char *miai_conform_run(miai_conform *runner, const char *name, uint64_t seed, miai_error *error);

#ifdef __cplusplus
}
#endif

#endif
