/* The user's program as a child process: its streams, its signals and its exit status. There is one at a time. */
#ifndef MIAI_CLI_COMMANDS_EXEC_PROGRAM_H
#define MIAI_CLI_COMMANDS_EXEC_PROGRAM_H

#include <cJSON.h>
#include <miai/types.h>

/* Call it before any file is opened, so that none takes the place of a standard stream that is closed. */
void program_reserve_streams(void);

/*
 * Gives 0 once the program runs. Otherwise this sets `error`, and gives the exit status that a shell would.
 * `variables` is an object from environment_for_program.
 *
 * From here on the program alone has the command's files, so that a reader sees the end when the program closes one.
 * The command keeps standard error, and its standard output goes there too.
 */
int program_start(char **words, const cJSON *variables, miai_error *error);

/* Passes on the signals that have come, and says whether the program still runs. A signal, or the program's end,
 * interrupts a wait in poll. */
bool program_tend(void);

/* Whether a signal has asked the command to end, since the program did. */
bool program_is_interrupted(void);

bool program_succeeded(void);

/* Gives the program's exit status, or ends the command by the signal that ended the program. */
int program_pass_on_status(void);

/* For a child process: undoes what program_start did to signals. */
void program_restore_signals(void);

#endif
