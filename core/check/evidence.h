/* Whether outputs that agree are evidence that the backend is right. */
#ifndef MIAI_CHECK_EVIDENCE_H
#define MIAI_CHECK_EVIDENCE_H

#include "core/check/harness.h"

/* These give false, and put the reason in `why`, if the check could not have failed. */
bool evidence_in_outputs(const miai_tensor *inputs, size_t input_count, const miai_tensor *expected, size_t count,
                         miai_error *why);

/* `against` is NULL if the expected outputs were given. */
bool evidence_in_plan(const miai_session *tested, const harness_run *ran, const miai_session *against, miai_error *why);

/* Whether a backend that gives nothing but zeros would pass. */
bool zeros_would_pass(const miai_tensor *expected, size_t count, double tolerance);

/* Whether one constant would pass for every element, as after a threshold or a sigmoid that saturates. */
bool output_is_flat(const miai_tensor *expected, double tolerance);

#endif
