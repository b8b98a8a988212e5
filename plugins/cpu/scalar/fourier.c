/*
 * A length with only small prime factors takes one Stockham pass for each. Any other becomes a convolution whose length
 * is a power of two (Bluestein's algorithm). A real signal of even length is read as a complex one of half the length.
 */
#include "cpu/scalar/fourier.h"

#include "common/math64.h"
#include "cpu/scalar/values.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_RADIX 61

typedef struct phasor {
    double re, im;
} phasor;

struct scalar_fourier {
    const miai_node *node;
    size_t length; /* of the signal */
    size_t points; /* of the complex transform: the length, or half of it */
    size_t padded; /* of the Stockham transform: `points`, or the length of the convolution */
    size_t chirp_at, filter_at, halves_at;
    phasor tables[]; /* the roots of unity for `padded` come first */
};

static inline phasor add(phasor a, phasor b) {
    return (phasor){a.re + b.re, a.im + b.im};
}

static inline phasor subtract(phasor a, phasor b) {
    return (phasor){a.re - b.re, a.im - b.im};
}

static inline phasor multiply(phasor a, phasor b) {
    return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static inline phasor scaled(phasor a, double factor) {
    return (phasor){a.re * factor, a.im * factor};
}

static inline phasor conjugate(phasor a) {
    return (phasor){a.re, -a.im};
}

static inline phasor times_minus_i(phasor a) {
    return (phasor){a.im, -a.re};
}

/* ---- Stockham's passes. Each splits `stride` interleaved transforms of radix * count points into shorter ones. ----
 */

typedef struct pass {
    const phasor *roots;
    size_t radix, count, stride;
} pass;

static void pass_of_two(const pass *p, const phasor *restrict from, phasor *restrict to) {
    size_t apart = p->count * p->stride;
    for (size_t at = 0; at < apart; at += p->stride) {
        for (size_t i = at; i < at + p->stride; i++) {
            to[at + i] = add(from[i], from[i + apart]);
            to[at + i + p->stride] = multiply(subtract(from[i], from[i + apart]), p->roots[at]);
        }
    }
}

static void pass_of_four(const pass *p, const phasor *restrict from, phasor *restrict to) {
    size_t stride = p->stride;
    size_t apart = p->count * stride;
    for (size_t at = 0; at < apart; at += stride) {
        for (size_t i = at; i < at + stride; i++) {
            phasor even_sum = add(from[i], from[i + 2 * apart]);
            phasor even_gap = subtract(from[i], from[i + 2 * apart]);
            phasor odd_sum = add(from[i + apart], from[i + 3 * apart]);
            phasor odd_gap = times_minus_i(subtract(from[i + apart], from[i + 3 * apart]));
            phasor *results = to + 3 * at + i;
            results[0] = add(even_sum, odd_sum);
            results[stride] = multiply(add(even_gap, odd_gap), p->roots[at]);
            results[2 * stride] = multiply(subtract(even_sum, odd_sum), p->roots[2 * at]);
            results[3 * stride] = multiply(subtract(even_gap, odd_gap), p->roots[3 * at]);
        }
    }
}

/* Terms j and radix - j meet the same cosines and opposite sines, and so do results k and radix - k. */
static inline void odd_butterfly(const pass *p, size_t at, const phasor *restrict terms, phasor *restrict results) {
    size_t radix = p->radix;
    size_t apart = p->count * p->stride;
    phasor sums[LARGEST_RADIX / 2 + 1];
    phasor gaps[LARGEST_RADIX / 2 + 1];
    results[0] = terms[0];
    for (size_t j = 1; j <= radix / 2; j++) {
        sums[j] = add(terms[j * apart], terms[(radix - j) * apart]);
        gaps[j] = subtract(terms[j * apart], terms[(radix - j) * apart]);
        results[0] = add(results[0], sums[j]);
    }
    for (size_t k = 1; k <= radix / 2; k++) {
        phasor cosines = terms[0];
        phasor sines = {0, 0};
        for (size_t j = 1, turn = k; j <= radix / 2; j++, turn = turn + k < radix ? turn + k : turn + k - radix) {
            cosines = add(cosines, scaled(sums[j], p->roots[turn * apart].re));
            sines = add(sines, scaled(gaps[j], p->roots[turn * apart].im));
        }
        results[k * p->stride] = multiply(subtract(cosines, times_minus_i(sines)), p->roots[k * at]);
        results[(radix - k) * p->stride] = multiply(add(cosines, times_minus_i(sines)), p->roots[(radix - k) * at]);
    }
}

static void odd_pass(const pass *p, const phasor *restrict from, phasor *restrict to) {
    for (size_t at = 0; at < p->count * p->stride; at += p->stride) {
        for (size_t i = 0; i < p->stride; i++) {
            odd_butterfly(p, at, from + at + i, to + p->radix * at + i);
        }
    }
}

/* 0 if no radix divides the count. */
static size_t radix_for(size_t count) {
    for (size_t radix = count % 4 == 0 ? 4 : 2; radix <= LARGEST_RADIX; radix++) {
        if (count % radix == 0) {
            return radix;
        }
    }
    return 0;
}

/* The passes go back and forth between two buffers of `padded` points, so these may swap. */
typedef struct buffers {
    phasor *values;
    phasor *spare;
} buffers;

static void run_passes(const scalar_fourier *plan, buffers *both) {
    for (pass p = {plan->tables, 1, plan->padded, 1}; p.count > 1; p.stride *= p.radix) {
        p.radix = radix_for(p.count);
        p.count /= p.radix; /* NOLINT(clang-analyzer-core.DivideZero): `padded` has only small factors */
        (p.radix == 4 ? pass_of_four : p.radix == 2 ? pass_of_two : odd_pass)(&p, both->values, both->spare);
        *both = (buffers){both->spare, both->values};
    }
}

/* ---- Any length ---- */

/* The second transform is an inverse one, by way of conjugates. The filter includes its factor. */
static void convolve_with_chirp(const scalar_fourier *plan, buffers *both) {
    const phasor *chirp = plan->tables + plan->chirp_at;
    for (size_t i = 0; i < plan->padded; i++) {
        both->values[i] = i < plan->points ? multiply(both->values[i], chirp[i]) : (phasor){0, 0};
    }
    run_passes(plan, both);
    for (size_t i = 0; i < plan->padded; i++) {
        both->values[i] = conjugate(multiply(both->values[i], plan->tables[plan->filter_at + i]));
    }
    run_passes(plan, both);
    for (size_t i = 0; i < plan->points; i++) {
        both->values[i] = multiply(conjugate(both->values[i]), chirp[i]);
    }
}

/* The real parts were the even samples, and the imaginary parts the odd ones. Gives `points` + 1 bins. */
static void join_halves(const scalar_fourier *plan, const phasor *restrict mixed, phasor *restrict bins) {
    bins[0] = (phasor){mixed[0].re + mixed[0].im, 0};
    bins[plan->points] = (phasor){mixed[0].re - mixed[0].im, 0};
    for (size_t k = 1; k < plan->points; k++) {
        phasor mirrored = conjugate(mixed[plan->points - k]);
        phasor odd = multiply(times_minus_i(subtract(mixed[k], mirrored)), plan->tables[plan->halves_at + k]);
        bins[k] = scaled(add(add(mixed[k], mirrored), odd), 0.5);
    }
}

static size_t buffer_points(const scalar_fourier *plan) {
    return plan->padded > plan->length ? plan->padded : plan->length;
}

size_t scalar_fourier_signals(const scalar_fourier *plan) {
    return miai_shape_count(plan->node->rank - 2, plan->node->shape);
}

size_t scalar_fourier_scratch_bytes(const scalar_fourier *plan) {
    return 2 * buffer_points(plan) * sizeof(phasor);
}

/*
 * The window is applied in double. Products that were rounded to float would now and then cancel exactly, and a model
 * that divides the parts of a bin to find its phase would get NaN.
 */
static void load_signal(const scalar_fourier *plan, const void *const *inputs, size_t signal, const buffers *both) {
    const miai_node *x = plan->node->inputs[0];
    size_t count = plan->length * (size_t)x->shape[x->rank - 1];
    bool fills_both_parts = count == 2 * plan->points;
    double *samples = (double *)(fills_both_parts ? both->values : both->spare);
    scalar_load_reals(samples, scalar_input(plan->node, inputs, 0), (int64_t)(signal * count), 1, count);
    for (size_t i = 0; plan->node->input_count > 1 && i < count; i++) {
        samples[i] *= scalar_real_at(scalar_input(plan->node, inputs, 1), (int64_t)(count > plan->length ? i / 2 : i));
    }
    for (size_t i = 0; !fills_both_parts && i < count; i++) {
        both->values[i] = (phasor){samples[i], 0};
    }
}

void scalar_fourier_run(const scalar_fourier *plan, const void *const *inputs, void *output, size_t first, size_t end,
                        void *scratch) {
    const miai_node *node = plan->node;
    size_t bins = (size_t)node->shape[node->rank - 2];
    buffers both = {scratch, (phasor *)scratch + buffer_points(plan)};
    for (size_t signal = first; signal < end; signal++) {
        load_signal(plan, inputs, signal, &both);
        (plan->padded == plan->points ? run_passes : convolve_with_chirp)(plan, &both);
        phasor *spectrum = both.values;
        if (plan->points < plan->length) {
            spectrum = both.spare;
            join_halves(plan, both.values, spectrum);
            for (size_t k = plan->points + 1; k < bins; k++) {
                spectrum[k] = conjugate(spectrum[plan->length - k]);
            }
        }
        scalar_store_reals(output, node->dtype, 2 * signal * bins, (const double *)spectrum, 2 * bins);
    }
}

/* ---- The tables ---- */

static phasor circle_root(uint64_t step, uint64_t steps) {
    math64_phasor root = math64_root_of_unity(step, steps);
    return (phasor){root.re, root.im};
}

/* Bluestein's algorithm turns a transform of `length` points into a circular convolution with this chirp's conjugate.
 */
static phasor circle_chirp(uint64_t position, uint64_t length) {
    return circle_root(position * position, 2 * length);
}

/* The shortest power of two in which that convolution does not wrap around. */
static size_t circle_convolution_length(size_t length) {
    size_t padded = 1;
    while (padded < 2 * length - 1) {
        padded *= 2;
    }
    return padded;
}

static bool has_small_factors(size_t count) {
    for (size_t radix; (radix = radix_for(count)) != 0;) {
        count /= radix;
    }
    return count == 1;
}

static bool fill_filter(scalar_fourier *plan) {
    phasor *memory = calloc(2 * plan->padded, sizeof *memory);
    if (!memory) {
        return false;
    }
    for (size_t i = 0; i < plan->points; i++) {
        phasor chirp = plan->tables[plan->chirp_at + i] = circle_chirp(i, plan->points);
        memory[i] = memory[(plan->padded - i) % plan->padded] = scaled(conjugate(chirp), 1 / (double)plan->padded);
    }
    buffers both = {memory, memory + plan->padded};
    run_passes(plan, &both);
    memcpy(plan->tables + plan->filter_at, both.values, plan->padded * sizeof *memory);
    free(memory);
    return true;
}

scalar_fourier *scalar_fourier_new(const miai_node *node, size_t *bytes) {
    const miai_node *x = node->inputs[0];
    size_t length = (size_t)x->shape[x->rank - 2];
    size_t points = x->shape[x->rank - 1] == 1 && length % 2 == 0 ? length / 2 : length;
    bool convolves = !has_small_factors(points);
    size_t padded = convolves ? circle_convolution_length(points) : points;
    size_t halves_at = convolves ? 2 * padded + points : padded;
    *bytes = sizeof(scalar_fourier) + (halves_at + length - points) * sizeof(phasor);
    scalar_fourier *plan = malloc(*bytes);
    if (!plan) {
        return NULL;
    }
    *plan = (scalar_fourier){node, length, points, padded, padded, padded + points, halves_at};
    for (size_t i = 0; i < padded; i++) {
        plan->tables[i] = circle_root(i, padded);
    }
    for (size_t i = 0; i < length - points; i++) {
        plan->tables[halves_at + i] = circle_root(i, length);
    }
    if (convolves && !fill_filter(plan)) {
        free(plan);
        return NULL;
    }
    return plan;
}
