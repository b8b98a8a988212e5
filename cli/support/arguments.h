/* The command line, parsed and explained from tables of options. */
#ifndef MIAI_CLI_SUPPORT_ARGUMENTS_H
#define MIAI_CLI_SUPPORT_ARGUMENTS_H

#include <miai/types.h>

#define MAX_OPERANDS 2
#define MAX_OPTION_TABLES 4

typedef enum option_kind {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_PAIR,      /* NAME=TEXT */
    OPTION_SIZE_PAIR, /* NAME=N */
    OPTION_WHOLE,     /* 0 to 2^64 - 1 */
    OPTION_SECONDS
} option_kind;

/* A table of these ends with a NULL name. */
typedef struct option {
    const char *name; /* with its dashes */
    option_kind kind;
    const char *value_name;
    const char *help;
    const char *config_key; /* the key that it sets, or NULL */
} option;

typedef struct command_syntax {
    const char *name;
    const char *summary;
    const char *operands[MAX_OPERANDS];
    const option *options[MAX_OPTION_TABLES]; /* besides --json, --verbose and --help */
    bool starts_program;                      /* the options end at a command line, and there is no --json */
} command_syntax;

typedef struct argument {
    const option *option;
    const char *value; /* fits the option's kind; empty for a flag */
} argument;

typedef struct argument_list {
    const char *operands[MAX_OPERANDS];
    char **program; /* the command line to start, which ends with NULL */
    argument *items;
    size_t count;
} argument_list;

/* `words` follow the subcommand's name. Free `list->items`, also on failure. */
bool arguments_parse(argument_list *list, const command_syntax *syntax, int count, char **words, miai_error *error);
void arguments_print_help(const command_syntax *syntax);

/* Of a repeated option, the last one counts. */
bool argument_given(const argument_list *list, const char *name);
const char *argument_text(const argument_list *list, const char *name); /* NULL if absent */
uint64_t argument_whole(const argument_list *list, const char *name, uint64_t fallback);
double argument_seconds(const argument_list *list, const char *name, double fallback);

/* Each value of a repeated option in turn, then NULL. Start `position` at 0. */
const char *argument_next(const argument_list *list, const char *name, size_t *position);

#endif
