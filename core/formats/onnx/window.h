/* The sliding window of convolutions and pools. A side is a spatial axis: side 0 is axis 2 of the input. */
#ifndef MIAI_FORMATS_ONNX_WINDOW_H
#define MIAI_FORMATS_ONNX_WINDOW_H

#include "core/formats/onnx/axes.h"

#define MAX_SIDES 3

typedef enum auto_pad {
    AUTO_PAD_NOTSET,
    AUTO_PAD_VALID,
    AUTO_PAD_SAME_UPPER,
    AUTO_PAD_SAME_LOWER
} auto_pad;

/* Where the stride exceeds the kernel, SAME padding leaves some elements unread. The ONNX specification leaves them all
 * at the end. ONNX Runtime skips some at the start, by one rule for convolutions and another for pools. */
typedef enum same_rule {
    SAME_AS_WRITTEN,
    SAME_FOR_CONV,
    SAME_FOR_POOL
} same_rule;

typedef struct window {
    int sides;
    int64_t kernel[MAX_SIDES]; /* 0 where only a plan knows it */
    int64_t strides[MAX_SIDES];
    int64_t dilations[MAX_SIDES];
    int64_t before[MAX_SIDES];
    int64_t after[MAX_SIDES];
    auto_pad padding;
    same_rule same;
} window;

/* Reads a list of `count` values no lower than `least`, which is also the default. False after a refusal. */
bool window_list(onnx_call *call, const char *name, int count, int64_t least, int64_t *values);

/* Reads strides, dilations and pads. */
bool window_read_steps(onnx_call *call, int sides, window *w);

/* Reads all the attributes of a window over the first input. `weights` is NULL for a pool. */
bool window_read(onnx_call *call, const miai_node *weights, window *w);

/* Refuses a kernel whose size only a plan knows. */
bool window_need_kernel(onnx_call *call, const window *w);

/* How many elements the window spans. */
int64_t window_extent(const window *w, int side);

/* How much of a total padding goes before the first element. */
const miai_node *window_share_before(graph *g, const window *w, const miai_node *total);

/* The pads of a side of x, whether they are stated or follow from auto_pad. A negative one cuts x. */
void window_pads(graph *g, const window *w, const miai_node *x, int side, const miai_node *pads[2]);

/* Turns auto_pad into explicit pads, and returns x. Pads that are negative or depend on a symbolic size are applied to
 * x instead, by slicing it or padding it with `fill`. */
const miai_node *window_settle(onnx_call *call, window *w, const miai_node *x, double fill);
const miai_node *window_settle_with(onnx_call *call, window *w, const miai_node *x, const miai_node *fill);

/* The i64 matrix [places, taps] of what each tap reads on a padded side. */
const miai_node *window_taps(graph *g, const window *w, int side, const miai_node *places);

/* The 2-D window of miai's ops. A `height` or `width` of -1 is a side of size 1 that the window does not move on. */
typedef struct plane {
    int64_t kernel[2];
    int64_t strides[2];
    int64_t dilations[2];
    int64_t pads[4];
} plane;

plane window_plane(const window *w, int height, int width);
miai_attrs plane_attrs(const plane *p); /* borrows from `p` */

#endif
