/* What the GPU emulators share. Each compiles these files itself, with its own EMULATOR_ macros (local.mk). */
#ifndef MIAI_TESTS_EMULATORS_ENGINE_ENGINE_H
#define MIAI_TESTS_EMULATORS_ENGINE_ENGINE_H

#include "threads.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

#define MAX_GROUP_THREADS 1024
#define MESSAGE_BYTES 4096

/* A NaN as float and as half, and as an index far out of range. */
#define POISON 0xff

/* Prints the message after the emulator's name, and aborts. */
_Noreturn void refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : refuse(__VA_ARGS__))

/* Zeroed, and never NULL. */
void *allocate(size_t bytes);

/* Poisoned memory, aligned to 16 bytes. It ends as close to a guard page as that allows, and has canaries around it. */
unsigned char *guarded_new(size_t bytes);
bool guarded_was_overrun(const unsigned char *memory, size_t bytes);
void guarded_free(unsigned char *memory, size_t bytes);

/*
 * Compiles `source` with the emulator's translate.py, or finds it in the cache, and returns its `emulator_kernel`. On
 * failure it returns NULL, and `message` holds what the compiler printed.
 */
const void *load_kernel(const char *source, char message[MESSAGE_BYTES]);

typedef struct grid_run {
    const kernel_code *kernel;
    void *const *arguments;
    uint64_t groups[3];
    uint64_t threads[3];
    void (*before_group)(void); /* may be NULL */
} grid_run;

/* Runs a kernel to its end. Calls must not overlap. */
void run_grid(const grid_run *run);

/* For what a kernel calls: its name, and the calling thread's index in its group. */
const char *running_kernel(void);
size_t running_thread(void);

#endif
