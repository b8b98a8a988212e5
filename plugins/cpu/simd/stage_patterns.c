#include "cpu/simd/stage_patterns.h"

#include <math.h>

#define LARGEST_GATE_FACTOR 0x1p10F /* keeps a gate's numbers in range */

/* Only constants count, since any other operand may be a scalar at one batch size and not at the next. */
bool take_scalar(stage_reader *reader, stage_kind kind, float *number) {
    const stage *each = &reader->stages[reader->next];
    place at = reader->places[reader->next];
    if (each->kind != kind || !each->splat || each->sample_stride != 0 || each->point_stride != 0 ||
        at.kind != PLACE_CONSTANT || !at.data) {
        return false;
    }
    float found = *(const float *)((const char *)at.data + at.offset);
    if (isnan(found)) {
        return false;
    }
    *number = found;
    reader->next++;
    return true;
}

bool take_local(stage_reader *reader, stage_kind kind) {
    const stage *each = &reader->stages[reader->next];
    bool matches = each->kind == kind && each->is_local;
    reader->next += matches;
    return matches;
}

bool is_local_read_again(const stage_reader *reader) {
    for (size_t i = reader->next; i < reader->count; i++) {
        if (reader->stages[i].is_local) {
            return reader->stages[i].kind != STAGE_STORE;
        }
    }
    return false;
}

bool take_affine(stage_reader *reader, float *scale, float *shift) {
    *scale = 1;
    *shift = -0.0F; /* which changes no sum */
    bool scales = take_scalar(reader, STAGE_MUL, scale);
    return take_scalar(reader, STAGE_ADD, shift) || scales;
}

bool may_fuse_affine(const step_epilogue *epilogue, float scale, float shift) {
    return !epilogue->rounds_each_op || scale == 1 || shift == 0;
}

bool take_bounds(stage_reader *reader, float *low, float *high) {
    size_t first = reader->next;
    *low = -INFINITY;
    *high = INFINITY;
    for (;;) {
        float bound = 0;
        bool is_relu = reader->stages[reader->next].kind == STAGE_RELU;
        reader->next += is_relu;
        if (is_relu || take_scalar(reader, STAGE_MAX, &bound)) {
            *low = bound > *low ? bound : *low;
            *high = bound > *high ? bound : *high;
        } else if (take_scalar(reader, STAGE_MIN, &bound)) {
            *low = bound < *low ? bound : *low;
            *high = bound < *high ? bound : *high;
        } else {
            return reader->next > first;
        }
    }
}

/* Moves the constant factors and divisors that follow a gate into its line and its bounds. */
static void take_gate_factors(stage_reader *reader, stage *gate) {
    for (stage_reader ahead = *reader;; *reader = ahead) {
        float number = 0;
        bool divides = take_scalar(&ahead, STAGE_DIV, &number);
        if (!(divides || take_scalar(&ahead, STAGE_MUL, &number)) || number > LARGEST_GATE_FACTOR ||
            number < 1 / LARGEST_GATE_FACTOR) {
            return;
        }
        float *scaled[] = {&gate->inner, &gate->outer, &gate->low, &gate->high};
        for (size_t i = 0; i < sizeof scaled / sizeof *scaled; i++) {
            *scaled[i] = divides ? *scaled[i] / number : *scaled[i] * number;
        }
    }
}

/* These activations use their input twice, so they start by storing it. May move `reader` even if it fails. */
static bool take_activation(const step_epilogue *epilogue, stage_reader *reader, stage *merged) {
    if (!take_local(reader, STAGE_STORE)) {
        return false;
    }
    stage_reader leaky = *reader;
    if (take_scalar(&leaky, STAGE_MUL, &merged->inner) && take_local(&leaky, STAGE_MAX)) {
        merged->kind = STAGE_LEAKY;
        *reader = leaky;
        return !is_local_read_again(reader);
    }
    take_affine(reader, &merged->inner, &merged->outer);
    merged->kind = may_fuse_affine(epilogue, merged->inner, merged->outer) ? STAGE_GATE : STAGE_UNFUSED_GATE;
    if (!take_bounds(reader, &merged->low, &merged->high) || !take_local(reader, STAGE_MUL)) {
        return false;
    }
    if (!epilogue->rounds_each_op) {
        take_gate_factors(reader, merged);
    }
    return !is_local_read_again(reader);
}

void merge_activations(step_epilogue *epilogue) {
    size_t kept = 0;
    for (size_t i = 0; i < epilogue->count; kept++) {
        stage_reader reader = {epilogue->stages, epilogue->places, epilogue->count, i};
        stage merged = {0};
        bool merges = take_activation(epilogue, &reader, &merged);
        epilogue->stages[kept] = merges ? merged : epilogue->stages[i];
        epilogue->places[kept] = merges ? (place){0} : epilogue->places[i];
        i = merges ? reader.next : i + 1;
    }
    epilogue->count = kept;
}
