/* What a compiled kernel sees of the engine. This header is both C and C++, and includes nothing. */
#ifndef MIAI_TESTS_EMULATORS_ENGINE_THREADS_H
#define MIAI_TESTS_EMULATORS_ENGINE_THREADS_H

enum {
    SIMD_WIDTH = 32 /* the threads of a SIMD group, which CUDA calls a warp */
};

typedef struct thread_place {
    unsigned in_group[3];
    unsigned of_group[3];
} thread_place;

typedef struct kernel_code {
    const char *name;
    void (*run_thread)(void *const *arguments, const thread_place *place);
    char *group_memory; /* the arrays that it declares in the group's shared memory */
    char *group_memory_end;
    int has_meetings;
} kernel_code;

/*
 * A barrier: returns once the whole group, or else the SIMD group, has called it. All callers must pass the same
 * `site`, a hash of the source position and the operands. Returns true in the thread of each SIMD group that resumes
 * last.
 */
int emulator_meet(int whole_group, unsigned long site) __asm__("emulator_meet");

/* A meeting of a full SIMD group. `action` runs once, when all have arrived and before any goes on. */
void emulator_meet_for(void (*action)(void), unsigned long site) __asm__("emulator_meet_for");

/* The calling thread's index in its SIMD group, and its place in the grid. */
int emulator_lane(void) __asm__("emulator_lane") __attribute__((const));
const thread_place *emulator_place(void) __asm__("emulator_place") __attribute__((const));

#endif
