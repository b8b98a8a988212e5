/*
 * The rounding error of a sum follows its terms, however small the result, so a tensor's largest magnitude is the
 * natural scale of all its elements. But masks and other outliers are no terms of their neighbours' sums. So the
 * magnitudes are split into groups at wide gaps, and each group has its own scale.
 */
#include "core/check/scale.h"

#include "core/graph/tensor.h"
#include "plugins/common/math64.h"

#include <math.h>

#define OUTLIER_RATIO 32.0
#define USUAL_SHARE 0.9
#define MASK_SPREAD 1.02

/* The finite magnitudes, other than 0, between two powers of two. */
typedef struct bin {
    size_t count;
    double smallest;
    double largest;
} bin;

static size_t bin_of(double magnitude) {
    return magnitude < 1 ? 0 : (size_t)ilogb(magnitude) + 1;
}

static void fill_bins(const miai_tensor *tensor, bin *bins) {
    for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double magnitude = fabs(element_get(tensor->data, tensor->dtype, i));
        if (magnitude > 0 && isfinite(magnitude)) {
            bin *own = &bins[bin_of(magnitude)];
            own->smallest = own->count++ == 0 || magnitude < own->smallest ? magnitude : own->smallest;
            own->largest = magnitude > own->largest ? magnitude : own->largest;
        }
    }
}

/* Masked values are one large constant plus a little. */
static bool looks_like_mask(const bin *values) {
    return values->largest <= MASK_SPREAD * values->smallest;
}

/* By chance, n sums lie a factor g below all others with odds of g^-n. So one or two need a wider gap, unless the
 * values above it are alike. */
static bool is_gap(double top, size_t count_below, const bin *above) {
    double witnesses = above->count > 1 && looks_like_mask(above) ? 3 : fmin(fmax((double)count_below, 1), 3);
    return math64_pow(above->smallest / top, witnesses) >= math64_pow(OUTLIER_RATIO, 3);
}

/* The bin after the group that starts at `first`, and how many values the group has. */
static size_t end_of_group(const bin *bins, size_t first, size_t count_below, size_t *count) {
    double top = fmax(bins[first].largest, 1);
    *count = bins[first].count;
    for (size_t next = first + 1; next < SCALE_BINS; next++) {
        if (bins[next].count > 0 && is_gap(top, count_below + *count, &bins[next])) {
            return next;
        }
        top = fmax(top, bins[next].largest);
        *count += bins[next].count;
    }
    return SCALE_BINS;
}

/* The group's largest magnitude, unless that is far above nine in ten of them. */
static double group_scale(const bin *bins, size_t first, size_t end, size_t count) {
    double usual = 0;
    double largest = 0;
    for (size_t i = first, seen = 0; i < end; seen += bins[i++].count) {
        usual = (double)seen < USUAL_SHARE * (double)count ? fmax(usual, bins[i].largest) : usual;
        largest = fmax(largest, bins[i].largest);
    }
    return fmin(largest, fmax(OUTLIER_RATIO * usual, 1));
}

void scale_measure(const miai_tensor *expected, tensor_scale *scale) {
    bin bins[SCALE_BINS] = {0};
    fill_bins(expected, bins);
    for (size_t first = 0, count_below = 0; first < SCALE_BINS;) {
        size_t count = 0;
        size_t end = end_of_group(bins, first, count_below, &count);
        /* Small values below large ones that vary may be what is left where sums cancel. */
        bool may_be_noise = end < SCALE_BINS && (count == 0 || !looks_like_mask(&bins[end]));
        double least = may_be_noise || !miai_dtype_is_float(expected->dtype) ? 1 : SCALE_FLOOR;
        double own = fmax(group_scale(bins, first, end, count), least);
        while (first < end) {
            scale->of_bin[first++] = own;
        }
        count_below += count;
    }
}

double scale_at(const tensor_scale *scale, double expected) {
    double magnitude = isfinite(expected) ? fabs(expected) : 0;
    return fmax(scale->of_bin[bin_of(magnitude)], magnitude);
}
