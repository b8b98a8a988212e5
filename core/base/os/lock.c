/* The file locks of system.h. They use flock, which also excludes other threads of the same process. */
#define _DEFAULT_SOURCE /* NOLINT: for flock and mkstemp */

#include "core/base/os/system.h"

#include "core/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static system_lock lock_opened(int file, const char *path, miai_error *error) {
    while (file >= 0 && (fcntl(file, F_SETFD, FD_CLOEXEC) != 0 || flock(file, LOCK_EX) != 0)) {
        int cause = errno;
        if (cause != EINTR) {
            close(file);
            file = -1;
            errno = cause;
        }
    }
    if (file < 0) {
        error_set(error, MIAI_ERROR_FILE, "%s: cannot write: %s", path, strerror(errno));
    }
    return (system_lock){file >= 0, file};
}

system_lock system_lock_file(const char *path, miai_error *error) {
    return lock_opened(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666), path, error);
}

system_lock system_lock_new_file(char *pattern, miai_error *error) {
    return lock_opened(mkstemp(pattern), pattern, error);
}

bool system_file_is_locked(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    bool locked = flock(file, LOCK_SH | LOCK_NB) != 0;
    close(file);
    return locked;
}

bool system_lock_set_text(system_lock lock, const char *text) {
    size_t length = strlen(text);
    return ftruncate(lock.file, 0) == 0 &&
           (length == 0 || (pwrite(lock.file, text, length, 0) == (ssize_t)length && fsync(lock.file) == 0));
}

void system_unlock(system_lock lock, const char *path_to_remove) {
    if (lock.held && path_to_remove) {
        (void)unlink(path_to_remove);
    }
    if (lock.held) {
        (void)flock(lock.file, LOCK_UN); /* after a mere close, a child that was forked meanwhile would keep the lock */
        close(lock.file);
    }
}
