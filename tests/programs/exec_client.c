/*
 * A program for ONNX Runtime, for the tests of `miai exec`. Its arguments are steps:
 *
 *   load FILE, memory FILE   open a session; print "refused" if that fails
 *   rows N, run N            set the batch; run N times with input "x" of 20 columns, and ask only for output "y"
 *   in-place                 from now on, have "y" written over "x"
 *   fork                     a child takes the remaining steps first
 *   signals                  print each SIGINT and SIGUSR1 as it comes
 *   wait                     print "waiting", and copy a line of standard input to standard output
 *   version, chdir DIR, close-files, close-output, raise N, exit N
 */
#include "../../onnxruntime/abi.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define COLUMNS 20
#define MOST_ROWS 64

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists
struct OrtApi {
#define DONE(result, name, parameters) result(*name) parameters;
#define IGNORED(name, parameters) MISSING(name)
#define MISSING(name) void (*name)(void);
#define MISSING_VALUE(result, name) MISSING(name)
#define MISSING_VOID(name) MISSING(name)
#include "../../onnxruntime/slots.h"
};
// NOLINTEND(bugprone-macro-parentheses)

const OrtApiBase *OrtGetApiBase(void);

static const OrtApi *api;
static OrtEnv *env;
static OrtSession *session;
static int64_t shape[] = {2, COLUMNS};
static bool is_in_place;

static void must(OrtStatus *status) {
    if (status) {
        fprintf(stderr, "client: %s\n", api->GetErrorMessage(status));
        exit(99);
    }
}

static void load(const char *path, bool from_memory) {
    if (!api) {
        api = OrtGetApiBase()->GetApi(17);
        must(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "client", &env));
    }
    api->ReleaseSession(session);
    session = NULL;
    static char bytes[1 << 16];
    FILE *file = from_memory ? fopen(path, "rb") : NULL;
    OrtStatus *status =
        file ? api->CreateSessionFromArray(env, bytes, fread(bytes, 1, sizeof bytes, file), NULL, &session)
             : api->CreateSession(env, path, NULL, &session);
    if (file) {
        fclose(file);
    }
    if (status) {
        puts("refused");
        api->ReleaseStatus(status);
    }
}

/* In this process's run number n, x holds n, n + 1 and so on. */
static void run(void) {
    static int number;
    static float values[MOST_ROWS * COLUMNS];
    number++;
    for (int i = 0; i < shape[0] * COLUMNS; i++) {
        values[i] = (float)(number + i);
    }
    OrtMemoryInfo *memory = NULL;
    OrtValue *x = NULL;
    must(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    must(api->CreateTensorWithDataAsOrtValue(memory, values, sizeof values, shape, 2,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    OrtValue *y = is_in_place ? x : NULL;
    must(api->Run(session, NULL, (const char *[]){"x"}, (const OrtValue *[]){x}, 1, (const char *[]){"y"}, 1, &y));
    api->ReleaseValue(is_in_place ? NULL : y);
    api->ReleaseValue(x);
    api->ReleaseMemoryInfo(memory);
}

static void print_signal(int number) {
    if (write(STDOUT_FILENO, number == SIGINT ? "INT\n" : "USR\n", 4) < 0) {
        _exit(99);
    }
}

static void take_plain_step(const char *step) {
    char line[100];
    if (strcmp(step, "version") == 0) {
        puts(OrtGetApiBase()->GetVersionString());
    } else if (strcmp(step, "in-place") == 0) {
        is_in_place = true;
    } else if (strcmp(step, "fork") == 0 && fork() > 0) {
        wait(NULL);
    } else if (strcmp(step, "signals") == 0) {
        struct sigaction action = {.sa_handler = print_signal, .sa_flags = SA_RESTART};
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGUSR1, &action, NULL);
    } else if (strcmp(step, "wait") == 0) {
        puts("waiting");
        fputs(fgets(line, sizeof line, stdin) ? line : "", stdout);
    } else if (strcmp(step, "close-output") == 0) {
        close(STDOUT_FILENO);
    }
    for (int file = STDERR_FILENO; strcmp(step, "close-files") == 0 && file < 1024; file++) {
        close(file);
    }
}

static int number_in(const char *text) {
    return (int)strtol(text, NULL, 10);
}

/* Says whether the step is one with a value. */
static bool take_step(const char *step, const char *value) {
    if (strcmp(step, "load") == 0 || strcmp(step, "memory") == 0) {
        load(value, step[0] == 'm');
    } else if (strcmp(step, "rows") == 0) {
        shape[0] = number_in(value);
    } else if (strcmp(step, "run") == 0) {
        for (int left = number_in(value); left > 0; left--) {
            run();
        }
    } else if (strcmp(step, "chdir") == 0) {
        return chdir(value) == 0;
    } else if (strcmp(step, "raise") == 0) {
        raise(number_in(value));
    } else if (strcmp(step, "exit") == 0) {
        exit(number_in(value));
    } else {
        take_plain_step(step);
        return false;
    }
    return true;
}

int main(int count, char **words) {
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int i = 1; i < count; i++) {
        i += take_step(words[i], words[i + 1]);
    }
    return 0;
}
