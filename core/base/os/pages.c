#define _GNU_SOURCE /* NOLINT: for O_TMPFILE, mremap and MADV_NOHUGEPAGE */

#include "core/base/os/pages.h"

#include "core/base/os/system.h"

#include <unistd.h>

size_t system_page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

#ifdef __linux__

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#define SPARED_DISK_BYTES ((uint64_t)1 << 30)

typedef struct page_range {
    char *start;
    size_t bytes;
} page_range;

static page_range whole_pages(const void *memory, size_t bytes) {
    size_t page = system_page_bytes();
    size_t skipped = (page - (uintptr_t)memory % page) % page;
    return bytes < skipped ? (page_range){0} : (page_range){(char *)memory + skipped, (bytes - skipped) / page * page};
}

static const char *objection_to(int file, size_t bytes) {
    struct statfs disk;
    struct rlimit largest_file;
    if (fstatfs(file, &disk) != 0 || getrlimit(RLIMIT_FSIZE, &largest_file) != 0) {
        return strerror(errno);
    }
    if (disk.f_type == TMPFS_MAGIC) {
        return "the folder for temporary files is in memory itself";
    }
    if ((uint64_t)disk.f_bavail * (uint64_t)disk.f_bsize < SPARED_DISK_BYTES + bytes) {
        return "the disk for temporary files has less than 1 GiB free";
    }
    /* A longer write would end the process with SIGXFSZ. */
    return bytes > largest_file.rlim_cur ? "the process may not write so large a file" : NULL;
}

static const char *move_to(int file, page_range pages) {
    for (size_t done = 0; done < pages.bytes;) {
        ssize_t written = write(file, pages.start + done, pages.bytes - done);
        if (written < 0 && errno != EINTR) {
            return strerror(errno);
        }
        done += written < 0 ? 0 : (size_t)written;
    }
    /* Not with MAP_FIXED, which would have dropped the old pages by the time that a file system refuses. */
    void *mapped = mmap(NULL, pages.bytes, PROT_READ, MAP_PRIVATE, file, 0);
    if (mapped == MAP_FAILED) {
        return strerror(errno);
    }
    if (mremap(mapped, pages.bytes, pages.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages.start) == MAP_FAILED) {
        const char *reason = strerror(errno);
        (void)munmap(mapped, pages.bytes);
        return reason;
    }
    return NULL;
}

/* Each range has a file of its own, which lasts as long as its mapping. So a forked child shares no state with us. */
const char *system_page_out(const void *memory, size_t bytes) {
    page_range pages = whole_pages(memory, bytes);
    if (pages.bytes == 0) {
        return NULL;
    }
    const char *folder = system_variable("TMPDIR");
    int file = open(folder ? folder : "/var/tmp", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0) {
        return strerror(errno);
    }
    const char *reason = objection_to(file, pages.bytes);
    reason = reason ? reason : move_to(file, pages);
    close(file);
    return reason;
}

bool system_unmap_files(void *memory, size_t bytes) {
    page_range pages = whole_pages(memory, bytes);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (pages.bytes > 0 && mmap(pages.start, pages.bytes, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) {
        return false;
    }
    system_keep_gaps(memory, bytes);
    return true;
}

void system_keep_gaps(void *memory, size_t bytes) {
    if (bytes >= SYSTEM_HUGE_PAGE_BYTES) {
        page_range pages = whole_pages(memory, bytes);
        (void)madvise(pages.start, pages.bytes, MADV_NOHUGEPAGE);
    }
}

#else /* macOS compresses and swaps unused memory by itself */

const char *system_page_out(const void *memory, size_t bytes) {
    (void)memory;
    (void)bytes;
    return "this system does that by itself";
}

bool system_unmap_files(void *memory, size_t bytes) {
    (void)memory;
    (void)bytes;
    return true;
}

void system_keep_gaps(void *memory, size_t bytes) {
    (void)memory;
    (void)bytes;
}

#endif
