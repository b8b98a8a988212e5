#include "game.h"

#include <stdio.h>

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

char mover(const position *board) {
    return board->stones % 2 ? 'O' : 'X';
}

bool is_over(const position *board) {
    return board->won || board->stones == ROWS * COLUMNS;
}

void play(position *board, int column) {
    const int row = board->heights[column]++;
    board->cells[row][column] = mover(board);
    board->stones++;
    board->won = makes_four(board, row, column);
}

/* Returns what is wrong with the move, or NULL. */
static const char *play_digit(position *board, char move) {
    if (move < '1' || move > '7') {
        return "is not a column from 1 to 7";
    }
    if (board->heights[move - '1'] == ROWS) {
        return "is in a full column";
    }
    play(board, move - '1');
    return is_over(board) ? "ends the game" : NULL;
}

bool play_text(position *board, const char *moves, const char *program) {
    for (int index = 0; moves[index]; index++) {
        const char *fault = play_digit(board, moves[index]);
        if (fault) {
            fprintf(stderr, "%s: move %d of '%s' %s\n", program, index + 1, moves, fault);
            return false;
        }
    }
    return true;
}

miai_tensor encode(const position *board, float planes[PLANES][ROWS][COLUMNS]) {
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < COLUMNS; column++) {
            const char stone = board->cells[row][column];
            planes[0][row][column] = stone == mover(board);
            planes[1][row][column] = stone && stone != mover(board);
            planes[2][row][column] = row == board->heights[column];
        }
    }
    return (miai_tensor){"board", MIAI_F32, 4, {1, PLANES, ROWS, COLUMNS}, planes};
}

static bool has_floats(const miai_tensor *tensor, size_t count) {
    return tensor && tensor->dtype == MIAI_F32 && miai_shape_count(tensor->rank, tensor->shape) == count;
}

bool check_outputs(const miai_tensor *policy, const miai_tensor *verdict, miai_error *error) {
    if (has_floats(policy, COLUMNS) && has_floats(verdict, VERDICTS)) {
        return true;
    }
    *error = (miai_error){MIAI_ERROR_MODEL, "the model must give 'policy' with 7 floats and 'verdict' with 3"};
    return false;
}

int failure(const miai_error *error, const char *program) {
    fprintf(stderr, "%s: %s\n", program, error->message);
    return error->status == MIAI_ERROR_BACKEND ? EXIT_BACKEND : EXIT_USAGE;
}
