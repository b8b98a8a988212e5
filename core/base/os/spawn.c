/* system_ask_program of host.h. posix_spawn copies no memory, and runs none of the host's fork handlers. */
#define _GNU_SOURCE /* NOLINT: for pipe2 and environ */

#include "core/base/os/host.h"

#include "core/base/error.h"
#include "core/base/os/system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

static bool open_pipe(int ends[2]) {
#ifdef __APPLE__
    return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
#else
    return pipe2(ends, O_CLOEXEC) == 0;
#endif
}

/* Gives 0, or an errno. */
static int start(const char *path, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause != 0) {
        return cause;
    }
    cause = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    cause = cause ? cause : posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    cause = cause ? cause : posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    cause = cause ? cause : posix_spawn(child, path, &actions, NULL, (char *const[]){(char *)path, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

typedef enum answer {
    ANSWER_WHOLE,
    ANSWER_CUT_SHORT,
    ANSWER_LATE
} answer;

/* The empty line is the only sign of success: the host may reap the child first, or share the pipe by forking. */
static answer read_answer(int input, double deadline, char *text, size_t capacity) {
    text[0] = '\0';
    for (size_t size = 0; text[0] != '\n' && !strstr(text, "\n\n");) {
        double left = deadline - system_seconds();
        if (left <= 0) {
            return ANSWER_LATE;
        }
        if (poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, (int)(1000 * left) + 1) <= 0) {
            continue;
        }
        ssize_t got = read(input, text + size, capacity - 1 - size);
        if (got == 0 || (got < 0 && errno != EINTR)) {
            return ANSWER_CUT_SHORT;
        }
        size += got < 0 ? 0 : (size_t)got;
        text[size] = '\0';
    }
    return ANSWER_WHOLE;
}

miai_status system_ask_program(const char *path, double seconds, char *text, size_t capacity, miai_error *error) {
    int ends[2];
    pid_t child = 0;
    bool has_pipe = open_pipe(ends);
    int cause = has_pipe ? start(path, ends[1], &child) : errno;
    answer got = ANSWER_CUT_SHORT;
    if (has_pipe) {
        close(ends[1]);
        got = cause == 0 ? read_answer(ends[0], system_seconds() + seconds, text, capacity) : got;
        close(ends[0]);
    }
    if (!has_pipe || cause != 0) {
        return error_set(error, cause == ENOMEM ? MIAI_ERROR_MEMORY : MIAI_ERROR_BACKEND, "%s: cannot run: %s", path,
                         strerror(cause));
    }
    if (got == ANSWER_LATE) {
        (void)kill(child, SIGKILL);
    }
    int ending = 0;
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR) {
    }
    if (got == ANSWER_LATE) {
        return error_set(error, MIAI_ERROR_BACKEND, "%s gave no answer in %d seconds", path, (int)seconds);
    }
    if (got == ANSWER_CUT_SHORT) {
        return error_set(error, MIAI_ERROR_BACKEND, "%s ended without an answer, with %s %d", path,
                         WIFSIGNALED(ending) ? "signal" : "status",
                         WIFSIGNALED(ending) ? WTERMSIG(ending) : WEXITSTATUS(ending));
    }
    return MIAI_OK;
}
