/*
 * Each file is first written whole as a draft in its folder. Only then are the old files moved aside and the drafts
 * renamed, which can be undone. Old and new files are never in place together.
 *
 * A signal must not leave a draft behind. Where the system allows, a draft has no name while it is written, so that it
 * vanishes with the process. From the first temporary name to the last, the calling thread blocks signals.
 */
#define _GNU_SOURCE /* NOLINT: for O_TMPFILE */

#include "core/base/os/write.h"

#include "core/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#define MOST_OPEN_DRAFTS 64 /* a draft without a name takes a file descriptor */
#define ACL_ATTRIBUTE "system.posix_acl_access"

typedef struct draft {
    const output_file *file;
    const char *target; /* the file's path, past any links that it follows */
    const char *folder;
    const char *name;
    const char *aside; /* where the old file waits */
    FILE *stream;
    bool is_input;
    bool is_unchanged;
    bool has_name;
    bool old_is_aside;
    bool is_in_place;
} draft;

typedef struct transaction {
    draft *drafts;
    size_t count;
    bool blocks_signals;
    sigset_t earlier_mask;
    arena memory;
    miai_error *error;
} transaction;

static miai_status fail_with_errno(const transaction *job, const draft *each) {
    miai_status status = errno == ENOMEM ? MIAI_ERROR_MEMORY : MIAI_ERROR_FILE;
    return error_set(job->error, status, "%s: cannot write: %s", each->file->path, strerror(errno));
}

static miai_status refuse(const transaction *job, const draft *each, const char *reason) {
    return error_set(job->error, MIAI_ERROR_FILE, "%s: cannot write: %s", each->file->path, reason);
}

static miai_status refuse_input(const transaction *job, const draft *each) {
    return refuse(job, each, "it is one of the input files; choose another place for the output");
}

static void block_signals(transaction *job) {
    if (!job->blocks_signals) {
        static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
        sigset_t blocked;
        sigfillset(&blocked);
        for (size_t i = 0; i < COUNT_OF(faults); i++) {
            sigdelset(&blocked, faults[i]);
        }
        job->blocks_signals = pthread_sigmask(SIG_BLOCK, &blocked, &job->earlier_mask) == 0;
    }
}

/* ---- Drafts ---- */

static bool plan_draft(transaction *job, draft *each, const file_list *inputs) {
    static atomic_uint serial;
    const output_file *file = each->file;
    if (system_path_kind(file->path, true) == PATH_OTHER) {
        refuse(job, each, "it is not a regular file");
        return false;
    }
    each->target = file->follows_link ? system_follow_links(file->path, &job->memory, job->error) : file->path;
    if (!each->target) {
        return false;
    }
    each->is_input = !file->may_be_input && file_list_find(inputs, file->path) != SIZE_MAX;
    each->folder = system_folder_of(each->target, &job->memory);
    /* Processes in two containers may have the same number, so the name has the time too. */
    each->name = each->folder ? arena_format(&job->memory, "%s.miai-%ld-%llx-%u.tmp", each->folder, (long)getpid(),
                                             (unsigned long long)(system_seconds() * 1e9), atomic_fetch_add(&serial, 1))
                              : NULL;
    each->aside = each->name ? arena_format(&job->memory, "%s.old", each->name) : NULL;
    if (!each->aside) {
        error_no_memory(job->error);
    }
    return each->aside != NULL;
}

static int open_unnamed(const char *folder, mode_t mode) {
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0) { /* name_draft links the file through /proc */
        return open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    }
#endif
    (void)folder;
    (void)mode;
    return -1;
}

static void copy_acl(transaction *job, const char *path, int handle) {
#ifdef __linux__
    ssize_t size = getxattr(path, ACL_ATTRIBUTE, NULL, 0);
    void *acl = size > 0 ? arena_alloc(&job->memory, (size_t)size, 1) : NULL;
    if (acl && getxattr(path, ACL_ATTRIBUTE, acl, (size_t)size) == size) {
        (void)fsetxattr(handle, ACL_ATTRIBUTE, acl, (size_t)size, 0);
    } else {
        (void)fremovexattr(handle, ACL_ATTRIBUTE); /* drops an ACL that was inherited from the folder */
    }
#else
    (void)job;
    (void)path;
    (void)handle;
#endif
}

/* Copies as much as the user's rights and the file system allow. If the group changes, the new group gets no rights
 * that other users lacked. */
static void copy_permissions(transaction *job, const char *path, const struct stat *old, int handle) {
    mode_t mode = old->st_mode & 0777;
    if (fchown(handle, old->st_uid, old->st_gid) != 0 && fchown(handle, (uid_t)-1, old->st_gid) != 0) {
        mode &= (mode_t)(0707 | (mode & 07) << 3);
    }
    copy_acl(job, path, handle);
    (void)fchmod(handle, mode);
}

static miai_status open_draft(transaction *job, draft *each) {
    struct stat old;
    bool replaces = stat(each->target, &old) == 0;
    if (!replaces && errno == ENAMETOOLONG) {
        return fail_with_errno(job, each);
    }
    mode_t mode = replaces ? 0600 : 0666;
    int handle = each - job->drafts < MOST_OPEN_DRAFTS ? open_unnamed(each->folder, mode) : -1;
    if (handle < 0) {
        block_signals(job);
        handle = open(each->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        each->has_name = handle >= 0;
    }
    each->stream = handle >= 0 ? fdopen(handle, "wb") : NULL;
    if (!each->stream) {
        miai_status status = fail_with_errno(job, each);
        if (handle >= 0) {
            close(handle);
        }
        return status;
    }
    if (replaces) {
        copy_permissions(job, each->target, &old, handle);
    }
    return job->memory.ran_out ? error_no_memory(job->error) : MIAI_OK;
}

static bool has_same_content(int handle, const char *path) {
    int other = open(path, O_RDONLY | O_CLOEXEC);
    bool same = other >= 0;
    ssize_t length = 1;
    for (off_t at = 0; same && length > 0; at += length) {
        char ours[4096];
        char theirs[sizeof ours];
        length = pread(handle, ours, sizeof ours, at);
        same = length >= 0 && pread(other, theirs, sizeof theirs, at) == length &&
               memcmp(ours, theirs, (size_t)length) == 0;
    }
    if (other >= 0) {
        close(other);
    }
    return same;
}

static bool close_draft(draft *each) {
    FILE *stream = each->stream;
    each->stream = NULL;
    return !stream || fclose(stream) == 0;
}

static miai_status write_draft(transaction *job, draft *each) {
    const output_file *file = each->file;
    if (!file->fill) {
        return each->is_input ? refuse_input(job, each) : MIAI_OK;
    }
    miai_status status = file->makes_folder ? system_make_folder(each->folder, job->error) : MIAI_OK;
    status = status == MIAI_OK ? open_draft(job, each) : status;
    status = status == MIAI_OK ? file->fill(each->stream, file->user, job->error) : status;
    if (status != MIAI_OK) {
        return status;
    }
    if (fflush(each->stream) != 0 || ferror(each->stream) || fsync(fileno(each->stream)) != 0) {
        return fail_with_errno(job, each);
    }
    each->is_unchanged = each->is_input && has_same_content(fileno(each->stream), each->target);
    if (each->is_input && !each->is_unchanged) {
        return refuse_input(job, each);
    }
    return !each->has_name || close_draft(each) ? MIAI_OK : fail_with_errno(job, each);
}

/* ---- Putting them in place ---- */

static miai_status name_draft(transaction *job, draft *each) {
    if (!each->stream || each->is_unchanged) {
        return MIAI_OK;
    }
    char open_file[64];
    (void)snprintf(open_file, sizeof open_file, "/proc/self/fd/%d", fileno(each->stream));
    each->has_name = linkat(AT_FDCWD, open_file, AT_FDCWD, each->name, AT_SYMLINK_FOLLOW) == 0;
    return each->has_name && close_draft(each) ? MIAI_OK : fail_with_errno(job, each);
}

static miai_status move_aside(transaction *job, draft *each) {
    if (each->is_unchanged) {
        return MIAI_OK;
    }
    each->old_is_aside = rename(each->target, each->aside) == 0;
    return each->old_is_aside || errno == ENOENT ? MIAI_OK : fail_with_errno(job, each);
}

static miai_status put_in_place(transaction *job, draft *each) {
    if (each->is_unchanged || !each->file->fill) {
        return MIAI_OK;
    }
    /* A file system may treat two names as one file, for example if it ignores case. */
    if (job->count > 1 && system_path_kind(each->target, false) != PATH_FREE) {
        return refuse(job, each, "another file that is being written has the same name");
    }
    each->is_in_place = rename(each->name, each->target) == 0;
    each->has_name = !each->is_in_place;
    return each->is_in_place ? MIAI_OK : fail_with_errno(job, each);
}

static void undo(transaction *job) {
    for (size_t i = job->count; i-- > 0;) {
        if (job->drafts[i].is_in_place) {
            (void)unlink(job->drafts[i].target);
        }
    }
    for (draft *each = job->drafts; each < job->drafts + job->count; each++) {
        if (each->old_is_aside && rename(each->aside, each->target) != 0) {
            error_append(job->error, "; the old %s is now %s", each->target, each->aside);
        }
        each->old_is_aside = false;
    }
}

static miai_status commit(transaction *job) {
    block_signals(job);
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < job->count; i++) {
        status = name_draft(job, &job->drafts[i]);
    }
    bool takes_one_rename = job->count == 1 && job->drafts[0].file->fill;
    for (size_t i = job->count; status == MIAI_OK && !takes_one_rename && i-- > 0;) {
        status = move_aside(job, &job->drafts[i]);
    }
    for (size_t i = 0; status == MIAI_OK && i < job->count; i++) {
        status = put_in_place(job, &job->drafts[i]);
    }
    if (status != MIAI_OK) {
        undo(job);
    }
    return status;
}

/* A signal that came meanwhile takes effect here. */
static void end_transaction(transaction *job) {
    for (draft *each = job->drafts; each < job->drafts + job->count; each++) {
        (void)close_draft(each);
        if (each->has_name) {
            (void)unlink(each->name);
        }
        if (each->old_is_aside) {
            (void)unlink(each->aside);
        }
    }
    arena_free(&job->memory);
    if (job->blocks_signals) {
        pthread_sigmask(SIG_SETMASK, &job->earlier_mask, NULL);
    }
}

miai_status system_write_files(const output_file *files, size_t count, const file_list *inputs, miai_error *error) {
    miai_error cause = {0};
    transaction job = {.count = count, .error = &cause};
    job.drafts = arena_alloc(&job.memory, count, sizeof *job.drafts);
    if (!job.drafts) {
        return error_no_memory(error);
    }
    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        job.drafts[i].file = &files[i];
        done = plan_draft(&job, &job.drafts[i], inputs);
    }
    for (size_t i = 0; done && i < count; i++) {
        done = write_draft(&job, &job.drafts[i]) == MIAI_OK;
    }
    done = done && commit(&job) == MIAI_OK;
    end_transaction(&job);
    return done ? MIAI_OK : error_copy(error, &cause);
}

miai_status system_write_file(const char *path, system_write_fn fill, const void *user, miai_error *error) {
    return system_write_files(&(output_file){path, fill, user, .follows_link = true}, 1, NULL, error);
}

miai_status system_check_writable(const char *path, const file_list *inputs, miai_error *error) {
    draft only = {.file = &(output_file){.path = path, .follows_link = true}};
    miai_error cause = {0};
    transaction job = {.drafts = &only, .count = 1, .error = &cause};
    bool writable = plan_draft(&job, &only, inputs) &&
                    (only.is_input ? refuse_input(&job, &only) : open_draft(&job, &only)) == MIAI_OK;
    end_transaction(&job);
    return writable ? MIAI_OK : error_copy(error, &cause);
}
