/* The order in which a local search tries candidates: one knob before two, and near values before far ones. */
#ifndef MIAI_TUNE_MOVES_H
#define MIAI_TUNE_MOVES_H

#include "core/backend/knobs.h"
#include "core/base/map.h"
#include "core/base/random.h"

typedef struct move_picker {
    const knob_list *list;
    random_state random; /* breaks ties */
    map tried;
    unsigned *losses[MIAI_MAX_KNOBS]; /* for each choice: how often a move to it alone was no gain */
    arena memory;
} move_picker;

/* False when out of memory. Call moves_close in any case. */
bool moves_open(move_picker *picker, const knob_list *list, uint64_t seed);
void moves_close(move_picker *picker);

bool moves_were_tried(const move_picker *picker, const knob_values *values);
bool moves_mark_tried(move_picker *picker, const knob_values *values); /* false when out of memory */

/* Notes a change that made things slower, so that the search tries it late from other starting points. */
void moves_note_loss(move_picker *picker, const knob_values *from, const knob_values *to);

/* The next untried candidate around `best`; false if there is none. */
bool moves_next(move_picker *picker, const knob_values *best, knob_values *next);

#endif
