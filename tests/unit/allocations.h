/* Watches the whole process's allocations, those of plugins and libraries too: heap blocks, mappings and threads. */
#ifndef MIAI_TESTS_ALLOCATIONS_H
#define MIAI_TESTS_ALLOCATIONS_H

#include <stdbool.h>
#include <stddef.h>

/* False where there is no way to watch, and then the rest does nothing. */
bool allocations_are_watched(void);

/* How many have been asked for, and how many are still held. Only differences mean anything. */
size_t allocations_counted(void);
size_t allocations_held(void);

/* Lets `spared` more succeed, and makes the `failing` after those fail. */
void allocations_fail(size_t spared, size_t failing);

#endif
