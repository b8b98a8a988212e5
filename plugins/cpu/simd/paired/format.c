#include "cpu/simd/paired/format.h"

#include <math.h>
#include <stdlib.h>

#define LINE_FLOATS (MIAI_ALIGNMENT / sizeof(float))
#define MOST_WIDTH 64
/* A smaller GEMM does not repay the preparation of its rows. */
#define LEAST_K 64
#define LEAST_COLUMNS 64
#define LEAST_WEIGHTS 8192
#define ENERGY_SPREAD 64.0F  /* a column's energy over the typical one, or the inverse */
#define ENERGY_RANGE 0x1p40F /* so that no scaled row can overflow or underflow */
#define TINY_SQUARE 0x1p-10F /* of a weight, relative to its column's mean square */
#define MOST_TINY 0.25F      /* of a column's weights; more suggest structure, such as a band or blocks */

typedef struct measuring {
    const panels *right;
    size_t matrices, chunk_k;
    float share_factor;
    widen_fn widen; /* NULL if the weights are f32 panels */
    const void *user;
    /* format_of sets the rest. */
    const paired_format *format;
    const float *weights;
    float *energies; /* for each column of each chunk */
    float *widened;  /* a piece for each worker */
} measuring;

static size_t used_columns(const panels *right, size_t panel) {
    return smaller(panel_start(right, panel + 1), right->columns) - panel_start(right, panel);
}

static size_t k_count_of(const measuring *work, size_t index) {
    return smaller(work->chunk_k, work->right->k_size - index % work->format->chunks * work->chunk_k);
}

static panel_piece piece_of(const measuring *work, size_t index, size_t panel, size_t worker) {
    const panels *right = work->right;
    size_t k = index % work->format->chunks * work->chunk_k;
    size_t start = panel_start(right, panel);
    size_t width = panel_start(right, panel + 1) - start;
    if (work->widen) {
        float *own = work->widened + worker * work->chunk_k * right->width;
        work->widen(work->user, panel, k, k_count_of(work, index), own);
        return (panel_piece){own, k_count_of(work, index), width};
    }
    const float *matrix = work->weights + index / work->format->chunks * panels_floats(right);
    return (panel_piece){matrix + start * right->k_size + k * width, k_count_of(work, index), width};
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
    const measuring *work = user;
    const panels *right = work->right;
    paired_terms terms = paired_terms_at(work->format, 0, index);
    float *energies = work->energies + index * right->padded_columns;
    size_t k_count = k_count_of(work, index);
    memset(terms.signs, 0, work->format->chunk_floats * sizeof(float));
    for (size_t k = 0; k + PAIRED_GROUP <= k_count; k += PAIRED_GROUP) {
        terms.signs[k] = 1;
        terms.signs[k + 4] = -1;
    }
    for (size_t panel = 0; panel < right->count; panel++) {
        panel_piece piece = piece_of(work, index, panel, worker);
        size_t start = panel_start(right, panel);
        work->format->kernels->measure_columns(&piece, terms.signs, energies + start, terms.crosses + start);
    }
    *terms.energy = typical_energy(energies, right->columns);
    size_t accepted = 0;
    for (size_t panel = 0; panel < right->count; panel++) {
        panel_piece piece = piece_of(work, index, panel, worker);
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

static void measure_weights(builder *b, measuring *work, paired_format *format, packed_weights *weights) {
    const miai_host *host = b->device->host;
    size_t count = work->matrices * format->chunks;
    size_t energy_floats = count * work->right->padded_columns;
    size_t widened_floats = work->widen ? b->threads * work->chunk_k * work->right->width : 0;
    work->energies = malloc((energy_floats + widened_floats) * sizeof(float));
    format->terms = work->energies ? host->allocate(count * format->chunk_floats * sizeof(float)) : NULL;
    if (format->terms) {
        work->format = format;
        work->weights = weights->data;
        work->widened = work->energies + energy_floats;
        host->parallel_for(host, count, measure_chunk, work);
        weights->paired_terms = format->terms;
        weights->are_paired = is_mostly_paired(format, work->right, count);
    }
    b->failed |= !format->terms;
    free(work->energies);
}

bool may_pair(const builder *b, const miai_node *node, const panels *right) {
    return b->device->paired && b->sensitive[node->index] == INSENSITIVE && right->k_size >= LEAST_K &&
           right->columns >= LEAST_COLUMNS && right->k_size * right->columns >= LEAST_WEIGHTS;
}

static paired_format format_of(builder *b, measuring work, packed_weights *weights) {
    paired_format format = {b->device->paired, divide_up(work.right->k_size, work.chunk_k),
                            round_up(work.chunk_k, LINE_FLOATS), 0, weights->paired_terms};
    format.chunk_floats = 2 * format.k_floats + round_up(work.right->padded_columns + 1, LINE_FLOATS);
    if (!weights->paired_terms) {
        measure_weights(b, &work, &format, weights);
    }
    return weights->are_paired ? format : (paired_format){0};
}

paired_format paired_format_of(builder *b, const panels *right, size_t matrices, size_t chunk_k,
                               packed_weights *weights) {
    return format_of(b, (measuring){.right = right, .matrices = matrices, .chunk_k = chunk_k, .share_factor = 1},
                     weights);
}

paired_format paired_format_of_widened(builder *b, const panels *right, size_t chunk_k, packed_weights *weights,
                                       widen_fn widen, const void *user) {
    measuring work = {
        .right = right, .matrices = 1, .chunk_k = chunk_k, .share_factor = 1, .widen = widen, .user = user};
    return format_of(b, work, weights);
}

/* Smaller shares make a row prove more: its error may then grow 2 times, not 8. */
paired_format paired_format_for_winograd(builder *b, const panels *right, size_t frequencies, packed_weights *weights) {
    measuring work = {.right = right, .matrices = frequencies, .chunk_k = right->k_size, .share_factor = 1.0F / 16};
    return format_of(b, work, weights);
}
