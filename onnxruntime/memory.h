/* Descriptions of memory, and allocators. Every tensor that a program sees is in host memory, whatever the backend. */
#ifndef MIAI_ONNXRUNTIME_MEMORY_H
#define MIAI_ONNXRUNTIME_MEMORY_H

#include "functions.h"

struct OrtMemoryInfo {
    char name[64];
    OrtAllocatorType allocator_type;
    int id;
    OrtMemType memory_type;
    OrtMemoryInfoDeviceType device_type;
    OrtDeviceMemoryType device_memory_type;
    uint32_t vendor;
};

/* Both are static. Memory from the allocator is aligned to 64 bytes. */
const OrtMemoryInfo *memory_of_host(void);
OrtAllocator *allocator_of_host(void);

/* Refuses memory that this process cannot address. */
OrtStatus *memory_check_host(const OrtMemoryInfo *info);

/* Copies text into memory from a program's allocator. */
OrtStatus *allocator_copy_text(OrtAllocator *allocator, const char *text, char **out);

#endif
