#include "tests/fuzz/exercise.h"

#include "core/base/error.h"
#include "core/runtime/context.h"
#include "core/runtime/model.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define MOST_INPUTS 32
#define LARGEST_INPUT_BYTES ((size_t)1 << 16)
#define MOST_WORK 2e6   /* of a run, in operations and elements */
#define MOST_STEPS 2000 /* of the runs of a model in stages */

fuzz_tally tally;

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("FINDING: ", stderr);
    vfprintf(stderr, format, values);
    fputs("\n", stderr);
    va_end(values);
    abort();
}

bool checked(bool succeeded, miai_error *error) {
    if (!succeeded &&
        (error->status == MIAI_OK || strnlen(error->message, MIAI_MESSAGE_SIZE) % MIAI_MESSAGE_SIZE == 0)) {
        fail("a failure has status %d and the message \"%.200s\"", error->status, error->message);
    }
    if (!succeeded && getenv("FUZZ_VERBOSE")) {
        fprintf(stderr, "refused: %s\n", error->message);
    }
    error->status = MIAI_OK;
    error->message[0] = '\0';
    return succeeded;
}

bool parsed(bool succeeded, miai_error *error) {
    if (!succeeded && error->status == MIAI_ERROR_MEMORY) {
        fail("a small file asks for a huge allocation: %s", error->message);
    }
    tally.parsed += succeeded;
    return checked(succeeded, error);
}

size_t draw(random_state *random, size_t count) {
    return (size_t)(random_bits(random) % count);
}

void touch(const void *data, size_t size) {
    static volatile uint8_t sink[256];
    for (size_t done = 0; done < size; done += sizeof sink) {
        memcpy((void *)sink, (const uint8_t *)data + done, size - done < sizeof sink ? size - done : sizeof sink);
    }
}

static bool check_report(char *text, miai_error *error) {
    miai_text_free(text);
    return checked(text != NULL, error);
}

/* ---- Inputs ---- */

typedef struct feed {
    miai_tensor tensors[MOST_INPUTS];
    miai_tensor *owned[MOST_INPUTS];
    size_t count;
    bool has_data; /* every tensor has data */
} feed;

/* Half of the time every symbol keeps its default. */
static bool choose_shapes(fuzz_input *input, const miai_model *model, feed *made, miai_error *error) {
    static const int64_t sizes[] = {0, 1, 2, 2, 3, 3, 4, 5, 9};
    miai_dim dims[MOST_INPUTS * MIAI_MAX_RANK];
    size_t dim_count = 0;
    bool is_katago = strcmp(model->format, katago_importer.name) == 0; /* whose usual board is too much work */
    bool draws_sizes = draw(&input->random, 2) || is_katago;
    for (size_t i = 0; draws_sizes && i < made->count; i++) {
        const miai_tensor_info *info = miai_model_input(model, i);
        for (int axis = 0; axis < info->rank; axis++) {
            bool is_new = info->dim_names[axis] != NULL;
            for (size_t k = 0; is_new && k < dim_count; k++) {
                is_new = strcmp(dims[k].name, info->dim_names[axis]) != 0;
            }
            if (is_new) {
                dims[dim_count++] = (miai_dim){info->dim_names[axis], sizes[draw(&input->random, COUNT_OF(sizes))]};
            }
        }
    }
    return checked(miai_model_input_shapes(model, dims, dim_count, made->tensors, error) == MIAI_OK, error);
}

/* Sample inputs are benign, so now and then one is replaced by random bits: wild indices, NaN, bools that are not 1. */
static bool make_feed(fuzz_input *input, const miai_model *model, feed *made, miai_error *error) {
    made->count = miai_model_input_count(model);
    made->has_data = true;
    if (made->count > MOST_INPUTS || !choose_shapes(input, model, made, error)) {
        made->count = 0;
        return false;
    }
    for (size_t i = 0; i < made->count; i++) {
        size_t bytes = tensor_bytes(&made->tensors[i]);
        miai_tensor *sample =
            bytes <= LARGEST_INPUT_BYTES ? miai_tensor_sample(model, &made->tensors[i], i, error) : NULL;
        made->owned[i] = sample;
        if (bytes > LARGEST_INPUT_BYTES || !checked(sample != NULL, error)) {
            made->has_data = false;
            continue;
        }
        uint8_t *data = tensor_data(sample);
        for (size_t left = draw(&input->random, 8) == 0 ? bytes : 0; left > 0; left--) {
            data[left - 1] = (uint8_t)random_bits(&input->random);
        }
        made->tensors[i].data = data;
    }
    return true;
}

static void free_feed(feed *made) {
    for (size_t i = 0; i < made->count; i++) {
        miai_tensor_free(made->owned[i]);
    }
}

/* ---- Sessions ---- */

/* Runs the tasks in turn: real threads start slowly and make runs unrepeatable. The backend still splits its work. */
static void take_turns(const miai_host *host, size_t count, miai_task_fn task, void *user) {
    for (size_t i = 0; i < count; i++) {
        task(user, i, i % host->thread_count);
    }
}

/* The names are those that seeds.py writes into tuning stores, whatever the machine. */
static void disguise(backend *opened, size_t threads) {
    opened->host.thread_count = threads;
    opened->host.parallel_for = take_turns;
    (void)snprintf(opened->devices[0].name, sizeof opened->devices[0].name, "fuzz");
    (void)snprintf(opened->opened.variant, sizeof opened->opened.variant, "any");
    (void)snprintf(opened->opened.build, sizeof opened->opened.build, "1");
}

static bool is_light(const graph *g) {
    double work = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        work += node_flops(g->nodes[i]) + (double)miai_node_count(g->nodes[i]);
    }
    return work <= MOST_WORK;
}

typedef struct run_budget {
    const miai_context *context;
    size_t step_count;
} run_budget;

/* A model in stages shows its plans only as it runs, and its loops may go on for long. */
static bool is_too_much_work(void *user) {
    run_budget *budget = user;
    const miai_context *context = budget->context;
    return context->staging &&
           (++budget->step_count > MOST_STEPS || (context->current && !is_light(context->current->plan->graph)));
}

static bool plan_and_run(miai_context *context, const miai_model *model, const feed *given, miai_error *error) {
    if (!check_report(miai_report_plan(context, given->tensors, given->count, error), error) || !given->has_data ||
        (!context->staging && !is_light(context->current->plan->graph)) ||
        !checked(miai_run(context, given->tensors, given->count, error) == MIAI_OK, error)) {
        return false;
    }
    for (size_t i = 0; i < miai_model_output_count(model); i++) {
        const miai_tensor *output = miai_output(context, miai_model_output(model, i)->name);
        if (!output) {
            fail("a run succeeded without giving output %zu", i);
        }
        touch(output->data, tensor_bytes(output));
    }
    return true;
}

static bool run_session(fuzz_input *input, const miai_model *model, const feed *given, miai_error *error) {
    miai_session *session = miai_session_new(model, input->config, error);
    miai_context *context = miai_context_new(session, error);
    bool ran = false;
    if (checked(context != NULL, error)) {
        size_t threads = draw(&input->random, 2) ? 1 : 3;
        for (size_t i = 0; i < session->backend_count; i++) {
            disguise(session->backends[i], threads);
        }
        run_budget budget = {context, 0};
        miai_context_set_cancel(context, is_too_much_work, &budget);
        ran = plan_and_run(context, model, given, error);
        tally.tuned += ran && session->backends[0]->tunings.answer_count > 0;
    }
    miai_context_free(context);
    miai_session_free(session);
    return ran;
}

void exercise_config(fuzz_input *input, const miai_model *model) {
    miai_error error = {0};
    feed given;
    tally.ran += make_feed(input, model, &given, &error) && run_session(input, model, &given, &error);
    free_feed(&given);
}

/* ---- Whole models ---- */

static void set_one_of(fuzz_input *input, const char *key, const char *first, const char *second, const char *third) {
    const char *values[] = {first, first, second, third};
    miai_config_set(input->config, key, values[draw(&input->random, COUNT_OF(values))], NULL);
}

/* Only a check reads a model's metrics. */
static void compare_backends(const fuzz_input *input, const miai_model *model, const feed *given, miai_error *error) {
    miai_check_options options = {.size = MIAI_CHECK_OPTIONS_SIZE, .localise = MIAI_LOCALISE_NEVER};
    check_report(miai_check(model, input->config, given->tensors, given->count, &options, error), error);
}

static void save_and_load(const fuzz_input *input, const miai_model *model, miai_error *error) {
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/saved.json", input->scratch);
    if (checked(miai_model_save(model, path, error) == MIAI_OK, error)) {
        miai_model *again = miai_model_load(path, NULL, error);
        if (!again) {
            fail("a saved model does not load: %s", error->message);
        }
        miai_model_free(again);
    }
}

void exercise_model(fuzz_input *input, miai_model *model) {
    if (!model) {
        return;
    }
    miai_error error = {0};
    feed given;
    check_report(miai_report_model(model, &error), &error);
    if (make_feed(input, model, &given, &error)) {
        miai_config_set(input->config, "tunings", "off", NULL);
        miai_config_set(input->config, "backend", "reference", NULL);
        set_one_of(input, "lowering", "auto", "always", "never");
        bool ran = run_session(input, model, &given, &error);
        miai_config_set(input->config, "backend", "cpu", NULL);
        set_one_of(input, "lowering", "auto", "auto", "always");
        set_one_of(input, "precision", "full", "full", "half");
        set_one_of(input, "cpu.isa", "auto", "avx2", "portable");
        bool ran_on_cpu = run_session(input, model, &given, &error);
        if (ran && ran_on_cpu && json_at(model->net.metadata, "miai.readouts") && draw(&input->random, 4) == 0) {
            compare_backends(input, model, &given, &error);
        }
        tally.ran += ran_on_cpu;
    }
    if (draw(&input->random, 16) == 0) {
        save_and_load(input, model, &error);
    }
    free_feed(&given);
    miai_model_free(model);
}
