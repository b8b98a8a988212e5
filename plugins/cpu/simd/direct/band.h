/*
 * A band is the part of an image that a block's windows cover. It is copied to a worker's scratch, once and not once
 * for each tap, if it needs zeros around it or another layout. Otherwise the kernel reads the image in place.
 */
#ifndef MIAI_CPU_SIMD_DIRECT_BAND_H
#define MIAI_CPU_SIMD_DIRECT_BAND_H

#include "cpu/simd/direct/blocks.h"

typedef enum band_kind {
    BAND_IN_PLACE,
    BAND_INTERLEAVED, /* NHWC */
    BAND_PLANAR,      /* NCHW */
    BAND_PHASED       /* NCHW, with a line's columns sorted by their remainder in the stride, so that windows adjoin */
} band_kind;

typedef struct band_plan {
    band_kind kind;
    image_conv conv;
    image_strides strides; /* of what the kernel reads */
    size_t phases, phase_stride;
    size_t width_unit; /* a block's width is rounded up to this */
    size_t floats;     /* of scratch */
} band_plan;

/* Whether no window has a tap in the padding, and the offsets of a window's taps fit 32 bits. */
bool can_read_in_place(const image_conv *conv);
/* Shrinks the blocks until a band fits the cache. False if even the smallest band is too large. */
bool plan_band(band_plan *band, band_kind kind, const image_conv *conv, size_t width_unit, block_plan *blocks);
/* Each task copies the lines above and below its own, so a task should have many more than those. */
size_t limit_band_tasks(const builder *b, const band_plan *band, size_t tasks);
/* Lists the offsets of a window's elements, with channels last or in the order of the model's filters. */
void list_window_offsets(const band_plan *band, bool channels_last, int32_t *offsets);

/* One sample's input. If there are `factors`, each channel is multiplied by one of them. */
typedef struct band_source {
    const float *image;
    const float *factors;
    const kernels *kernels;
    const direct_kernels *direct;
} band_source;

/* Copies the band if it must. The caller adds the offsets to the result. */
window_grid band_windows(const band_plan *band, const band_source *source, const image_block *block, float *scratch);

#endif
