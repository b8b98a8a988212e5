/* The emulated devices, and their buffers. */
#include "metal.h"

#include <stdlib.h>
#include <string.h>

enum {
    MTLGPUFamilyApple1 = 1001,
    MTLGPUFamilyApple3 = 1003,
    MTLGPUFamilyApple5 = 1005,
    MTLGPUFamilyApple7 = 1007,
    MTLGPUFamilyApple9 = 1009,
    MTLGPUFamilyMac2 = 2002,
    MTLGPUFamilyMetal3 = 5001,
    MTLResourceStorageModeShared = 0,
    MTLResourceStorageModePrivate = 32,
};

#define MAX_BUFFER_BYTES ((size_t)1 << 30)

static const profile profiles[] = {
    {"apple7", MTLGPUFamilyApple7, .macos = 15},
    {"apple5", MTLGPUFamilyApple5, .macos = 14},
    {"mac2", .macos = 12, .is_discrete = true},
    {"metal3", .macos = 14, .is_discrete = true, .has_metal3 = true},
    {"silent", .macos = 10, .is_discrete = true},
    {"unlisted", MTLGPUFamilyApple7, .macos = 14, .is_unlisted = true},
    {"narrow", MTLGPUFamilyApple7, .macos = 15, .pipeline_threads = 256},
    {"cramped", MTLGPUFamilyApple7, .macos = 15, .pipeline_threads = 64},
    {"picky", MTLGPUFamilyApple7, .macos = 15, .rejects_matrices = true},
    {0},
};

const profile *played(void) {
    const char *name = getenv("METAL_EMULATOR_DEVICE");
    const profile *each = profiles;
    while (name && strcmp(each->name, name) != 0) {
        each++;
        REQUIRE(each->name, "METAL_EMULATOR_DEVICE: there is no device %s", name);
    }
    return each;
}

bool system_lacks(selector name) {
    if (strcmp(name, "setMathMode:") == 0 || strcmp(name, "setMathFloatingPointFunctions:") == 0) {
        return played()->macos < 15;
    }
    return (strcmp(name, "supportsFamily:") == 0 || strcmp(name, "hasUnifiedMemory") == 0) && played()->macos < 11;
}

const char *missing_feature(const kernel_info *kernel) {
    if (kernel->uses_matrices && (played()->apple_family < MTLGPUFamilyApple7 || played()->rejects_matrices)) {
        return "this device has no SIMD-group matrices";
    }
    bool has_int64 = played()->apple_family >= MTLGPUFamilyApple3 || played()->has_metal3;
    return kernel->uses_int64 && !has_int64 ? "this device has no 64-bit integers" : NULL;
}

static void *buffer_contents(buffer *self) {
    REQUIRE(!self->is_private, "a private buffer has no contents");
    return self->contents;
}

static void buffer_destroy(object *base) {
    buffer *self = (buffer *)base;
    guarded_free(self->contents, self->length);
}

const class_info buffer_class = {
    .name = "MTLBuffer",
    .methods = (const method[]){METHOD("contents", buffer_contents), {0}},
    .destroy = buffer_destroy,
};

object *device_new_buffer(object *device, selector sent, uint64_t length, uint64_t options) {
    REQUIRE(length > 0 && length <= MAX_BUFFER_BYTES, "%s cannot make %zu bytes", sent, (size_t)length);
    REQUIRE(options == MTLResourceStorageModeShared || options == MTLResourceStorageModePrivate,
            "%s has only shared and private storage here", sent);
    buffer *self = object_new(&buffer_class, sizeof *self);
    self->length = length;
    self->is_private = options == MTLResourceStorageModePrivate;
    self->contents = guarded_new(length);
    return &self->base;
}

/* Every emulated device has the same name, so the plugin cannot guess capabilities from it. */
static object *device_name(void) {
    return string_of("Emulator");
}

static bool has_unified_memory(void) {
    return !played()->is_discrete;
}

static bool supports_family(object *self, selector sent, int64_t family) {
    if (family >= MTLGPUFamilyApple1 && family <= MTLGPUFamilyApple9) {
        return family <= played()->apple_family;
    }
    REQUIRE(family == MTLGPUFamilyMac2 || family == MTLGPUFamilyMetal3, "unknown GPU family %ld", (long)family);
    return played()->apple_family >= MTLGPUFamilyApple7 || played()->has_metal3 ||
           (family == MTLGPUFamilyMac2 && played()->is_discrete);
}

static uint64_t max_buffer_length(void) {
    return MAX_BUFFER_BYTES;
}

static uint64_t max_group_memory(void) {
    return MAX_GROUP_MEMORY;
}

static const class_info device_class = {
    .name = "MTLDevice",
    .methods = (const method[]){METHOD("name", device_name),
                                METHOD("hasUnifiedMemory", has_unified_memory),
                                METHOD("supportsFamily:", supports_family),
                                METHOD("maxBufferLength", max_buffer_length),
                                METHOD("maxThreadgroupMemoryLength", max_group_memory),
                                METHOD("newBufferWithLength:options:", device_new_buffer),
                                METHOD("newLibraryWithSource:options:error:", device_new_library),
                                METHOD("newComputePipelineStateWithFunction:error:", device_new_pipeline),
                                METHOD("newCommandQueue", device_new_queue),
                                {0}},
};

EXPORT object *MTLCreateSystemDefaultDevice(void) {
    return object_new(&device_class, sizeof(object));
}

EXPORT object *MTLCopyAllDevices(void) {
    return array_new(played()->is_unlisted ? NULL : object_new(&device_class, sizeof(object)));
}
