/*
 * The dialect's matrix unit on tensor cores, from sm_75 on. A 16x16 matrix is one A fragment of PTX's mma.m16n8k16, or
 * two B or C fragments side by side.
 */
struct lhs_matrix {
    uint pairs[4];
};

struct rhs_matrix {
    uint pairs[4];
};

struct sum_matrix {
    float values[8];
};

/* Unless it is told how many groups on a core are enough, ptxas may spill registers to make room for one more. */
#ifdef GROUPS_PER_CORE
#undef KERNEL
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_X, GROUPS_PER_CORE)
#endif

#define WARP_LANE (threadIdx.x % 32)
#define SHARED_ADDRESS(pointer) ((uint)__cvta_generic_to_shared(pointer))

/* Loads four 8x8 blocks. Each thread gives the address of one of their 32 rows. */
INLINE void load_blocks(uint *to, const half *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(SHARED_ADDRESS(row))
                 : "memory");
}

INLINE void load_blocks_transposed(uint *to, const half *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(SHARED_ADDRESS(row))
                 : "memory");
}

/* A B fragment holds columns, so it is the row-major matrix that needs the transposing load. */
#define MATRIX_LOAD_LHS(m, pointer, stride) \
    load_blocks((m).pairs, (pointer) + WARP_LANE % 16 * (stride) + WARP_LANE / 16 * 8)
#define MATRIX_LOAD_RHS(m, pointer, stride) \
    load_blocks_transposed((m).pairs, (pointer) + WARP_LANE % 16 * (stride) + WARP_LANE / 16 * 8)
#define MATRIX_LOAD_RHS_TRANSPOSED(m, pointer, stride) \
    load_blocks((m).pairs, (pointer) + (WARP_LANE % 8 + WARP_LANE / 16 * 8) * (stride) + WARP_LANE / 8 % 2 * 8)

struct alignas(16) chunk {
    uint words[4];
};

#if __CUDA_ARCH__ >= 800
INLINE void add_product_16x8(float *sum, const uint *a, const uint *b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

INLINE uint pair_of_halves(float low, float high) {
    uint pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

INLINE void copy_chunk(half *to, const half *from, bool exists) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(SHARED_ADDRESS(to)), "l"(__cvta_generic_to_global(from)), "r"(exists ? 16 : 0)
                 : "memory");
}

INLINE void commit_copies() {
    asm volatile("cp.async.commit_group;" : : : "memory");
}

template <int PENDING> INLINE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}
#else
INLINE void add_product_16x8(float *sum, const uint *a, const uint *b) {
#pragma unroll
    for (int k = 0; k < 2; k++) {
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                     : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
    }
}

INLINE uint pair_of_halves(float low, float high) {
    return (uint)narrowed(high).bits << 16 | narrowed(low).bits;
}

INLINE void copy_chunk(half *to, const half *from, bool exists) {
    *(chunk *)to = exists ? *(const chunk *)from : chunk{};
}

INLINE void commit_copies() {}
template <int PENDING> INLINE void wait_for_copies() {}
#endif

#define COPY_CHUNK(to, from, exists) copy_chunk(to, from, exists)
#define COPY_ELEMENT(to, from, exists) (*(to) = (exists) ? *(from) : half{})
#define COMMIT_COPIES() commit_copies()
#define WAIT_FOR_COPIES(pending) wait_for_copies<pending>()

INLINE void add_product(sum_matrix &sum, const lhs_matrix &a, const rhs_matrix &b) {
    add_product_16x8(sum.values, a.pairs, b.pairs);
    add_product_16x8(sum.values + 4, a.pairs, b.pairs + 2);
}

INLINE void store_sums(const sum_matrix &sum, float *to, uint stride) {
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
        float2 pair;
        pair.lane[0] = sum.values[i];
        pair.lane[1] = sum.values[i + 1];
        *(float2 *)(to + MATRIX_ROW(WARP_LANE, i) * stride + MATRIX_COLUMN(WARP_LANE, i)) = pair;
    }
}

/* exp2f would take three more instructions, to give subnormal results. */
INLINE float quick_exp2(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

#define QUICK_EXP2(x) quick_exp2(x)
#define MATRIX_CLEAR(sum) ((sum) = sum_matrix{})
#define MATRIX_ADD_PRODUCT(sum, a, b) add_product(sum, a, b)
#define MATRIX_STORE(sum, pointer, stride) store_sums(sum, pointer, stride)

/* A thread's shares are its fragments' own elements, so these move nothing. */
#define MATRIX_TO_SHARES(shares, sum, scratch) UNROLL for (int at = 0; at < 8; at++) (shares)[at] = (sum).values[at]
#define MATRIX_FROM_SHARES(sum, shares, scratch) UNROLL for (int at = 0; at < 8; at++) (sum).values[at] = (shares)[at]
#define LHS_FROM_SHARES(m, shares, scratch) \
    UNROLL for (int at = 0; at < 4; at++) (m).pairs[at] = pair_of_halves((shares)[2 * at], (shares)[2 * at + 1])
