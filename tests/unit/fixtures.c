#include "fixtures.h"

miai_model *fixture_model(const char *manifest) {
    miai_error error = {0};
    miai_model *model = miai_model_load_memory(manifest, strlen(manifest), NULL, 0, NULL, &error);
    ASSERT_MADE(model, error);
    return model;
}

miai_config *fixture_config(const char *const *settings) {
    miai_error error = {0};
    miai_config *config = miai_config_new(&error);
    ASSERT_MADE(config, error);
    for (; *settings; settings += 2) {
        ASSERT_OK(miai_config_set(config, settings[0], settings[1], &error), error);
    }
    return config;
}

miai_session *fixture_session(miai_model *model, miai_config *config) {
    miai_error error = {0};
    miai_session *session = miai_session_new(model, config, &error);
    miai_model_free(model);
    miai_config_free(config);
    ASSERT_MADE(session, error);
    return session;
}

miai_context *fixture_context(miai_model *model, miai_config *config) {
    miai_error error = {0};
    miai_session *session = fixture_session(model, config);
    miai_context *context = miai_context_new(session, &error);
    miai_session_free(session);
    ASSERT_MADE(context, error);
    return context;
}

size_t fixture_count_in(char *report, const char *part) {
    ck_assert_ptr_nonnull(report);
    size_t count = 0;
    for (const char *at = strstr(report, part); at; at = strstr(at + 1, part)) {
        count++;
    }
    miai_text_free(report);
    return count;
}
