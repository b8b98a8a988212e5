/*
 * A backend for testing the tuner. It multiplies matrices with `reference`, and reports made-up times.
 *
 * A node takes (1 + |block - best_block| / 4) seconds times a factor for its method. `plain` has 1 and `quick` 0.5.
 * `odd` has 0.1, with the flaw that the key `odd` names, or else 4.
 */
#include "cpu/reference/reference.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_NODES 64

enum {
    PLAIN,
    QUICK,
    ODD
};

static const int64_t methods[] = {PLAIN, QUICK, ODD};
static const char *const method_labels[] = {"plain", "quick", "odd"};
static const int64_t blocks[] = {1, 2, 4, 8, 16};
static const miai_knob knobs[] = {{"method", 3, methods, method_labels}, {"block", 5, blocks, NULL}};

typedef struct device {
    const miai_host *host;
    bool has_been_lucky[17]; /* by block */
} device;

typedef struct step {
    const miai_node *node;
    int64_t method;
    double seconds;
    char kernel[32];
} step;

typedef struct program {
    const miai_graph *graph;
    step steps[MOST_NODES];
    size_t count;
} program;

static const char *option(const miai_host *host, const char *key, const char *fallback) {
    const char *value = host->option(host, key);
    return value ? value : fallback;
}

/* With `odd_columns`, only nodes of that width have the flaw. */
static bool has_flaw(const device *self, const step *now, const char *flaw) {
    long columns = strtol(option(self->host, "odd_columns", "0"), NULL, 10);
    return now->method == ODD && strcmp(option(self->host, "odd", "slow"), flaw) == 0 &&
           (columns == 0 || columns == now->node->shape[1]);
}

static miai_status list_devices(const miai_host *host, miai_device_info *const *devices, size_t capacity, size_t *count,
                                miai_error *error) {
    (void)capacity;
    (void)error;
    *count = 1;
    (void)snprintf(devices[0]->name, sizeof devices[0]->name, "made/up");
    (void)snprintf(devices[0]->driver, sizeof devices[0]->driver, "%s", option(host, "driver", "1"));
    return MIAI_OK;
}

static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    (void)args;
    device *self = opened->device = calloc(1, sizeof *self);
    if (!self) {
        return host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    self->host = host;
    (void)snprintf(opened->build, sizeof opened->build, "%s", option(host, "build", "1"));
    return MIAI_OK;
}

/* Every node must read the graph's inputs and constants, and be one of its outputs. */
static bool supports(void *opened, const miai_node *node) {
    (void)opened;
    return node->op == MIAI_OP_MATMUL && node->rank == 2 && node->dtype == MIAI_F32;
}

static step plan_step(device *self, const miai_node *node) {
    int64_t values[] = {PLAIN, 2};
    self->host->choose(self->host, node, knobs, 2, values);
    step made = {.node = node, .method = values[0]};
    double factor = made.method == QUICK ? 0.5 : 1;
    if (made.method == ODD) {
        const char *flaw = option(self->host, "odd", "slow");
        bool luck_is_over = has_flaw(self, &made, "lucky") && self->has_been_lucky[values[1]];
        factor = !has_flaw(self, &made, flaw) || has_flaw(self, &made, "slow") || luck_is_over ? 4 : 0.1;
        self->has_been_lucky[values[1]] = true;
    }
    long best_block = strtol(option(self->host, "best_block", "8"), NULL, 10);
    made.seconds = factor * (1 + (double)llabs(values[1] - best_block) / 4);
    (void)snprintf(made.kernel, sizeof made.kernel, "%s_%d", method_labels[made.method], (int)values[1]);
    return made;
}

static miai_status compile(void *opened, const miai_graph *graph, miai_compiled *compiled, miai_error *error) {
    device *self = opened;
    program code = {.graph = graph};
    for (size_t i = 0; i < graph->output_count && i < MOST_NODES; i++) {
        code.steps[code.count++] = plan_step(self, graph->outputs[i]);
        if (has_flaw(self, &code.steps[i], "unsupported")) {
            return self->host->fail(error, MIAI_ERROR_UNSUPPORTED, "odd does not fit");
        }
    }
    compiled->program = malloc(sizeof code);
    if (!compiled->program) {
        return self->host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    memcpy(compiled->program, &code, sizeof code);
    compiled->step_count = code.count;
    return MIAI_OK;
}

static void release(void *opened, void *code) {
    (void)opened;
    free(code);
}

static const void *operand(const program *code, const miai_run_args *args, const miai_node *node) {
    for (size_t i = 0; i < code->graph->input_count; i++) {
        if (code->graph->inputs[i] == node) {
            return args->inputs[i];
        }
    }
    return node->data;
}

static miai_status misbehave(const device *self, const program *code, const step *now, float *result,
                             miai_error *error) {
    if (has_flaw(self, now, "wrong") || (has_flaw(self, now, "wrong_at_3") && now->node->shape[0] == 3) ||
        (has_flaw(self, now, "wrong_in_company") && code->count > 1) ||
        self->host->option(self->host, "always_wrong")) {
        result[miai_node_count(now->node) - 1] += 1;
    }
    if (has_flaw(self, now, "one_ulp") || (has_flaw(self, now, "one_ulp_in_company") && code->count > 1)) {
        result[0] *= 1 + FLT_EPSILON;
    }
    if (has_flaw(self, now, "stray")) {
        result[miai_node_count(now->node)] = 0;
    }
    if (has_flaw(self, now, "hang")) {
        (void)fputs("hanging\n", stderr);
        for (;;) {
            pause();
        }
    }
    return has_flaw(self, now, "error") ? self->host->fail(error, MIAI_ERROR_BACKEND, "odd broke") : MIAI_OK;
}

static miai_status submit(void *opened, const void *compiled, const miai_run_args *args, miai_error *error) {
    const program *code = compiled;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < code->count; i++) {
        const step *now = &code->steps[i];
        const void *inputs[] = {operand(code, args, now->node->inputs[0]), operand(code, args, now->node->inputs[1])};
        status = reference_backend.run_node((void *)((const device *)opened)->host, now->node, inputs, args->outputs[i],
                                            error);
        status = status == MIAI_OK ? misbehave(opened, code, now, args->outputs[i], error) : status;
        if (args->step_seconds) {
            args->step_seconds[i] = now->seconds;
        }
    }
    return status;
}

static void describe_step(const void *compiled, size_t index, miai_step *described) {
    const step *known = &((const program *)compiled)->steps[index];
    *described = (miai_step){known->kernel, &known->node, 1};
}

const miai_backend *miai_backend_entry(void) {
    static const miai_option options[] = {
        {"odd",
         "slow|fast|wrong|wrong_at_3|wrong_in_company|one_ulp|one_ulp_in_company|stray|lucky|unsupported|error|hang",
         "what the method `odd` does"},
        {"odd_columns", NULL, "the only width at which it does so"},
        {"best_block", NULL, "the fastest block"},
        {"always_wrong", "true", "every method is wrong"},
        {"build", NULL, "the build to report"},
        {"driver", NULL, "the driver to report"},
        {NULL, NULL, NULL},
    };
    static const miai_backend backend = {
        MIAI_BACKEND_HEADER,
        .name = "tunable",
        .description = "made-up times, for tests of the tuner",
        .options = options,
        .list_devices = list_devices,
        .open = open_device,
        .close = free,
        .supports = supports,
        .compile = compile,
        .release = release,
        .submit = submit,
        .describe_step = describe_step,
        .arithmetic_version = MIAI_ARITHMETIC_VERSION,
    };
    return &backend;
}
