#include "cpu/scalar/sums.h"

#include <string.h>

#define SCAN_BLOCK 32
#define SCAN_LEVELS 13 /* SCAN_BLOCK to this power exceeds any length */

static void close_block(running_sum *sum) {
    for (size_t half = PARTIAL_SUMS / 2; half > 0; half /= 2) {
        for (size_t i = 0; i < half; i++) {
            sum->parts[i] += sum->parts[i + half];
        }
    }
    sum->blocks = add_compensated(sum->blocks, sum->parts[0]);
    memset(sum->parts, 0, sizeof sum->parts);
    sum->count = 0;
}

static float *next_part(running_sum *sum) {
    if (sum->count == REDUCED_BLOCK) {
        close_block(sum);
    }
    return &sum->parts[sum->count++ % PARTIAL_SUMS];
}

void running_sum_add(running_sum *sum, float term) {
    *next_part(sum) += term;
}

void running_sum_add_square(running_sum *sum, float x) {
    float *part = next_part(sum);
    *part = fmaf(x, x, *part);
}

float running_sum_finish(running_sum *sum) {
    close_block(sum);
    return sum->blocks.total;
}

static float variance_of(float mean_square, float rest) {
    float variance = mean_square - rest * rest;
    return variance < 0 ? 0 : variance;
}

static float deviation_of_huge_line(const float_line *line, const norm_moments *moments) {
    const float shrink = 0x1p-80F;
    running_sum squares = {0};
    for (size_t i = 0; i < line->count; i++) {
        running_sum_add_square(&squares, (line->first[i * line->step] - moments->mean) * shrink);
    }
    return sqrtf(variance_of(running_sum_finish(&squares) / (float)line->count, moments->rest * shrink)) / shrink;
}

float scalar_norm_factor(const float_line *line, const norm_moments *moments, float epsilon) {
    if (moments->mean_square == INFINITY) {
        return 1 / (deviation_of_huge_line(line, moments) + sqrtf(epsilon));
    }
    return 1 / sqrtf(variance_of(moments->mean_square, moments->rest) + epsilon);
}

/* The terms of each level are the totals of the blocks of the level below. */
typedef struct scan_level {
    float carry; /* from the blocks before this one */
    float total;
    size_t count;
} scan_level;

static void carry_block(scan_level *level) {
    for (; level->count == SCAN_BLOCK; level++) {
        scan_level *above = level + 1;
        above->total += level->total;
        above->count++;
        *level = (scan_level){.carry = above->carry + above->total};
    }
}

void scalar_cumulative_sum(float_line line, float *sums) {
    scan_level levels[SCAN_LEVELS] = {{0}};
    for (size_t i = 0; i < line.count;) {
        scan_level block = levels[0];
        for (; block.count < SCAN_BLOCK && i < line.count; block.count++, i++) {
            block.total += line.first[i * line.step];
            sums[i * line.step] = block.carry + block.total;
        }
        levels[0] = block;
        carry_block(levels);
    }
}
