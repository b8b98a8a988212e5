#include "cpu/simd/paired/format.h"

#include <math.h>
#include <stdlib.h>

#define LINE_FLOATS (MIAI_ALIGNMENT / sizeof(float))
#define MOST_WIDTH 64
#define LEAST_K 48 /* a smaller GEMM does not repay the preparation of its rows */
#define LEAST_COLUMNS 64
#define ENERGY_SPREAD 64.0F  /* a column's energy over the typical one, or the inverse */
#define ENERGY_RANGE 0x1p40F /* so that no scaled row can overflow or underflow */
#define TINY_SQUARE 0x1p-10F /* of a weight, relative to its column's mean square */
#define MOST_TINY 0.25F      /* of a column's weights; more suggest structure, such as a band or blocks */

typedef struct measuring {
    const paired_format *format;
    const panels *right;
    size_t chunk_k;
    const float *weights;
    float *energies; /* for each column of each chunk */
    float share_factor;
} measuring;

static size_t used_columns(const panels *right, size_t panel) {
    return smaller(panel_start(right, panel + 1), right->columns) - panel_start(right, panel);
}

static panel_piece piece_of(const measuring *work, size_t index, size_t panel) {
    const panels *right = work->right;
    size_t k = index % work->format->chunks * work->chunk_k;
    size_t start = panel_start(right, panel);
    size_t width = panel_start(right, panel + 1) - start;
    const float *matrix = work->weights + index / work->format->chunks * panels_floats(right);
    return (panel_piece){matrix + start * right->k_size + k * width, smaller(work->chunk_k, right->k_size - k), width};
}

/* The geometric mean of the energies in range. NaN if a column is too large to multiply by a scaled row. */
static float typical_energy(const float *energies, size_t count) {
    double exponents = 0;
    size_t counted = 0;
    for (size_t i = 0; i < count; i++) {
        if (!(energies[i] < ENERGY_RANGE)) {
            return NAN;
        }
        if (energies[i] > 1 / ENERGY_RANGE) {
            exponents += ilogbf(energies[i]);
            counted++;
        }
    }
    return ldexpf(1.5F, counted ? (int)floor(exponents / (double)counted + 0.5) : 0);
}

/* If all the panel's columns are dense and near the typical size, adds their shares and returns true. */
static bool accept_panel(const measuring *work, const panel_piece *piece, const float *energies, size_t columns,
                         const paired_terms *terms) {
    float factors[MOST_WIDTH] = {0};
    for (size_t i = 0; i < columns; i++) {
        if (!(energies[i] < *terms->energy * ENERGY_SPREAD && energies[i] > *terms->energy / ENERGY_SPREAD)) {
            return false;
        }
        factors[i] = (float)piece->k_count / energies[i];
    }
    float shares[MAX_PAIRED_K];
    float counts[MOST_WIDTH];
    work->format->kernels->measure_shares(piece, factors, TINY_SQUARE, shares, counts);
    for (size_t i = 0; i < columns; i++) {
        if (counts[i] > MOST_TINY * (float)piece->k_count) {
            return false;
        }
    }
    for (size_t k = 0; k < piece->k_count; k++) {
        terms->shares[k] += shares[k];
    }
    return true;
}

static void measure_chunk(void *user, size_t index, size_t worker) {
    (void)worker;
    const measuring *work = user;
    const panels *right = work->right;
    paired_terms terms = paired_terms_at(work->format, 0, index);
    float *energies = work->energies + index * right->padded_columns;
    size_t k_count = piece_of(work, index, 0).k_count;
    memset(terms.signs, 0, work->format->chunk_floats * sizeof(float));
    for (size_t k = 0; k + PAIRED_GROUP <= k_count; k += PAIRED_GROUP) {
        terms.signs[k] = 1;
        terms.signs[k + 4] = -1;
    }
    for (size_t panel = 0; panel < right->count; panel++) {
        panel_piece piece = piece_of(work, index, panel);
        size_t start = panel_start(right, panel);
        work->format->kernels->measure_columns(&piece, terms.signs, energies + start, terms.crosses + start);
    }
    *terms.energy = typical_energy(energies, right->columns);
    size_t accepted = 0;
    for (size_t panel = 0; panel < right->count; panel++) {
        panel_piece piece = piece_of(work, index, panel);
        size_t start = panel_start(right, panel);
        if (accept_panel(work, &piece, energies + start, used_columns(right, panel), &terms)) {
            accepted += used_columns(right, panel);
        } else {
            terms.crosses[start] = NAN;
        }
    }
    for (size_t k = 0; k < k_count; k++) {
        terms.shares[k] *= work->share_factor / (float)larger(accepted, 1);
    }
}

static bool is_mostly_paired(const paired_format *format, const panels *right, size_t count) {
    size_t paired = 0;
    for (size_t index = 0; index < count; index++) {
        paired_terms terms = paired_terms_at(format, 0, index);
        if (isnan(*terms.energy)) {
            return false;
        }
        for (size_t panel = 0; panel < right->count; panel++) {
            paired += !isnan(terms.crosses[panel_start(right, panel)]);
        }
    }
    return 2 * paired > count * right->count;
}

static void measure_weights(builder *b, paired_format *format, const panels *right, size_t count, size_t chunk_k,
                            packed_weights *weights, float share_factor) {
    const miai_host *host = b->device->host;
    measuring work = {format,      right, chunk_k, weights->data, malloc(count * right->padded_columns * sizeof(float)),
                      share_factor};
    format->terms = work.energies ? host->allocate(count * format->chunk_floats * sizeof(float)) : NULL;
    if (format->terms) {
        host->parallel_for(host, count, measure_chunk, &work);
        weights->paired_terms = format->terms;
        weights->are_paired = is_mostly_paired(format, right, count);
    }
    b->failed |= !format->terms;
    free(work.energies);
}

bool may_pair(const builder *b, const miai_node *node, const panels *right) {
    return b->device->paired && b->sensitive[node->index] == INSENSITIVE && right->k_size >= LEAST_K &&
           right->columns >= LEAST_COLUMNS;
}

static paired_format format_of(builder *b, const panels *right, size_t matrices, size_t chunk_k,
                               packed_weights *weights, float share_factor) {
    paired_format format = {b->device->paired, divide_up(right->k_size, chunk_k), round_up(chunk_k, LINE_FLOATS), 0,
                            weights->paired_terms};
    format.chunk_floats = 2 * format.k_floats + round_up(right->padded_columns + 1, LINE_FLOATS);
    if (!weights->paired_terms) {
        measure_weights(b, &format, right, matrices * format.chunks, chunk_k, weights, share_factor);
    }
    return weights->are_paired ? format : (paired_format){0};
}

paired_format paired_format_of(builder *b, const panels *right, size_t matrices, size_t chunk_k,
                               packed_weights *weights) {
    return format_of(b, right, matrices, chunk_k, weights, 1);
}

/* Smaller shares make a row prove more: its error may then grow 2 times, not 8. */
paired_format paired_format_for_winograd(builder *b, const panels *right, size_t frequencies, packed_weights *weights) {
    return format_of(b, right, frequencies, right->k_size, weights, 1.0F / 16);
}
