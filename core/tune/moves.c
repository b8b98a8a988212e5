#include "core/tune/moves.h"

#include <math.h>

#define LOSS_COST 1.5
#define PAIR_COST 1000
#define FARTHEST_IN_A_PAIR 2

typedef struct pick {
    move_picker *picker;
    const knob_values *from;
    knob_values cheapest;
    double cost;
} pick;

bool moves_open(move_picker *picker, const knob_list *list, uint64_t seed) {
    *picker = (move_picker){.list = list, .random = {seed}};
    for (size_t i = 0; i < list->count; i++) {
        picker->losses[i] = arena_alloc(&picker->memory, list->knobs[i].choice_count + 1, sizeof(unsigned));
        if (!picker->losses[i]) {
            return false;
        }
    }
    return true;
}

void moves_close(move_picker *picker) {
    map_free(&picker->tried);
    arena_free(&picker->memory);
}

bool moves_were_tried(const move_picker *picker, const knob_values *values) {
    return map_get(&picker->tried, values, sizeof *values) != NULL;
}

bool moves_mark_tried(move_picker *picker, const knob_values *values) {
    const knob_values *kept = arena_copy(&picker->memory, values, sizeof *values);
    return kept && map_put(&picker->tried, kept, sizeof *kept, kept);
}

void moves_note_loss(move_picker *picker, const knob_values *from, const knob_values *to) {
    size_t changes = 0;
    size_t changed = 0;
    for (size_t i = 0; i < picker->list->count; i++) {
        changes += from->of[i] != to->of[i];
        changed = from->of[i] != to->of[i] ? i : changed;
    }
    if (changes == 1) {
        picker->losses[changed][knob_position(&picker->list->knobs[changed], to->of[changed])]++;
    }
}

/* Choices with labels have no order, so they are all neighbours. */
static double distance(const pick *job, size_t index, size_t choice) {
    const miai_knob *knob = &job->picker->list->knobs[index];
    double steps = fabs((double)knob_position(knob, job->from->of[index]) - (double)choice);
    return knob->labels ? fmin(steps, 1) : steps;
}

static void offer(pick *job, const knob_values *values, double cost) {
    cost += random_between(&job->picker->random, 0, 0.5);
    if (cost < job->cost && !moves_were_tried(job->picker, values)) {
        job->cheapest = *values;
        job->cost = cost;
    }
}

/* Offers each change of one knob of `base`, from knob `first` on. If `base` is the leader, it also offers pairs of
 * changes. */
static void offer_changes(pick *job, const knob_values *base, size_t first, double base_cost) {
    const knob_list *list = job->picker->list;
    bool is_second = base != job->from;
    for (size_t i = first; i < list->count; i++) {
        knob_values values = *base;
        for (size_t choice = 0; choice < list->knobs[i].choice_count; choice++) {
            double steps = distance(job, i, choice);
            double cost = base_cost + steps + LOSS_COST * job->picker->losses[i][choice];
            values.of[i] = list->knobs[i].choices[choice];
            if (steps > 0 && (!is_second || steps <= FARTHEST_IN_A_PAIR)) {
                offer(job, &values, cost);
            }
            if (steps > 0 && !is_second && steps <= FARTHEST_IN_A_PAIR) {
                offer_changes(job, &values, i + 1, cost + PAIR_COST);
            }
        }
    }
}

bool moves_next(move_picker *picker, const knob_values *best, knob_values *next) {
    pick job = {picker, best, *best, INFINITY};
    offer_changes(&job, best, 0, 0);
    *next = job.cheapest;
    return isfinite(job.cost);
}
