#include "core/formats/onnx/sampling.h"

#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/sizes.h"

#define MOST_TAPS 4
#define CUBIC_SLOPE (-0.75)
#define OUTSIDE ((int64_t)1 << 40) /* an index that stays out of range in any sum, so that Gather gives zeros */
#define FEWEST_ROW_CHANNELS 16     /* from here on, copying whole pixels is faster than picking from each plane */

/* The pixels along one side that each point reads. */
typedef struct taps {
    const miai_node *offsets[MOST_TAPS];
    const miai_node *weights[MOST_TAPS];
} taps;

typedef struct sampler {
    graph *g;
    const miai_node *pixels; /* [all pixels, C] if `has_rows`, or else [C, all pixels] */
    bool has_rows;
    int sides;
    int tap_count;
    taps along[MOST_SAMPLED_SIDES];
} sampler;

static const miai_node *mirrored(graph *g, const miai_node *place, const miai_node *last, bool at_centre) {
    const miai_node *sum = build_with_scalar(g, MIAI_OP_ADD, scaled_by(g, last, 2), !at_centre); /* of two twins */
    const miai_node *period = build_with_scalar(g, at_centre ? MIAI_OP_MAX : MIAI_OP_ADD, sum, 1);
    place = build_binary(g, MIAI_OP_MOD, place, period);
    return build_binary(g, MIAI_OP_MIN, place, minus(g, sum, place));
}

/* The i64 offset among all pixels of a whole-numbered place on an axis. */
static const miai_node *offset_of(graph *g, const miai_node *images, int axis, const miai_node *place,
                                  sample_padding padding) {
    if (!place) {
        return NULL;
    }
    const miai_node *last = as_type(g, build_with_scalar(g, MIAI_OP_SUB, size_of(g, images, axis), 1), place->dtype);
    const miai_node *inside = padding >= SAMPLE_MIRROR_AT_EDGE
                                  ? mirrored(g, place, last, padding == SAMPLE_MIRROR_AT_CENTRE)
                                  : build_binary(g, MIAI_OP_MIN, build_unary(g, MIAI_OP_RELU, place), last);
    const miai_node *offset = build_cast(g, build_cast(g, inside, MIAI_I32), MIAI_I64);
    if (axis + 1 < images->rank) {
        offset = times(g, offset, size_product(g, images, axis + 1, images->rank));
    }
    if (padding != SAMPLE_ZEROS) {
        return offset;
    }
    return build_where(g, build_binary(g, MIAI_OP_EQUAL, inside, place), offset, size_number(g, OUTSIDE));
}

/* These two are Keys's kernel at the distances t and 1 + t. `rest` is 1 - t. */
static const miai_node *near_cubic(graph *g, const miai_node *t) {
    const miai_node *line = build_with_scalar(g, MIAI_OP_SUB, scaled_by(g, t, CUBIC_SLOPE + 2), CUBIC_SLOPE + 3);
    return build_with_scalar(g, MIAI_OP_ADD, times(g, times(g, line, t), t), 1);
}

static const miai_node *far_cubic(graph *g, const miai_node *t, const miai_node *rest) {
    return times(g, times(g, scaled_by(g, t, CUBIC_SLOPE), rest), rest);
}

static taps taps_of(const sampler *job, const miai_node *images, int side, const miai_node *at,
                    sample_padding padding) {
    graph *g = job->g;
    at = job->has_rows ? insert_axes(g, at, 2, 1) : at;
    const miai_node *whole = build_unary(g, job->tap_count == 1 ? MIAI_OP_ROUND : MIAI_OP_FLOOR, at);
    const miai_node *t = minus(g, at, whole);
    const miai_node *rest = minus(g, scalar_like(g, t, 1), t);
    taps made = {.weights = {rest, t}};
    if (job->tap_count == MOST_TAPS) {
        made = (taps){.weights = {far_cubic(g, t, rest), near_cubic(g, t), near_cubic(g, rest), far_cubic(g, rest, t)}};
    }
    whole = job->has_rows ? remove_axis(g, whole, 2) : whole;
    for (int tap = 0; tap < job->tap_count; tap++) {
        int shift = job->tap_count == MOST_TAPS ? tap - 1 : tap;
        const miai_node *place = shift ? build_with_scalar(g, MIAI_OP_ADD, whole, shift) : whole;
        made.offsets[tap] = offset_of(g, images, 2 + side, place, padding);
    }
    return made;
}

/* Interpolates along the sides from `side` on, with the taps of the earlier ones already added to `offset`. */
static const miai_node *blend(const sampler *job, int side, const miai_node *offset) {
    graph *g = job->g;
    if (side == job->sides) {
        return build_gather(g, job->pixels, offset, job->has_rows ? 0 : 1);
    }
    const miai_node *sum = NULL;
    for (int tap = 0; tap < job->tap_count; tap++) {
        const miai_node *term = blend(job, side + 1, plus(g, offset, job->along[side].offsets[tap]));
        term = job->tap_count > 1 ? times(g, term, job->along[side].weights[tap]) : term;
        sum = tap > 0 ? plus(g, sum, term) : term;
    }
    return sum;
}

const miai_node *sample_images(graph *g, const miai_node *images, const miai_node *const *coordinates, sample_mode mode,
                               sample_padding padding) {
    static const int tap_counts[] = {[SAMPLE_LINEAR] = 2, [SAMPLE_NEAREST] = 1, [SAMPLE_CUBIC] = MOST_TAPS};
    if (!images) {
        return NULL;
    }
    bool has_rows = dim_is_number(images->shape[1]) && images->shape[1] >= FEWEST_ROW_CHANNELS;
    sampler job = {.g = g, .has_rows = has_rows, .sides = images->rank - 2, .tap_count = tap_counts[mode]};
    for (int side = 0; side < job.sides; side++) {
        job.along[side] = taps_of(&job, images, side, coordinates[side], padding);
    }
    const miai_node *batch = size_of(g, images, 0);
    const miai_node *channels = size_of(g, images, 1);
    const miai_node *area = size_product(g, images, 2, images->rank);
    const miai_node *planes = reshape_to(g, images, NODES(batch, channels, area));
    const miai_node *all = times(g, batch, area);
    job.pixels = has_rows ? reshape_to(g, build_transpose(g, planes, INTS(0, 2, 1)), NODES(all, channels))
                          : reshape_to(g, build_transpose(g, planes, INTS(1, 0, 2)), NODES(channels, all));
    const miai_node *values = blend(&job, 0, times(g, along_axis(g, count_up(g, batch), 0, 2), area));
    return build_transpose(g, values, has_rows ? INTS(0, 2, 1) : INTS(1, 0, 2));
}
