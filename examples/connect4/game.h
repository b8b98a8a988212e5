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

/* Zero is the empty board. */
typedef struct position {
    char cells[ROWS][COLUMNS]; /* 'X', 'O' or 0; row 0 is the bottom */
    int heights[COLUMNS];
    int stones;
    bool won; /* by the player who moved last */
} position;

char mover(const position *board);
bool is_over(const position *board);

/* The column, from 0, must have room. */
void play(position *board, int column);

/* Plays columns written as 1 to 7. If one is impossible or ends the game, it says so and returns false. */
bool play_text(position *board, const char *moves, const char *program);

/* Fills `planes`, and returns them as the network's input. */
miai_tensor encode(const position *board, float planes[PLANES][ROWS][COLUMNS]);

/* Takes the outputs `policy` and `verdict`, and refuses those of another network. */
bool check_outputs(const miai_tensor *policy, const miai_tensor *verdict, miai_error *error);

/* Prints the message, and returns the exit status. */
int failure(const miai_error *error, const char *program);

#endif
