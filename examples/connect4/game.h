/* The rules of Connect Four, and a position as the network sees it. */
#ifndef CONNECT4_GAME_H
#define CONNECT4_GAME_H

#include <miai/miai.h>

enum {
    ROWS = 6,
    COLUMNS = 7,
    PLANES = 3,
    VERDICTS = 3, /* for the mover: a forced win, still open, a forced loss */
    EXIT_USAGE = 2,
    EXIT_BACKEND = 3
};

/* A zeroed position is the empty board. */
typedef struct position {
    char cells[ROWS][COLUMNS]; /* 'X', 'O' or 0; row 0 is the bottom */
    int heights[COLUMNS];
    int stones;
    bool won; /* by the player who moved last */
} position;

char mover(const position *board);
bool is_over(const position *board);

/* Drops a stone into a column that has room. Columns count from 0. */
void play(position *board, int column);

/* Plays columns written as 1 to 7. Prints an error and returns false if a move is illegal or ends the game. */
bool play_text(position *board, const char *moves, const char *program);

/* Fills `planes`, and returns them as the network's input. */
miai_tensor encode(const position *board, float planes[PLANES][ROWS][COLUMNS]);

/* Returns false, with an error, unless the outputs have the shapes of this example's network. */
bool check_outputs(const miai_tensor *policy, const miai_tensor *verdict, miai_error *error);

/* Prints the message, and returns the exit status. */
int failure(const miai_error *error, const char *program);

#endif
