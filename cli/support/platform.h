/* Memory, failures and the command's calls into the operating system. */
#ifndef MIAI_CLI_SUPPORT_PLATFORM_H
#define MIAI_CLI_SUPPORT_PLATFORM_H

#include <miai/types.h>
#include <stdio.h>
#include <sys/types.h>

enum {
    EXIT_MISMATCH = 1,
    EXIT_USAGE = 2,
    EXIT_BACKEND = 3
};

/* Records bad usage or input in one line, and returns false. */
bool fail(miai_error *error, const char *format, ...) MIAI_PRINTF(2, 3);

/* These end the program when memory runs out. cJSON allocates through them, so its results need no check either. */
void *allocate_bytes(size_t bytes);
void *allocate_zeroed(size_t count, size_t size);
void *platform_or_exit(void *memory); /* passes on what another allocator gave */

/*
 * The library and the backends run under the user's LC_NUMERIC, as they would in any other program. The command's own
 * numbers always have a decimal point: it reads and writes them between these two calls, which affect only the calling
 * thread.
 */
void platform_adopt_locale(void);
void *platform_use_c_locale(void);
void platform_restore_locale(void *previous);

/* Text that is printed into memory, in the "C" locale. It must not move while it is open. Free it with free(). */
typedef struct text_buffer {
    FILE *stream;
    char *text;
    size_t size;
    void *locale;
} text_buffer;

FILE *text_buffer_open(text_buffer *buffer);
char *text_buffer_close(text_buffer *buffer);

char *text_format(const char *format, ...) MIAI_PRINTF(1, 2);

double platform_seconds(void);
double platform_peak_memory_bytes(void);
bool platform_errors_go_to_terminal(void);

bool platform_path_exists(const char *path);
bool platform_is_regular_file(const char *path);

/* A pipe that no program inherits. */
bool platform_private_pipe(int ends[2]);

/* Closes the descriptors from `first` on that a program would inherit. */
void platform_close_inherited_files(int first);

/* The child's wait status, once it has ended. */
int platform_wait_for(pid_t child);

/* The library blocks signals while it puts files in place, but only in the thread that calls it. After this, a signal
 * that ends the command waits for the main thread, even if it arrives on another, such as a driver's. */
void platform_route_signals(void);

/* As strcmp, but blind to letter case where the usual file system is. */
int platform_compare_file_names(const char *left, const char *right);

#endif
