#include "memory.h"

#include "status.h"

#include <stdlib.h>
#include <string.h>

#define ALIGNMENT 64
#define ALLOCATOR_VERSION 24
#define NVIDIA 0x10DE
#define AMD 0x1002
#define INTEL 0x8086
#define MICROSOFT 0x1414

static const OrtMemoryInfo host_memory = {.name = "Cpu"};

const OrtMemoryInfo *memory_of_host(void) {
    return &host_memory;
}

OrtStatus *memory_check_host(const OrtMemoryInfo *info) {
    if (!info) {
        return status_new(ORT_INVALID_ARGUMENT, "the memory info is NULL");
    }
    if (info->device_type == OrtMemoryInfoDeviceType_CPU ||
        info->device_memory_type == OrtDeviceMemoryType_HOST_ACCESSIBLE) {
        return NULL;
    }
    return status_new(ORT_NOT_IMPLEMENTED,
                      "tensors in '%s' memory are not supported. Let the program use its CPU provider: miai's config "
                      "still decides the device",
                      info->name);
}

static OrtStatus *memory_info_new(const char *name, OrtMemoryInfo fields, OrtMemoryInfo **out) {
    if (!name || !*name || strlen(name) >= sizeof fields.name) {
        return status_new(ORT_INVALID_ARGUMENT, "a memory info needs a name of 1 to %zu bytes", sizeof fields.name - 1);
    }
    memcpy(fields.name, name, strlen(name) + 1);
    *out = malloc(sizeof **out);
    if (*out) {
        **out = fields;
    }
    return status_if_null(*out);
}

OrtStatus *ort_CreateMemoryInfo(const char *name, OrtAllocatorType allocator_type, int id, OrtMemType memory_type,
                                OrtMemoryInfo **out) {
    static const struct {
        const char *name;
        uint32_t vendor;
        bool is_pinned;
    } devices[] = {
        {"Cuda", NVIDIA, false},     {"CudaPinned", NVIDIA, true}, {"Hip", AMD, false},
        {"HipPinned", AMD, true},    {"DML", MICROSOFT, false},    {"OpenVINO_GPU", INTEL, false},
        {"WebGPU_Buffer", 0, false},
    };
    OrtMemoryInfo fields = {.allocator_type = allocator_type, .id = id, .memory_type = memory_type};
    for (size_t i = 0; name && i < sizeof devices / sizeof *devices; i++) {
        if (strcmp(name, devices[i].name) == 0) {
            fields.vendor = devices[i].vendor;
            fields.device_type = OrtMemoryInfoDeviceType_GPU;
            fields.device_memory_type =
                devices[i].is_pinned ? OrtDeviceMemoryType_HOST_ACCESSIBLE : OrtDeviceMemoryType_DEFAULT;
            return memory_info_new(name, fields, out);
        }
    }
    if (name && strcmp(name, host_memory.name) == 0) {
        return ort_CreateCpuMemoryInfo(allocator_type, memory_type, out);
    }
    return status_new(ORT_INVALID_ARGUMENT, "'%s' is not a known kind of memory", name ? name : "");
}

OrtStatus *ort_CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type, OrtMemoryInfo **out) {
    OrtMemoryInfo fields = {.allocator_type = allocator_type, .memory_type = memory_type};
    return memory_info_new(host_memory.name, fields, out);
}

OrtStatus *ort_CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device_type, uint32_t vendor, int32_t id,
                                   OrtDeviceMemoryType memory_type, size_t alignment, OrtAllocatorType allocator_type,
                                   OrtMemoryInfo **out) {
    (void)alignment;
    OrtMemoryInfo fields = {.allocator_type = allocator_type,
                            .id = id,
                            .memory_type = memory_type ? OrtMemTypeCPUOutput : OrtMemTypeDefault,
                            .device_type = device_type,
                            .device_memory_type = memory_type,
                            .vendor = vendor};
    return memory_info_new(name, fields, out);
}

void ort_ReleaseMemoryInfo(OrtMemoryInfo *info) {
    free(info);
}

OrtStatus *ort_CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out) {
    bool is_equal = strcmp(a->name, b->name) == 0 && a->allocator_type == b->allocator_type && a->id == b->id &&
                    a->memory_type == b->memory_type && a->device_type == b->device_type && a->vendor == b->vendor;
    *out = is_equal ? 0 : -1;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetName(const OrtMemoryInfo *info, const char **out) {
    *out = info->name;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetId(const OrtMemoryInfo *info, int *out) {
    *out = info->id;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetMemType(const OrtMemoryInfo *info, OrtMemType *out) {
    *out = info->memory_type;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetType(const OrtMemoryInfo *info, OrtAllocatorType *out) {
    *out = info->allocator_type;
    return NULL;
}

void ort_MemoryInfoGetDeviceType(const OrtMemoryInfo *info, OrtMemoryInfoDeviceType *out) {
    *out = info->device_type;
}

OrtDeviceMemoryType ort_MemoryInfoGetDeviceMemType(const OrtMemoryInfo *info) {
    return info->device_memory_type;
}

uint32_t ort_MemoryInfoGetVendorId(const OrtMemoryInfo *info) {
    return info->vendor;
}

/* ---- Allocators. All that the library hands out are the same one. ---- */

static void *host_allocate(OrtAllocator *self, size_t bytes) {
    (void)self;
    void *memory = NULL;
    return bytes > 0 && posix_memalign(&memory, ALIGNMENT, bytes) == 0 ? memory : NULL;
}

static void host_free(OrtAllocator *self, void *memory) {
    (void)self;
    free(memory);
}

static const OrtMemoryInfo *host_info(const OrtAllocator *self) {
    (void)self;
    return &host_memory;
}

static OrtStatus *no_statistics(const OrtAllocator *self, OrtKeyValuePairs **out) {
    (void)self;
    ort_CreateKeyValuePairs(out);
    return status_if_null(*out);
}

OrtAllocator *allocator_of_host(void) {
    static OrtAllocator host = {ALLOCATOR_VERSION, host_allocate, host_free, host_info,
                                host_allocate,     no_statistics, NULL};
    return &host;
}

OrtStatus *allocator_copy_text(OrtAllocator *allocator, const char *text, char **out) {
    *out = allocator->Alloc(allocator, strlen(text) + 1);
    if (*out) {
        memcpy(*out, text, strlen(text) + 1);
    }
    return status_if_null(*out);
}

OrtStatus *ort_GetAllocatorWithDefaultOptions(OrtAllocator **out) {
    *out = allocator_of_host();
    return NULL;
}

OrtStatus *ort_CreateAllocator(const OrtSession *session, const OrtMemoryInfo *info, OrtAllocator **out) {
    (void)session;
    OrtStatus *status = memory_check_host(info);
    return status ? status : ort_GetAllocatorWithDefaultOptions(out);
}

OrtStatus *ort_GetSharedAllocator(OrtEnv *env, const OrtMemoryInfo *info, OrtAllocator **out) {
    (void)env;
    *out = info->device_type == OrtMemoryInfoDeviceType_CPU ? allocator_of_host() : NULL;
    return NULL;
}

void ort_ReleaseAllocator(OrtAllocator *allocator) {
    (void)allocator;
}

OrtStatus *ort_AllocatorAlloc(OrtAllocator *allocator, size_t bytes, void **out) {
    *out = allocator->Alloc(allocator, bytes);
    return bytes > 0 ? status_if_null(*out) : NULL;
}

OrtStatus *ort_AllocatorFree(OrtAllocator *allocator, void *memory) {
    allocator->Free(allocator, memory);
    return NULL;
}

OrtStatus *ort_AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **out) {
    *out = allocator->Info(allocator);
    return NULL;
}

OrtStatus *ort_AllocatorGetStats(const OrtAllocator *allocator, OrtKeyValuePairs **out) {
    bool has_own = allocator->version >= 23 && allocator->GetStats;
    return has_own ? allocator->GetStats(allocator, out) : no_statistics(allocator, out);
}

/* ---- miai plans its own memory, so these objects hold nothing. ---- */

static char placeholder;

OrtStatus *ort_CreateArenaCfg(size_t limit, int strategy, int first_chunk, int dead_bytes, OrtArenaCfg **out) {
    (void)limit, (void)strategy, (void)first_chunk, (void)dead_bytes;
    *out = (OrtArenaCfg *)&placeholder;
    return NULL;
}

OrtStatus *ort_CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count, OrtArenaCfg **out) {
    (void)keys, (void)values, (void)count;
    *out = (OrtArenaCfg *)&placeholder;
    return NULL;
}

void ort_ReleaseArenaCfg(OrtArenaCfg *settings) {
    (void)settings;
}

OrtStatus *ort_CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **out) {
    *out = (OrtPrepackedWeightsContainer *)&placeholder;
    return NULL;
}

void ort_ReleasePrepackedWeightsContainer(OrtPrepackedWeightsContainer *container) {
    (void)container;
}
