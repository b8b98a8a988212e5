/*
 * Notes tell whether a run stayed within float16's range. A watched tensor has one word for each row, and each thread
 * sets the byte of that word that stands for the size of its values (kernels/note.cl). The last launch of a run sums up
 * the notes as verdicts, which are downloaded with the outputs, and clears them.
 */
#ifndef MIAI_GPU_HALF_NOTES_H
#define MIAI_GPU_HALF_NOTES_H

#include "gpu/call.h"

/* Watches a tensor of `rows` rows that is stored as float16. */
void gpu_watch_store(gpu_builder *b, const miai_node *tensor, size_t rows);

/*
 * Watches the sums of a GEMM that has float16 operands and constant weights, and passes p.e_smallest_sum. Returns false
 * for any other node.
 */
bool gpu_watch_sums(gpu_call *call, const miai_node *node, size_t rows, size_t columns);

/* Defines the macros of note.cl for the last `count` watches, which have equally many rows. */
void gpu_pass_notes(gpu_call *call, size_t count);

/* Adjusts the watches for a Conv that was built with Winograd's method, whose points are larger than its image. */
void gpu_watch_winograd(gpu_builder *b, const miai_node *conv, bool has_half_points);

/* Adds the last launch, if anything is watched. */
void gpu_add_scan(gpu_builder *b);

typedef enum gpu_range_fault {
    GPU_IN_RANGE,
    GPU_TOO_SMALL,
    GPU_TOO_LARGE
} gpu_range_fault;

/* What a run's verdicts say about one watch. */
gpu_range_fault gpu_watch_fault(const gpu_watch *watch, const uint8_t *verdicts);

#endif
