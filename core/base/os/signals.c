/* The signals of host.h. */
#define _GNU_SOURCE /* NOLINT: for dladdr, NSIG and sigaltstack */

#include "core/base/os/host.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#else
#include <sys/auxv.h>
#endif

/* Of overlapping guards only the first saves the handlers, since a later one might find a driver's in their place. */
static system_mutex lock = SYSTEM_MUTEX_INITIALIZER;
static size_t guard_count;
static struct sigaction programs_actions[NSIG];

static void forget_guards(void *user) {
    (void)user;
    system_mutex_init(&lock);
    guard_count = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    static system_fork_watch watch = {.in_child = forget_guards};
    system_watch_forks(&watch);
}

static const void *module_at(const void *address) {
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fbase : NULL;
}

static const void *module_of(const struct sigaction *action) {
    const void *handler = NULL;
    memcpy((void *)&handler, &action->sa_handler, sizeof handler);
    return module_at(handler);
}

static const void *main_module(void) {
#ifdef __APPLE__
    return _dyld_get_image_header(0);
#else
    return module_at((const void *)getauxval(AT_PHDR)); /* NOLINT(performance-no-int-to-ptr) */
#endif
}

/*
 * Another thread of the program may set a handler while a driver works, and that handler must stay. A handler counts as
 * the program's if it lies in the main module, or in a module that had a handler before, such as an interpreter.
 * SIG_IGN and SIG_DFL count as the program's too.
 */
static bool is_programs_action(const struct sigaction *action) {
    const void *module = module_of(action);
    bool is_known = !module || module == main_module();
    for (int number = 1; !is_known && number < NSIG; number++) {
        is_known = module == module_of(&programs_actions[number]);
    }
    return is_known;
}

system_signal_guard system_guard_signals(void) {
    system_mutex_lock(&lock);
    for (int number = 1; guard_count == 0 && number < NSIG; number++) {
        (void)sigaction(number, NULL, &programs_actions[number]);
    }
    guard_count++;
    system_mutex_unlock(&lock);
    stack_t stack = {0};
    (void)sigaltstack(NULL, &stack);
    return (system_signal_guard){pthread_self(), stack.ss_sp, stack.ss_size, stack.ss_flags};
}

static void restore_action(int number) {
    struct sigaction present;
    if (sigaction(number, NULL, &present) != 0 || present.sa_handler == programs_actions[number].sa_handler) {
        return;
    }
    if (is_programs_action(&present)) {
        programs_actions[number] = present;
    } else {
        (void)sigaction(number, &programs_actions[number], NULL);
    }
}

void system_restore_signals(const system_signal_guard *guard) {
    system_mutex_lock(&lock);
    for (int number = 1; guard_count > 0 && number < NSIG; number++) {
        restore_action(number);
    }
    guard_count -= guard_count > 0; /* a fork has ended the parent's guards */
    system_mutex_unlock(&lock);
    if (pthread_equal(guard->thread, pthread_self())) {
        stack_t stack = {.ss_sp = guard->stack, .ss_size = guard->stack_bytes, .ss_flags = guard->stack_flags};
        (void)sigaltstack(&stack, NULL);
    }
}
