#include "platform.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#define USUAL_DESCRIPTOR_LIMIT 1024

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
    /* A name must not start a line, where it could pass for a message. */
    for (char *newline = error->message; (newline = strchr(newline, '\n'));) {
        *newline = '?';
    }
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

char *text_format(const char *format, ...) {
    text_buffer buffer;
    va_list values;
    va_start(values, format);
    vfprintf(text_buffer_open(&buffer), format, values);
    va_end(values);
    return text_buffer_close(&buffer);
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

bool platform_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool platform_is_regular_file(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && S_ISREG(found.st_mode);
}

bool platform_private_pipe(int ends[2]) {
    return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

void platform_close_inherited_files(int first) {
    for (int file = first; file < USUAL_DESCRIPTOR_LIMIT; file++) {
        if (fcntl(file, F_GETFD) == 0) {
            close(file);
        }
    }
}

int platform_wait_for(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

static pthread_t main_thread;

static void end_on_main_thread(int number) {
    if (pthread_equal(pthread_self(), main_thread)) {
        signal(number, SIG_DFL);
    }
    pthread_kill(main_thread, number);
}

/* Unlike SIG_IGN, a handler is not passed on to a program that the command starts. */
static void do_nothing(int number) {
    (void)number;
}

static void handle_unless_ignored(int number, void (*handler)(int)) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
        action = (struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART};
        sigemptyset(&action.sa_mask);
        sigaction(number, &action, NULL);
    }
}

void platform_route_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU};
    main_thread = pthread_self();
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        handle_unless_ignored(numbers[i], end_on_main_thread);
    }
    handle_unless_ignored(SIGXFSZ, do_nothing); /* the write then fails, and gets a message */
}

int platform_compare_file_names(const char *left, const char *right) {
#ifdef __APPLE__
    return strcasecmp(left, right);
#else
    return strcmp(left, right);
#endif
}
