/* An open device, and the packed weights that its programs share. */
#ifndef MIAI_CPU_SIMD_DEVICE_H
#define MIAI_CPU_SIMD_DEVICE_H

#include <miai/backend.h>

#include "common/slabs.h"
#include "common/weight_cache.h"
#include "cpu/simd/compressed/compressed.h"
#include "cpu/simd/direct/direct.h"
#include "cpu/simd/int16/int16.h"
#include "cpu/simd/int8/int8.h"
#include "cpu/simd/integer/integer.h"
#include "cpu/simd/kernels/kernels.h"
#include "cpu/simd/paired/paired.h"

typedef struct cpu_device {
    const miai_host *host;
    const kernels *kernels;
    const direct_kernels *direct;
    const integer_kernels *const *integer; /* by type */
    const compressed_kernels *compressed;
    const int8_kernels *int8;
    const int16_kernels *int16;   /* NULL if every GEMM is in f32 */
    const paired_kernels *paired; /* NULL if no GEMM is paired */
    bool splits_vectors;          /* runs a vector as two halves, so the `narrower` direct kernels are as fast */
    weight_cache weights;
    slab_heap weight_memory;
    uint64_t last_packed; /* the content_id of the newest packed weights, until weights_note_packed has seen it */
} cpu_device;

/* Everything that determines the packed bytes. */
typedef struct weights_key {
    uint64_t content_id;
    miai_op op; /* that reads them */
    size_t groups;
    size_t winograd_tile; /* 0 for none */
    bool is_quantised;
} weights_key;

typedef struct packed_weights {
    cache_entry entry;
    float *data;
    slab_piece memory;
    bool are_finite; /* false until a sparse GEMM has checked */
    bool are_paired;
    float *paired_terms; /* NULL until a GEMM that may be paired has measured the weights */
} packed_weights;

/* Returns a new reference, or NULL if no such weights are packed. */
packed_weights *weights_find(cpu_device *device, weights_key key);
/* Returns a new reference, or NULL if memory runs out. If `entry.references` is 1, the caller must fill `data`. */
packed_weights *weights_acquire(cpu_device *device, weights_key key, size_t float_count);
void weights_release(cpu_device *device, packed_weights *weights); /* accepts NULL */

/* Call this once a node is planned. If that has packed one of its constants, the host learns of it. */
void weights_note_packed(cpu_device *device, const miai_node *planned);

#endif
