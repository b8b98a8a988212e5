/* The list of conformance cases: each op of the table in each of its types and forms, and then the chains. */
#ifndef MIAI_CONFORM_CASES_H
#define MIAI_CONFORM_CASES_H

#include "core/base/arena.h"

typedef struct conform_case {
    const char *name;    /* SUBJECT/TYPE/FORM */
    const char *subject; /* an op or a chain */
    miai_dtype dtype;
    const char *recipe; /* see recipe.h */
} conform_case;

/* Zero is empty. The cases of one subject are adjacent. */
typedef struct case_list {
    conform_case *items;
    size_t count;
    size_t capacity;
    arena memory;
} case_list;

/* Call case_list_free after a failure too. */
miai_status case_list_generate(case_list *list, miai_error *error);
void case_list_free(case_list *list);

#endif
