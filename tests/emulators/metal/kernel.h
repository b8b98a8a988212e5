/* The interface between a compiled kernel and the emulator. This header is both C and C++, and includes nothing. */
#ifndef MIAI_TESTS_EMULATORS_METAL_KERNEL_H
#define MIAI_TESTS_EMULATORS_METAL_KERNEL_H

enum {
    MAX_BINDINGS = 31,
    SIMD_WIDTH = 32
};

typedef struct thread_place {
    unsigned in_group[3];
    unsigned of_group[3];
} thread_place;

typedef struct kernel_binding {
    int is_declared;
    int is_written;
    unsigned long bytes; /* of what a reference refers to; 0 for a pointer */
} kernel_binding;

/* Each compiled kernel exports one, as `emulator_kernel`. */
typedef struct kernel_info {
    const char *name;
    void (*run_thread)(void *const *arguments, const thread_place *place);
    char *group_memory;
    char *group_memory_end;
    int has_meetings;
    int uses_matrices;
    int uses_int64;
    kernel_binding bindings[MAX_BINDINGS];
} kernel_info;

/*
 * A barrier: returns once the whole threadgroup, or else the SIMD group, has called it. All callers must pass the same
 * `site`, a hash of the source position and the operands. Returns true in the thread of each SIMD group that resumes
 * last.
 */
int emulator_meet(int whole_group, unsigned long site) __asm__("emulator_meet");

/* The calling thread's index in its SIMD group. */
int emulator_lane(void) __asm__("emulator_lane");

#endif
