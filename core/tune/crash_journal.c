#include "core/tune/crash_journal.h"

#include "core/base/error.h"

#include <stdlib.h>

#define LONGEST_RECORD 65536

static miai_status read_record(const char *name, void *user, miai_error *error) {
    crash_journal *log = user;
    const char *path = arena_format(&log->memory, "%s/%s", log->folder, name);
    if (!path) {
        return error_no_memory(error);
    }
    blob *bytes = name[0] == '.' || system_file_is_locked(path) ? NULL : blob_from_file(path, NULL);
    bool stored = true;
    if (bytes && bytes->size > 0 && bytes->size <= LONGEST_RECORD) {
        const char *text = arena_format(&log->memory, "%.*s", (int)bytes->size, (const char *)bytes->data);
        stored = text && map_put_text(&log->crashed, text, text);
    }
    blob_release(bytes);
    return stored ? MIAI_OK : error_no_memory(error);
}

miai_status journal_open(crash_journal *log, const char *tunings_folder, miai_error *error) {
    if (!tunings_folder) {
        return MIAI_OK;
    }
    log->folder = arena_format(&log->memory, "%s/in-flight", tunings_folder);
    log->path = log->folder ? arena_format(&log->memory, "%s/XXXXXX", log->folder) : NULL;
    if (!log->path) {
        return error_no_memory(error);
    }
    if (system_make_folder(log->folder, NULL) == MIAI_OK) {
        log->lock = system_lock_new_file(log->path, NULL);
    }
    return system_list_folder(log->folder, read_record, log, error);
}

void journal_close(crash_journal *log) {
    system_unlock(log->lock, log->path);
    map_free(&log->crashed);
    arena_free(&log->memory);
    *log = (crash_journal){0};
}

bool journal_begin(crash_journal *log, const tunable *shape, const knob_values *values) {
    json_builder json = json_begin();
    tunable_identify(&json, shape);
    knobs_write(&json, json.root, "knobs", &shape->knobs, values);
    char *text = json_finish_text(&json, NULL);
    bool crashed = text && map_get_text(&log->crashed, text);
    if (text && !crashed && log->lock.held) {
        (void)system_lock_set_text(log->lock, text);
    }
    free(text);
    return !crashed;
}

void journal_end(crash_journal *log) {
    if (log->lock.held) {
        (void)system_lock_set_text(log->lock, "");
    }
}
