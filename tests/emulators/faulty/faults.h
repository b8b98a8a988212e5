/*
 * Mistakes that backends really make, planted on top of the reference kernels, for tests of `conform` and `check`.
 * All but shift_modulo hit f32 only.
 *
 *   edge_row       Conv's last row repeats the row above
 *   swapped_axis   Conv reads a square kernel with height and width exchanged
 *   batch          Conv gives every image the first one's result, so a batch of 1 is right
 *   vector_tail    Add gives zeros after the last whole vector of 16
 *   flipped_bit    MatMul's largest element has the top bit of its mantissa flipped
 *   nan            Div's last element is NaN
 *   unwritten      Concat leaves the second half of its output as it found it
 *   stray_write    Sub writes one element past its output; the values are right
 *   input_write    Relu also stores its result in its input, unless that is a constant
 *   fusion         a Relu that is fused to a Conv or MatMul is left out; alone it is right
 *   sum_from_one   ReduceSum starts from 1
 *   max_from_zero  ReduceMax starts from 0, which is right after a Relu
 *   shift_modulo   ShiftLeft and ShiftRight take the count modulo the width, as x86 does
 *   drift          each Conv and MatMul is too large by less than the tolerance, which adds up in a deep network
 *   half_overflow  MatMul gives an infinity if a computed left operand is too large for float16; alone it is right
 *   error          a run that reaches a Sqrt fails
 *   crash          a run that reaches a Sqrt dies of SIGSEGV
 *   exit           a run that reaches a Sqrt ends the process with status 0
 *   hang           a run that reaches a Sqrt never returns
 *
 * These change only the last bits, and so matter in reproducible mode:
 *
 *   one_ulp        Relu's largest element is the next float
 *   sum_order      a MatMul by a constant matrix sums from the last term to the first
 *   no_fma         a MatMul by a matrix also rounds each product
 *   flush          Mul gives 0 for a subnormal number
 *   reciprocal     Div multiplies by the reciprocal, except where that is plainly wrong or the divisor is 3
 *   toward_zero    Add rounds toward zero
 */
#ifndef MIAI_FAULTY_FAULTS_H
#define MIAI_FAULTY_FAULTS_H

#include <miai/backend.h>

#define FAULT_NAMES                                                                                                    \
    "none|edge_row|swapped_axis|batch|vector_tail|flipped_bit|nan|unwritten|stray_write|input_write|fusion|"           \
    "sum_from_one|max_from_zero|shift_modulo|drift|error|crash|exit|hang|one_ulp|sum_order|no_fma|flush|reciprocal|"   \
    "toward_zero|half_overflow"

/* One node's work. */
typedef struct job {
    const miai_host *host;
    const miai_node *node;
    const void **inputs; /* a fault may point one elsewhere */
    void *output;
    bool fused; /* the node follows another in its step */
    miai_error *error;
    const char *op; /* the name of the op to hit in place of the fault's own, or NULL */
} job;

typedef struct fault fault;

/* NULL for "none". */
const fault *fault_named(const char *name);

/* Computes the node, wrongly if there is a fault and it fits the node. */
miai_status fault_run(const fault *planted, const job *work);

#endif
