/* The objects behind handles, the log, and planted faults. */
#include "driver.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Atomic(object *) last_made;

void *emulator_object_new(const char *kind, size_t bytes, CUcontext context) {
    object *self = allocate(bytes);
    *self = (object){.kind = kind, .context = context, .is_alive = true, .made_before = last_made};
    while (!atomic_compare_exchange_weak(&last_made, &self->made_before, self)) {
    }
    return self;
}

void emulator_expect(const void *handle, const char *kind, const char *function) {
    const object *self = handle;
    REQUIRE(self && strcmp(self->kind, kind) == 0, "%s is given %s where a %s is needed", function,
            self ? self->kind : "NULL", kind);
    REQUIRE(self->is_alive, "%s is given a dead %s", function, kind);
    REQUIRE(!self->context || self->context == emulator_context(function), "%s is given a %s of another context",
            function, kind);
}

void require_nothing_alive(CUcontext context, const char *when) {
    for (const object *each = last_made; each; each = each->made_before) {
        REQUIRE(!each->is_alive || (context && each->context != context), "leak: a %s is still alive %s", each->kind,
                when);
    }
}

bool emulator_has_fault(const char *fault, const char *kernel) {
    const char *planted = getenv("CUDA_EMULATOR_FAULT");
    if (!planted || strncmp(planted, fault, strlen(fault)) != 0) {
        return false;
    }
    const char *rest = planted + strlen(fault);
    return *rest == '\0' || (*rest == ':' && kernel && strcmp(rest + 1, kernel) == 0);
}

void emulator_log(const char *format, ...) {
    const char *path = getenv("CUDA_EMULATOR_LOG");
    if (path) {
        FILE *log = fopen(path, "a");
        REQUIRE(log, "cannot write %s", path);
        va_list arguments;
        va_start(arguments, format);
        vfprintf(log, format, arguments);
        va_end(arguments);
        fputs("\n", log);
        fclose(log);
    }
}
