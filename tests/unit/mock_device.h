/* An asynchronous backend, "mock", for one Neg node. A run ends only when the test lets it. */
#ifndef MIAI_TESTS_MOCK_DEVICE_H
#define MIAI_TESTS_MOCK_DEVICE_H

#include "fixtures.h"

#include <miai/backend.h>

/* A session whose model negates input x, f32[batch, width], into output y. Its device holds each run. */
miai_session *mock_session(miai_device_kind kind);

/* Returns when this many runs have been submitted, on all mock devices together. */
void mock_await_runs(size_t count);

/* Lets all runs end, from now on. A run that holds the value 666 ends with a failure of the device. */
void mock_release(void);

/* Text such as "[1 2][3]": the first value of each row, for each run so far. */
const char *mock_history(void);

#endif
