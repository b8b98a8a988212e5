/* Counts the whole process's heap allocations, plugins' too. */
#ifndef MIAI_TESTS_ALLOCATIONS_H
#define MIAI_TESTS_ALLOCATIONS_H

#include <stdbool.h>
#include <stddef.h>

/* False where there is no way to count. */
bool allocations_start_counting(void);
size_t allocations_counted(void);

#endif
