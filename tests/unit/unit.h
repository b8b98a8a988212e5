/* What every file of C tests includes. */
#ifndef MIAI_TESTS_UNIT_H
#define MIAI_TESTS_UNIT_H

#include <check.h>
#include <miai/types.h>
#include <string.h>

void unit_register(const char *name, void (*add_tests)(TCase *tests));

/* Ends a file: UNIT_SUITE(graph) { tcase_add_test(tests, ...); } */
#define UNIT_SUITE(name)                                                                                               \
    static void add_##name##_tests(TCase *tests);                                                                      \
    __attribute__((constructor)) static void register_##name(void) {                                                   \
        unit_register(#name, add_##name##_tests);                                                                      \
    }                                                                                                                  \
    static void add_##name##_tests(TCase *tests)

#define ASSERT_OK(call, error) ck_assert_msg((call) == MIAI_OK, "%s", (error).message)
#define ASSERT_MADE(object, error) ck_assert_msg((object) != NULL, "%s", (error).message)
#define ASSERT_CONTAINS(text, part) ck_assert_msg(strstr(text, part) != NULL, "no \"%s\" in: %s", part, text)

#endif
