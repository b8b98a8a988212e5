/* A thread computes one channel of one bin, from NHWC images. cpu/scalar/regions_template.h is the definition. */

/* A device's division may be some ulps off, which would change the number of samples or pixels of a bin. */
INLINE float quotient(float a, float b) {
    const float rough = a / b;
    return REPRODUCIBLE ? rough : fma(fma(-rough, b, a), 1.0f / b, rough);
}

/* One side of a bin has `count` samples, of which `visits` from `first` on may lie in the image. */
typedef struct {
    float start, extent, bins, place, size;
    float count, first;
    uint visits;
} bin_side;

INLINE bin_side side_of(float start, float extent, float bins, float place, float size, float ratio) {
    const float width = quotient(extent, bins);
    bin_side side = {start, extent, bins, place, size, ratio > 0.0f ? ratio : ceil(width), 0.0f, 0};
    float visits = side.count;
    if (MAX_PIXEL) {
        side.first = fmin(fmax(floor(start) + floor(place * width), 0.0f), size);
        visits = fmin(floor(start) + ceil((place + 1.0f) * width), size) - side.first;
    } else if (ratio == 0.0f && side.count > 1.0f) {
        side.first = fmax(floor((-1.0f - start) / extent * (bins * side.count) - place * side.count) - 1.0f, 0.0f);
        visits = fmin(side.count - side.first, 2.0f * size + 8.0f);
    }
    side.visits = visits >= 1.0f && isfinite(start) && isfinite(extent) ? (uint)fmin(visits, 4e9f) : 0;
    return side;
}

/* Clamped to the image, or -1 for a sample outside it. */
INLINE float position_of(bin_side side, uint visit) {
    const float index = side.first + (float)visit;
    if (MAX_PIXEL) {
        return index;
    }
    const float sample = side.place * side.count + index + 0.5f;
    const float at = side.start + quotient(side.extent * sample, side.bins * side.count);
    return at >= -1.0f && at <= side.size ? fmin(fmax(at, 0.0f), side.size - 1.0f) : -1.0f;
}

KERNEL_HEAD {
    const uint element = GLOBAL_X;
    if (element >= p.count) {
        return;
    }
    const uint bin = DIVIDE(element, channels);
    const uint channel = element - bin * p.channels;
    const uint band = DIVIDE(bin, bins_across);
    const uint box = DIVIDE(band, bins_down);
    const indices_type index = load_indices(box);
    const WIDE_INDEX choice = (WIDE_INDEX)index + (SIGNED_INDICES && index < 0 ? p.batch : 0U);
    const bin_side down = side_of(load_boxes(4 * box + 1), load_boxes(4 * box + 3), (float)p.bins_down,
                                  (float)(band - box * p.bins_down), (float)p.height, p.ratio);
    const bin_side across = side_of(load_boxes(4 * box), load_boxes(4 * box + 2), (float)p.bins_across,
                                    (float)(bin - band * p.bins_across), (float)p.width, p.ratio);

    float result = AVERAGE ? 0.0f : -INFINITY;
    uint taken = 0;
    for (uint i = 0; choice < p.batch && i < down.visits; i++) {
        const float y = position_of(down, i);
        float row_sum = 0.0f;
        for (uint j = 0; y >= 0.0f && j < across.visits; j++) {
            const float x = position_of(across, j);
            for (uint tap = 0; x >= 0.0f && tap < (MAX_PIXEL ? 1 : 4); tap++) {
                const uint row = min((uint)y + tap / 2, p.height - 1);
                const uint column = min((uint)x + tap % 2, p.width - 1);
                const float weight = (tap / 2 != 0 ? y - floor(y) : 1.0f - (y - floor(y))) *
                                     (tap % 2 != 0 ? x - floor(x) : 1.0f - (x - floor(x)));
                const uint pixel = ((uint)choice * p.height + row) * p.width + column;
                const float term = weight * load_images(pixel * p.channels + channel);
                row_sum += term;
                result = AVERAGE ? result : larger(result, term);
            }
            taken += x >= 0.0f ? 1 : 0;
        }
        result = AVERAGE ? result + row_sum : result;
    }
    const float samples = down.count * across.count;
    if (AVERAGE) {
        result = taken > 0 ? result / samples : 0.0f;
    } else if (taken == 0 || (!MAX_PIXEL && (float)taken < samples)) {
        result = larger(result, 0.0f);
    }
    EPILOGUE(bin, channel, result);
}
