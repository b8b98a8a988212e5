/* miai_value: a tensor that belongs to the program, and stays where a run wrote it. */
#ifndef MIAI_RUNTIME_USER_VALUE_H
#define MIAI_RUNTIME_USER_VALUE_H

#include "core/runtime/twin.h"

/* A run writes to the spare twin, so it may read the content too, and a run that fails changes nothing. */
struct miai_value {
    twin twins[2];
    twin *content;            /* NULL until a run has written it */
    miai_tensor described;    /* without data */
    miai_tensor readable;     /* with the host's */
    atomic_size_t references; /* the program's, and one for each binding */
};

/* Accepts NULL. */
miai_value *user_value_retain(miai_value *value);

twin *user_value_spare(miai_value *value);

/* Makes the spare twin the content, with the type and shape of `written`. */
void user_value_commit(miai_value *value, const miai_tensor *written);

#endif
