/* The operands and attributes that each op is tried with, in the notation of recipe.h. */
#ifndef MIAI_CONFORM_FORMS_H
#define MIAI_CONFORM_FORMS_H

#include "core/graph/ops.h"

/* A form that starts with this is tried on f32, i32, u64 and bool alone, which keeps a run short. */
#define FORM_FOR_MAIN_TYPES '+'

/* Ends with NULL. Elementwise ops and reductions get their family's; any other op needs a list of its own. */
const char *const *forms_of(miai_op op);

#endif
