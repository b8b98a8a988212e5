/*
 * The program stays in the command's process group, so that the terminal and job control treat it as they always do.
 * A signal to that group, such as Ctrl-C, must then not be passed on as well, and the system does not tell it from one
 * to the command alone. So a witness stands in the group: an idle process that only the first kind kills.
 */
#include "program.h"

#include "support/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

/* Another program than miai, so that `pkill miai` does not pass for a signal to the group. */
#define WITNESS "/bin/cat"

static const struct {
    int number;
    bool is_passed_on;
    bool asks_to_end;
} signals[] = {
    {SIGHUP, true, true},   {SIGINT, true, true},    {SIGQUIT, true, true},
    {SIGTERM, true, true},  {SIGUSR1, true, false},  {SIGUSR2, true, false},
    {SIGALRM, true, false}, {SIGCHLD, false, false}, {SIGPIPE, false, false},
};
#define SIGNAL_COUNT (sizeof signals / sizeof *signals)

static struct sigaction inherited[SIGNAL_COUNT];
static bool signals_are_caught;
static volatile sig_atomic_t has_come[SIGNAL_COUNT];

static pid_t program;
static int program_status;
static pid_t witness;
static int witness_input = -1;

/* ---- Signals ---- */

static void note_signal(int number) {
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        if (signals[i].number == number) {
            has_come[i] = 1;
        }
    }
}

static void catch_signals(void) {
    struct sigaction noted = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigemptyset(&noted.sa_mask);
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        sigaction(signals[i].number, &noted, &inherited[i]);
    }
    signals_are_caught = true;
}

void program_restore_signals(void) {
    for (size_t i = 0; signals_are_caught && i < SIGNAL_COUNT; i++) {
        sigaction(signals[i].number, &inherited[i], NULL);
    }
}

/* Signals are blocked, in the child too, so that none is lost to the command's handler there. */
static pid_t fork_blocked(sigset_t *previous) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, previous);
    pid_t child = fork();
    if (child != 0) {
        sigprocmask(SIG_SETMASK, previous, NULL);
    }
    return child;
}

static void dump_no_core(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
}

/* ---- The witness ---- */

static _Noreturn void become_witness(int input) {
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        signal(signals[i].number, SIG_DFL);
    }
    dump_no_core();
    dup2(input, STDIN_FILENO);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execl(WITNESS, WITNESS, (char *)NULL);
    _Exit(EXIT_NOT_FOUND);
}

static void start_witness(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
        return;
    }
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    sigset_t previous;
    witness = fork_blocked(&previous);
    if (witness == 0) {
        become_witness(ends[1]);
    }
    close(ends[1]);
    witness_input = ends[0];
}

/* Ends it, and gives the signal that had killed it before, or 0. */
static int question_witness(void) {
    int status = 0;
    if (witness > 0) {
        shutdown(witness_input, SHUT_WR); /* workers hold copies, so closing would not do */
        kill(witness, SIGCONT);
        status = platform_wait_for(witness);
    }
    if (witness_input >= 0) {
        close(witness_input);
    }
    witness = 0;
    witness_input = -1;
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void pass_signals_on(void) {
    int numbers[SIGNAL_COUNT];
    size_t count = 0;
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        if (has_come[i] && signals[i].is_passed_on) {
            has_come[i] = 0;
            numbers[count++] = signals[i].number;
        }
    }
    if (count == 0) {
        return;
    }
    int witnessed = question_witness();
    start_witness();
    bool program_has_them = false;
    for (size_t i = 0; i < count; i++) {
        program_has_them |= numbers[i] == witnessed && getpgid(program) == getpgrp();
    }
    for (size_t i = 0; !program_has_them && i < count; i++) {
        kill(program, numbers[i]);
    }
}

/* ---- Starting ---- */

void program_reserve_streams(void) {
    int file = 0;
    while ((file = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && file <= STDERR_FILENO) {
    }
    if (file >= 0) {
        close(file);
    }
}

static void give_up_files(void) {
    platform_close_inherited_files(STDERR_FILENO + 1);
    int nothing = open("/dev/null", O_RDONLY);
    if (nothing >= 0) {
        dup2(nothing, STDIN_FILENO);
        close(nothing);
    }
    dup2(STDERR_FILENO, STDOUT_FILENO);
    setvbuf(stdout, NULL, _IOLBF, 0);
}

/* If this fails, errno goes to `failure_pipe`. */
static _Noreturn void become_program(char **words, const cJSON *variables, const sigset_t *mask, int failure_pipe) {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
#endif
    bool is_ready = true;
    for (const cJSON *each = variables->child; is_ready && each; each = each->next) {
        is_ready = (each->valuestring ? setenv(each->string, each->valuestring, 1) : unsetenv(each->string)) == 0;
    }
    if (is_ready) {
        program_restore_signals();
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(words[0], words);
    }
    int cause = errno;
    _Exit(write(failure_pipe, &cause, sizeof cause) < 0 ? EXIT_FAILURE : EXIT_CANNOT_RUN);
}

/* Gives 0 or an errno. */
static int spawn(char **words, const cJSON *variables) {
    int ends[2];
    if (!platform_private_pipe(ends)) {
        return errno;
    }
    sigset_t mask;
    program = fork_blocked(&mask);
    if (program == 0) {
        become_program(words, variables, &mask, ends[1]);
    }
    int cause = program < 0 ? errno : 0;
    close(ends[1]);
    if (program > 0 && read(ends[0], &cause, sizeof cause) > 0) {
        platform_wait_for(program);
    }
    close(ends[0]);
    return cause;
}

int program_start(char **words, const cJSON *variables, miai_error *error) {
    catch_signals();
    int cause = spawn(words, variables);
    if (cause != 0) {
        bool was_searched = cause == ENOENT && !strchr(words[0], '/');
        fail(error, "cannot run \"%s\": %s", words[0], was_searched ? "command not found" : strerror(cause));
        return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    give_up_files();
    start_witness();
    return 0;
}

/* ---- Ending ---- */

bool program_tend(void) {
    pass_signals_on();
    if (waitpid(program, &program_status, WNOHANG) == 0) {
        return true;
    }
    question_witness();
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        has_come[i] = 0;
    }
    return false;
}

bool program_is_interrupted(void) {
    bool found = false;
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        found |= has_come[i] && signals[i].asks_to_end && inherited[i].sa_handler != SIG_IGN;
    }
    return found;
}

bool program_succeeded(void) {
    return program_status == 0;
}

int program_pass_on_status(void) {
    if (!WIFSIGNALED(program_status)) {
        return WEXITSTATUS(program_status);
    }
    int number = WTERMSIG(program_status);
    dump_no_core(); /* which could replace the program's */
    signal(number, SIG_DFL);
    raise(number);
    return EXIT_SIGNAL_BASE + number;
}
