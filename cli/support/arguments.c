#include "arguments.h"

#include "platform.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HELP_COLUMN 26

static const option report_options[] = {
    {"--json", OPTION_FLAG, NULL, "print the result as JSON", NULL},
    {0},
};

static const option general_options[] = {
    {"--verbose", OPTION_FLAG, NULL, "also print the library's debug messages", NULL},
    {"--help", OPTION_FLAG, NULL, "print this help", NULL},
    {0},
};

static const option *find_in_table(const option *table, const char *name, size_t length) {
    for (; table && table->name; table++) {
        if (strncmp(table->name, name, length) == 0 && table->name[length] == '\0') {
            return table;
        }
    }
    return NULL;
}

static const option *find_option(const command_syntax *syntax, const char *name, size_t length) {
    const option *found = find_in_table(general_options, name, length);
    if (!found && !syntax->starts_program) {
        found = find_in_table(report_options, name, length);
    }
    for (size_t i = 0; !found && i < MAX_OPTION_TABLES; i++) {
        found = find_in_table(syntax->options[i], name, length);
    }
    return found;
}

static bool is_whole(const char *text, uint64_t largest) {
    errno = 0;
    return *text && text[strspn(text, "0123456789")] == '\0' && strtoull(text, NULL, 10) <= largest && errno == 0;
}

static double read_real(const char *text, char **end) {
    void *locale = platform_use_c_locale();
    double number = strtod(text, end);
    platform_restore_locale(locale);
    return number;
}

static bool is_seconds(const char *text) {
    char *end = NULL;
    double seconds = read_real(text, &end);
    return *end == '\0' && isfinite(seconds) && seconds > 0;
}

static bool check_value(const option *given, const char *value, miai_error *error) {
    const char *equals = strrchr(value, '=');
    const char *needed = NULL;
    if (given->kind == OPTION_WHOLE && !is_whole(value, UINT64_MAX)) {
        needed = "a whole number below 2^64";
    } else if (given->kind == OPTION_SECONDS && !is_seconds(value)) {
        needed = "a number of seconds above 0";
    } else if (given->kind == OPTION_SIZE_PAIR && !(equals && is_whole(equals + 1, INT32_MAX))) {
        needed = "NAME=N, with a whole number below 2^31";
    } else if (*value == '\0' || (given->kind == OPTION_PAIR && !equals)) {
        needed = given->value_name;
    }
    return !needed || fail(error, "%s needs %s, but got \"%s\"", given->name, needed, value);
}

/* Takes `words[*position]`, and the word after it if that is its value. */
static bool take_option(argument_list *list, const command_syntax *syntax, char **words, int *position,
                        miai_error *error) {
    const char *word = strcmp(words[*position], "-h") == 0 ? "--help" : words[*position];
    size_t length = strcspn(word, "=");
    const option *given = find_option(syntax, word, length);
    if (!given) {
        return fail(error, "unknown option \"%.*s\"; see `miai %s --help`", (int)length, word, syntax->name);
    }
    const char *value = word[length] ? word + length + 1 : NULL;
    if (given->kind == OPTION_FLAG) {
        list->items[list->count++] = (argument){given, ""};
        return !value || fail(error, "%s takes no value", given->name);
    }
    if (!value) {
        value = words[++*position]; /* the words of main() end with NULL */
    }
    if (!value) {
        return fail(error, "%s needs a value: %s %s", given->name, given->name, given->value_name);
    }
    list->items[list->count++] = (argument){given, value};
    return check_value(given, value, error);
}

bool arguments_parse(argument_list *list, const command_syntax *syntax, int count, char **words, miai_error *error) {
    *list = (argument_list){.items = allocate_zeroed((size_t)count, sizeof(argument))};
    size_t operands = 0;
    bool options_ended = false;
    for (int i = 0; i < count && !list->program; i++) {
        if (!options_ended && strcmp(words[i], "--") == 0) {
            options_ended = true;
        } else if (!options_ended && words[i][0] == '-') {
            if (!take_option(list, syntax, words, &i, error)) {
                return false;
            }
        } else if (syntax->starts_program) {
            list->program = words + i;
        } else if (operands < MAX_OPERANDS && syntax->operands[operands]) {
            list->operands[operands++] = words[i];
        } else {
            return fail(error, "unexpected argument \"%s\"; see `miai %s --help`", words[i], syntax->name);
        }
    }
    const char *missing = operands < MAX_OPERANDS ? syntax->operands[operands] : NULL;
    if (syntax->starts_program && !list->program) {
        missing = "COMMAND";
    }
    return !missing || argument_given(list, "--help") ||
           fail(error, "%s is missing; see `miai %s --help`", missing, syntax->name);
}

static void print_table(const option *table) {
    for (; table && table->name; table++) {
        int used = printf("  %s %s", table->name, table->value_name ? table->value_name : "");
        printf("%*s %s\n", used < HELP_COLUMN ? HELP_COLUMN - used : 0, "", table->help);
    }
}

void arguments_print_help(const command_syntax *syntax) {
    printf("Usage: miai %s", syntax->name);
    for (size_t i = 0; i < MAX_OPERANDS && syntax->operands[i]; i++) {
        printf(" %s", syntax->operands[i]);
    }
    printf(" [OPTION...]%s\n\n%s.\n\nOptions:\n", syntax->starts_program ? " -- COMMAND..." : "", syntax->summary);
    for (size_t i = 0; i < MAX_OPTION_TABLES; i++) {
        print_table(syntax->options[i]);
    }
    print_table(syntax->starts_program ? NULL : report_options);
    print_table(general_options);
}

const char *argument_next(const argument_list *list, const char *name, size_t *position) {
    while (*position < list->count) {
        const argument *item = &list->items[(*position)++];
        if (strcmp(item->option->name, name) == 0) {
            return item->value;
        }
    }
    return NULL;
}

const char *argument_text(const argument_list *list, const char *name) {
    const char *last = NULL;
    size_t position = 0;
    for (const char *value; (value = argument_next(list, name, &position));) {
        last = value;
    }
    return last;
}

bool argument_given(const argument_list *list, const char *name) {
    return argument_text(list, name) != NULL;
}

uint64_t argument_whole(const argument_list *list, const char *name, uint64_t fallback) {
    const char *text = argument_text(list, name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

double argument_seconds(const argument_list *list, const char *name, double fallback) {
    const char *text = argument_text(list, name);
    return text ? read_real(text, NULL) : fallback;
}
