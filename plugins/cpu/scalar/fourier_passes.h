/*
 * Template: the FFT, on a type `real` that holds one number of each of SIGNALS_TOGETHER signals. The including file
 * also defines `splat`, `load_samples` and `store_parts`. core/passes/lower/stockham.c must give the same bits.
 */
#include "common/math64.h"

#include <stdlib.h>

typedef struct phasor {
    real re, im;
} phasor;

static inline const phasor *tables_of(const scalar_fourier *plan) {
    return (const phasor *)plan->tables;
}

static inline phasor add(phasor a, phasor b) {
    return (phasor){a.re + b.re, a.im + b.im};
}

static inline phasor subtract(phasor a, phasor b) {
    return (phasor){a.re - b.re, a.im - b.im};
}

static inline phasor multiply(phasor a, phasor b) {
    return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static inline phasor scaled(phasor a, real factor) {
    return (phasor){a.re * factor, a.im * factor};
}

static inline phasor conjugate(phasor a) {
    return (phasor){a.re, -a.im};
}

static inline phasor times_minus_i(phasor a) {
    return (phasor){a.im, -a.re};
}

/* ---- Stockham's passes. Each splits `stride` interleaved transforms into shorter ones of `count` points. ---- */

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
    phasor sums[FOURIER_LARGEST_RADIX / 2 + 1];
    phasor gaps[FOURIER_LARGEST_RADIX / 2 + 1];
    results[0] = terms[0];
    for (size_t j = 1; j <= radix / 2; j++) {
        sums[j] = add(terms[j * apart], terms[(radix - j) * apart]);
        gaps[j] = subtract(terms[j * apart], terms[(radix - j) * apart]);
        results[0] = add(results[0], sums[j]);
    }
    for (size_t k = 1; k <= radix / 2; k++) {
        phasor cosines = terms[0];
        phasor sines = {splat(0), splat(0)};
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

/* The passes go back and forth between two buffers of `padded` points, so these may swap. */
typedef struct buffers {
    phasor *values;
    phasor *spare;
} buffers;

static void run_passes(const scalar_fourier *plan, buffers *both) {
    for (pass p = {tables_of(plan), 1, plan->padded, 1}; p.count > 1; p.stride *= p.radix) {
        p.radix = fourier_radix(p.count);
        p.count /= p.radix; /* NOLINT(clang-analyzer-core.DivideZero): `padded` has only small factors */
        (p.radix == 4 ? pass_of_four : p.radix == 2 ? pass_of_two : odd_pass)(&p, both->values, both->spare);
        *both = (buffers){both->spare, both->values};
    }
}

/* ---- Any length ---- */

/* The second transform is an inverse one, by way of conjugates. The filter includes its factor. */
static void convolve_with_chirp(const scalar_fourier *plan, buffers *both) {
    const phasor *chirp = tables_of(plan) + plan->chirp_at;
    for (size_t i = 0; i < plan->padded; i++) {
        both->values[i] = i < plan->points ? multiply(both->values[i], chirp[i]) : (phasor){splat(0), splat(0)};
    }
    run_passes(plan, both);
    for (size_t i = 0; i < plan->padded; i++) {
        both->values[i] = conjugate(multiply(both->values[i], tables_of(plan)[plan->filter_at + i]));
    }
    run_passes(plan, both);
    for (size_t i = 0; i < plan->points; i++) {
        both->values[i] = multiply(conjugate(both->values[i]), chirp[i]);
    }
}

/* The real parts were the even samples, and the imaginary parts the odd ones. Gives `points` + 1 bins. */
static void join_halves(const scalar_fourier *plan, const phasor *restrict mixed, phasor *restrict bins) {
    bins[0] = (phasor){mixed[0].re + mixed[0].im, splat(0)};
    bins[plan->points] = (phasor){mixed[0].re - mixed[0].im, splat(0)};
    for (size_t k = 1; k < plan->points; k++) {
        phasor mirrored = conjugate(mixed[plan->points - k]);
        phasor odd = multiply(times_minus_i(subtract(mixed[k], mirrored)), tables_of(plan)[plan->halves_at + k]);
        bins[k] = scaled(add(add(mixed[k], mirrored), odd), splat(0.5));
    }
}

static void load_signals(const scalar_fourier *plan, const void *const *inputs, size_t first, size_t signals,
                         const buffers *both) {
    const miai_node *x = plan->node->inputs[0];
    size_t count = plan->length * (size_t)x->shape[x->rank - 1];
    bool fills_both_parts = count == 2 * plan->points;
    real *samples = (real *)(fills_both_parts ? both->values : both->spare);
    load_samples(samples, scalar_input(plan->node, inputs, 0), first, signals, count);
    for (size_t i = 0; plan->node->input_count > 1 && i < count; i++) {
        size_t position = count > plan->length ? i / 2 : i;
        samples[i] *= splat(scalar_real_at(scalar_input(plan->node, inputs, 1), (int64_t)position));
    }
    for (size_t i = 0; !fills_both_parts && i < count; i++) {
        both->values[i] = (phasor){samples[i], splat(0)};
    }
}

static void transform(const scalar_fourier *plan, const void *const *inputs, void *output, size_t first, size_t end,
                      void *scratch) {
    const miai_node *node = plan->node;
    size_t bins = (size_t)node->shape[node->rank - 2];
    buffers both = {scratch, (phasor *)scratch + plan->buffer_points};
    for (size_t signal = first; signal < end; signal += SIGNALS_TOGETHER) {
        size_t signals = end - signal < SIGNALS_TOGETHER ? end - signal : SIGNALS_TOGETHER;
        load_signals(plan, inputs, signal, signals, &both);
        (plan->padded == plan->points ? run_passes : convolve_with_chirp)(plan, &both);
        phasor *spectrum = both.values;
        if (plan->points < plan->length) {
            spectrum = both.spare;
            join_halves(plan, both.values, spectrum);
            for (size_t k = plan->points + 1; k < bins; k++) {
                spectrum[k] = conjugate(spectrum[plan->length - k]);
            }
        }
        store_parts(output, node->dtype, (const real *)spectrum, signal, signals, 2 * bins);
    }
}

/* ---- The tables ---- */

static phasor circle_root(uint64_t step, uint64_t steps) {
    math64_phasor root = math64_root_of_unity(step, steps);
    return (phasor){splat(root.re), splat(root.im)};
}

/* Bluestein's algorithm turns the transform into a circular convolution with the chirp's conjugate. */
static bool fill_filter(const scalar_fourier *plan, phasor *chirp, phasor *filter) {
    phasor *memory = calloc(2 * plan->padded, sizeof *memory);
    if (!memory) {
        return false;
    }
    for (size_t i = 0; i < plan->points; i++) {
        chirp[i] = circle_root((uint64_t)i * i, 2 * plan->points);
        memory[i] = memory[(plan->padded - i) % plan->padded] = conjugate(chirp[i]);
    }
    buffers both = {memory, memory + plan->padded};
    run_passes(plan, &both);
    for (size_t i = 0; i < plan->padded; i++) {
        filter[i] = scaled(both.values[i], splat(1 / (double)plan->padded));
    }
    free(memory);
    return true;
}

static bool fill_tables(scalar_fourier *plan) {
    phasor *tables = (phasor *)plan->tables;
    for (size_t i = 0; i < plan->padded; i++) {
        tables[i] = circle_root(i, plan->padded);
    }
    for (size_t i = 0; i < plan->length - plan->points; i++) {
        tables[plan->halves_at + i] = circle_root(i, plan->length);
    }
    return plan->padded == plan->points || fill_filter(plan, tables + plan->chirp_at, tables + plan->filter_at);
}
