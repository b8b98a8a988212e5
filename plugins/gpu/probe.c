#include "gpu/probe.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_DEVICES 32

/* Any failure counts as having no device. `miai backends` shows the reason. */
static miai_status ignore_failure(miai_error *error, miai_status status, const char *format, ...) {
    (void)error;
    (void)format;
    return status;
}

static void ignore_message(const miai_host *host, miai_log_level level, const char *format, ...) {
    (void)host;
    (void)level;
    (void)format;
}

int gpu_probe(gpu_list_fn list_devices) {
    /* A driver may print, and may abort. */
    FILE *answer = fdopen(dup(STDOUT_FILENO), "w");
    if (!answer || dup2(STDERR_FILENO, STDOUT_FILENO) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) != 0) {
        return 1;
    }
    miai_device_info devices[MOST_DEVICES] = {0};
    miai_device_info *infos[MOST_DEVICES];
    for (size_t i = 0; i < MOST_DEVICES; i++) {
        infos[i] = &devices[i];
    }
    size_t count = 0;
    const miai_host host = {.fail = ignore_failure, .log = ignore_message};
    miai_status status = list_devices(&host, infos, MOST_DEVICES, &count, NULL);
    for (size_t i = 0; status == MIAI_OK && i < count && i < MOST_DEVICES; i++) {
        (void)fprintf(answer, "%d %.*s\n", (int)devices[i].kind, (int)strcspn(devices[i].name, "\n"), devices[i].name);
    }
    (void)fputc('\n', answer);
    _exit(fflush(answer) != 0); /* the caller is waiting, and a driver's exit handlers can be slow */
}
