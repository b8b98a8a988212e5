/* Draws Connect Four positions with what the network thinks of them. */
#include "game.h"

#include <stdio.h>
#include <stdlib.h>

static const char USAGE[] = "Usage: show MODEL [MOVES...]\n"
                            "MOVES are the columns played so far, 1 to 7, such as 4453. X moves first.\n";

static const struct {
    const char *moves, *caption;
} EXAMPLES[] = {
    {"1223343447", "X can complete a diagonal"},
    {"44736", "O must fill the gap in the bottom row"},
    {"4433", "X can make three with both ends open"},
};

static int largest(const float *values, int count) {
    int best = 0;
    for (int index = 1; index < count; index++) {
        best = values[index] > values[best] ? index : best;
    }
    return best;
}

static void draw(const position *board, const float *policy, const float *verdict) {
    static const char *const VERDICT_NAMES[VERDICTS] = {"a forced win", "still open", "a forced loss"};
    const int best = largest(policy, COLUMNS), outcome = largest(verdict, VERDICTS);
    for (int row = ROWS - 1; row >= 0; row--) {
        for (int column = 0; column < COLUMNS; column++) {
            const char empty = column == best && row == board->heights[column] ? '*' : '.';
            printf("%4c", board->cells[row][column] ? board->cells[row][column] : empty);
        }
        if (row == 3) {
            printf("      %c plays column %d (*)", mover(board), best + 1);
        } else if (row == 2) {
            printf("      verdict: %s (%.0f%%)", VERDICT_NAMES[outcome], 100 * verdict[outcome]);
        }
        printf("\n");
    }
    for (int column = 0; column < COLUMNS; column++) {
        printf("%4.0f", 100 * policy[column]);
    }
    printf("      percent for each column\n\n");
}

/* Returns the exit status. */
static int show(miai_context *context, const char *moves, const char *caption) {
    position board = {0};
    if (!play_text(&board, moves, "show")) {
        return EXIT_USAGE;
    }
    float planes[PLANES][ROWS][COLUMNS];
    const miai_tensor input = encode(&board, planes);
    miai_error error = {0};
    if (miai_run(context, &input, 1, &error) != MIAI_OK ||
        !check_outputs(miai_output(context, "policy"), miai_output(context, "verdict"), &error)) {
        return failure(&error, "show");
    }
    printf("%s (moves: %s)\n", caption, *moves ? moves : "none");
    draw(&board, miai_output(context, "policy")->data, miai_output(context, "verdict")->data);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    if (argc < 2 || argv[1][0] == '-') {
        fputs(USAGE, stderr);
        return EXIT_USAGE;
    }
    miai_error error = {0};
    miai_model *model = miai_model_load(argv[1], NULL, &error);
    miai_session *session = miai_session_new(model, NULL, &error);
    miai_context *context = miai_context_new(session, &error);
    int status = context ? EXIT_SUCCESS : failure(&error, "show");
    for (int index = 2; index < argc && status == EXIT_SUCCESS; index++) {
        status = show(context, argv[index], "Your position");
    }
    for (size_t index = 0; argc == 2 && index < sizeof EXAMPLES / sizeof *EXAMPLES && status == EXIT_SUCCESS; index++) {
        status = show(context, EXAMPLES[index].moves, EXAMPLES[index].caption);
    }
    miai_context_free(context);
    miai_session_free(session);
    miai_model_free(model);
    return status;
}
