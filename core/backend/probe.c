#include "core/backend/probe.h"

#include "core/base/error.h"
#include "core/base/os/system.h"

#include <stdlib.h>
#include <string.h>

#define PROBE_SECONDS 30
#define MOST_ANSWERS 8
#define ANSWER_BYTES (MAX_DEVICES * (sizeof((miai_device_info *)NULL)->name + 8))

/* A probe runs once per process and its answer is kept, just as a driver looks for its devices only once. */
typedef struct kept_answer {
    _Atomic uint64_t key; /* a hash of the probe's path, stored after the text */
    char text[ANSWER_BYTES];
} kept_answer;

static kept_answer answers[MOST_ANSWERS];
static atomic_size_t answer_count;

typedef struct probe_path {
    char text[sizeof((plugin *)NULL)->path + sizeof "-probe"];
} probe_path;

/* The probe of miai-NAME.so is miai-NAME-probe. */
static probe_path path_of_probe(const backend *loaded) {
    probe_path path;
    const char *file = loaded->plugin.path;
    (void)snprintf(path.text, sizeof path.text, "%.*s-probe", (int)(strlen(file) - strlen(".so")), file);
    return path;
}

bool backend_has_probe(const backend *loaded) {
    return loaded->plugin.path[0] && system_file_exists(path_of_probe(loaded).text);
}

/* Each line holds a device's kind as a number, a space, and its name. An empty line ends the list. */
static void read_devices(backend *loaded, const char *text) {
    loaded->device_count = 0;
    for (const char *line = text; *line != '\n' && loaded->device_count < MAX_DEVICES; line = strchr(line, '\n') + 1) {
        miai_device_info *device = &loaded->devices[loaded->device_count++];
        unsigned long kind = *line >= '0' && *line <= '9' ? strtoul(line, NULL, 10) : MIAI_DEVICE_OTHER;
        const char *name = line + strcspn(line, " \n");
        name += *name == ' ';
        device->kind = kind > MIAI_DEVICE_DISCRETE_GPU ? MIAI_DEVICE_OTHER : (miai_device_kind)kind;
        (void)snprintf(device->name, sizeof device->name, "%.*s", (int)strcspn(name, "\n"), name);
    }
}

miai_status backend_probe_devices(backend *loaded, miai_error *error) {
    probe_path path = path_of_probe(loaded);
    uint64_t key = hash_bytes(path.text, strlen(path.text), 0) | 1;
    for (size_t i = 0; i < MOST_ANSWERS; i++) {
        if (atomic_load(&answers[i].key) == key) {
            read_devices(loaded, answers[i].text);
            return MIAI_OK;
        }
    }
    char text[ANSWER_BYTES];
    miai_status status = system_ask_program(path.text, PROBE_SECONDS, text, sizeof text, error);
    if (status != MIAI_OK) {
        return status;
    }
    size_t slot = atomic_fetch_add(&answer_count, 1);
    if (slot < MOST_ANSWERS) {
        memcpy(answers[slot].text, text, strlen(text) + 1);
        atomic_store(&answers[slot].key, key);
    }
    read_devices(loaded, text);
    return MIAI_OK;
}
