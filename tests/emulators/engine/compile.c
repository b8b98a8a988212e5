/* From source text to a loaded kernel. The emulator's translate.py compiles it, and the results are kept on disk. */
#include "engine.h"

#include <dlfcn.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

static uint64_t hash_file(const char *path, uint64_t hash) {
    FILE *file = fopen(path, "rb");
    REQUIRE(file, "cannot read %s", path);
    char chunk[4096];
    for (size_t count; (count = fread(chunk, 1, sizeof chunk, file)) > 0;) {
        hash = XXH3_64bits_withSeed(chunk, count, hash);
    }
    fclose(file);
    return hash;
}

static uint64_t cache_key(const char *source) {
    const char *const files[] = {EMULATOR_SOURCES "/../engine/threads.h", EMULATOR_SOURCES "/kernel.h",
                                 EMULATOR_SOURCES "/" EMULATOR_LIBRARY, EMULATOR_SOURCES "/translate.py"};
    uint64_t hash = XXH3_64bits(source, strlen(source));
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        hash = hash_file(files[i], hash);
    }
    return hash;
}

/* On failure, `message` holds what the compiler printed. */
static bool translate(const char *source, char *path, char *message) {
    FILE *input = tmpfile();
    FILE *output = tmpfile();
    REQUIRE(input && output && fputs(source, input) >= 0 && fseek(input, 0, SEEK_SET) == 0, "cannot write in /tmp");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDERR_FILENO);
    char script[] = EMULATOR_SOURCES "/translate.py";
    char *const command[] = {EMULATOR_PYTHON, "-IS", script, path, NULL};
    pid_t child = 0;
    int status = 0;
    REQUIRE(posix_spawnp(&child, command[0], &actions, NULL, command, environ) == 0 &&
                waitpid(child, &status, 0) == child,
            "cannot run %s", command[0]);
    posix_spawn_file_actions_destroy(&actions);
    rewind(output);
    message[fread(message, 1, MESSAGE_BYTES - 1, output)] = '\0';
    fclose(input);
    fclose(output);
    return status == 0;
}

const void *load_kernel(const char *source, char message[MESSAGE_BYTES]) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016llx.so", EMULATOR_CACHE, (unsigned long long)cache_key(source));
    if (access(path, R_OK) != 0 && !translate(source, path, message)) {
        return NULL;
    }
    void *module = dlopen(path, RTLD_NOW);
    REQUIRE(module, "%s", dlerror());
    return dlsym(module, "emulator_kernel");
}
