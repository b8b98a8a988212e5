/* The file side of system.h. */
#include "core/base/system.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/region.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static miai_status fail_with_errno(miai_error *error, const char *path, const char *action) {
    miai_status status = errno == ENOMEM ? MIAI_ERROR_MEMORY : MIAI_ERROR_FILE;
    return error_set(error, status, "%s: cannot %s: %s", path, action, strerror(errno));
}

bool system_file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool system_file_is_special(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && !S_ISREG(found.st_mode) && !S_ISDIR(found.st_mode);
}

static bool double_buffer(uint8_t **data, size_t size, size_t *capacity) {
    *capacity = *capacity ? 2 * *capacity : 65536;
    uint8_t *larger = system_allocate(*capacity);
    if (larger && size > 0) {
        memcpy(larger, *data, size);
    }
    system_deallocate(*data);
    *data = larger;
    return larger != NULL;
}

static miai_status read_stream(int file, const char *path, uint8_t **data, size_t *size, miai_error *error) {
    for (size_t capacity = 0;;) {
        if ((int64_t)*size >= LIMIT_STREAM_BYTES) {
            return error_set(error, MIAI_ERROR_LIMIT, "%s: more than %lld MiB came from a pipe; save it as a file",
                             path, (long long)(LIMIT_STREAM_BYTES >> 20));
        }
        if (*size == capacity && !double_buffer(data, *size, &capacity)) {
            return error_no_memory(error);
        }
        ssize_t got = read(file, *data + *size, capacity - *size);
        if (got == 0) {
            return MIAI_OK;
        }
        if (got < 0 && errno != EINTR) {
            return fail_with_errno(error, path, "read");
        }
        *size += got < 0 ? 0 : (size_t)got;
    }
}

miai_status system_open_file(const char *path, system_file *file, miai_error *error) {
    *file = (system_file){open(path, O_RDONLY | O_CLOEXEC), path};
    return file->handle < 0 ? fail_with_errno(error, path, "open") : MIAI_OK;
}

void system_close_file(system_file file) {
    close(file.handle);
}

miai_status system_read_file(system_file file, uint8_t **data, size_t *size, bool *mapped, miai_error *error) {
    struct stat facts;
    miai_status status = MIAI_OK;
    *data = NULL;
    *size = 0;
    *mapped = fstat(file.handle, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size > 0;
    if (*mapped) {
        *size = (size_t)facts.st_size;
        *data = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file.handle, 0);
        status = *data == MAP_FAILED ? fail_with_errno(error, file.path, "map") : MIAI_OK;
    } else if ((status = read_stream(file.handle, file.path, data, size, error)) != MIAI_OK) {
        system_deallocate(*data);
    }
    return status;
}

void system_unmap(void *data, size_t size) {
    munmap(data, size);
}

/* The temporary name is short, so that it fits wherever `path` does. */
static FILE *create_beside(const char *path, region *memory, char **temporary) {
    static atomic_uint serial;
    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int)(slash - path + 1) : 0;
    for (;;) {
        *temporary = region_format(memory, "%.*s.miai-%ld-%u.tmp", folder_length, path, (long)getpid(),
                                   atomic_fetch_add(&serial, 1));
        FILE *stream = *temporary ? fopen(*temporary, "wbx") : NULL;
        if (stream || errno != EEXIST) {
            return stream;
        }
    }
}

miai_status system_write_file(const char *path, system_write_fn fill, const void *user, miai_error *error) {
    if (system_file_is_special(path)) {
        /* The rename would replace a device or a pipe. */
        return error_set(error, MIAI_ERROR_FILE, "%s: cannot write: it is not a regular file", path);
    }
    region memory = {0};
    char *temporary = NULL;
    FILE *stream = create_beside(path, &memory, &temporary);
    miai_status status = stream ? fill(stream, user, error) : fail_with_errno(error, path, "write");
    if (stream) {
        bool written = fflush(stream) == 0 && !ferror(stream) && fsync(fileno(stream)) == 0;
        written = fclose(stream) == 0 && written;
        if (status == MIAI_OK && !(written && rename(temporary, path) == 0)) {
            status = fail_with_errno(error, path, "write");
        }
        if (status != MIAI_OK) {
            (void)remove(temporary);
        }
    }
    region_free(&memory);
    return status;
}

miai_status system_make_folder(const char *path, miai_error *error) {
    char *part = strdup(path);
    if (!part) {
        return error_no_memory(error);
    }
    miai_status status = MIAI_OK;
    size_t length = strlen(path);
    for (size_t end = 1; end <= length && status == MIAI_OK; end++) {
        if (path[end] == '/' || end == length) {
            part[end] = '\0';
            if (mkdir(part, 0777) != 0 && errno != EEXIST) {
                status = fail_with_errno(error, part, "make the folder");
            }
            part[end] = path[end];
        }
    }
    free(part);
    return status;
}

static int by_name(const struct dirent **left, const struct dirent **right) {
    return strcmp((*left)->d_name, (*right)->d_name);
}

miai_status system_list_folder(const char *path, system_visit_fn visit, void *user, miai_error *error) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, by_name);
    if (count < 0) {
        return errno == ENOMEM ? error_no_memory(error) : MIAI_OK;
    }
    miai_status status = MIAI_OK;
    for (int i = 0; i < count; i++) {
        if (status == MIAI_OK) {
            status = visit(entries[i]->d_name, user, error);
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}
