/* The float modes of host.h. The default environment also turns off flush-to-zero, on x86 and on Arm. */
#include "core/base/os/host.h"

#include <fenv.h>

static _Thread_local bool is_entered;
static _Thread_local fenv_t callers_modes;

bool system_enter_float_modes(void) {
    if (is_entered) {
        return false;
    }
    (void)fegetenv(&callers_modes);
    (void)fesetenv(FE_DFL_ENV);
    is_entered = true;
    return true;
}

void system_leave_float_modes(const bool *is_outermost) {
    if (*is_outermost) {
        (void)fesetenv(&callers_modes);
        is_entered = false;
    }
}

bool system_pause_float_modes(void) {
    bool was_entered = is_entered;
    system_leave_float_modes(&was_entered);
    return was_entered;
}

void system_resume_float_modes(bool was_entered) {
    if (was_entered) {
        (void)system_enter_float_modes();
    }
}
