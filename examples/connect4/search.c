/* A tree search on many threads, each of which asks the network about one position at a time through a batcher. */
#include "game.h"

#include <math.h>
#include <miai/batcher.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    THREADS = 16,
    LARGEST_BATCH = THREADS / 2, /* one half searches while the other is evaluated */
    DEFAULT_PLAYOUTS = 400,
    MOST_PLAYOUTS = 1000000
};

static const float EXPLORATION = 1.5F;
static const float LEAST_PRIOR = 0.02F; /* so that a move which the network overlooks is still tried */

static const char USAGE[] = "Usage: search MODEL [MOVES [PLAYOUTS]]\n"
                            "Plays both sides to the end, after MOVES (columns 1 to 7, such as 4453), with PLAYOUTS\n"
                            "for each move (400; from 2 to 1000000).\n";

typedef struct node {
    struct node *children; /* one for each column; NULL until the network has seen the position */
    float prior;
    float total; /* the sum of results, each from -1 to 1, for the player who made this move */
    int visits;
    bool asked; /* a thread has sent this position to the network */
} node;

typedef struct tree {
    miai_batcher *batcher;
    position start;
    pthread_mutex_t lock; /* guards the fields below; released while the network runs */
    pthread_cond_t grown;
    node *nodes; /* the root comes first */
    size_t node_count;
    long playouts_left;
    miai_error error;
} tree;

/* A path from the root to a leaf. */
typedef struct line {
    position board;
    node *nodes[ROWS * COLUMNS + 1];
    int length;
} line;

static int promising_column(const node *parent, const position *board) {
    int best = -1;
    float best_score = 0;
    for (int column = 0; column < COLUMNS; column++) {
        const node *child = &parent->children[column];
        const float mean = child->visits ? child->total / (float)child->visits : 0;
        const float score =
            mean + EXPLORATION * child->prior * sqrtf((float)parent->visits) / (float)(1 + child->visits);
        if (board->heights[column] < ROWS && (best < 0 || score > best_score)) {
            best = column;
            best_score = score;
        }
    }
    return best;
}

static node *descend(tree *search, line *path) {
    *path = (line){search->start, {search->nodes}, 1};
    node *at = search->nodes;
    while (at->children) {
        const int column = promising_column(at, &path->board);
        play(&path->board, column);
        at = path->nodes[path->length++] = &at->children[column];
    }
    return at;
}

/* Asks the network, gives the leaf its children, and returns the value for the player who moved into it. */
static float expand(tree *search, miai_request *request, node *leaf, const position *board) {
    float planes[PLANES][ROWS][COLUMNS];
    miai_error error;
    leaf->asked = true;
    pthread_mutex_unlock(&search->lock);
    const miai_tensor input = encode(board, planes);
    const miai_status status = miai_request_run(request, &input, 1, &error);
    const miai_tensor *policy = miai_request_output(request, "policy");
    const miai_tensor *verdict = miai_request_output(request, "verdict");
    pthread_mutex_lock(&search->lock);
    pthread_cond_broadcast(&search->grown);
    if (status != MIAI_OK || !check_outputs(policy, verdict, &error)) {
        search->error = error;
        return 0;
    }
    leaf->children = search->nodes + search->node_count;
    search->node_count += COLUMNS;
    for (int column = 0; column < COLUMNS; column++) {
        leaf->children[column] = (node){.prior = LEAST_PRIOR + ((const float *)policy->data)[column]};
    }
    const float *chances = verdict->data;
    return chances[2] - chances[0];
}

/* Applies a virtual loss along the path until the value is known, which steers other threads elsewhere. */
static void play_out(tree *search, miai_request *request, const line *path) {
    for (int depth = 0; depth < path->length; depth++) {
        path->nodes[depth]->visits++;
        path->nodes[depth]->total -= 1;
    }
    node *leaf = path->nodes[path->length - 1];
    float value = is_over(&path->board) ? (float)path->board.won : expand(search, request, leaf, &path->board);
    for (int depth = path->length - 1; depth >= 0; depth--) {
        path->nodes[depth]->total += 1 + value;
        value = -value;
    }
}

static void *search_thread(void *user) {
    tree *search = user;
    pthread_mutex_lock(&search->lock);
    miai_request *request = miai_request_new(search->batcher, &search->error);
    while (search->playouts_left > 0 && search->error.status == MIAI_OK) {
        line path;
        if (descend(search, &path)->asked) {
            pthread_cond_wait(&search->grown, &search->lock);
        } else {
            search->playouts_left--;
            play_out(search, request, &path);
        }
    }
    pthread_mutex_unlock(&search->lock);
    miai_request_free(request);
    return NULL;
}

/* Returns the most visited column, or -1 on failure. */
static int choose_move(tree *search, long playouts) {
    search->nodes[0] = (node){0};
    search->node_count = 1;
    search->playouts_left = playouts;
    pthread_t helpers[THREADS - 1];
    int started = 0;
    while (started < THREADS - 1 && pthread_create(&helpers[started], NULL, search_thread, search) == 0) {
        started++;
    }
    search_thread(search);
    while (started > 0) {
        pthread_join(helpers[--started], NULL);
    }
    const node *moves = search->nodes[0].children;
    if (!moves || search->error.status != MIAI_OK) {
        return -1;
    }
    int best = 0;
    for (int column = 1; column < COLUMNS; column++) {
        best = moves[column].visits > moves[best].visits ? column : best;
    }
    return best;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Returns the exit status. */
static int play_game(tree *search, long playouts) {
    const double start = seconds();
    char moves[ROWS * COLUMNS + 1] = "";
    while (!is_over(&search->start)) {
        const int column = choose_move(search, playouts);
        if (column < 0) {
            return failure(&search->error, "search");
        }
        play(&search->start, column);
        moves[strlen(moves)] = (char)('1' + column);
    }
    uint64_t batches = 0, rows = 0;
    miai_batcher_counts(search->batcher, &batches, &rows);
    const char *winner = mover(&search->start) == 'X' ? "O wins" : "X wins";
    const double all_playouts = (double)playouts * (double)strlen(moves);
    printf("The search plays %s: %s\n", moves, search->start.won ? winner : "a draw");
    printf("%.0f playouts a second on %d threads; %.0f%% asked the network, in batches of %.1f\n",
           all_playouts / (seconds() - start), THREADS, 100 * (double)rows / all_playouts,
           (double)rows / (double)batches);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    char *rest = "";
    const long playouts = argc > 3 ? strtol(argv[3], &rest, 10) : DEFAULT_PLAYOUTS;
    if (argc < 2 || argc > 4 || argv[1][0] == '-' || *rest || playouts < 2 || playouts > MOST_PLAYOUTS) {
        fputs(USAGE, stderr);
        return EXIT_USAGE;
    }
    tree search = {.lock = PTHREAD_MUTEX_INITIALIZER, .grown = PTHREAD_COND_INITIALIZER};
    if (!play_text(&search.start, argc > 2 ? argv[2] : "", "search")) {
        return EXIT_USAGE;
    }
    search.nodes = calloc(1 + (size_t)playouts * COLUMNS, sizeof *search.nodes);
    if (!search.nodes) {
        return failure(&(miai_error){MIAI_ERROR_MEMORY, "out of memory"}, "search");
    }
    miai_model *model = miai_model_load(argv[1], NULL, &search.error);
    miai_session *session = miai_session_new(model, NULL, &search.error);
    const miai_batcher_options options = {.size = MIAI_BATCHER_OPTIONS_SIZE, .largest_batch = LARGEST_BATCH};
    search.batcher = miai_batcher_new(&session, 1, &options, &search.error);
    const bool ready = miai_batcher_prepare(search.batcher, NULL, 0, &search.error) == MIAI_OK;
    const int status = ready ? play_game(&search, playouts) : failure(&search.error, "search");
    miai_batcher_free(search.batcher);
    miai_session_free(session);
    miai_model_free(model);
    free(search.nodes);
    return status;
}
