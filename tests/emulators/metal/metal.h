/* What the emulator's Metal classes share. */
#ifndef MIAI_TESTS_EMULATORS_METAL_METAL_H
#define MIAI_TESTS_EMULATORS_METAL_METAL_H

#include "kernel.h"
#include "runtime.h"

#define MAX_GROUP_MEMORY 32768

typedef struct MTLSize {
    uint64_t width;
    uint64_t height;
    uint64_t depth;
} MTLSize;

/* A Mac that can be emulated. */
typedef struct profile {
    const char *name;
    int64_t apple_family; /* the newest family that the device is in, or 0 */
    int macos;
    uint64_t pipeline_threads; /* 0: as many as the device */
    bool is_discrete;
    bool has_metal3; /* all from Apple7 on have it anyway */
    bool is_unlisted;
    bool rejects_matrices;
} profile;

const profile *played(void);

/* Returns why the emulated device cannot compile this kernel, or NULL if it can. */
const char *missing_feature(const kernel_info *kernel);

typedef struct buffer {
    object base;
    unsigned char *contents;
    size_t length;
    bool is_private;
} buffer;
extern const class_info buffer_class;

object *device_new_buffer(object *device, selector sent, uint64_t length, uint64_t options);

/* A library, a function and a pipeline are all one kernel. */
typedef struct compiled {
    object base;
    const kernel_info *kernel;
} compiled;
extern const class_info pipeline_class;

object *device_new_library(object *device, selector sent, object *source, object *given_options, object **error);
object *device_new_pipeline(object *device, selector sent, object *function, object **error);
uint64_t pipeline_thread_limit(const kernel_info *kernel);

object *device_new_queue(void);

#endif
