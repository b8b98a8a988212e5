/* Device memory, pinned memory, and copies between the host and the device. */
#include "driver.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#define DEVICE_MEMORY "device allocation"
#define PINNED_MEMORY "pinned allocation"
#define ALIGNMENT 256

/* x86-64 has no such addresses, so the host faults on device memory. */
#define FIRST_DEVICE_ADDRESS ((uintptr_t)0xd0 << 48)

/* The device's list is in order of address. */
static allocation *on_device;
static allocation *pinned;

static size_t aligned(size_t bytes) {
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static allocation **link_to(allocation **list, uintptr_t address) {
    while (*list && address - (*list)->address >= (*list)->bytes) {
        list = &(*list)->next;
    }
    return list;
}

static allocation *insert(allocation **link, const char *kind, CUcontext context, size_t bytes, size_t storage_bytes) {
    REQUIRE(bytes > 0, "a %s of 0 bytes is an invalid value", kind);
    allocation *self = emulator_object_new(kind, sizeof *self, context);
    self->bytes = bytes;
    self->storage = guarded_new(storage_bytes);
    self->storage_bytes = storage_bytes;
    self->next = *link;
    *link = self;
    return self;
}

/* The driver only "may" wait for the work that uses the memory. Returns its size. */
static size_t discard(allocation **list, uintptr_t address, const char *kind, const char *function) {
    allocation **link = link_to(list, address);
    allocation *self = *link;
    REQUIRE(self && self->address == address, "%s is given an address that starts no %s", function, kind);
    emulator_expect(self, kind, function);
    REQUIRE(self->held.uses == 0, "%s frees memory that work in a stream still needs", function);
    self->held.base.is_alive = false;
    guarded_free(self->storage, self->storage_bytes);
    *link = self->next;
    return self->bytes;
}

/* As on a card, an address that was freed is soon given out again. */
CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    ENTER_HEALTHY();
    if (bytesize > context->card->memory_bytes - context->allocated_bytes) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    uintptr_t address = FIRST_DEVICE_ADDRESS;
    allocation **link = &on_device;
    for (; *link && (*link)->address - address < bytesize; link = &(*link)->next) {
        address = (*link)->address + aligned((*link)->bytes);
    }
    insert(link, DEVICE_MEMORY, context, bytesize, bytesize)->address = address;
    context->allocated_bytes += bytesize;
    *dptr = address;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
    ENTER();
    context->allocated_bytes -= discard(&on_device, dptr, DEVICE_MEMORY, __func__);
    return context->sticky_error;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags) {
    ENTER_HEALTHY();
    REQUIRE(Flags == 0 || Flags == CU_MEMHOSTALLOC_PORTABLE, "%s has only plain and portable memory here", __func__);
    if (emulator_has_fault("no_pinned_memory", NULL)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    allocation *self = insert(&pinned, PINNED_MEMORY, context, bytesize, aligned(bytesize));
    self->address = (uintptr_t)self->storage;
    size_t lead = self->address % (size_t)getpagesize();
    REQUIRE(madvise(self->storage - lead, lead + bytesize, MADV_DONTFORK) == 0, "madvise failed");
    *pp = self->storage;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p) {
    ENTER();
    discard(&pinned, (uintptr_t)p, PINNED_MEMORY, __func__);
    return context->sticky_error;
}

static void *hold_range(work *item, allocation *found, uintptr_t address, size_t bytes, const char *user) {
    size_t offset = address - found->address;
    REQUIRE(bytes <= found->bytes - offset, "%s reaches %zu bytes past the end of a %s", user,
            bytes - (found->bytes - offset), found->held.base.kind);
    hold(item, &found->held);
    return found->storage + offset;
}

void *hold_device_memory(work *item, CUdeviceptr address, size_t bytes, const char *user) {
    allocation *found = *link_to(&on_device, address);
    REQUIRE(found, "%s is given an address that is in no device allocation, or in one that was freed", user);
    emulator_expect(found, DEVICE_MEMORY, user);
    return hold_range(item, found, address, bytes, user);
}

void require_no_overrun(const work *item, const char *user) {
    for (size_t i = 0; i < item->held_count; i++) {
        if (strcmp(item->held[i]->base.kind, DEVICE_MEMORY) == 0) {
            const allocation *each = (const allocation *)item->held[i];
            REQUIRE(!guarded_was_overrun(each->storage, each->bytes), "kernel %s wrote outside a buffer", user);
        }
    }
}

/* A copy of pageable memory only "might" be synchronous, so it too waits in the stream. */
typedef struct copy {
    work base;
    void *to;
    const void *from;
    size_t bytes;
    uint64_t hash; /* of what an upload's source held at first */
} copy;

static void run_download(work *item, CUcontext context) {
    const copy *self = (const copy *)item;
    memcpy(self->to, self->from, self->bytes);
}

static void run_upload(work *item, CUcontext context) {
    const copy *self = (const copy *)item;
    REQUIRE(XXH3_64bits(self->from, self->bytes) == self->hash, "the host changed memory that was being uploaded");
    memcpy(self->to, self->from, self->bytes);
}

static void hold_host_memory(copy *self, const void *host, const char *event) {
    REQUIRE(host && (uintptr_t)host < FIRST_DEVICE_ADDRESS, "the host's side of a copy is no host memory");
    allocation *found = *link_to(&pinned, (uintptr_t)host);
    if (found) {
        hold_range(&self->base, found, (uintptr_t)host, self->bytes, event);
    }
    emulator_log("%s %s %zu", event, found ? "pinned" : "pageable", self->bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount, CUstream hStream) {
    ENTER_HEALTHY();
    copy *self = allocate(sizeof *self);
    *self = (copy){.base.run = run_upload, .from = srcHost, .bytes = ByteCount};
    self->to = hold_device_memory(&self->base, dstDevice, ByteCount, __func__);
    hold_host_memory(self, srcHost, "upload");
    self->hash = XXH3_64bits(srcHost, ByteCount);
    enqueue(hStream, &self->base, __func__);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
    ENTER_HEALTHY();
    copy *self = allocate(sizeof *self);
    *self = (copy){.base.run = run_download, .to = dstHost, .bytes = ByteCount};
    self->from = hold_device_memory(&self->base, srcDevice, ByteCount, __func__);
    hold_host_memory(self, dstHost, "download");
    enqueue(hStream, &self->base, __func__);
    return CUDA_SUCCESS;
}
