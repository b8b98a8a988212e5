/* Nothing here takes a lock or keeps a descriptor, since the program may fork or close its files at any time. */
#include "exec_link.h"

#include "exec_protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <miai/tools.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define OWN_NAME_BYTES 128 /* enough for any path inside the folder */
#define COPY_BYTES ((size_t)1 << 20)

struct exec_link {
    size_t slot;
};

typedef struct path_text {
    char text[PATH_MAX];
} path_text;

static char folder[PATH_MAX - OWN_NAME_BYTES];
static exec_state *state;

/* ---- The folder ---- */

MIAI_PRINTF(1, 2) static path_text path_of(const char *format, ...) {
    path_text path;
    size_t used = (size_t)snprintf(path.text, sizeof path.text, "%s/", folder);
    va_list values;
    va_start(values, format);
    vsnprintf(path.text + used, sizeof path.text - used, format, values);
    va_end(values);
    return path;
}

static void map_state(void) {
    const char *named = getenv(EXEC_FOLDER_VARIABLE);
    if (!named || (size_t)snprintf(folder, sizeof folder, "%s", named) >= sizeof folder) {
        return;
    }
    int file = open(path_of(EXEC_STATE_FILE).text, O_RDWR | O_CLOEXEC);
    if (file < 0) {
        return;
    }
    struct stat found;
    if (fstat(file, &found) == 0 && (size_t)found.st_size == sizeof *state) {
        void *mapped = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        state = mapped == MAP_FAILED ? NULL : mapped;
    }
    close(file);
}

static bool is_under_exec(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_state);
    return state != NULL;
}

static int create_file(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

static bool write_all(int file, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t count = write(file, (const char *)data + done, bytes - done < COPY_BYTES ? bytes - done : COPY_BYTES);
        if (count < 0 && errno != EINTR) {
            return false;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

/* ---- Events ---- */

/* One write, so that the events of several processes do not interleave. */
static void send_event(exec_event event, const char *first, const char *second) {
    event.text_bytes[0] = strlen(first) + 1;
    event.text_bytes[1] = strlen(second) + 1;
    struct iovec parts[] = {
        {&event, sizeof event}, {(void *)first, event.text_bytes[0]}, {(void *)second, event.text_bytes[1]}};
    int file = open(path_of(EXEC_EVENTS_FILE).text, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0) {
        while (writev(file, parts, sizeof parts / sizeof *parts) < 0 && errno == EINTR) {
        }
        close(file);
    }
}

/* FNV-1a, and never 0. */
static uint64_t hash_text(uint64_t hash, const char *text) {
    for (hash ^= 0xcbf29ce484222325U; *text; text++) {
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
    }
    return hash ? hash : 1;
}

/* Whether no process has sent a message with this hash before. */
static bool is_news(uint64_t hash) {
    for (size_t i = 0; i < EXEC_MAX_MESSAGES; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&state->sent[(hash + i) % EXEC_MAX_MESSAGES], &found, hash)) {
            return true;
        }
        if (found == hash) {
            break;
        }
    }
    return false;
}

static void send_once(exec_event event, const char *first, const char *second) {
    if (is_news(hash_text(hash_text(event.kind, first), second))) {
        send_event(event, first, second);
    }
}

static void send_failure(const char *what, const char *reason) {
    char text[MIAI_MESSAGE_SIZE];
    snprintf(text, sizeof text, "cannot copy %.1000s to %.1000s: %.2000s", what, folder, reason);
    send_once((exec_event){.kind = EXEC_FAILURE}, text, "");
}

void exec_link_called(void) {
    if (is_under_exec()) {
        state->was_called = true;
    }
}

bool exec_link_log(miai_log_level level, const char *message) {
    if (!is_under_exec()) {
        return false;
    }
    exec_event event = {.kind = EXEC_LOG, .number = level};
    if (level != MIAI_LOG_DEBUG) {
        send_once(event, message, "");
    } else if (state->verbose) {
        send_event(event, message, "");
    }
    return true;
}

void exec_link_refused(const char *label, const char *reason) {
    if (is_under_exec()) {
        send_once((exec_event){.kind = EXEC_REFUSAL}, label, reason);
    }
}

/* ---- Settings ---- */

static const char *setting_at(size_t index) {
    char name[OWN_NAME_BYTES];
    snprintf(name, sizeof name, EXEC_SETTING_VARIABLE, index);
    const char *pair = getenv(name);
    return pair && strchr(pair, '=') ? pair : NULL;
}

static miai_status apply_settings(miai_config *config, miai_error *error) {
    miai_status status = MIAI_OK;
    const char *pair = NULL;
    for (size_t i = 0; status == MIAI_OK && (pair = setting_at(i)); i++) {
        char key[MIAI_MESSAGE_SIZE];
        snprintf(key, sizeof key, "%.*s", (int)strcspn(pair, "="), pair);
        status = miai_config_set(config, key, strchr(pair, '=') + 1, error);
    }
    return status;
}

miai_config *exec_link_config(miai_error *error) {
    miai_config *config = miai_config_new(error);
    if (config && (miai_config_read(config, NULL, error) != MIAI_OK || apply_settings(config, error) != MIAI_OK)) {
        miai_config_free(config);
        return NULL;
    }
    return config;
}

/* ---- Models ---- */

/* A loaded model, and where it came from. */
typedef struct model_origin {
    const miai_model *model;
    const miai_config *config;
    const void *file;
    size_t file_size;
    const char *path;
} model_origin;

/* A pipe has been read already, and must not be waited for. */
static bool copy_regular_file(const char *path, int target) {
    int source = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (source < 0) {
        return false;
    }
    struct stat found;
    char *buffer = fstat(source, &found) == 0 && S_ISREG(found.st_mode) ? malloc(COPY_BYTES) : NULL;
    ssize_t count = -1;
    while (buffer && (count = read(source, buffer, COPY_BYTES)) > 0 && write_all(target, buffer, (size_t)count)) {
    }
    free(buffer);
    close(source);
    return count == 0;
}

/* Succeeds only if the copy loads as the same model, which it does not if it has external data. */
static bool save_onnx(const model_origin *origin, const char *path) {
    int file = origin->file || origin->path ? create_file(path) : -1;
    if (file < 0) {
        return false;
    }
    bool copied =
        origin->file ? write_all(file, origin->file, origin->file_size) : copy_regular_file(origin->path, file);
    miai_model *copy = close(file) == 0 && copied ? miai_model_load(path, origin->config, NULL) : NULL;
    bool is_same = copy && miai_model_fingerprint(copy) == miai_model_fingerprint(origin->model);
    miai_model_free(copy);
    if (!is_same) {
        unlink(path);
    }
    return is_same;
}

static void remove_draft(const char *name) {
    unlink(path_of("%s/" EXEC_ONNX_FILE, name).text);
    unlink(path_of("%s/" EXEC_MANIFEST_FILE, name).text);
    unlink(path_of("%s/" EXEC_WEIGHTS_FILE, name).text);
    rmdir(path_of("%s", name).text);
}

/* Several processes may do this at once, and any may be killed. The first to finish gives its draft the real name. */
static bool save_model(const model_origin *origin, const char *label, uint64_t id) {
    path_text target = path_of(EXEC_MODEL_FOLDER, id);
    if (access(target.text, F_OK) == 0) {
        return true;
    }
    path_text draft = path_of("draft-XXXXXX");
    if (!mkdtemp(draft.text)) {
        send_failure(label, strerror(errno));
        return false;
    }
    const char *name = strrchr(draft.text, '/') + 1;
    miai_error error = {0};
    bool saved = save_onnx(origin, path_of("%s/" EXEC_ONNX_FILE, name).text) ||
                 miai_model_save(origin->model, path_of("%s/" EXEC_MANIFEST_FILE, name).text, &error) == MIAI_OK;
    if (!saved) {
        send_failure(label, error.message);
    }
    if (!saved || rename(draft.text, target.text) != 0) {
        remove_draft(name);
    }
    return saved;
}

/* EXEC_MAX_MODELS if all are taken. */
static size_t claim_slot(uint64_t id) {
    size_t slot = 0;
    for (; slot < EXEC_MAX_MODELS; slot++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&state->models[slot].id, &found, id) || found == id) {
            break;
        }
    }
    return slot;
}

static exec_link *link_model(const model_origin *origin, const char *label, uint64_t id) {
    size_t slot = claim_slot(id);
    exec_link *link = slot < EXEC_MAX_MODELS ? malloc(sizeof *link) : NULL;
    if (!link) {
        send_failure("a further model", slot < EXEC_MAX_MODELS ? strerror(ENOMEM) : "the limit of models is reached");
        return NULL;
    }
    if (!save_model(origin, label, id)) {
        free(link);
        return NULL;
    }
    link->slot = slot;
    return link;
}

exec_link *exec_link_open(const char *label, const miai_model *model, const miai_session *session,
                          const miai_config *config, const void *file, size_t file_size, const char *path) {
    if (!is_under_exec()) {
        return NULL;
    }
    uint64_t id = miai_model_fingerprint(model) | 1;
    model_origin origin = {model, config, file, file_size, path};
    exec_link *link = state->check_every > 0 || state->records ? link_model(&origin, label, id) : NULL;
    char *report = miai_report_session(session, NULL);
    /* With a link it is always sent, so that it precedes this session's samples. The command drops the repeats. */
    if (link || is_news(hash_text(id, report ? report : ""))) {
        exec_event event = {.kind = EXEC_SESSION, .model = link ? link->slot : 0, .number = link != NULL};
        send_event(event, label, report ? report : "{}");
    }
    miai_text_free(report);
    return link;
}

void exec_link_close(exec_link *link) {
    free(link);
}

/* ---- Samples ---- */

static bool write_padded(int file, const void *data, size_t bytes) {
    static const char zeros[8];
    return write_all(file, data, bytes) && write_all(file, zeros, exec_padded(bytes) - bytes);
}

/* `ended` is the run whose outputs these are, or NULL for inputs. */
static bool write_tensors(int file, const miai_tensor *tensors, size_t count, const exec_run *ended) {
    bool written = true;
    for (const miai_tensor *tensor = tensors; written && count-- > 0; tensor++) {
        exec_tensor header = {
            .is_output = ended != NULL,
            .seed = ended ? ended->seed : 0,
            .dtype = tensor->dtype,
            .rank = tensor->rank,
            .name_bytes = strlen(tensor->name) + 1,
            .data_bytes = miai_shape_count(tensor->rank, tensor->shape) * miai_dtype_size(tensor->dtype),
        };
        memcpy(header.shape, tensor->shape, (size_t)tensor->rank * sizeof *header.shape);
        written = write_all(file, &header, sizeof header) && write_padded(file, tensor->name, header.name_bytes) &&
                  write_padded(file, tensor->data, header.data_bytes);
    }
    return written;
}

static path_text sample_path(const exec_run *run, exec_event_kind kind) {
    return path_of(EXEC_SAMPLE_FILE, state->models[run->link->slot].id, kind, run->number);
}

/* Gives the sample's size so far. A failure removes the sample, and gives -1. */
static off_t add_to_sample(const char *path, const miai_tensor *tensors, size_t count, const exec_run *ended) {
    int file = ended ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : create_file(path);
    off_t bytes = file >= 0 && write_tensors(file, tensors, count, ended) ? lseek(file, 0, SEEK_END) : -1;
    if (bytes < 0) {
        send_failure("a run's tensors", strerror(errno));
        unlink(path);
    }
    if (file >= 0) {
        close(file);
    }
    return bytes;
}

static bool begin_sample(const exec_run *run, exec_event_kind kind, const miai_tensor *inputs, size_t count) {
    return add_to_sample(sample_path(run, kind).text, inputs, count, NULL) >= 0;
}

/* A sample counts as queued only once it is whole, so a process that is killed meanwhile takes up no room. */
static void end_sample(const exec_run *run, exec_event_kind kind, const miai_tensor *outputs, size_t count) {
    path_text path = sample_path(run, kind);
    if (!outputs) {
        unlink(path.text);
        return;
    }
    off_t bytes = add_to_sample(path.text, outputs, count, run);
    if (bytes < 0) {
        return;
    }
    size_t slot = run->link->slot;
    if (kind == EXEC_TO_CHECK) {
        state->models[slot].queued++;
        state->queued_bytes += bytes;
    }
    send_event((exec_event){.kind = kind, .model = slot, .number = run->number, .sample_bytes = (uint64_t)bytes}, "",
               "");
}

/* Each model may have one sample queued whatever the others hold, so that none is starved. */
static bool queue_has_room(const exec_model *model) {
    return model->queued == 0 || (model->queued < model->queue_limit && state->queued_bytes < EXEC_MAX_QUEUED_BYTES);
}

exec_run exec_link_next_run(const exec_link *link) {
    if (!link) {
        return (exec_run){0};
    }
    exec_model *model = &state->models[link->slot];
    exec_run run = {.link = link, .number = ++model->runs};
    run.is_checked = state->check_every > 0 && run.number % state->check_every == 0 && queue_has_room(model);
    /* A first run is often a warm-up on zeros, so the command chooses among runs 1, 2, 4, 8 and so on. */
    run.is_recorded = state->records && (run.number & (run.number - 1)) == 0;
    return run;
}

void exec_link_begin_run(exec_run *run, const miai_tensor *inputs, size_t input_count) {
    run->is_checked = run->is_checked && begin_sample(run, EXEC_TO_CHECK, inputs, input_count);
    run->is_recorded = run->is_recorded && begin_sample(run, EXEC_TO_RECORD, inputs, input_count);
}

void exec_link_end_run(const exec_run *run, const miai_tensor *outputs, size_t output_count) {
    if (run->is_checked) {
        end_sample(run, EXEC_TO_CHECK, outputs, output_count);
    }
    if (run->is_recorded) {
        end_sample(run, EXEC_TO_RECORD, outputs, 0);
    }
}
