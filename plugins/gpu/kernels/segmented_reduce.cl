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

#if REPRODUCIBLE
/* The sum of docs/arithmetic.md. A sub-group has at least PARTS threads, each of which takes one partial sum. */
#define PARTS 16U
#define REDUCED_BLOCK 256U
#define ADD_TERM(part, term, is_squared) do { \
    const float next = term; \
    (part) = is_squared ? fma(next, next, part) : (part) + next; \
} while (0)

INLINE float add_halves(PRIVATE float *sums) {
    for (uint reach = PARTS / 2; reach > 0; reach /= 2) {
        for (uint j = 0; j < reach; j++) {
            sums[j] += sums[j + reach];
        }
    }
    return sums[0];
}

/* This one needs no barrier, so it may stand in a branch. */
#define SUM_ALONE(total, term, is_squared) \
    float total = 0.0f; \
    float total##_error = 0.0f; \
    for (uint block = 0; block < segment_length; block += REDUCED_BLOCK) { \
        const uint block_end = min(block + REDUCED_BLOCK, segment_length); \
        float sums[PARTS] = {0.0f}; \
        for (uint i = block; i < block_end; i++) { \
            ADD_TERM(sums[i % PARTS], term, is_squared); \
        } \
        ADD_COMPENSATED(total, total##_error, add_halves(sums)); \
    }

/* Each round takes a block for each PARTS threads. A block of no terms changes nothing. */
#define PART_OF(thread) parts[LOCAL_ID(0) + (((thread) - SUB_GROUP_LOCAL_ID) << INTERLEAVE_BITS)]
#define SUM_TOGETHER(total, term, is_squared) \
    float total = 0.0f; \
    float total##_error = 0.0f; \
    for (uint start = 0; start < p.length; start += SUB_GROUP_SIZE / PARTS * REDUCED_BLOCK) { \
        const uint block = start + SUB_GROUP_LOCAL_ID / PARTS * REDUCED_BLOCK; \
        const uint block_end = min(block + REDUCED_BLOCK, segment_length); \
        float part = 0.0f; \
        for (uint i = block + SUB_GROUP_LOCAL_ID % PARTS; i < block_end; i += PARTS) { \
            ADD_TERM(part, term, is_squared); \
        } \
        parts[LOCAL_ID(0)] = part; \
        BARRIER(); \
        if (SUB_GROUP_LOCAL_ID % PARTS == 0) { \
            float sums[PARTS]; \
            for (uint j = 0; j < PARTS; j++) { \
                sums[j] = PART_OF(SUB_GROUP_LOCAL_ID + j); \
            } \
            parts[LOCAL_ID(0)] = add_halves(sums); \
        } \
        BARRIER(); \
        for (uint first = 0; first < SUB_GROUP_SIZE; first += PARTS) { \
            ADD_COMPENSATED(total, total##_error, PART_OF(first)); \
        } \
        BARRIER(); \
    }

#if SUB_GROUPS
#define SUM_OF SUM_TOGETHER
#else
#define SUM_OF SUM_ALONE
#endif
#define SUM(total, term) SUM_OF(total, term, false)
#else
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
#endif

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
