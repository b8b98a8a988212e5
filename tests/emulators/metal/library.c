/* From source text to a pipeline. */
#include "metal.h"

#include <string.h>

enum {
    MTLLanguageVersion2_3 = 131075,
    MTLMathModeSafe = 0,
    MTLMathFloatingPointFunctionsPrecise = 1,
};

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
    return strcmp(text_of(name), self->kernel->code.name) == 0 ? compiled_new(&function_class, self->kernel) : NULL;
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

uint64_t pipeline_thread_limit(const kernel_info *kernel) {
    uint64_t most = played()->pipeline_threads;
    return most && most < kernel->declared_threads ? most : kernel->declared_threads;
}

static uint64_t max_total_threads(compiled *self) {
    return pipeline_thread_limit(self->kernel);
}

const class_info pipeline_class = {
    .name = "MTLComputePipelineState",
    .methods = (const method[]){METHOD("maxTotalThreadsPerThreadgroup", max_total_threads), {0}},
};

object *device_new_pipeline(object *device, selector sent, object *function, object **error) {
    const kernel_info *kernel = ((compiled *)expect(function, &function_class))->kernel;
    REQUIRE(kernel->code.group_memory_end - kernel->code.group_memory <= MAX_GROUP_MEMORY,
            "kernel %s has over 32 KiB of threadgroup memory", kernel->code.name);
    if (kernel->declared_threads > MAX_GROUP_THREADS) {
        return fail_with("max_total_threads_per_threadgroup is above the device's limit", error);
    }
    return compiled_new(&pipeline_class, kernel);
}
