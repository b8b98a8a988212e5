/* The dialect's matrix unit on SIMD-group matrices. A 16x16 matrix is four of them, row by row. */
typedef struct {
    simdgroup_matrix<OPERAND, 8> parts[4];
} lhs_matrix;

typedef lhs_matrix rhs_matrix;

typedef struct {
    simdgroup_float8x8 parts[4];
} sum_matrix;

#define FOR_PARTS UNROLL for (uint part = 0; part < 4; part++)
#define PART_AT(pointer, stride, down, across) ((pointer) + (down) * 8 * (stride) + (across) * 8), stride, ulong2(0, 0)

#define MATRIX_LOAD_LHS(m, pointer, stride) \
    FOR_PARTS simdgroup_load((m).parts[part], PART_AT(pointer, stride, part / 2, part % 2), false)
#define MATRIX_LOAD_RHS MATRIX_LOAD_LHS
#define MATRIX_LOAD_RHS_TRANSPOSED(m, pointer, stride) \
    FOR_PARTS simdgroup_load((m).parts[part], PART_AT(pointer, stride, part % 2, part / 2), true)
#define MATRIX_STORE(sum, pointer, stride) \
    FOR_PARTS simdgroup_store((sum).parts[part], PART_AT(pointer, stride, part / 2, part % 2), false)
#define MATRIX_CLEAR(sum) FOR_PARTS (sum).parts[part] = make_filled_simdgroup_matrix<float, 8, 8>(0.0f)
#define MATRIX_ADD_PRODUCT(sum, a, b) \
    UNROLL for (uint inner = 0; inner < 2; inner++) FOR_PARTS simdgroup_multiply_accumulate( \
        (sum).parts[part], (a).parts[part / 2 * 2 + inner], (b).parts[inner * 2 + part % 2], (sum).parts[part])

#define QUICK_EXP2(x) exp2(x)

/* Metal has no asynchronous copies. */
#define COPY_CHUNK(to, from, exists) \
    (*(threadgroup uint4 *)(to) = (exists) ? *(device const uint4 *)(from) : uint4(0U))
#define COPY_ELEMENT(to, from, exists) (*(to) = (exists) ? *(from) : (OPERAND)0.0f)
#define COMMIT_COPIES()
#define WAIT_FOR_COPIES(pending)

/* Which thread holds which element is not specified, so shares pass through local memory. */
#define SIMD_BARRIER() simdgroup_barrier(mem_flags::mem_threadgroup)
#define FOR_SHARES UNROLL for (uint at = 0; at < 8; at++)
#define SHARE_PLACE (MATRIX_ROW(LOCAL_ID(0) % 32, at) * 16 + MATRIX_COLUMN(LOCAL_ID(0) % 32, at))
#define MATRIX_TO_SHARES(shares, sum, scratch) do { \
    MATRIX_STORE(sum, scratch, 16); \
    SIMD_BARRIER(); \
    FOR_SHARES (shares)[at] = (scratch)[SHARE_PLACE]; \
    SIMD_BARRIER(); \
} while (0)
#define GATHER_SHARES(m, shares, type, scratch) do { \
    FOR_SHARES ((threadgroup type *)(scratch))[SHARE_PLACE] = (type)(shares)[at]; \
    SIMD_BARRIER(); \
    MATRIX_LOAD_LHS(m, (threadgroup type *)(scratch), 16); \
    SIMD_BARRIER(); \
} while (0)
#define MATRIX_FROM_SHARES(sum, shares, scratch) GATHER_SHARES(sum, shares, float, scratch)
#define LHS_FROM_SHARES(m, shares, scratch) GATHER_SHARES(m, shares, OPERAND, scratch)
