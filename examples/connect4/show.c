/* Draws Connect Four positions with what the network thinks of them. */
#include <miai/miai.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ROWS = 6,
    COLUMNS = 7,
    PLANES = 3,
    VERDICTS = 3,
    EXIT_USAGE = 2,
    EXIT_BACKEND = 3
};

typedef struct position {
    char cells[ROWS][COLUMNS]; /* 'X', 'O' or 0; row 0 is the bottom */
    int heights[COLUMNS];
    char mover;
} position;

static const char USAGE[] = "Usage: show MODEL [MOVES...]\n"
                            "MOVES are the columns played so far, 1 to 7, such as 4453. X moves first.\n";

static const struct {
    const char *moves, *caption;
} EXAMPLES[] = {
    {"1223343447", "X can complete a diagonal"},
    {"44736", "O must fill the gap in the bottom row"},
    {"4433", "X can make three with both ends open"},
};

static int run_length(const position *board, int row, int column, int row_step, int column_step) {
    const char stone = board->cells[row][column];
    int length = 0;
    while (row >= 0 && row < ROWS && column >= 0 && column < COLUMNS && board->cells[row][column] == stone) {
        row += row_step;
        column += column_step;
        length++;
    }
    return length;
}

static bool makes_four(const position *board, int row, int column) {
    static const int STEPS[4][2] = {{0, 1}, {1, 0}, {1, 1}, {1, -1}};
    for (int line = 0; line < 4; line++) {
        const int up = STEPS[line][0], right = STEPS[line][1];
        if (run_length(board, row, column, up, right) + run_length(board, row, column, -up, -right) - 1 >= 4) {
            return true;
        }
    }
    return false;
}

/* Returns what is wrong with the move, or NULL. */
static const char *play(position *board, char move, int number) {
    if (move < '1' || move > '7') {
        return "is not a column from 1 to 7";
    }
    const int column = move - '1', row = board->heights[column];
    if (row == ROWS) {
        return "is in a full column";
    }
    board->cells[row][column] = board->mover;
    board->heights[column]++;
    board->mover = board->mover == 'X' ? 'O' : 'X';
    return makes_four(board, row, column) || number == ROWS * COLUMNS ? "ends the game" : NULL;
}

static void encode(const position *board, float planes[PLANES][ROWS][COLUMNS]) {
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < COLUMNS; column++) {
            const char stone = board->cells[row][column];
            planes[0][row][column] = stone == board->mover;
            planes[1][row][column] = stone && stone != board->mover;
            planes[2][row][column] = row == board->heights[column];
        }
    }
}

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
            printf("      %c plays column %d (*)", board->mover, best + 1);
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

static int failure(const miai_error *error) {
    fprintf(stderr, "show: %s\n", error->message);
    return error->status == MIAI_ERROR_BACKEND ? EXIT_BACKEND : EXIT_USAGE;
}

/* NULL unless the last run gave `count` floats under this name. */
static const float *result(const miai_context *context, const char *name, size_t count) {
    const miai_tensor *tensor = miai_output(context, name);
    const bool fits = tensor && tensor->dtype == MIAI_F32 && miai_shape_count(tensor->rank, tensor->shape) == count;
    return fits ? tensor->data : NULL;
}

/* Returns the exit status. */
static int show(miai_context *context, const char *moves, const char *caption) {
    position board = {.mover = 'X'};
    for (int index = 0; moves[index]; index++) {
        const char *fault = play(&board, moves[index], index + 1);
        if (fault) {
            fprintf(stderr, "show: move %d of '%s' %s\n", index + 1, moves, fault);
            return EXIT_USAGE;
        }
    }
    float planes[PLANES][ROWS][COLUMNS];
    encode(&board, planes);
    const miai_tensor input = {"board", MIAI_F32, 4, {1, PLANES, ROWS, COLUMNS}, planes};
    miai_error error = {0};
    if (miai_run(context, &input, 1, &error) != MIAI_OK) {
        return failure(&error);
    }
    const float *policy = result(context, "policy", COLUMNS), *verdict = result(context, "verdict", VERDICTS);
    if (!policy || !verdict) {
        fprintf(stderr, "show: the model must give 'policy' with 7 floats and 'verdict' with 3\n");
        return EXIT_USAGE;
    }
    printf("%s (moves: %s)\n", caption, *moves ? moves : "none");
    draw(&board, policy, verdict);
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
    int status = context ? EXIT_SUCCESS : failure(&error);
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
