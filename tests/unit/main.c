#include "unit.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_SUITES 128
#define TIMEOUT_SECONDS 300

static struct {
    const char *name;
    void (*add_tests)(TCase *tests);
} suites[MAX_SUITES];
static size_t suite_count;

void unit_register(const char *name, void (*add_tests)(TCase *tests)) {
    if (suite_count == MAX_SUITES) {
        abort();
    }
    suites[suite_count].name = name;
    suites[suite_count++].add_tests = add_tests;
}

/* scripts/test --comma-locale sets the variable. */
static bool adopt_locale(void) {
    (void)setlocale(LC_NUMERIC, "");
    return !getenv("MIAI_TEST_COMMA_LOCALE") || strcmp(localeconv()->decimal_point, ",") == 0;
}

int main(void) {
    if (!adopt_locale()) {
        (void)fputs("MIAI_TEST_COMMA_LOCALE is set, but the locale has no decimal comma\n", stderr);
        return EXIT_FAILURE;
    }
    SRunner *runner = srunner_create(NULL);
    for (size_t i = 0; i < suite_count; i++) {
        Suite *suite = suite_create(suites[i].name);
        TCase *tests = tcase_create(suites[i].name);
        tcase_set_timeout(tests, TIMEOUT_SECONDS);
        suites[i].add_tests(tests);
        suite_add_tcase(suite, tests);
        srunner_add_suite(runner, suite);
    }
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
