#include "platform.h"

#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

static locale_t c_locale;

void platform_adopt_locale(void) {
    c_locale = platform_or_exit(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    /* cJSON copes with any decimal mark of one byte. */
    if (setlocale(LC_NUMERIC, "") && strlen(localeconv()->decimal_point) != 1) {
        setlocale(LC_NUMERIC, "C");
    }
}

void *platform_use_c_locale(void) {
    return uselocale(c_locale);
}

void platform_restore_locale(void *previous) {
    uselocale(previous);
}

bool fail(miai_error *error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    error->status = MIAI_ERROR_USAGE;
    void *locale = platform_use_c_locale();
    vsnprintf(error->message, sizeof error->message, format, values);
    platform_restore_locale(locale);
    va_end(values);
    return false;
}

void *platform_or_exit(void *memory) {
    if (!memory) {
        fputs("miai: out of memory\n", stderr);
        _Exit(EXIT_USAGE);
    }
    return memory;
}

void *allocate_bytes(size_t bytes) {
    return platform_or_exit(malloc(bytes ? bytes : 1));
}

void *allocate_zeroed(size_t count, size_t size) {
    return platform_or_exit(calloc(count ? count : 1, size ? size : 1));
}

FILE *text_buffer_open(text_buffer *buffer) {
    buffer->stream = platform_or_exit(open_memstream(&buffer->text, &buffer->size));
    buffer->locale = platform_use_c_locale();
    return buffer->stream;
}

char *text_buffer_close(text_buffer *buffer) {
    platform_restore_locale(buffer->locale);
    bool whole = !ferror(buffer->stream);
    whole = fclose(buffer->stream) == 0 && whole;
    return platform_or_exit(whole ? buffer->text : NULL);
}

/* The library's clock is private, and the command uses only the public headers. */
double platform_seconds(void) {
    struct timespec now;
#ifdef __APPLE__
    clock_gettime(CLOCK_MONOTONIC_RAW, &now); /* CLOCK_MONOTONIC counts whole microseconds there */
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double platform_peak_memory_bytes(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return (double)usage.ru_maxrss;
#else
    return (double)usage.ru_maxrss * 1024;
#endif
}

bool platform_errors_go_to_terminal(void) {
    return isatty(STDERR_FILENO);
}

static bool make_one_folder(const char *path, miai_error *error) {
    if (mkdir(path, 0777) == 0) {
        return true;
    }
    int cause = errno == EEXIST ? ENOTDIR : errno;
    struct stat found;
    if (stat(path, &found) == 0 && S_ISDIR(found.st_mode)) {
        return true;
    }
    return fail(error, "%s: cannot make this folder: %s", path, strerror(cause));
}

bool platform_make_folder(const char *path, miai_error *error) {
    size_t length = strlen(path);
    char *part = allocate_zeroed(length + 1, 1);
    bool made = true;
    for (size_t i = 0; made && i < length; i++) {
        part[i] = path[i];
        if (path[i + 1] == '/' || path[i + 1] == '\0') {
            made = make_one_folder(part, error);
        }
    }
    free(part);
    return made;
}

/* With NULL for the text it only makes the draft. The rename would replace a device or a pipe, so those are refused. */
static bool write_through_draft(const char *path, const char *text, miai_error *error) {
    struct stat found;
    if (stat(path, &found) == 0 && !S_ISREG(found.st_mode)) {
        return fail(error, "%s: cannot write it: it is not a regular file", path);
    }
    size_t size = strlen(path) + sizeof ".-9223372036854775808.tmp";
    char *draft = allocate_bytes(size);
    snprintf(draft, size, "%s.%ld.tmp", path, (long)getpid());
    FILE *file = fopen(draft, "wx");
    bool written = file && (!text || fputs(text, file) >= 0);
    written = file && fclose(file) == 0 && written && (!text || rename(draft, path) == 0);
    if (!written) {
        fail(error, "%s: cannot write it: %s", path, strerror(errno));
    }
    if (file) {
        remove(draft);
    }
    free(draft);
    return written;
}

bool platform_write_text(const char *path, const char *text, miai_error *error) {
    return write_through_draft(path, text, error);
}

bool platform_can_write(const char *path, miai_error *error) {
    return write_through_draft(path, NULL, error);
}

int platform_compare_file_names(const char *left, const char *right) {
#ifdef __APPLE__
    return strcasecmp(left, right);
#else
    return strcmp(left, right);
#endif
}
