/* Picks the subcommand, prints its report or its error, and decides the exit status. */
#include "commands/command.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/terminal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const command *const commands[] = {
    &backends_command, &ops_command,   &info_command, &convert_command, &run_command, &check_command,
    &conform_command,  &bench_command, &tune_command, &exec_command,    NULL,
};

static void print_overview(void) {
    puts("Usage: miai COMMAND [OPTION...]\n\n"
         "Runs a neural network on any backend, and checks that the backends agree.\n\n"
         "Commands:");
    for (const command *const *each = commands; *each; each++) {
        printf("  %-9s %s\n", (*each)->syntax.name, (*each)->syntax.summary);
    }
    puts("\n`miai COMMAND --help` lists a command's options, and `miai --version` gives the version.\n"
         "Exit status: 0 done, 1 a comparison failed, 2 bad usage or input, 3 a backend is missing or failed.");
}

static const command *find_command(const char *name) {
    for (const command *const *each = commands; *each; each++) {
        if (strcmp((*each)->syntax.name, name) == 0) {
            return *each;
        }
    }
    return NULL;
}

static int exit_with_error(const miai_error *error) {
    terminal_error(error->message);
    bool run_failed = error->status == MIAI_ERROR_BACKEND || error->status == MIAI_ERROR_UNSUPPORTED ||
                      error->status == MIAI_ERROR_NOT_FINITE || error->status == MIAI_ERROR_CANCELLED;
    return run_failed ? EXIT_BACKEND : EXIT_USAGE;
}

static int execute(const command *chosen, cli_job *job) {
    terminal_set_verbose(argument_given(&job->arguments, "--verbose"));
    if (chosen->syntax.starts_program) {
        int status = chosen->run_program(job);
        return status == COMMAND_FAILED ? exit_with_error(&job->error) : status;
    }
    cJSON *report = chosen->run(job);
    terminal_end_progress();
    if (!report) {
        return exit_with_error(&job->error);
    }
    void *locale = platform_use_c_locale();
    int status = cJSON_IsFalse(field(report, "passed")) ? EXIT_MISMATCH : EXIT_SUCCESS;
    if (argument_given(&job->arguments, "--json")) {
        terminal_print_json(report);
    } else {
        terminal_clean_report(report);
        chosen->print(report);
    }
    platform_restore_locale(locale);
    cJSON_Delete(report);
    return status;
}

static int parse_and_execute(const command *chosen, int count, char **words) {
    cli_job job = {.command_line = words};
    int status = EXIT_SUCCESS;
    if (!arguments_parse(&job.arguments, &chosen->syntax, count - 2, words + 2, &job.error)) {
        status = exit_with_error(&job.error);
    } else if (argument_given(&job.arguments, "--help")) {
        arguments_print_help(&chosen->syntax);
    } else {
        status = execute(chosen, &job);
    }
    job_free(&job);
    return status;
}

static int dispatch(int count, char **words) {
    miai_error error = {0};
    if (count < 2) {
        fail(&error, "no command given; see `miai --help`");
        return exit_with_error(&error);
    }
    if (strcmp(words[1], "--version") == 0) {
        printf("miai %s\n", miai_version());
        return EXIT_SUCCESS;
    }
    if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0) {
        print_overview();
        return EXIT_SUCCESS;
    }
    const command *chosen = find_command(words[1]);
    if (!chosen) {
        fail(&error, "\"%s\" is not a command; see `miai --help`", words[1]);
        return exit_with_error(&error);
    }
    return parse_and_execute(chosen, count, words);
}

int main(int count, char **words) {
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = allocate_bytes, .free_fn = free});
    platform_adopt_locale();
    platform_route_signals();
    int status = dispatch(count, words);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        miai_error error = {0};
        fail(&error, "cannot write to standard output: %s", strerror(errno));
        return exit_with_error(&error);
    }
    return status;
}
