/* The interface between a compiled kernel and the emulator. This header is both C and C++. */
#ifndef MIAI_TESTS_EMULATORS_METAL_KERNEL_H
#define MIAI_TESTS_EMULATORS_METAL_KERNEL_H

#include "../engine/threads.h"

enum {
    MAX_BINDINGS = 31
};

typedef struct kernel_binding {
    int is_declared;
    int is_written;
    unsigned long bytes; /* of what a reference refers to; 0 for a pointer */
} kernel_binding;

/* Each compiled kernel exports one, as `emulator_kernel`. */
typedef struct kernel_info {
    kernel_code code;
    int uses_matrices;
    int uses_int64;
    unsigned long declared_threads; /* its max_total_threads_per_threadgroup */
    kernel_binding bindings[MAX_BINDINGS];
} kernel_info;

#endif
