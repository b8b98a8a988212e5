/* The interface between a compiled kernel and the emulator. This header is both C and C++. */
#ifndef MIAI_TESTS_EMULATORS_CUDA_KERNEL_H
#define MIAI_TESTS_EMULATORS_CUDA_KERNEL_H

#include "../engine/threads.h"

enum {
    MAX_PARAMETERS = 32,
    MAX_OPERAND_REGISTERS = 10,
    MAX_RESULT_REGISTERS = 4
};

typedef struct kernel_parameter {
    unsigned bytes;
    int is_pointer;
} kernel_parameter;

/* Each compiled kernel exports one, as `emulator_kernel`. */
typedef struct kernel_info {
    kernel_code code;
    unsigned max_threads;   /* from __launch_bounds__ */
    int least_architecture; /* that has all its instructions, as in sm_80 */
    int uses_mma;
    unsigned shared_array_count; /* translate.py pads each by 16 bytes */
    unsigned parameter_count;
    kernel_parameter parameters[MAX_PARAMETERS];
} kernel_info;

/*
 * An instruction of a whole warp takes one meeting. Each thread writes its operands in the instruction's order, meets
 * the others with the instruction as the action, and reads its results.
 */
typedef struct warp_registers {
    unsigned operands[MAX_OPERAND_REGISTERS][SIMD_WIDTH];
    unsigned results[MAX_RESULT_REGISTERS][SIMD_WIDTH];
} warp_registers;

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

extern warp_registers emulator_warp;

void emulator_mma_m16n8k16(void);
void emulator_mma_m16n8k8(void);
void emulator_ldmatrix(void); /* the operands are the address, the number of matrices, and whether to transpose */
void emulator_shuffle(void);  /* the operands are the source lane and two words */

/* cvt.rn.f16x2.f32 */
unsigned emulator_pair_of_halves(float high, float low);

/* The block's `extern __shared__` array, and the number that instructions use for a pointer into shared memory. */
void *emulator_dynamic_shared(void) __attribute__((const));
unsigned emulator_shared_address(const void *pointer) __attribute__((const));

/* cp.async, cp.async.commit_group and cp.async.wait_group */
void emulator_copy_async(unsigned to, unsigned long from, unsigned bytes, unsigned source_bytes);
void emulator_commit_group(void);
void emulator_wait_group(unsigned pending);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop

#endif
