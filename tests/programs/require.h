/* Ends a test program if a condition is false. The program has a miai_error that is called `error`. */
#ifndef MIAI_TESTS_PROGRAMS_REQUIRE_H
#define MIAI_TESTS_PROGRAMS_REQUIRE_H

#include <stdio.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                                             \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            (void)fprintf(stderr, "line %d: not %s: %s\n", __LINE__, #condition, error.message);                       \
            _exit(1);                                                                                                  \
        }                                                                                                              \
    } while (0)

#endif
