#include "core/runtime/user_value.h"

#include "core/base/error.h"
#include "core/base/os/host.h"

#include <stdlib.h>

miai_value *miai_value_new(miai_error *error) {
    miai_value *value = calloc(1, sizeof *value);
    if (!value) {
        error_no_memory(error);
        return NULL;
    }
    twin_init(&value->twins[0]);
    twin_init(&value->twins[1]);
    return user_value_retain(value);
}

miai_value *user_value_retain(miai_value *value) {
    if (value) {
        atomic_fetch_add(&value->references, 1);
    }
    return value;
}

void miai_value_free(miai_value *value) {
    USE_DEFAULT_FLOAT_MODES();
    if (value && atomic_fetch_sub(&value->references, 1) == 1) {
        twin_destroy(&value->twins[0]);
        twin_destroy(&value->twins[1]);
        free(value);
    }
}

twin *user_value_spare(miai_value *value) {
    return &value->twins[value->content == &value->twins[0]];
}

void user_value_commit(miai_value *value, const miai_tensor *written) {
    value->content = user_value_spare(value);
    value->readable = *written;
    value->readable.name = NULL;
    value->described = value->readable;
    value->described.data = NULL;
}

const miai_tensor *miai_value_describe(const miai_value *value) {
    return value && value->content ? &value->described : NULL;
}

const miai_tensor *miai_value_read(miai_value *value, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!value) {
        error_null_argument(error, "value");
        return NULL;
    }
    if (!value->content) {
        error_set(error, MIAI_ERROR_USAGE, "no run has written the value yet");
        return NULL;
    }
    return twin_fetch(value->content, error) == MIAI_OK ? &value->readable : NULL;
}
