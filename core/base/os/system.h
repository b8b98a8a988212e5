/* The clock, memory, files and modules. Every call into the operating system is in this folder. */
#ifndef MIAI_BASE_OS_SYSTEM_H
#define MIAI_BASE_OS_SYSTEM_H

#include <miai/types.h>
#include <stdio.h>

double system_seconds(void);

/* Bits that differ from one call and process to the next. */
miai_status system_entropy(uint32_t *bits, miai_error *error);

/* Lets another thread that is ready have this core. */
void system_yield(void);

/* The CPUs that this process may really use: its affinity, capped by its control group's quota. */
size_t system_cpu_count(void);

/* Caps `cpus` by the cgroup quota. /proc and /sys are read under `root`, which is "" except in tests. */
size_t system_cap_by_quota(size_t cpus, const char *root);

/* The value of a variable, or NULL if it is unset or empty. */
const char *system_variable(const char *name);

#define SYSTEM_HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Aligned to 64 bytes; large blocks ask for huge pages. Freed with system_deallocate. */
void *system_allocate(size_t bytes);
void system_deallocate(void *memory);

/* Gives the pages of a large block back to the system, just before it is freed. malloc would keep them, and blocks that
 * grow from one length to the next never fit the holes of the earlier ones. */
void system_discard(void *memory, size_t bytes);

/* ---- Files ---- */

bool system_file_exists(const char *path);

/* Whether the path leads to a pipe, a device or a socket. */
bool system_file_is_special(const char *path);

/* 0 for anything but a regular file. */
int64_t system_file_size(const char *path);

/* Reads up to `most` bytes into memory from system_allocate. Fails if the file changes meanwhile. */
miai_status system_read_file(const char *path, size_t most, uint8_t **data, size_t *size, miai_error *error);

/* Replaces one file whole, as write.h describes. `fill` need not check for stream errors. */
typedef miai_status (*system_write_fn)(FILE *stream, const void *user, miai_error *error);
miai_status system_write_file(const char *path, system_write_fn fill, const void *user, miai_error *error);

/* Makes a folder and those above it. */
miai_status system_make_folder(const char *path, miai_error *error);

/* Visits the names in a folder in sorted order, until `visit` fails. A missing folder has none. */
typedef miai_status (*system_visit_fn)(const char *name, void *user, miai_error *error);
miai_status system_list_folder(const char *path, system_visit_fn visit, void *user, miai_error *error);

/* ---- Locks on files, which end with the process that holds them ---- */

/* A zeroed struct holds no lock. */
typedef struct system_lock {
    bool held;
    int file;
} system_lock;

/* Makes the file if it is missing, and waits for its lock. */
system_lock system_lock_file(const char *path, miai_error *error);

/* Makes a new file and locks it. The "XXXXXX" at the end of `pattern` becomes its name. */
system_lock system_lock_new_file(char *pattern, miai_error *error);
bool system_file_is_locked(const char *path);

/* Replaces the locked file's content durably, so that it survives a crash of the machine. */
bool system_lock_set_text(system_lock lock, const char *text);
void system_unlock(system_lock lock, const char *path_to_remove); /* the path may be NULL */

/* ---- Modules. They stay loaded: drivers leave threads and exit handlers behind. ---- */

/* The file that this code was loaded from. */
const char *system_library_path(void);

typedef void (*system_function)(void);

/* On failure the message is the loader's own reason. */
system_function system_load_function(const char *path, const char *symbol, miai_error *error);

#endif
