#include "core/runtime/shared_programs.h"

#include "core/base/error.h"

#include <stdlib.h>

miai_status shared_programs_hold(fixed_part *fixed, backend *owner, shared_programs **held, miai_error *error) {
    shared_programs *shared = *held = fixed->compiled ? fixed->compiled : calloc(1, sizeof *shared);
    if (!shared) {
        return error_no_memory(error);
    }
    if (shared->holders++ > 0) {
        return MIAI_OK;
    }
    fixed->compiled = shared;
    shared->fixed = fixed;
    shared->programs = arena_alloc(&shared->memory, fixed->parts.count, sizeof *shared->programs);
    miai_status status = shared->programs ? MIAI_OK : error_no_memory(error);
    for (size_t i = 0; shared->programs && status == MIAI_OK && i < fixed->parts.count; i++) {
        status = program_compile(&shared->programs[i], owner, &fixed->parts.segments[i].view, &shared->memory, error);
    }
    return status;
}

void shared_programs_drop(shared_programs *held) {
    if (!held || --held->holders > 0) {
        return;
    }
    for (size_t i = 0; held->programs && i < held->fixed->parts.count; i++) {
        program_release(&held->programs[i]);
    }
    held->fixed->compiled = NULL;
    arena_free(&held->memory);
    free(held);
}
