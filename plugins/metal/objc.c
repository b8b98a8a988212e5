#include "metal/objc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

typedef const struct objc_selector *selector;

/* BOOL is a signed char on Intel and a bool on Arm: one byte either way. */
typedef signed char objc_bool;

static struct {
    void (*send)(void);
    selector (*selector_named)(const char *name);
    object (*class_named)(const char *name);
    void *(*pool_push)(void);
    void (*pool_pop)(void *pool);
    object (*copy_all_devices)(void);
    object (*create_system_default_device)(void);
    bool complete;
} runtime;

static bool bind_function(void *program, const char *name, void *function) {
    void *address = dlsym(program, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

/* The default device is found only with CoreGraphics loaded. Nothing is linked, so the plugin loads on any system. */
static void bind_runtime(void) {
    (void)dlopen("/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics", RTLD_LAZY | RTLD_GLOBAL);
    (void)dlopen("/System/Library/Frameworks/Metal.framework/Metal", RTLD_LAZY | RTLD_GLOBAL);
    void *program = dlopen(NULL, RTLD_LAZY);
    runtime.complete = program && bind_function(program, "objc_msgSend", &runtime.send) &&
                       bind_function(program, "sel_registerName", &runtime.selector_named) &&
                       bind_function(program, "objc_getClass", &runtime.class_named) &&
                       bind_function(program, "objc_autoreleasePoolPush", &runtime.pool_push) &&
                       bind_function(program, "objc_autoreleasePoolPop", &runtime.pool_pop) &&
                       bind_function(program, "MTLCopyAllDevices", &runtime.copy_all_devices) &&
                       bind_function(program, "MTLCreateSystemDefaultDevice", &runtime.create_system_default_device);
}

bool objc_find_metal(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind_runtime);
    return runtime.complete;
}

void *objc_pool_push(void) {
    return runtime.pool_push();
}

void objc_pool_pop(void *pool) {
    runtime.pool_pop(pool);
}

object mtl_copy_all_devices(void) {
    return runtime.copy_all_devices();
}

object mtl_create_system_default_device(void) {
    return runtime.create_system_default_device();
}

/* objc_msgSend as a function of this result and these parameters. */
#define SEND(result, ...) ((result(*)(__VA_ARGS__))runtime.send) /* NOLINT(bugprone-macro-parentheses) */
#define NAMED(name) runtime.selector_named(name)

bool ns_responds(object any, const char *selector_name) {
    return SEND(objc_bool, object, selector, selector)(any, NAMED("respondsToSelector:"), NAMED(selector_name));
}

object ns_string(const char *text) {
    return SEND(object, object, selector, const char *, uint64_t)(
        runtime.class_named("NSString"), NAMED("stringWithCString:encoding:"), text, NS_UTF8_STRING_ENCODING);
}

object ns_process_info(void) {
    return SEND(object, object, selector)(runtime.class_named("NSProcessInfo"), NAMED("processInfo"));
}

object mtl_new_compile_options(void) {
    object blank = SEND(object, object, selector)(runtime.class_named("MTLCompileOptions"), NAMED("alloc"));
    return SEND(object, object, selector)(blank, NAMED("init"));
}

object ns_retain(object any) {
    return SEND(object, object, selector)(any, NAMED("retain"));
}

void ns_release(object any) {
    SEND(void, object, selector)(any, NAMED("release"));
}

const char *ns_utf8_string(object string) {
    return SEND(const char *, object, selector)(string, NAMED("UTF8String"));
}

object ns_localized_description(object error) {
    return SEND(object, object, selector)(error, NAMED("localizedDescription"));
}

uint64_t ns_count(object array) {
    return SEND(uint64_t, object, selector)(array, NAMED("count"));
}

object ns_object_at_index(object array, uint64_t index) {
    return SEND(object, object, selector, uint64_t)(array, NAMED("objectAtIndex:"), index);
}

object ns_operating_system_version_string(object process_info) {
    return SEND(object, object, selector)(process_info, NAMED("operatingSystemVersionString"));
}

object mtl_name(object device) {
    return SEND(object, object, selector)(device, NAMED("name"));
}

bool mtl_has_unified_memory(object device) {
    return SEND(objc_bool, object, selector)(device, NAMED("hasUnifiedMemory"));
}

bool mtl_supports_family(object device, int64_t family) {
    return SEND(objc_bool, object, selector, int64_t)(device, NAMED("supportsFamily:"), family);
}

uint64_t mtl_max_buffer_length(object device) {
    return SEND(uint64_t, object, selector)(device, NAMED("maxBufferLength"));
}

uint64_t mtl_max_threadgroup_memory_length(object device) {
    return SEND(uint64_t, object, selector)(device, NAMED("maxThreadgroupMemoryLength"));
}

object mtl_new_command_queue(object device) {
    return SEND(object, object, selector)(device, NAMED("newCommandQueue"));
}

object mtl_new_buffer_with_length(object device, uint64_t length, uint64_t options) {
    return SEND(object, object, selector, uint64_t, uint64_t)(device, NAMED("newBufferWithLength:options:"), length,
                                                              options);
}

void *mtl_contents(object buffer) {
    return SEND(void *, object, selector)(buffer, NAMED("contents"));
}

void mtl_set_language_version(object options, uint64_t version) {
    SEND(void, object, selector, uint64_t)(options, NAMED("setLanguageVersion:"), version);
}

void mtl_set_fast_math_enabled(object options, bool enabled) {
    SEND(void, object, selector, objc_bool)(options, NAMED("setFastMathEnabled:"), (objc_bool)enabled);
}

void mtl_set_math_mode(object options, int64_t mode) {
    SEND(void, object, selector, int64_t)(options, NAMED("setMathMode:"), mode);
}

void mtl_set_math_floating_point_functions(object options, int64_t functions) {
    SEND(void, object, selector, int64_t)(options, NAMED("setMathFloatingPointFunctions:"), functions);
}

object mtl_new_library_with_source(object device, object source, object options, object *error) {
    return SEND(object, object, selector, object, object,
                object *)(device, NAMED("newLibraryWithSource:options:error:"), source, options, error);
}

object mtl_new_function_with_name(object library, object name) {
    return SEND(object, object, selector, object)(library, NAMED("newFunctionWithName:"), name);
}

object mtl_new_compute_pipeline_state(object device, object function, object *error) {
    return SEND(object, object, selector, object, object *)(device, NAMED("newComputePipelineStateWithFunction:error:"),
                                                            function, error);
}

uint64_t mtl_max_total_threads_per_threadgroup(object pipeline) {
    return SEND(uint64_t, object, selector)(pipeline, NAMED("maxTotalThreadsPerThreadgroup"));
}

object mtl_command_buffer(object queue) {
    return SEND(object, object, selector)(queue, NAMED("commandBuffer"));
}

object mtl_compute_command_encoder(object commands) {
    return SEND(object, object, selector)(commands, NAMED("computeCommandEncoder"));
}

void mtl_set_compute_pipeline_state(object encoder, object pipeline) {
    SEND(void, object, selector, object)(encoder, NAMED("setComputePipelineState:"), pipeline);
}

void mtl_set_buffer(object encoder, object buffer, uint64_t offset, uint64_t index) {
    SEND(void, object, selector, object, uint64_t, uint64_t)
    (encoder, NAMED("setBuffer:offset:atIndex:"), buffer, offset, index);
}

void mtl_set_bytes(object encoder, const void *bytes, uint64_t length, uint64_t index) {
    SEND(void, object, selector, const void *, uint64_t, uint64_t)
    (encoder, NAMED("setBytes:length:atIndex:"), bytes, length, index);
}

void mtl_dispatch_threadgroups(object encoder, mtl_size groups, mtl_size work_group_size) {
    SEND(void, object, selector, mtl_size, mtl_size)
    (encoder, NAMED("dispatchThreadgroups:threadsPerThreadgroup:"), groups, work_group_size);
}

object mtl_blit_command_encoder(object commands) {
    return SEND(object, object, selector)(commands, NAMED("blitCommandEncoder"));
}

void mtl_copy_from_buffer(object encoder, object from, uint64_t from_offset, object to, uint64_t to_offset,
                          uint64_t size) {
    SEND(void, object, selector, object, uint64_t, object, uint64_t, uint64_t)
    (encoder, NAMED("copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:"), from, from_offset, to, to_offset,
     size);
}

void mtl_end_encoding(object encoder) {
    SEND(void, object, selector)(encoder, NAMED("endEncoding"));
}

void mtl_commit(object commands) {
    SEND(void, object, selector)(commands, NAMED("commit"));
}

void mtl_wait_until_completed(object commands) {
    SEND(void, object, selector)(commands, NAMED("waitUntilCompleted"));
}

uint64_t mtl_status(object commands) {
    return SEND(uint64_t, object, selector)(commands, NAMED("status"));
}

object mtl_error(object commands) {
    return SEND(object, object, selector)(commands, NAMED("error"));
}

double mtl_gpu_start_time(object commands) {
    return SEND(double, object, selector)(commands, NAMED("GPUStartTime"));
}

double mtl_gpu_end_time(object commands) {
    return SEND(double, object, selector)(commands, NAMED("GPUEndTime"));
}
