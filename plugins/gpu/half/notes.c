#include "gpu/half/notes.h"

#include "gpu/half/precision.h"
#include "gpu/half/weight_range.h"
#include "gpu/sources.h"

#include <stdlib.h>

#define ROWS_PER_VERDICT 512
#define SPARE_VERDICTS 8 /* their rows take the notes of zeros, and belong to no watch */
#define SCAN_THREADS 32

/* Float16's error below its normal range, 2^-25, times the largest weight, is 2^-11 of a sum of this share of it. */
#define SMALLEST_SUM_SHARE 0x1p-14F

#define LARGE_VALUE 2047.0F /* as in kernels/note.cl */

/* Fewer sums than this may all be small by chance. */
#define FEWEST_TELLING_SUMS 8

/* The bits of a verdict. The first four are the bytes of a note, and say that some row has values of this size. */
enum {
    SMALL = 1,
    NORMAL = 2,
    LARGE = 4, /* from LARGE_VALUE on */
    TOO_LARGE = 8,
    SMALL_ROW = 16,   /* some row has only small values */
    SMALL_TENSOR = 32 /* all rows have; the host works this out */
};

static void add_watch(gpu_builder *b, gpu_watch watch, size_t rows) {
    gpu_program *program = b->program;
    gpu_watch *watches = realloc(program->watches, (program->watch_count + 1) * sizeof *watches);
    if (!watches) {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
        return;
    }
    watch.first_verdict = larger(program->verdict_count, SPARE_VERDICTS);
    watch.verdict_count = divide_up(rows, ROWS_PER_VERDICT);
    program->verdict_count = watch.first_verdict + watch.verdict_count;
    program->watches = watches;
    program->watches[program->watch_count++] = watch;
}

void gpu_watch_store(gpu_builder *b, const miai_node *tensor, size_t rows) {
    add_watch(b, (gpu_watch){.node = gpu_owner_of(tensor), .remedy = GPU_F32_RESULT, .faults = SMALL_ROW | TOO_LARGE},
              rows);
}

static void forbid_large_values(gpu_builder *b, const miai_node *tensor) {
    for (size_t i = 0; i < b->program->watch_count; i++) {
        gpu_watch *watch = &b->program->watches[i];
        watch->faults |= watch->remedy == GPU_F32_RESULT && watch->node == gpu_owner_of(tensor) ? LARGE : 0;
    }
}

static unsigned small_sums(size_t columns) {
    return columns < FEWEST_TELLING_SUMS ? SMALL_TENSOR : SMALL_ROW;
}

/* Each operand may be the other's huge weights. Their size is not known, so it is held below LARGE_VALUE. */
static bool watch_computed_operands(gpu_call *call, const miai_node *node, size_t rows, size_t columns) {
    gpu_builder *b = call->builder;
    if (!gpu_reads_half(b, node, 0) && !gpu_reads_half(b, node, 1)) {
        return false;
    }
    forbid_large_values(b, node->inputs[0]);
    forbid_large_values(b, node->inputs[1]);
    add_watch(b, (gpu_watch){.node = node, .remedy = GPU_F32_OPERANDS, .faults = small_sums(columns)}, rows);
    gpu_pass_float(call, "e_smallest_sum", LARGE_VALUE * SMALLEST_SUM_SHARE);
    return true;
}

/*
 * A row of the input may be in range although a channel is not, and that channel may meet huge weights. The sums are
 * then small for such weights. Sums may also overflow float32, as weights are scaled up, but only from a float32 input.
 */
bool gpu_watch_sums(gpu_call *call, const miai_node *node, size_t rows, size_t columns) {
    gpu_builder *b = call->builder;
    if (!gpu_is_gemm(node)) {
        return false;
    }
    if (!node->inputs[1]->data) {
        return watch_computed_operands(call, node, rows, columns);
    }
    bool is_stored_half = b->is_f16[gpu_owner_of(node->inputs[0])->index];
    bool may_be_copied = b->device->limits.matrix_unit != GPU_NO_MATRIX_UNIT && gpu_takes_half(b, node, 0);
    gpu_watch watch = {.node = node, .remedy = GPU_F32_OPERANDS};
    if (is_stored_half || may_be_copied) {
        watch.faults = small_sums(columns);
    }
    if (!is_stored_half && gpu_takes_half(b, node, 1)) {
        watch.faults |= TOO_LARGE;
    }
    if (watch.faults) {
        add_watch(b, watch, rows);
        gpu_pass_float(call, "e_smallest_sum", gpu_weight_range(b, node).largest * SMALLEST_SUM_SHARE);
    }
    return watch.faults != 0;
}

static gpu_view notes_of(gpu_builder *b, miai_dtype dtype) {
    gpu_view notes = gpu_temporary(b, dtype, false, 0);
    notes.storage->slot = GPU_SLOT_NOTES;
    notes.storage->has_slot = true;
    return notes;
}

void gpu_pass_notes(gpu_call *call, size_t count) {
    gpu_builder *b = call->builder;
    if (count == 0 || b->status != MIAI_OK) {
        return;
    }
    const gpu_watch *first = &b->program->watches[b->program->watch_count - count];
    gpu_define(call, "SPARE_NOTES", (int64_t)SPARE_VERDICTS * ROWS_PER_VERDICT);
    text_add(&call->definitions, "%s%s", gpu_source_note, b->device->limits.is_cpu ? gpu_source_cpu_note : "");
    gpu_pass_output(call, "e_notes", notes_of(b, MIAI_U8));
    gpu_pass_uint(call, "e_first_note", (int64_t)(first->first_verdict * ROWS_PER_VERDICT));
    gpu_pass_uint(call, "e_noted_rows", (int64_t)(first->verdict_count * ROWS_PER_VERDICT));
}

/* Where a window has only zeros, the transforms leave rounding errors. So a row of small sums means nothing. */
void gpu_watch_winograd(gpu_builder *b, const miai_node *conv, bool has_half_points) {
    if (has_half_points) {
        forbid_large_values(b, conv->inputs[0]);
    }
    for (size_t i = 0; i < b->program->watch_count; i++) {
        gpu_watch *watch = &b->program->watches[i];
        if (watch->remedy == GPU_F32_OPERANDS && watch->node == conv && (watch->faults & SMALL_ROW)) {
            watch->faults ^= SMALL_ROW | SMALL_TENSOR;
        }
    }
}

void gpu_add_scan(gpu_builder *b) {
    gpu_program *program = b->program;
    const miai_graph *graph = program->graph;
    if (program->verdict_count == 0) {
        return;
    }
    program->note_bytes = program->verdict_count * ROWS_PER_VERDICT * sizeof(uint32_t);
    gpu_check_buffer(b, program->note_bytes, program->note_bytes);
    const miai_node verdicts = {.dtype = MIAI_U8, .rank = 1, .shape = {(int64_t)program->verdict_count}};
    b->step = program->step_count - 1;
    size_t threads = b->device->limits.is_cpu || b->max_group_size < SCAN_THREADS ? 1 : SCAN_THREADS;
    gpu_call call = gpu_call_begin(b, "scan_notes");
    gpu_define(&call, "ROWS", ROWS_PER_VERDICT);
    gpu_define(&call, "SMALL_ROW", SMALL_ROW);
    gpu_pass_output(&call, "notes", notes_of(b, MIAI_U32));
    gpu_pass_output(&call, "verdicts", gpu_port(b, &verdicts, graph->input_count + graph->output_count));
    gpu_call_end(&call, gpu_source_scan_notes, (gpu_grid){{program->verdict_count, 1, 1}, threads, 1});
}

gpu_range_fault gpu_watch_fault(const gpu_watch *watch, const uint8_t *verdicts) {
    unsigned seen = 0;
    for (size_t i = 0; i < watch->verdict_count; i++) {
        seen |= verdicts[watch->first_verdict + i];
    }
    seen |= seen == (SMALL | SMALL_ROW) ? SMALL_TENSOR : 0;
    seen &= watch->faults;
    if (seen & (LARGE | TOO_LARGE)) {
        return GPU_TOO_LARGE;
    }
    return seen ? GPU_TOO_SMALL : GPU_IN_RANGE;
}
