/* Template: the steps of K on a register tile. All four vector pipes are busy, so no instruction may be wasted. */

/* On Zen, the integer broadcast is a mere load, but vbroadcastss also takes a vector pipe. */
INLINE vec load_splat(const float *from) {
    vec value;
    __asm__ volatile("vpbroadcastd %1, %0" : "=v"(value) : "m"(*from));
    return value;
}

/* A compiler would overwrite a factor instead, and move the sums between registers. */
INLINE vec add_product(vec a, vec b, vec sum) {
    __asm__ volatile("vfmadd231ps %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE void load_line(vec *line, const float *from, size_t vectors) {
    UNROLLED (v, vectors) {
        line[v] = vec_load(from + v * LANES);
        __asm__ volatile("" : "+v"(line[v]));
    }
}

INLINE void add_single(vec *sums, const float *factor, const vec *line, size_t vectors) {
    vec a = load_splat(factor);
    UNROLLED (v, vectors) {
        sums[v] = add_product(a, line[v], sums[v]);
    }
}

INLINE void add_pair(vec *sums, const float *first, const float *second, vec lines[2][MOST_VECTORS], bool subtracts,
                     size_t vectors) {
    vec a0 = load_splat(first);
    vec a1 = load_splat(second);
    UNROLLED (v, vectors) {
        sums[v] = subtracts ? add_product(a0 - lines[1][v], lines[0][v] - a1, sums[v])
                            : add_product(a0 + lines[1][v], lines[0][v] + a1, sums[v]);
    }
}

/* Lane i of the result is the sum of the lanes of x[i % 4]. */
INLINE vec sum_four(const vec x[4]) {
    vec_bits lane;
    UNROLLED (i, LANES) {
        lane[i] = (uint32_t)i;
    }
    vec is_odd = __builtin_convertvector(lane & 1, vec);
    vec is_far = __builtin_convertvector(lane & 2, vec);
    vec halves[2];
    UNROLLED (i, 2) {
        halves[i] = vec_if_less(vec_zero(), is_odd, x[2 * i + 1], x[2 * i]) +
                    vec_swap_lanes(vec_if_less(vec_zero(), is_odd, x[2 * i], x[2 * i + 1]), 1);
    }
    vec sums = vec_if_less(vec_zero(), is_far, halves[1], halves[0]) +
               vec_swap_lanes(vec_if_less(vec_zero(), is_far, halves[0], halves[1]), 2);
    UNROLLED (round, (size_t)__builtin_ctz(LANES / 4)) {
        sums += vec_swap_lanes(sums, (size_t)4 << round);
    }
    return sums;
}
