#include "core/tune/search.h"

#include "core/base/error.h"
#include "core/tune/moves.h"

#include <math.h>
#include <string.h>

#define SEARCH_SHARE 0.75 /* of a shape's time; the rest is for the final, the other batches and the knobs' effects */
#define FINAL_SHARE 0.1
#define HEAT_SECONDS 0.01 /* a race of short kernels goes on for this long */
#define HEAT_RATIO 0.98   /* the time, against the leader's, at which a candidate takes the lead */
#define FINAL_RATIO 0.97
#define FINAL_ROUNDS 7
#define MOST_FINALISTS 3

typedef struct search {
    tuner *shared;
    const search_request *request;
    const tunable *shape;
    search_result *result;
    testbed bed;
    move_picker picker;
    double start;
    double compile_start;
    cJSON *rejected;
    size_t unsupported_count;

    const knob_values *previous; /* NULL unless it is correct, and not the default */
    runner leader;
    knob_values finalists[MOST_FINALISTS]; /* the newcomers that led, the latest first */
    size_t finalist_count;
} search;

static double seconds_charged(const search *job) {
    return system_seconds() - job->start - (job->shared->compile_seconds - job->compile_start);
}

/* How much of the shape's time is gone, by whichever limit is nearer. It also moves the progress bar. */
static double time_used(const search *job) {
    const search_request *request = job->request;
    double used =
        fmax(seconds_charged(job) / request->seconds, (system_seconds() - job->start) / request->wall_seconds);
    log_progress(job->shared->log, "tuning",
                 request->progress[0] + fmin(used, 1) * (request->progress[1] - request->progress[0]));
    return used;
}

static void reject(search *job, const knob_values *values, const char *kind, const char *message) {
    json_builder *json = &job->shared->report;
    cJSON *entry = json_add_object(json, job->rejected, NULL);
    knobs_write(json, entry, "knobs", &job->shape->knobs, values);
    json_add_text(json, entry, "kind", kind);
    json_add_text(json, entry, "message", message);
}

static bool accept_verdict(search *job, const runner *contender, verdict found) {
    if (found == VERDICT_WRONG || found == VERDICT_FAILED) {
        const char *wrong = contender->run.trespass[0] != '\0' ? "stray_write" : "wrong_value";
        reject(job, &contender->values, found == VERDICT_WRONG ? wrong : "error", contender->why.message);
    }
    job->unsupported_count += found == VERDICT_UNSUPPORTED;
    return found == VERDICT_CORRECT;
}

static bool enter(search *job, runner *contender, const knob_values *values) {
    return accept_verdict(job, contender, runner_start(contender, &job->bed, values, job->shape->batch));
}

static bool race_all(search *job, runner *const *runners, size_t count, size_t rounds, double seconds) {
    const runner *failed = race(runners, count, rounds, seconds);
    return !failed || accept_verdict(job, failed, VERDICT_FAILED);
}

/* The default and the stored winner never go in the crash journal, so an interrupted tuner cannot ban them. */
static bool is_established(const search *job, const knob_values *values) {
    const knob_values *stored = job->request->previous;
    return knobs_equal(values, &job->shape->knobs.defaults) || (stored && knobs_equal(values, stored));
}

static bool note_in_journal(search *job, const knob_values *values) {
    return is_established(job, values) || journal_begin(&job->shared->journal, job->shape, values);
}

/* The time counts as compiling. */
static bool works_in_model(search *job, const knob_values *values) {
    double start = system_seconds();
    miai_error why;
    bool works = knobs_equal(values, &job->shape->knobs.defaults) ||
                 model_test_passes(&job->shared->whole, job->shape, values, &why);
    job->shared->compile_seconds += system_seconds() - start;
    if (!works) {
        reject(job, values, "wrong_in_model", why.message);
    }
    return works;
}

/* A candidate's time over the leader's, or NaN if it cannot be used. */
static double heat(search *job, runner *contender, const knob_values *values) {
    runner *pair[] = {&job->leader, contender};
    bool timed = enter(job, contender, values) && race_all(job, pair, 2, FEWEST_ROUNDS, HEAT_SECONDS);
    return timed ? runner_ratio(contender, &job->leader, 0.5) : NAN;
}

static void take_lead(search *job, runner *contender) {
    runner former = job->leader;
    job->leader = *contender;
    *contender = former;
    if (!is_established(job, &job->leader.values)) {
        memmove(job->finalists + 1, job->finalists, (MOST_FINALISTS - 1) * sizeof *job->finalists);
        job->finalists[0] = job->leader.values;
        job->finalist_count += job->finalist_count < MOST_FINALISTS;
    }
}

/* False when out of memory. */
static bool try_candidate(search *job, const knob_values *values) {
    if (moves_were_tried(&job->picker, values)) {
        return true;
    }
    runner contender = {0};
    double ratio = NAN;
    if (note_in_journal(job, values)) {
        ratio = heat(job, &contender, values);
    } else {
        reject(job, values, "crash", "an earlier tuner ended while it ran this");
    }
    job->result->candidate_count += !isnan(ratio);
    if (values == job->request->previous && !isnan(ratio) && works_in_model(job, values)) {
        job->previous = values;
    }
    if (ratio < HEAT_RATIO) {
        take_lead(job, &contender);
    } else {
        moves_note_loss(&job->picker, &job->leader.values, values);
    }
    runner_end(&contender);
    journal_end(&job->shared->journal);
    return moves_mark_tried(&job->picker, values);
}

/* The previous winner and the first hint run however short the time is. */
static bool explore(search *job) {
    const search_request *request = job->request;
    bool going = moves_mark_tried(&job->picker, &job->leader.values) &&
                 (!request->previous || try_candidate(job, request->previous));
    for (size_t i = 0; going && i < request->hint_count && (i == 0 || time_used(job) < SEARCH_SHARE); i++) {
        going = try_candidate(job, &request->hints[i]);
    }
    knob_values next;
    while (going && time_used(job) < SEARCH_SHARE && moves_next(&job->picker, &job->leader.values, &next)) {
        going = try_candidate(job, &next);
    }
    return going;
}

/* Faster by FINAL_RATIO in the median round, and faster at all in three rounds of four. */
static bool beats(const runner *contender, const runner *other) {
    return runner_ratio(contender, other, 0.5) < FINAL_RATIO && runner_ratio(contender, other, 0.75) < 1;
}

static void declare(search *job, search_outcome outcome, const runner *winner, const runner *standard) {
    job->result->outcome = outcome;
    job->result->values = winner->values;
    job->result->default_seconds = runner_median(standard);
    job->result->tuned_seconds = runner_median(standard) * runner_ratio(winner, standard, 0.5);
}

static bool wins_final(search *job, runner *newcomer, const runner *standard, const runner *holder) {
    if (!beats(newcomer, standard) || !beats(newcomer, holder)) {
        reject(job, &newcomer->values, "not_faster", "it led the search, but did not win when timed again");
        return false;
    }
    return accept_verdict(job, newcomer, runner_check(newcomer, &job->bed, job->shape->batch));
}

static bool is_safe_in_model(search *job, const runner *newcomer) {
    bool is_safe = note_in_journal(job, &newcomer->values) && works_in_model(job, &newcomer->values);
    journal_end(&job->shared->journal);
    return is_safe;
}

/* The fastest newcomer that wins; else the previous winner, unless the default beats it. */
static void judge_final(search *job, runner *const *runners, size_t count, size_t first_newcomer) {
    const runner *standard = runners[0];
    const runner *holder = runners[first_newcomer - 1];
    const runner *best = NULL;
    for (size_t i = first_newcomer; i < count; i++) {
        if (wins_final(job, runners[i], standard, holder) && (!best || runner_ratio(runners[i], best, 0.5) < 1) &&
            is_safe_in_model(job, runners[i])) {
            best = runners[i];
        }
    }
    if (best) {
        declare(job, OUTCOME_IMPROVED, best, standard);
    } else if (holder != standard && !beats(standard, holder)) {
        declare(job, OUTCOME_PREVIOUS, holder, standard);
    } else {
        declare(job, OUTCOME_DEFAULT, standard, standard);
    }
}

/* Each finalist is compiled again, since a lucky memory layout may have made it lead. False if the race was not
 * finished. */
static bool hold_final(search *job, size_t finalist_count) {
    runner all[2 + MOST_FINALISTS] = {0};
    runner *runners[COUNT_OF(all)] = {&all[0], &all[1]};
    bool ready = enter(job, &all[0], &job->shape->knobs.defaults);
    ready = ready && (!job->previous || enter(job, &all[1], job->previous));
    size_t first_newcomer = job->previous ? 2 : 1;
    size_t count = first_newcomer;
    for (size_t i = 0; ready && i < finalist_count; i++) {
        runners[count] = &all[2 + i];
        count += enter(job, &all[2 + i], &job->finalists[i]);
    }
    ready = ready && race_all(job, runners, count, FINAL_ROUNDS, FINAL_SHARE * job->request->seconds);
    if (ready) {
        judge_final(job, runners, count, first_newcomer);
    }
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        runner_end(&all[i]);
    }
    return ready;
}

static miai_status decide(search *job, miai_error *error) {
    if (hold_final(job, job->finalist_count) || hold_final(job, 0)) {
        return MIAI_OK;
    }
    return error_set(error, MIAI_ERROR_BACKEND, "backend '%s' ran %s once, but failed when it was timed again",
                     job->shape->owner->plugin.table.name, job->shape->signature);
}

static void verify_batches(search *job) {
    search_result *result = job->result;
    int64_t tuned = job->shape->batch;
    (void)note_in_journal(job, &result->values);
    for (int64_t batch = 1; batch < tuned && tuned <= MOST_VERIFIED_BATCHES; batch++) {
        runner contender;
        if (runner_start(&contender, &job->bed, &result->values, batch) == VERDICT_CORRECT) {
            result->batches[result->batch_count++] = batch;
        } else {
            log_message(job->shared->log, MIAI_LOG_DEBUG, "%s: not for batch %lld: %s", job->shape->signature,
                        (long long)batch, contender.why.message);
        }
        runner_end(&contender);
    }
    journal_end(&job->shared->journal);
    result->batches[result->batch_count++] = tuned;
}

/* How many times slower the winner is with one knob back at its default; NaN if that cannot run, or time is up. */
static double slowdown_without(search *job, size_t knob) {
    knob_values values = job->result->values;
    values.of[knob] = job->shape->knobs.defaults.of[knob];
    if (knobs_equal(&values, &job->shape->knobs.defaults)) {
        return job->result->default_seconds / job->result->tuned_seconds;
    }
    if (system_seconds() - job->start > job->request->wall_seconds || !note_in_journal(job, &values)) {
        return NAN;
    }
    runner contender;
    runner *pair[] = {&job->leader, &contender};
    bool timed = runner_start(&contender, &job->bed, &values, job->shape->batch) == VERDICT_CORRECT &&
                 !race(pair, 2, FEWEST_ROUNDS, 3 * HEAT_SECONDS);
    double ratio = timed ? runner_ratio(&contender, &job->leader, 0.5) : NAN;
    runner_end(&contender);
    journal_end(&job->shared->journal);
    return ratio;
}

static void weigh_knobs(search *job) {
    json_builder *json = &job->shared->report;
    const knob_list *list = &job->shape->knobs;
    const knob_values *best = &job->result->values;
    cJSON *effects = json_add_array(json, job->request->report, "knob_effects");
    bool ready = true;
    if (!knobs_equal(&job->leader.values, best)) {
        runner_end(&job->leader);
        ready = enter(job, &job->leader, best);
    }
    for (size_t i = 0; i < list->count; i++) {
        if (best->of[i] != list->defaults.of[i]) {
            cJSON *effect = json_add_object(json, effects, NULL);
            json_add_text(json, effect, "knob", list->knobs[i].name);
            knob_write(json, effect, "value", &list->knobs[i], best->of[i]);
            knob_write(json, effect, "default", &list->knobs[i], list->defaults.of[i]);
            json_add_number(json, effect, "slowdown", ready ? slowdown_without(job, i) : NAN);
        }
    }
}

static miai_status run_search(search *job, keep_fn keep, void *user, miai_error *error) {
    verdict standard = runner_start(&job->leader, &job->bed, &job->shape->knobs.defaults, job->shape->batch);
    if (standard == VERDICT_WRONG) {
        (void)accept_verdict(job, &job->leader, standard);
        return MIAI_OK;
    }
    if (standard != VERDICT_CORRECT) {
        error_prefix(&job->leader.why, "%s", job->shape->signature);
        return error_copy(error, &job->leader.why);
    }
    job->result->candidate_count = 1;
    miai_status status = explore(job) ? decide(job, error) : error_no_memory(error);
    if (status == MIAI_OK) {
        job->result->search_seconds = seconds_charged(job);
        verify_batches(job);
        status = keep(user, job->result, error);
    }
    if (status == MIAI_OK) {
        weigh_knobs(job);
    }
    return status;
}

miai_status search_shape(tuner *shared, const search_request *request, search_result *result, keep_fn keep, void *user,
                         miai_error *error) {
    const tunable *shape = request->shape;
    *result = (search_result){.outcome = OUTCOME_DEFAULT_WRONG};
    search job = {shared, request, shape, result, .start = system_seconds(), .compile_start = shared->compile_seconds};
    job.bed = (testbed){.shape = shape, .sides = &shared->sides, .compile_seconds = &shared->compile_seconds};
    job.rejected = json_add_array(&shared->report, request->report, "rejected");
    uint64_t seed = hash_bytes(shape->signature, strlen(shape->signature), shared->seed);
    miai_status status =
        moves_open(&job.picker, &shape->knobs, seed) ? testbed_open(&job.bed, seed, error) : error_no_memory(error);
    status = status == MIAI_OK ? run_search(&job, keep, user, error) : status;
    json_add_number(&shared->report, request->report, "candidate_count", (double)result->candidate_count);
    json_add_number(&shared->report, request->report, "unsupported_count", (double)job.unsupported_count);
    runner_end(&job.leader);
    testbed_close(&job.bed);
    moves_close(&job.picker);
    return status;
}
