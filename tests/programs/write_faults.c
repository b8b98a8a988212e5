/*
 * Preloaded, this disturbs the writing of files. A step is a call of fsync, linkat or rename.
 *
 *   FAULT_STEP=N      step N fails, as on a full disk
 *   FAULT_SIGNAL=S    the process gets signal S at that step instead
 *   FAULT_NO_TMPFILE  the file system cannot make files without a name
 */
#define _GNU_SOURCE /* NOLINT: for syscall and O_TMPFILE */

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static long setting(const char *name) {
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
}

/* A driver's thread may block no signal, and so be the one that gets it. */
static void *signal_own_thread(void *unused) {
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    raise((int)setting("FAULT_SIGNAL"));
    return unused;
}

static bool step_fails(void) {
    static long step;
    if (++step != setting("FAULT_STEP")) {
        return false;
    }
    pthread_t thread;
    if (setting("FAULT_SIGNAL") && pthread_create(&thread, NULL, signal_own_thread, NULL) == 0) {
        pthread_join(thread, NULL);
        return false;
    }
    errno = ENOSPC;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */
int fsync(int file) {
    (void)file;
    return step_fails() ? -1 : 0;
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return step_fails() ? -1 : (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int rename(const char *from, const char *to) {
    return step_fails() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int open(const char *path, int flags, ...) {
    bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    if (is_unnamed && setting("FAULT_NO_TMPFILE")) {
        errno = EOPNOTSUPP;
        return -1;
    }
    va_list values;
    va_start(values, flags);
    mode_t mode = is_unnamed || (flags & O_CREAT) ? va_arg(values, mode_t) : 0;
    va_end(values);
    return openat(AT_FDCWD, path, flags, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
