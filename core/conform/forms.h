/* An op's forms: the operands and attributes that it is tested with, in the notation of recipe.h. */
#ifndef MIAI_CONFORM_FORMS_H
#define MIAI_CONFORM_FORMS_H

#include "core/graph/ops.h"

/* A form that starts with this is tested on f32, i32, u64 and bool only, to keep a run short. */
#define FORM_FOR_MAIN_TYPES '+'

/* A list that ends with NULL. Elementwise ops and reductions get their family's list; any other op needs its own. */
const char *const *forms_of(miai_op op);

#endif
