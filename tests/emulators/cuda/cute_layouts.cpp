// Compares each (thread, value) position of fragments.h with the tables of CuTe, which is NVIDIA's. test_cuda.py runs
// it.
#include "fragments.h"

#include <cute/tensor.hpp>

#include <cute/atom/copy_atom.hpp>
#include <cute/atom/mma_atom.hpp>

#include <cstdio>

namespace {

constexpr int WARP = 32;
constexpr int HALF_BITS = 16;

// `agrees` takes a lane and the number of one of its values.
template <class Agrees> void report(const char *instruction, const char *operand, int values, Agrees agrees) {
    int agreeing = 0;
    for (int lane = 0; lane < WARP; lane++) {
        for (int value = 0; value < values; value++) {
            agreeing += agrees(lane, value);
        }
    }
    std::printf("%s %s: %d of %d\n", instruction, operand, agreeing, WARP * values);
}

// CuTe gives the column-major index in an m by k matrix for A, an n by k one for B, and an m by n one for C.
template <class Operation> void compare_mma(const char *name) {
    using Traits = cute::MMA_Traits<Operation>;
    const int m = cute::size<0>(typename Traits::Shape_MNK{});
    const int n = cute::size<1>(typename Traits::Shape_MNK{});
    const typename Traits::ALayout a{};
    const typename Traits::BLayout b{};
    const typename Traits::CLayout c{};
    report(name, "A", cute::size<1>(a), [&](int lane, int value) {
        const element ours = element_of_a(lane, value);
        return ours.row == a(lane, value) % m && ours.column == a(lane, value) / m;
    });
    report(name, "B", cute::size<1>(b), [&](int lane, int value) {
        const element ours = element_of_b(lane, value);
        return ours.column == b(lane, value) % n && ours.row == b(lane, value) / n;
    });
    report(name, "C", cute::size<1>(c), [&](int lane, int value) {
        const element ours = element_of_c(lane, value);
        return ours.row == c(lane, value) % m && ours.column == c(lane, value) / m;
    });
}

// CuTe numbers the bits that are copied, and says which lane and bit each has at the source and at the destination.
template <class Operation> void compare_ldmatrix(const char *name, bool is_transposed) {
    const typename cute::Copy_Traits<Operation>::SrcLayout source{};
    const typename cute::Copy_Traits<Operation>::DstLayout destination{};
    report("ldmatrix", name, cute::size<1>(destination) / HALF_BITS, [&](int lane, int value) {
        const element ours = element_loaded(lane, value, is_transposed);
        return source(ours.row, ours.column * HALF_BITS) == destination(lane, value * HALF_BITS);
    });
}

} // namespace

int main() {
    compare_mma<cute::SM80_16x8x16_F32F16F16F32_TN>("m16n8k16");
    compare_mma<cute::SM75_16x8x8_F32F16F16F32_TN>("m16n8k8");
    compare_ldmatrix<cute::SM75_U32x1_LDSM_N>("x1", false);
    compare_ldmatrix<cute::SM75_U32x2_LDSM_N>("x2", false);
    compare_ldmatrix<cute::SM75_U32x4_LDSM_N>("x4", false);
    compare_ldmatrix<cute::SM75_U16x2_LDSM_T>("x1.trans", true);
    compare_ldmatrix<cute::SM75_U16x4_LDSM_T>("x2.trans", true);
    compare_ldmatrix<cute::SM75_U16x8_LDSM_T>("x4.trans", true);
}
