/* Reading files into memory. None is mapped, since a mapping follows its file when that is overwritten or cut short. */
#include "core/base/os/system.h"

#include "core/base/error.h"
#include "core/base/limit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_STREAM_BYTES ((size_t)64 << 10)
#define LARGEST_READ_BYTES ((size_t)1 << 30) /* macOS refuses a read past INT_MAX */

typedef struct reader {
    int file;
    const char *path;
    uint8_t *data;
    size_t size;
    size_t capacity;
} reader;

static miai_status fail_with_errno(miai_error *error, const char *path, const char *action) {
    miai_status status = errno == ENOMEM ? MIAI_ERROR_MEMORY : MIAI_ERROR_FILE;
    return error_set(error, status, "%s: cannot %s: %s", path, action, strerror(errno));
}

/* Grows the buffer to `capacity`, and reads until it is full or the file ends. */
static miai_status read_up_to(reader *in, size_t capacity, miai_error *error) {
    uint8_t *larger = system_allocate(capacity);
    if (!larger) {
        return error_set(error, MIAI_ERROR_MEMORY, "%s: out of memory for %zu bytes of it", in->path, capacity);
    }
    if (in->size > 0) {
        memcpy(larger, in->data, in->size);
    }
    system_deallocate(in->data);
    in->data = larger;
    in->capacity = capacity;
    for (ssize_t got = -1; got != 0 && in->size < capacity;) {
        size_t room = capacity - in->size;
        got = read(in->file, in->data + in->size, room < LARGEST_READ_BYTES ? room : LARGEST_READ_BYTES);
        if (got < 0 && errno != EINTR) {
            return fail_with_errno(error, in->path, "read");
        }
        in->size += got < 0 ? 0 : (size_t)got;
    }
    return MIAI_OK;
}

static miai_status read_stream(reader *in, size_t most, miai_error *error) {
    miai_status status = MIAI_OK;
    while (status == MIAI_OK && in->size == in->capacity && in->size < most) {
        if ((int64_t)in->size >= LIMIT_STREAM_BYTES) {
            return error_set(error, MIAI_ERROR_LIMIT, "%s: more than %lld MiB came from a pipe; save it as a file",
                             in->path, (long long)(LIMIT_STREAM_BYTES >> 20));
        }
        size_t doubled = in->capacity ? 2 * in->capacity : FIRST_STREAM_BYTES;
        status = read_up_to(in, doubled < most ? doubled : most, error);
    }
    return status;
}

static bool same_version(const struct stat *left, const struct stat *right) {
#ifdef __APPLE__
    bool same_fraction = left->st_mtimespec.tv_nsec == right->st_mtimespec.tv_nsec;
#else
    bool same_fraction = left->st_mtim.tv_nsec == right->st_mtim.tv_nsec;
#endif
    return left->st_size == right->st_size && left->st_mtime == right->st_mtime && same_fraction;
}

static miai_status read_regular(reader *in, const struct stat *before, size_t most, miai_error *error) {
    miai_status status = read_up_to(in, (size_t)before->st_size < most ? (size_t)before->st_size : most, error);
    struct stat after;
    if (status == MIAI_OK && fstat(in->file, &after) == 0 && !same_version(before, &after)) {
        return error_set(error, MIAI_ERROR_FILE, "%s: it changed while it was read; try again once it is written",
                         in->path);
    }
    return status;
}

miai_status system_read_file(const char *path, size_t most, uint8_t **data, size_t *size, miai_error *error) {
    reader in = {.file = open(path, O_RDONLY | O_CLOEXEC), .path = path};
    if (in.file < 0) {
        return fail_with_errno(error, path, "open");
    }
    struct stat facts;
    bool has_size = fstat(in.file, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size > 0;
    miai_status status = has_size ? read_regular(&in, &facts, most, error) : read_stream(&in, most, error);
    close(in.file);
    if (status != MIAI_OK) {
        system_deallocate(in.data);
        return status;
    }
    *data = in.data;
    *size = in.size;
    return MIAI_OK;
}

int64_t system_file_size(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? facts.st_size : 0;
}
