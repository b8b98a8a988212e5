/* Implicit GEMM: the left-hand side is an NHWC image, whose windows are read in place. */

/*
 * A position in an image, or an offset between two. A row's window origin and a tap's offset are each computed once,
 * and their sum is the element to load. Negative coordinates wrap to huge values, and so fail IS_INSIDE.
 */
typedef uint position[3];
#define Y 0
#define X 1
#define INDEX 2

#define FIND_WINDOW(window, row) \
    do { \
        const uint line = DIVIDE(row, out_width); \
        const uint image = DIVIDE(line, out_height); \
        window[Y] = (line - image * p.out_height) * p.stride_y - p.pad_y; \
        window[X] = ((row) - line * p.out_width) * p.stride_x - p.pad_x; \
        window[INDEX] = lhs_start + ((image * p.height + window[Y]) * p.width + window[X]) * p.lhs_row_stride; \
    } while (0)
#define FIND_TAP(shift, tap) \
    do { \
        const uint tap_y = DIVIDE(tap, taps_across); \
        shift[Y] = tap_y * p.dilation_y; \
        shift[X] = ((tap) - tap_y * p.taps_across) * p.dilation_x; \
        shift[INDEX] = (shift[Y] * p.width + shift[X]) * p.lhs_row_stride; \
    } while (0)
#define IS_INSIDE(window, shift) (window[Y] + shift[Y] < p.height && window[X] + shift[X] < p.width)
