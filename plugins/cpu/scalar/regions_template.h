/*
 * Template: RoiAlign in a type `real`. The including file also defines SUMS_ROWS, `load_channels` and `store_channels`.
 * In float32, gpu/kernels/roi_align.cl must give the same bits.
 */
#include <math.h>
#include <string.h>

#define CHUNK 256 /* channels */
#define MOST_VISITS 4e9F

/* Where one bin is sampled along one side of the image. */
typedef struct side {
    int64_t size;       /* of the image */
    real start, extent; /* of the box */
    real count;         /* of the bin's samples */
    real before, all;   /* the box's samples before the bin, and in all */
    real first;         /* only `visits` samples from this one on can lie in the image */
    int64_t visits;
} side;

/* Some channels of one bin. */
typedef struct bin {
    const miai_node *node;
    scalar_source images;
    int64_t origin, pixel_step, channel_step;
    side down, across;
    size_t channels;
    real totals[CHUNK];
} bin;

/* The two pixels around a sample. */
typedef struct neighbours {
    int64_t places[2];
    real weights[2];
} neighbours;

/* A NaN becomes `low`. */
static real bounded(real x, real low, real high) {
    x = x > low ? x : low;
    return x < high ? x : high;
}

/* The bounds are computed in float, as in the networks that were trained with this pooling. */
static side side_of_pixels(int64_t size, real start, real extent, int64_t bins, int64_t place) {
    float width = (float)extent / (float)bins;
    real first = bounded((real)floor((double)start) + floorf((float)place * width), 0, (real)size);
    real end = bounded((real)floor((double)start) + ceilf((float)(place + 1) * width), first, (real)size);
    return (side){.size = size, .first = first, .visits = (int64_t)(end - first)};
}

/* Adaptive samples are about a pixel apart, so skipping those outside the image bounds the work for any box. */
static side side_of_samples(int64_t size, real start, real extent, int64_t bins, int64_t place, int64_t ratio) {
    real count = ratio > 0 ? (real)ratio : (real)ceil((double)(extent / (real)bins));
    side made = {size, start, extent, count, (real)place * count, (real)bins * count, 0, 0};
    real visits = count;
    if (ratio == 0 && count > 1) {
        made.first = bounded((real)floor((double)((-1 - start) / extent * made.all - made.before)) - 1, 0, count);
        visits = bounded(count - made.first, 0, 2 * (real)size + 8);
    }
    made.visits = (int64_t)bounded(visits, 0, MOST_VISITS);
    return made;
}

/* The division comes last, so that a sample on the edge of the image is exactly there. */
static bool find_neighbours(const side *along, int64_t visit, neighbours *found) {
    real sample = along->before + (along->first + (real)visit) + 0.5F;
    real at = along->start + along->extent * sample / along->all;
    if (!(at >= -1 && at <= (real)along->size) || along->size == 0) {
        return false;
    }
    at = bounded(at, 0, (real)along->size - 1);
    int64_t low = (int64_t)at < along->size ? (int64_t)at : along->size - 1; /* the size may have been rounded up */
    real share = at - (real)(int64_t)at;
    *found = (neighbours){{low, low + (low + 1 < along->size)}, {1 - share, share}};
    return true;
}

static void take_pixel(const bin *b, int64_t row, int64_t column, real weight, real *restrict totals) {
    real values[CHUNK];
    int64_t first = b->origin + (row * b->across.size + column) * b->pixel_step;
    load_channels(values, b->images, first, b->channel_step, b->channels);
    if (b->node->attrs->pooling == MIAI_POOLING_AVERAGE) {
        for (size_t i = 0; i < b->channels; i++) {
            totals[i] += weight * values[i];
        }
        return;
    }
    for (size_t i = 0; i < b->channels; i++) {
        real value = weight * values[i];
        totals[i] = value > totals[i] || isnan(value) ? value : totals[i];
    }
}

/* These three return how many samples lay in the image. */
static int64_t take_pixels(bin *b) {
    int64_t top = (int64_t)b->down.first;
    int64_t left = (int64_t)b->across.first;
    for (int64_t row = top; row < top + b->down.visits && row < b->down.size; row++) {
        for (int64_t column = left; column < left + b->across.visits && column < b->across.size; column++) {
            take_pixel(b, row, column, 1, b->totals);
        }
    }
    return b->down.visits * b->across.visits;
}

static int64_t take_row(const bin *b, const neighbours *rows, real *totals) {
    int64_t taken = 0;
    for (int64_t x = 0; x < b->across.visits; x++) {
        neighbours columns;
        if (find_neighbours(&b->across, x, &columns)) {
            for (int i = 0; i < 4; i++) {
                real weight = rows->weights[i / 2] * columns.weights[i % 2];
                take_pixel(b, rows->places[i / 2], columns.places[i % 2], weight, totals);
            }
            taken++;
        }
    }
    return taken;
}

static int64_t take_samples(bin *b) {
    bool sums_rows = SUMS_ROWS && b->node->attrs->pooling == MIAI_POOLING_AVERAGE;
    size_t row_channels = sums_rows ? b->channels : 0;
    int64_t taken = 0;
    for (int64_t y = 0; y < b->down.visits; y++) {
        neighbours rows;
        if (find_neighbours(&b->down, y, &rows)) {
            real sums[CHUNK];
            memset(sums, 0, row_channels * sizeof *sums);
            taken += take_row(b, &rows, sums_rows ? sums : b->totals);
            for (size_t i = 0; i < row_channels; i++) {
                b->totals[i] += sums[i];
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
    real taken = (real)(pooling == MIAI_POOLING_MAX_PIXEL ? take_pixels(b) : take_samples(b));
    real samples = b->down.count * b->across.count;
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
    real start = (real)scalar_real_at(boxes, 4 * box + 3 - axis);
    real extent = (real)scalar_real_at(boxes, 4 * box + 5 - axis);
    int64_t size = node->inputs[0]->shape[axis];
    if (!isfinite(start) || !isfinite(extent)) {
        return (side){.size = size};
    }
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

static void pool_regions(const miai_node *node, const void *const *inputs, void *output, bool is_nhwc, size_t first,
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
                store_channels(output, node->dtype, number * channels + done, b.totals, b.channels);
            }
            for (size_t i = 0; !is_nhwc && i < b.channels; i++) {
                size_t plane = number / area * channels + done + i;
                scalar_store_real(output, node->dtype, plane * area + number % area, b.totals[i]);
            }
        }
    }
}
