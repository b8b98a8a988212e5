/* Small models and configs for tests. Each fails the test if it cannot be made. */
#ifndef MIAI_TESTS_FIXTURES_H
#define MIAI_TESTS_FIXTURES_H

#include "unit.h"

#include <miai/tools.h>

/* Writes JSON without the quoting. */
#define JSON(...) #__VA_ARGS__

miai_model *fixture_model(const char *manifest);

/* `settings` is pairs of key and value, and ends with NULL. */
miai_config *fixture_config(const char *const *settings);
#define CONFIG(...) fixture_config((const char *const[]){__VA_ARGS__, NULL})

/* These free the model and the config, so that the result alone keeps everything alive. */
miai_session *fixture_session(miai_model *model, miai_config *config);
miai_context *fixture_context(miai_model *model, miai_config *config);

/* How often `part` stands in a report, which is freed. */
size_t fixture_count_in(char *report, const char *part);

#endif
