/* A graph in stages, taken apart by watching a run: each stage as a sized graph, with the inputs that it had. */
#ifndef MIAI_CHECK_STAGE_CASES_H
#define MIAI_CHECK_STAGE_CASES_H

#include "core/check/fragment.h"

/* A stage in a loop runs many times. Its case is the first run that differs, or else the first of all. */
typedef struct stage_case {
    graph *sized; /* NULL if the stage never ran */
    miai_tensor *inputs;
    size_t run; /* counted from 0 */
    size_t run_count;
    bool differs;
    size_t not_finite; /* if the judge wants finite results: the first that is not, or SIZE_MAX */

    harness *tester; /* of the expected side, for this stage alone */
    harness_run expected;
} stage_case;

/* Which runs of a stage are repeated on the expected side, and compared. Zero is none. */
typedef struct stage_judge {
    const harness_pair *sides;
    size_t first_run;
} stage_judge;

typedef struct stage_cases {
    stage_case *items; /* by the stage's number */
    size_t count;
    stage_judge judge;
    miai_error error;
    arena memory;
} stage_cases;

/* Call stage_cases_close in any case. */
miai_status stage_cases_open(stage_cases *cases, const staging *cut, stage_judge judge, miai_error *error);
void stage_cases_close(stage_cases *cases);

/* The `after` of a plan_observer, whose `user` is the cases. A failure is left in their `error`. */
void stage_cases_note(void *user, miai_context *context);

/* Opens the cases, and watches a run of the harness's model. If that fails, the stages before the failure are kept. */
miai_status stage_cases_record(stage_cases *cases, harness *runner, const miai_tensor *inputs, stage_judge judge,
                               miai_error *error);

/* Harnesses on sessions whose whole graph is this case. Close both in any case. */
miai_status stage_case_sides(const stage_case *item, const harness_pair *of_model, harness_pair *sides,
                             miai_error *error);

#endif
