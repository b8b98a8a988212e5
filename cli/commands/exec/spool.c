#include "spool.h"

#include "support/file_names.h"
#include "support/folders.h"
#include "support/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define REMOVAL_ATTEMPTS 10

/* A process that outlives the program may still be adding samples. */
static void remove_folder(const char *folder) {
    for (int i = 0; i < REMOVAL_ATTEMPTS && platform_path_exists(folder); i++) {
        folder_remove(folder);
    }
}

/* A user interface often ends its engine with SIGKILL, to the whole process group. So the janitor leaves the group. */
static _Noreturn void remove_when_orphaned(const char *folder, const int ends[2]) {
    setpgid(0, 0);
    signal(SIGTERM, SIG_IGN);
    close(ends[1]);
    platform_close_inherited_files(STDIN_FILENO);
    char unused = 0;
    while (read(ends[0], &unused, 1) < 0 && errno == EINTR) {
    }
    remove_folder(folder);
    _Exit(EXIT_SUCCESS);
}

static bool start_janitor(exec_spool *spool) {
    int ends[2];
    if (!platform_private_pipe(ends)) {
        return false;
    }
    spool->janitor = fork();
    if (spool->janitor == 0) {
        remove_when_orphaned(spool->folder, ends);
    }
    if (spool->janitor > 0) {
        setpgid(spool->janitor, 0); /* as the janitor does, but a busy machine may not run it before the kill */
    }
    close(ends[0]);
    spool->janitor_pipe = ends[1];
    return spool->janitor > 0;
}

static int create_file(const exec_spool *spool, const char *name) {
    char *path = path_in(spool->folder, name);
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    free(path);
    return file;
}

/* The zeros are written out: on a full disk, a store into a hole would kill the program. */
static bool map_state(exec_spool *spool) {
    int file = create_file(spool, EXEC_STATE_FILE);
    if (file < 0) {
        return false;
    }
    void *zeros = allocate_zeroed(1, sizeof(exec_state));
    errno = ENOSPC; /* which a short write does not set */
    if (write(file, zeros, sizeof(exec_state)) == sizeof(exec_state)) {
        void *mapped = mmap(NULL, sizeof(exec_state), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        spool->state = mapped == MAP_FAILED ? NULL : mapped;
    }
    free(zeros);
    close(file);
    return spool->state != NULL;
}

bool spool_open(exec_spool *spool, miai_error *error) {
    char *parent = path_absolute(folder_for_temporary_files());
    *spool = (exec_spool){.folder = path_in(parent, "miai-exec-XXXXXX"), .events = -1, .janitor_pipe = -1};
    free(parent);
    if (!mkdtemp(spool->folder)) {
        free(spool->folder);
        spool->folder = NULL;
    } else if (start_janitor(spool) && map_state(spool)) {
        spool->events = create_file(spool, EXEC_EVENTS_FILE);
    }
    return spool->events >= 0 || fail(error, "%s: cannot make a temporary folder there: %s; set TMPDIR to another",
                                      folder_for_temporary_files(), strerror(errno));
}

void spool_close(exec_spool *spool) {
    if (spool->folder) {
        remove_folder(spool->folder);
    }
    if (spool->janitor > 0) {
        kill(spool->janitor, SIGKILL);
        platform_wait_for(spool->janitor);
    }
    if (spool->state) {
        munmap(spool->state, sizeof *spool->state);
    }
    if (spool->janitor_pipe >= 0) {
        close(spool->janitor_pipe);
    }
    if (spool->events >= 0) {
        close(spool->events);
    }
    free(spool->folder);
}

static bool read_whole(const exec_spool *spool, void *place, size_t bytes, off_t offset) {
    return pread(spool->events, place, bytes, spool->events_read + offset) == (ssize_t)bytes;
}

/* A write that a full disk cut short leaves bytes that are no event. */
static bool is_plausible(const exec_event *header) {
    const uint64_t most = (uint64_t)1 << 24;
    return header->model < EXEC_MAX_MODELS && header->text_bytes[0] - 1 < most && header->text_bytes[1] - 1 < most;
}

bool spool_next_event(exec_spool *spool, spool_event *event) {
    exec_event *header = &event->header;
    if (!read_whole(spool, header, sizeof *header, 0) || !is_plausible(header)) {
        return false;
    }
    size_t bytes = header->text_bytes[0] + header->text_bytes[1];
    char *texts = allocate_zeroed(bytes + 1, 1);
    if (!read_whole(spool, texts, bytes, sizeof *header)) {
        free(texts);
        return false;
    }
    event->texts[0] = texts;
    event->texts[1] = texts + header->text_bytes[0];
    spool->events_read += (off_t)(sizeof *header + bytes);
    return true;
}

char *spool_model_folder(const exec_spool *spool, size_t slot) {
    return text_format("%s/" EXEC_MODEL_FOLDER, spool->folder, spool->state->models[slot].id);
}

char *spool_sample_path(const exec_spool *spool, const exec_event *event) {
    return text_format("%s/" EXEC_SAMPLE_FILE, spool->folder, spool->state->models[event->model].id, (int)event->kind,
                       event->number);
}
