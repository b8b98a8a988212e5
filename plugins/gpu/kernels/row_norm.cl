/*
 * Softmax, LayerNormalization or RMSNormalization of contiguous rows that fit in registers, so that each element is
 * loaded once. A TEAM of adjacent threads shares a row, and each holds up to HELD vectors of it.
 */
#define FIRST_COLUMN(i) (((i) * TEAM + LOCAL_ID(0) % TEAM) * 4)
#define FOR_HELD(i) UNROLL for (uint i = 0; i < HELD; i++) if (FIRST_COLUMN(i) < length)
#define FOR_LANES UNROLL for (uint lane = 0; lane < 4; lane++)
#define PLUS(a, b) ((a) + (b))

/* Threads that are less than this far apart exchange values by shuffles. */
#define SHUFFLED (HAS_SHUFFLES ? 32 : 1)
#if HAS_SHUFFLES
#define COMBINE_NEAR(total, combine) \
    UNROLL for (uint distance = 1; distance < TEAM && distance < SHUFFLED; distance *= 2) { \
        const float other = SHUFFLE_XOR(total, distance); \
        total = combine(total, other); \
    }
#else
#define COMBINE_NEAR(total, combine)
#endif
#if TEAM > SHUFFLED
#define COMBINE_FAR(total, combine) \
    UNROLL for (uint distance = SHUFFLED; distance < TEAM; distance *= 2) { \
        parts[LOCAL_ID(0)] = total; \
        BARRIER(); \
        const float other = parts[LOCAL_ID(0) ^ distance]; \
        total = combine(total, other); \
        BARRIER(); \
    }
#else
#define COMBINE_FAR(total, combine)
#endif

/* Reduces `term`, an expression in ELEMENT, over the row. Every thread of the team gets the result in `total`. */
#define ELEMENT held[i].lanes[lane]
#define REDUCE(total, identity, combine, term) \
    float total = identity; \
    FOR_HELD(i) { \
        FOR_LANES { \
            total = combine(total, term); \
        } \
    } \
    COMBINE_NEAR(total, combine) \
    COMBINE_FAR(total, combine)
#define UPDATE(value) \
    FOR_HELD(i) { \
        FOR_LANES { \
            ELEMENT = value; \
        } \
    }

KERNEL_HEAD {
#if TEAM > SHUFFLED
    LOCAL_ARRAY float parts[GROUP_X];
#endif
    /* A surplus thread gets an empty row, because it must still reach the barriers and shuffles. */
    const uint length = GLOBAL_X / TEAM < p.rows ? p.length : 0;
    const uint start = GLOBAL_X / TEAM * p.length;
    four_lanes held[HELD];
    UNROLL for (uint i = 0; i < HELD; i++) {
        held[i].vector = (float4)(0.0f);
    }
    FOR_HELD(i) {
        held[i].vector = load4_x(start + FIRST_COLUMN(i));
    }

#if IS_SOFTMAX
    REDUCE(peak, -INFINITY, larger, ELEMENT)
    UPDATE(exp(ELEMENT - peak))
    REDUCE(total, 0.0f, PLUS, ELEMENT)
    UPDATE(ELEMENT / total)
#else
#if CENTRED
    REDUCE(total, 0.0f, PLUS, ELEMENT)
    const float mean = total / (float)p.length;
    UPDATE(ELEMENT - mean)
#endif
    REDUCE(squares, 0.0f, PLUS, ELEMENT * ELEMENT)
    const float factor = 1.0f / sqrt(squares / (float)p.length + p.epsilon);
    FOR_HELD(i) {
        held[i].vector = held[i].vector * factor * load4_scale(FIRST_COLUMN(i));
#if HAS_BIAS
        held[i].vector += load4_bias(FIRST_COLUMN(i));
#endif
    }
#endif

    ROLLED for (uint i = 0; i < HELD && FIRST_COLUMN(i) < length; i++) {
        const uint index = start + FIRST_COLUMN(i);
        const uint row = DIVIDE(index, columns);
        EPILOGUE(row, index - row * p.columns, held[0].lanes[e_lane]);
        ROTATE(four_lanes, held, HELD, 1);
    }
}
