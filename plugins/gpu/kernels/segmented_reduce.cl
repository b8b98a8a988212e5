/*
 * Macros for kernels that reduce segments (ops/segmented_reduce.h). With SUB_GROUPS, a sub-group of threads shares each
 * segment. The host chooses its size, and it communicates through local memory, so it need not match the hardware's. To
 * coalesce loads, adjacent threads take adjacent segments if segments are interleaved in memory, and otherwise adjacent
 * elements of one segment.
 */
#define SUB_GROUP_SIZE (1U << SUB_GROUP_BITS)
#define SUB_GROUP_LOCAL_ID (GLOBAL_X >> INTERLEAVE_BITS & (SUB_GROUP_SIZE - 1))
#define SEGMENT \
    (GLOBAL_X >> (INTERLEAVE_BITS + SUB_GROUP_BITS) << INTERLEAVE_BITS | (GLOBAL_X & ((1U << INTERLEAVE_BITS) - 1)))

/* Declares the thread's segment. A surplus thread gets an empty one, because it must still reach the barriers. */
#define BEGIN_SEGMENT(type) \
    SUB_GROUP_SCRATCH(type); \
    const uint segment = SEGMENT; \
    const uint segment_length = segment < p.segments ? p.length : 0; \
    const uint segment_start = segment + DIVIDE(segment, inner) * (p.length - 1) * p.inner

#define ELEMENT(i) (segment_start + (i) * p.inner)
#define FOR_OWN_ELEMENTS(i) for (uint i = SUB_GROUP_LOCAL_ID; i < segment_length; i += SUB_GROUP_SIZE)

/* Reduces `term`, an expression in i, over the segment. Every thread of the sub-group gets the result in `total`. */
#define REDUCE(type, total, identity, combine, term) \
    type total = identity; \
    FOR_OWN_ELEMENTS(i) { \
        const type next = term; \
        total = combine(total, next); \
    } \
    REDUCE_SUB_GROUP(total, combine)

/* Like REDUCE, for a compensated sum of floats. */
#define PLUS(a, b) ((a) + (b))
#define SUM(total, term) \
    float total = 0.0f; \
    float total##_part = 0.0f; \
    for (uint block = SUB_GROUP_LOCAL_ID; block < segment_length; block += SUM_BLOCK * SUB_GROUP_SIZE) { \
        const uint block_end = min(block + SUM_BLOCK * SUB_GROUP_SIZE, segment_length); \
        for (uint i = block; i < block_end; i += SUB_GROUP_SIZE) { \
            total##_part += term; \
        } \
        KAHAN_ADD(float, total, total##_part); \
    } \
    REDUCE_SUB_GROUP(total, PLUS)

#define EPILOGUE_AT(index, value) do { \
    const uint result_row = DIVIDE(index, columns); \
    EPILOGUE(result_row, (index) - result_row * p.columns, value); \
} while (0)

#if SUB_GROUPS
#define INTERLEAVE_BITS p.interleave_bits
#define SUB_GROUP_BITS p.sub_group_bits
#define SUB_GROUP_SCRATCH(type) LOCAL_ARRAY type parts[GROUP_X]
#define REDUCE_SUB_GROUP(total, combine) do { \
    parts[LOCAL_ID(0)] = total; \
    BARRIER(); \
    for (uint distance = SUB_GROUP_SIZE / 2; distance > 0; distance /= 2) { \
        if (SUB_GROUP_LOCAL_ID < distance) { \
            total = combine(total, parts[LOCAL_ID(0) + (distance << INTERLEAVE_BITS)]); \
            parts[LOCAL_ID(0)] = total; \
        } \
        BARRIER(); \
    } \
    total = parts[LOCAL_ID(0) - (SUB_GROUP_LOCAL_ID << INTERLEAVE_BITS)]; \
    BARRIER(); \
} while (0)
#else
#define INTERLEAVE_BITS 0
#define SUB_GROUP_BITS 0
#define SUB_GROUP_SCRATCH(type)
#define REDUCE_SUB_GROUP(total, combine)
#endif
