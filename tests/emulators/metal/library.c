/* From source text to a pipeline. translate.py does the compiling, and its results are kept on disk. */
#include "metal.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    MTLLanguageVersion2_3 = 131075,
    MTLMathModeSafe = 0,
    MTLMathFloatingPointFunctionsPrecise = 1,
};

#define MESSAGE_BYTES 4096

typedef struct options {
    object base;
    bool is_initialised;
    bool has_safe_math;
    bool has_precise_functions;
    uint64_t language_version;
} options;

static options *options_init(options *self) {
    self->is_initialised = true;
    return self;
}

static void set_fast_math(options *self, selector sent, bool enabled) {
    self->has_safe_math = self->has_precise_functions = !enabled;
}

static void set_math_mode(options *self, selector sent, int64_t mode) {
    self->has_safe_math = mode == MTLMathModeSafe;
}

static void set_math_functions(options *self, selector sent, int64_t functions) {
    self->has_precise_functions = functions == MTLMathFloatingPointFunctionsPrecise;
}

static void set_language_version(options *self, selector sent, uint64_t version) {
    self->language_version = version;
}

static const class_info options_class = {
    .name = "MTLCompileOptions",
    .methods = (const method[]){METHOD("init", options_init),
                                METHOD("setFastMathEnabled:", set_fast_math),
                                METHOD("setMathMode:", set_math_mode),
                                METHOD("setMathFloatingPointFunctions:", set_math_functions),
                                METHOD("setLanguageVersion:", set_language_version),
                                {0}},
};

static object *options_alloc(void) {
    return object_new(&options_class, sizeof(options));
}

static const class_info options_metaclass = {
    .name = "MTLCompileOptions",
    .methods = (const method[]){METHOD("alloc", options_alloc), {0}},
};
object options_class_object = {.kind = &options_metaclass, .is_class = true};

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
    uint64_t hash = XXH3_64bits(source, strlen(source));
    hash = hash_file(EMULATOR_SOURCES "/metal_stdlib", hash_file(EMULATOR_SOURCES "/kernel.h", hash));
    return hash_file(EMULATOR_SOURCES "/translate.py", hash);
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

static const kernel_info *load_kernel(const char *source, char *message) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016llx.so", EMULATOR_CACHE, (unsigned long long)cache_key(source));
    if (access(path, R_OK) != 0 && !translate(source, path, message)) {
        return NULL;
    }
    void *module = dlopen(path, RTLD_NOW);
    REQUIRE(module, "%s", dlerror());
    return dlsym(module, "emulator_kernel");
}

static object *compiled_new(const class_info *kind, const kernel_info *kernel) {
    compiled *self = object_new(kind, sizeof *self);
    self->kernel = kernel;
    return &self->base;
}

static object *fail_with(const char *message, object **error) {
    if (error) {
        *error = error_of(message);
    }
    return NULL;
}

static const class_info function_class = {
    .name = "MTLFunction",
    .methods = (const method[]){{0}},
};

static object *library_new_function(compiled *self, selector sent, object *name) {
    return strcmp(text_of(name), self->kernel->name) == 0 ? compiled_new(&function_class, self->kernel) : NULL;
}

static const class_info library_class = {
    .name = "MTLLibrary",
    .methods = (const method[]){METHOD("newFunctionWithName:", library_new_function), {0}},
};

object *device_new_library(object *device, selector sent, object *source, object *given_options, object **error) {
    const options *chosen = expect(given_options, &options_class);
    REQUIRE(chosen->is_initialised, "the compile options were never sent init");
    REQUIRE(chosen->has_safe_math && chosen->has_precise_functions, "fast math is left on");
    REQUIRE(chosen->language_version == MTLLanguageVersion2_3, "only version 2.3 of the language is known here");
    char message[MESSAGE_BYTES];
    const kernel_info *kernel = load_kernel(text_of(source), message);
    const char *problem = kernel ? missing_feature(kernel) : message;
    return problem ? fail_with(problem, error) : compiled_new(&library_class, kernel);
}

uint64_t pipeline_thread_limit(void) {
    return played()->pipeline_threads ? played()->pipeline_threads : MAX_GROUP_THREADS;
}

const class_info pipeline_class = {
    .name = "MTLComputePipelineState",
    .methods = (const method[]){METHOD("maxTotalThreadsPerThreadgroup", pipeline_thread_limit), {0}},
};

object *device_new_pipeline(object *device, selector sent, object *function, object **error) {
    const kernel_info *kernel = ((compiled *)expect(function, &function_class))->kernel;
    REQUIRE(kernel->group_memory_end - kernel->group_memory <= MAX_GROUP_MEMORY,
            "kernel %s has over 32 KiB of threadgroup memory", kernel->name);
    return compiled_new(&pipeline_class, kernel);
}
