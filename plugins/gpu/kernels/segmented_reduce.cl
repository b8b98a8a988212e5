/*
 * Macros for kernels over lines (lines.h); they stand among the definitions. With TEAMS several threads of a group
 * share each line. Neighbouring threads take lines that lie abreast in memory if there are such, or else one line's
 * elements.
 */
#define TEAM (1U << TEAM_BITS)
#define MEMBER (GLOBAL_X >> ABREAST_BITS & (TEAM - 1))
#define LINE (GLOBAL_X >> (ABREAST_BITS + TEAM_BITS) << ABREAST_BITS | (GLOBAL_X & ((1U << ABREAST_BITS) - 1)))

/* Starts the kernel. A thread past the last line gets one of no length, as it must still reach the barriers. */
#define BEGIN_LINE(type) \
    TEAM_MEMORY(type); \
    const uint line = LINE; \
    const uint line_length = line < p.lines ? p.length : 0; \
    const uint line_start = line + DIVIDE(line, inner) * (p.length - 1) * p.inner

#define ELEMENT(i) (line_start + (i) * p.inner)
#define FOR_OWN_ELEMENTS(i) for (uint i = MEMBER; i < line_length; i += TEAM)

/* Gives the whole team `total`: `term`, an expression in i, combined over the line. */
#define FOLD(type, total, identity, combine, term) \
    type total = identity; \
    FOR_OWN_ELEMENTS(i) { \
        const type next = term; \
        total = combine(total, next); \
    } \
    FOLD_TEAM(total, combine)

/* The same for a sum of floats, in blocks. */
#define PLUS(a, b) ((a) + (b))
#define SUM(total, term) \
    float total = 0.0f; \
    float total##_part = 0.0f; \
    for (uint block = MEMBER; block < line_length; block += SUM_BLOCK * TEAM) { \
        const uint block_end = min(block + SUM_BLOCK * TEAM, line_length); \
        for (uint i = block; i < block_end; i += TEAM) { \
            total##_part += term; \
        } \
        CARRY(float, total, total##_part); \
    } \
    FOLD_TEAM(total, PLUS)

#define FINISH_AT(index, value) do { \
    const uint result_row = DIVIDE(index, columns); \
    FINISH(result_row, (index) - result_row * p.columns, value); \
} while (0)

#if TEAMS
#define ABREAST_BITS p.abreast_bits
#define TEAM_BITS p.team_bits
#define TEAM_MEMORY(type) SHARED type parts[GROUP_X]
#define FOLD_TEAM(total, combine) do { \
    parts[LOCAL_ID(0)] = total; \
    BARRIER(); \
    for (uint reach = TEAM / 2; reach > 0; reach /= 2) { \
        if (MEMBER < reach) { \
            total = combine(total, parts[LOCAL_ID(0) + (reach << ABREAST_BITS)]); \
            parts[LOCAL_ID(0)] = total; \
        } \
        BARRIER(); \
    } \
    total = parts[LOCAL_ID(0) - (MEMBER << ABREAST_BITS)]; \
    BARRIER(); \
} while (0)
#else
#define ABREAST_BITS 0
#define TEAM_BITS 0
#define TEAM_MEMORY(type)
#define FOLD_TEAM(total, combine)
#endif
