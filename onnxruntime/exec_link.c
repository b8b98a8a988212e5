#include "exec_link.h"

miai_config *exec_link_config(miai_error *error) {
    miai_config *config = miai_config_new(error);
    if (config && miai_config_read(config, NULL, error) != MIAI_OK) {
        miai_config_free(config);
        return NULL;
    }
    return config;
}

void exec_link_called(void) {
}

exec_link *exec_link_open(const char *label, const miai_model *model, const miai_session *session,
                          const miai_config *config, const void *file, size_t file_size, const char *path) {
    (void)label, (void)model, (void)session, (void)config, (void)file, (void)file_size, (void)path;
    return NULL;
}

void exec_link_refused(const char *label, const char *reason) {
    (void)label, (void)reason;
}

void exec_link_ran(exec_link *link, const miai_tensor *inputs, size_t input_count, const miai_tensor *outputs,
                   size_t output_count) {
    (void)link, (void)inputs, (void)input_count, (void)outputs, (void)output_count;
}

void exec_link_close(exec_link *link) {
    (void)link;
}
