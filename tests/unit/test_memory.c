/* The memory planner. */
#include "unit.h"

#include "core/base/random.h"
#include "core/passes/memory.h"

#define BUFFERS 700

START_TEST(live_buffers_never_overlap) {
    random_state random = {(uint64_t)_i};
    static miai_lifetime buffers[BUFFERS];
    for (size_t i = 0; i < BUFFERS; i++) {
        size_t first = random_bits(&random) % 100;
        buffers[i] =
            (miai_lifetime){random_bits(&random) % 5000, first, first + random_bits(&random) % (1 + 9U * _i), 0};
    }
    size_t total = 0;
    ck_assert_int_eq(plan_memory(buffers, BUFFERS, 64, &total, NULL), MIAI_OK);
    bool sound = true;
    for (const miai_lifetime *a = buffers; a < buffers + BUFFERS; a++) {
        sound = sound && a->offset % 64 == 0 && a->offset + a->bytes <= total;
        for (const miai_lifetime *b = buffers; b < a; b++) {
            bool together = a->first <= b->last && b->first <= a->last && a->bytes > 0 && b->bytes > 0;
            sound = sound && !(together && a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes);
        }
    }
    ck_assert(sound);
}
END_TEST

START_TEST(a_chain_needs_two_buffers) {
    static miai_lifetime buffers[BUFFERS];
    for (size_t i = 0; i < BUFFERS; i++) {
        buffers[i] = (miai_lifetime){1024, i, i + 1, 0};
    }
    size_t total = 0;
    ck_assert_int_eq(plan_memory(buffers, BUFFERS, 64, &total, NULL), MIAI_OK);
    ck_assert_uint_eq(total, 2048);
}
END_TEST

START_TEST(refuses_sizes_that_would_overflow) {
    miai_lifetime buffers[] = {{SIZE_MAX, 0, 1, 0}, {SIZE_MAX - 7, 0, 1, 0}};
    size_t total = 0;
    ck_assert_int_eq(plan_memory(buffers, 2, 64, &total, NULL), MIAI_ERROR_LIMIT);
}
END_TEST

UNIT_SUITE(memory) {
    tcase_add_loop_test(tests, live_buffers_never_overlap, 0, 12);
    tcase_add_test(tests, a_chain_needs_two_buffers);
    tcase_add_test(tests, refuses_sizes_that_would_overflow);
}
