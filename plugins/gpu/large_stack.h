/* Compilers recurse deeply, and the caller's stack may be small. */
#ifndef MIAI_GPU_LARGE_STACK_H
#define MIAI_GPU_LARGE_STACK_H

#include <stdbool.h>

/* Runs `work` on a new thread and waits for it. Returns false if there is no memory for the thread. */
bool gpu_call_on_large_stack(void *(*work)(void *user), void *user);

#endif
