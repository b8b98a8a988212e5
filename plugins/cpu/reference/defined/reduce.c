#include "cpu/reference/defined/reduce.h"

#include "cpu/scalar/sums.h"

#define WINDOW_BLOCK 512 /* taps, in a kernel of more than twice as many */

float defined_reduction(miai_op op, const float *first, scalar_walk *terms) {
    running_sum sum = {0};
    float product = 1;
    size_t count = 0;
    do {
        for (size_t i = 0; i < terms->length; i++, count++) {
            float term = first[scalar_walk_at(terms, 0, i)];
            if (op == MIAI_OP_REDUCE_PROD) {
                product *= term;
            } else {
                running_sum_add(&sum, term);
            }
        }
    } while (scalar_walk_next(terms));
    if (op == MIAI_OP_REDUCE_PROD) {
        return product;
    }
    return running_sum_finish(&sum) / (op == MIAI_OP_REDUCE_MEAN ? (float)count : 1);
}

static float sum_taps(const pooled_window *window, int64_t top, int64_t left, int64_t height, int64_t width) {
    float sum = 0;
    for (int64_t y = top; y < top + height && y < window->counts[0]; y++) {
        for (int64_t x = left; x < left + width && x < window->counts[1]; x++) {
            sum += window->image[window->first + y * window->steps[0] + x * window->steps[1]];
        }
    }
    return sum;
}

static float sum_blocks(const pooled_window *window) {
    int64_t width = window->counts[1];
    int64_t height = width > 0 && width < WINDOW_BLOCK ? WINDOW_BLOCK / width : 1;
    compensated sum = {0};
    for (int64_t top = 0; top < window->counts[0]; top += height) {
        for (int64_t left = 0; left < width; left += WINDOW_BLOCK) {
            sum = add_compensated(sum, sum_taps(window, top, left, height, WINDOW_BLOCK));
        }
    }
    return sum.total;
}

float defined_average(const pooled_window *window, const int64_t *kernel_shape) {
    bool is_long = kernel_shape[0] > (int64_t)2 * WINDOW_BLOCK / kernel_shape[1];
    float sum = is_long ? sum_blocks(window) : sum_taps(window, 0, 0, window->counts[0], window->counts[1]);
    return sum * (1 / ((float)window->divisors[0] * (float)window->divisors[1]));
}
