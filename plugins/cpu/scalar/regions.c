#include "cpu/scalar/regions.h"

#include "cpu/scalar/values.h"

#include <math.h>

#define CHUNK 256 /* channels */

/* Where one bin is sampled along one side of the image. */
typedef struct side {
    int64_t size;         /* of the image */
    double start, extent; /* of the box */
    double count;         /* of the bin's samples */
    double before, all;   /* the box's samples before the bin, and in all */
    double first, end;    /* the samples outside this range miss the image */
} side;

/* Some channels of one bin. */
typedef struct bin {
    const miai_node *node;
    scalar_source images;
    int64_t origin, pixel_step, channel_step;
    side down, across;
    size_t channels;
    double totals[CHUNK];
} bin;

/* The two pixels around a sample. */
typedef struct neighbours {
    int64_t places[2];
    double weights[2];
} neighbours;

/* The bounds are computed in float, as in the networks that were trained with this pooling. */
static side side_of_pixels(int64_t size, double start, double extent, int64_t bins, int64_t place) {
    float width = (float)extent / (float)bins;
    double first = fmin(fmax(floor(start) + floorf((float)place * width), 0), (double)size);
    double end = fmin(fmax(floor(start) + ceilf((float)(place + 1) * width), first), (double)size);
    return isfinite(start + extent) ? (side){.size = size, .first = first, .end = end} : (side){.size = size};
}

/* Adaptive samples are about a pixel apart, so skipping those outside the image bounds the work for any box. */
static side side_of_samples(int64_t size, double start, double extent, int64_t bins, int64_t place, int64_t ratio) {
    double width = extent / (double)bins;
    double count = ratio > 0 ? (double)ratio : ceil(width);
    side made = {size, start, extent, count, (double)place * count, (double)bins * count, 0, count};
    if (count < 1 || !isfinite(start + extent)) {
        return (side){.size = size};
    }
    if (ratio == 0 && count > 1) {
        made.first = fmin(fmax(floor((-1 - start) / extent * made.all - made.before) - 1, 0), 0x1p52);
        made.end = fmin(count, made.first + 2 * (double)size + 8);
    }
    return made;
}

/* The division comes last, so that a sample on the edge of the image is exactly there. */
static bool find_neighbours(const side *along, int64_t sample, neighbours *found) {
    double at = along->start + along->extent * (along->before + (double)sample + 0.5) / along->all;
    if (at < -1 || at > (double)along->size || along->size == 0) {
        return false;
    }
    at = fmin(fmax(at, 0), (double)along->size - 1);
    int64_t low = (int64_t)at;
    *found = (neighbours){{low, low + (low + 1 < along->size)}, {1 - (at - (double)low), at - (double)low}};
    return true;
}

static void take_pixel(bin *b, int64_t row, int64_t column, double weight) {
    double values[CHUNK];
    int64_t first = b->origin + (row * b->across.size + column) * b->pixel_step;
    scalar_load_reals(values, b->images, first, b->channel_step, b->channels);
    if (b->node->attrs->pooling == MIAI_POOLING_AVERAGE) {
        for (size_t i = 0; i < b->channels; i++) {
            b->totals[i] += weight * values[i];
        }
        return;
    }
    for (size_t i = 0; i < b->channels; i++) {
        double value = weight * values[i];
        b->totals[i] = value > b->totals[i] || isnan(value) ? value : b->totals[i];
    }
}

/* These two return how many samples lay in the image. */
static double take_pixels(bin *b) {
    for (int64_t row = (int64_t)b->down.first; row < (int64_t)b->down.end; row++) {
        for (int64_t column = (int64_t)b->across.first; column < (int64_t)b->across.end; column++) {
            take_pixel(b, row, column, 1);
        }
    }
    return (b->down.end - b->down.first) * (b->across.end - b->across.first);
}

static double take_samples(bin *b) {
    double taken = 0;
    neighbours rows;
    neighbours columns;
    for (int64_t y = (int64_t)b->down.first; y < (int64_t)b->down.end; y++) {
        for (int64_t x = (int64_t)b->across.first; x < (int64_t)b->across.end; x++) {
            if (find_neighbours(&b->down, y, &rows) && find_neighbours(&b->across, x, &columns)) {
                for (int i = 0; i < 4; i++) {
                    take_pixel(b, rows.places[i / 2], columns.places[i % 2],
                               rows.weights[i / 2] * columns.weights[i % 2]);
                }
                taken++;
            }
        }
    }
    return taken;
}

static void pool_bin(bin *b) {
    int64_t pooling = b->node->attrs->pooling;
    for (size_t i = 0; i < b->channels; i++) {
        b->totals[i] = pooling == MIAI_POOLING_AVERAGE ? 0 : -INFINITY;
    }
    double taken = pooling == MIAI_POOLING_MAX_PIXEL ? take_pixels(b) : take_samples(b);
    double samples = b->down.count * b->across.count;
    if (pooling == MIAI_POOLING_AVERAGE) {
        for (size_t i = 0; taken > 0 && i < b->channels; i++) {
            b->totals[i] /= samples;
        }
    } else if (taken == 0 || taken < samples) { /* a sample outside the image is 0 */
        for (size_t i = 0; i < b->channels; i++) {
            b->totals[i] = b->totals[i] < 0 ? 0 : b->totals[i];
        }
    }
}

/* `axis` is 2 or 3. */
static side side_of(const miai_node *node, const void *const *inputs, int64_t box, int axis, int64_t place) {
    scalar_source boxes = scalar_input(node, inputs, 2);
    double start = scalar_real_at(boxes, 4 * box + 3 - axis);
    double extent = scalar_real_at(boxes, 4 * box + 5 - axis);
    int64_t size = node->inputs[0]->shape[axis];
    return node->attrs->pooling == MIAI_POOLING_MAX_PIXEL
               ? side_of_pixels(size, start, extent, node->shape[axis], place)
               : side_of_samples(size, start, extent, node->shape[axis], place, node->attrs->sampling_ratio);
}

/* Aims `b` at the first channel of a bin. An index out of range leaves it without samples. */
static void find_bin(bin *b, const void *const *inputs, int64_t box, int64_t place) {
    const miai_node *node = b->node;
    const miai_node *x = node->inputs[0];
    scalar_source indices = scalar_input(node, inputs, 1);
    uint64_t image = scalar_integer_at(indices, box);
    image += miai_dtype_is_signed(indices.dtype) && image > INT64_MAX ? (uint64_t)x->shape[0] : 0;
    bool exists = image < (uint64_t)x->shape[0];
    b->origin = exists ? (int64_t)(image * miai_shape_count(3, x->shape + 1)) : 0;
    b->down = exists ? side_of(node, inputs, box, 2, place / node->shape[3]) : (side){0};
    b->across = side_of(node, inputs, box, 3, place % node->shape[3]);
}

void scalar_pool_regions(const miai_node *node, const void *const *inputs, void *output, bool is_nhwc, size_t first,
                         size_t end) {
    size_t channels = (size_t)node->shape[1];
    size_t area = miai_shape_count(2, node->shape + 2);
    bin b = {.node = node,
             .images = scalar_input(node, inputs, 0),
             .pixel_step = is_nhwc ? node->shape[1] : 1,
             .channel_step = is_nhwc ? 1 : (int64_t)miai_shape_count(2, node->inputs[0]->shape + 2)};
    for (size_t number = first; number < end; number++) {
        find_bin(&b, inputs, (int64_t)(number / area), (int64_t)(number % area));
        for (size_t done = 0; done < channels; done += CHUNK, b.origin += CHUNK * b.channel_step) {
            b.channels = channels - done < CHUNK ? channels - done : CHUNK;
            pool_bin(&b);
            if (is_nhwc) {
                scalar_store_reals(output, node->dtype, number * channels + done, b.totals, b.channels);
            }
            for (size_t i = 0; !is_nhwc && i < b.channels; i++) {
                size_t plane = number / area * channels + done + i;
                scalar_store_real(output, node->dtype, plane * area + number % area, b.totals[i]);
            }
        }
    }
}
