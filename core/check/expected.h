/* The outputs that a check expects, from another run or from the caller. */
#ifndef MIAI_CHECK_EXPECTED_H
#define MIAI_CHECK_EXPECTED_H

#include <miai/miai.h>

/* Both give one view for each of the model's outputs, in its order. Free the list with free(). */
miai_tensor *expected_from_run(const miai_model *model, const miai_context *context, miai_error *error);

/* Tensors are matched by name, or by position where the name is NULL. */
miai_tensor *expected_from_list(const miai_model *model, const miai_tensor *given, size_t count, miai_error *error);

/* The same for the outputs to test, of which some may be left out. Those have no name in the list. */
miai_tensor *actual_from_list(const miai_model *model, const miai_tensor *given, size_t count, miai_error *error);

#endif
