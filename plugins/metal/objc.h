/*
 * Metal through the Objective-C runtime, with one exactly typed function for each selector: on arm64 a call through a
 * variadic type would pass its arguments elsewhere. A result must be released if its function has `new`, `copy` or
 * `create` in the name. Any other lasts until the pool is popped, unless it is retained.
 */
#ifndef MIAI_METAL_OBJC_H
#define MIAI_METAL_OBJC_H

#include <miai/types.h>

typedef struct objc_object *object;

typedef struct mtl_size {
    uint64_t width;
    uint64_t height;
    uint64_t depth;
} mtl_size;

enum {
    NS_UTF8_STRING_ENCODING = 4,
    MTL_RESOURCE_STORAGE_MODE_SHARED = 0,
    MTL_RESOURCE_STORAGE_MODE_PRIVATE = 32,
    MTL_COMMAND_BUFFER_STATUS_COMPLETED = 4,
    MTL_LANGUAGE_VERSION_2_3 = (2 << 16) + 3,
    MTL_MATH_MODE_SAFE = 0,
    MTL_MATH_FLOATING_POINT_FUNCTIONS_PRECISE = 1,
    MTL_GPU_FAMILY_APPLE3 = 1003,
    MTL_GPU_FAMILY_APPLE7 = 1007,
    MTL_GPU_FAMILY_MAC2 = 2002,
    MTL_GPU_FAMILY_METAL3 = 5001
};

/* Returns whether the system has Metal. If not, no other function here may be called. */
bool objc_find_metal(void);

void *objc_pool_push(void);
void objc_pool_pop(void *pool);
object mtl_copy_all_devices(void);
object mtl_create_system_default_device(void);

object ns_retain(object any);
void ns_release(object any);
bool ns_responds(object any, const char *selector_name);
object ns_string(const char *text);
const char *ns_utf8_string(object string);
object ns_localized_description(object error);
uint64_t ns_count(object array);
object ns_object_at_index(object array, uint64_t index);
object ns_process_info(void);
object ns_operating_system_version_string(object process_info);

object mtl_name(object device);
bool mtl_has_unified_memory(object device);
bool mtl_supports_family(object device, int64_t family);
uint64_t mtl_max_buffer_length(object device);
uint64_t mtl_max_threadgroup_memory_length(object device);
object mtl_new_command_queue(object device);
object mtl_new_buffer_with_length(object device, uint64_t length, uint64_t options);
void *mtl_contents(object buffer);

object mtl_new_compile_options(void);
void mtl_set_language_version(object options, uint64_t version);
void mtl_set_fast_math_enabled(object options, bool enabled);
void mtl_set_math_mode(object options, int64_t mode);
void mtl_set_math_floating_point_functions(object options, int64_t functions);
object mtl_new_library_with_source(object device, object source, object options, object *error);
object mtl_new_function_with_name(object library, object name);
object mtl_new_compute_pipeline_state(object device, object function, object *error);
uint64_t mtl_max_total_threads_per_threadgroup(object pipeline);

object mtl_command_buffer(object queue);
object mtl_compute_command_encoder(object commands);
void mtl_set_compute_pipeline_state(object encoder, object pipeline);
void mtl_set_buffer(object encoder, object buffer, uint64_t offset, uint64_t index);
void mtl_set_bytes(object encoder, const void *bytes, uint64_t length, uint64_t index);
void mtl_dispatch_threadgroups(object encoder, mtl_size groups, mtl_size work_group_size);
object mtl_blit_command_encoder(object commands);
void mtl_copy_from_buffer(object encoder, object from, uint64_t from_offset, object to, uint64_t to_offset,
                          uint64_t size);
void mtl_end_encoding(object encoder);
void mtl_commit(object commands);
void mtl_wait_until_completed(object commands);
uint64_t mtl_status(object commands);
object mtl_error(object commands);
double mtl_gpu_start_time(object commands);
double mtl_gpu_end_time(object commands);

#endif
