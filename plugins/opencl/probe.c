/*
 * miai-opencl-probe lists the devices for backend `auto`. It is a separate process, so that no driver starts in a
 * program that will not use it.
 */
#include "opencl/opencl.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Any failure counts as having no device. `miai backends` shows the reason. */
static miai_status ignore_failure(miai_error *error, miai_status status, const char *format, ...) {
    (void)error;
    (void)format;
    return status;
}

int main(void) {
    /* A driver may print, and may abort. */
    FILE *answer = fdopen(dup(STDOUT_FILENO), "w");
    if (!answer || dup2(STDERR_FILENO, STDOUT_FILENO) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) != 0) {
        return 1;
    }
    cl_device_id devices[OPENCL_MAX_DEVICES];
    size_t count = 0;
    miai_status status = opencl_find_devices(&(miai_host){.fail = ignore_failure}, devices, &count, NULL);
    for (size_t i = 0; status == MIAI_OK && i < count; i++) {
        miai_device_info info = {0};
        opencl_describe_device(devices[i], &info);
        (void)fprintf(answer, "%d %.*s\n", (int)info.kind, (int)strcspn(info.name, "\n"), info.name);
    }
    (void)fputc('\n', answer);
    _exit(fflush(answer) != 0); /* the caller is waiting, and a driver's exit handlers can be slow */
}
