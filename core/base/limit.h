/* The limits that docs/limits.md states. */
#ifndef MIAI_BASE_LIMIT_H
#define MIAI_BASE_LIMIT_H

#include <stdint.h>

#define LIMIT_DIMENSION ((int64_t)INT32_MAX)
#define LIMIT_TENSOR_BYTES ((int64_t)1 << 34)
#define LIMIT_PLAN_BYTES ((int64_t)1 << 36)
#define LIMIT_FOLDED_BYTES ((int64_t)1 << 28) /* plus LIMIT_FOLDED_GROWTH times the model's own constants */
#define LIMIT_FOLDED_GROWTH 32
#define LIMIT_NODES 2000000
#define LIMIT_UNROLLED_STEPS 8192 /* of a recurrent op that is lowered */
#define LIMIT_INPUTS 4096
#define LIMIT_JSON_BYTES ((int64_t)1 << 28)
#define LIMIT_JSON_DEPTH 1000
#define LIMIT_UNZIPPED_BYTES ((int64_t)1 << 28) /* and LIMIT_EXPANSION times the compressed bytes */
#define LIMIT_DECOMPRESSED_BYTES ((int64_t)1 << 32)
#define LIMIT_EXPANDED_BYTES ((int64_t)1 << 24) /* and LIMIT_EXPANSION times the compressed bytes so far */
#define LIMIT_EXPANSION 32
#define LIMIT_STREAM_BYTES ((int64_t)1 << 30) /* from a pipe, which may never end */
#define LIMIT_THREADS 1024
#define LIMIT_BACKENDS 8
#define LIMIT_PLAN_CACHE 65536
#define LIMIT_PLAN_CACHE_MIB 1048576
#define LIMIT_CONFIG_OPTIONS 256
#define LIMIT_PREPARED_BATCH 4096
#define LIMIT_PREPARED_PLANS LIMIT_PREPARED_BATCH /* that one context keeps */
#define LIMIT_STAGES 65536
#define LIMIT_NESTING 128                        /* of loops, and of the conditions on which a node runs */
#define LIMIT_LOOP_ITERATIONS ((int64_t)1 << 22) /* of all loops in one run */
#define LIMIT_SAMPLING_RATIO 64
#define LIMIT_ONNX_FILE_BYTES ((int64_t)INT32_MAX) /* protobuf's own */
#define LIMIT_ONNX_MESSAGE_BYTES ((int64_t)1 << 29)
#define LIMIT_ONNX_NESTING 64
#define LIMIT_ONNX_ATTRIBUTES 256
#define LIMIT_ONNX_RANK_CHOICES 1024 /* for the inputs of one node whose ranks only a plan knows */

#endif
