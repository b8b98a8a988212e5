/*
 * Backend `faulty`, for tests: right unless `faulty.fault` names one of the faults in faults.h.
 *
 * It compiles whole graphs as a real backend does. A Conv or MatMul and the single-use elementwise nodes after it are
 * one step, and tensors share the workspace. `faulty.node` goes by names, so a reproducer must keep them to go on
 * failing.
 */
#include "faults.h"

#include "cpu/reference/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_STEP 5

typedef struct step {
    const miai_node *nodes[LONGEST_STEP];
    size_t count;
} step;

typedef struct program {
    const miai_host *host;
    const miai_graph *graph;
    const fault *planted;
    const char *name_part;
    step *steps;
    size_t step_count;
    miai_lifetime *buffers; /* by node index; the workspace starts with room for one node's input pointers */
    size_t buffers_start;
} program;

static const char *setting(const miai_host *host, const char *key, const char *otherwise) {
    const char *value = host->option(host, key);
    return value ? value : otherwise;
}

static miai_status list_devices(const miai_host *host, miai_device_info *const *devices, size_t capacity, size_t *count,
                                miai_error *error) {
    (void)capacity;
    (void)error;
    *count = 1;
    devices[0]->kind = strcmp(setting(host, "host", "false"), "true") == 0 ? MIAI_DEVICE_HOST : MIAI_DEVICE_OTHER;
    (void)snprintf(devices[0]->name, sizeof devices[0]->name, "default");
    return MIAI_OK;
}

static miai_status open_device(const miai_host *host, const miai_open_args *args, miai_opened *opened,
                               miai_error *error) {
    (void)args;
    (void)error;
    opened->device = (void *)host;
    return MIAI_OK;
}

static bool supports(void *device, const miai_node *node) {
    const miai_host *host = device;
    const char *op = host->op_name(node->op);
    return strcmp(setting(host, "declines", ""), op) != 0 && strcmp(setting(host, "takes", op), op) == 0 &&
           reference_backend.supports(device, node);
}

static bool can_follow(const step *open, const miai_node *input, const miai_node *node) {
    bool is_elementwise = node->family == MIAI_FAMILY_UNARY || node->family == MIAI_FAMILY_BINARY;
    bool has_gemm = open->count > 0 && (open->nodes[0]->op == MIAI_OP_CONV || open->nodes[0]->op == MIAI_OP_MATMUL);
    return is_elementwise && has_gemm && open->count < LONGEST_STEP && input->use_count == 1 &&
           miai_node_count(input) == miai_node_count(node);
}

/* A growing step moves to the place of its newest node, where all that it reads is ready. Then the gaps are closed. */
static void form_steps(program *self) {
    for (size_t i = 0; i < self->graph->node_count; i++) {
        const miai_node *node = self->graph->nodes[i];
        step *own = &self->steps[i];
        for (size_t k = 0; k < node->input_count && own->count == 0; k++) {
            step *earlier = &self->steps[node->inputs[k]->index];
            if (can_follow(earlier, node->inputs[k], node)) {
                *own = *earlier;
                earlier->count = 0;
            }
        }
        if (node->op != MIAI_OP_INPUT && node->op != MIAI_OP_CONSTANT) {
            own->nodes[own->count++] = node;
        }
    }
    for (size_t i = 0; i < self->graph->node_count; i++) {
        if (self->steps[i].count > 0) {
            self->steps[self->step_count++] = self->steps[i];
        }
    }
}

/* Each buffer has a spare element, so a stray write does harm only past an output of the graph. */
static miai_status plan_workspace(program *self, size_t *bytes, miai_error *error) {
    size_t most_inputs = 0;
    for (size_t s = 0; s < self->step_count; s++) {
        for (size_t i = 0; i < self->steps[s].count; i++) {
            const miai_node *node = self->steps[s].nodes[i];
            self->buffers[node->index] = (miai_lifetime){miai_node_bytes(node) + sizeof(float), s, s, 0};
            for (size_t k = 0; k < node->input_count; k++) {
                self->buffers[node->inputs[k]->index].last = s;
            }
            most_inputs = node->input_count > most_inputs ? node->input_count : most_inputs;
        }
    }
    self->buffers_start = most_inputs * sizeof(void *);
    miai_status status = self->host->plan_memory(self->buffers, self->graph->node_count, MIAI_ALIGNMENT, bytes, error);
    *bytes += self->buffers_start;
    return status;
}

static void release(void *device, void *compiled) {
    (void)device;
    program *self = compiled;
    free(self->steps);
    free(self->buffers);
    free(self);
}

static miai_status compile(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error) {
    const miai_host *host = device;
    program *self = malloc(sizeof *self);
    if (!self) {
        return host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    *self = (program){.host = host,
                      .graph = graph,
                      .planted = fault_named(setting(host, "fault", "none")),
                      .name_part = setting(host, "node", ""),
                      .steps = calloc(graph->node_count, sizeof(step)),
                      .buffers = calloc(graph->node_count, sizeof(miai_lifetime))};
    if (!self->steps || !self->buffers) {
        release(device, self);
        return host->fail(error, MIAI_ERROR_MEMORY, "out of memory");
    }
    form_steps(self);
    miai_status status = plan_workspace(self, &compiled->workspace_bytes, error);
    if (status != MIAI_OK) {
        release(device, self);
        return status;
    }
    compiled->program = self;
    compiled->step_count = strcmp(setting(host, "steps", "true"), "true") == 0 ? self->step_count : 0;
    return MIAI_OK;
}

static void *place_of_result(const program *self, const miai_run_args *args, const miai_node *node) {
    for (size_t i = 0; i < self->graph->output_count; i++) {
        if (self->graph->outputs[i] == node) {
            return args->outputs[i];
        }
    }
    return (char *)args->workspace + self->buffers_start + self->buffers[node->index].offset;
}

static const void *place_of_operand(const program *self, const miai_run_args *args, const miai_node *node) {
    for (size_t i = 0; i < self->graph->input_count; i++) {
        if (self->graph->inputs[i] == node) {
            return args->inputs[i];
        }
    }
    return node->op == MIAI_OP_CONSTANT ? node->data : place_of_result(self, args, node);
}

static bool meets_condition(const char *only, const job *work) {
    const miai_node *node = work->node;
    if (strcmp(only, "fused") == 0) {
        return work->fused;
    }
    if (strcmp(only, "padded") == 0) {
        return node->attrs->pads.count > 0 && node->attrs->pads.items[0] > 0;
    }
    if (strcmp(only, "biased") == 0) {
        return node->input_count == 3;
    }
    return strcmp(only, "five_rows") != 0 || node->shape[0] == 5;
}

static miai_status run_step(const program *self, const step *current, const miai_run_args *args, miai_error *error) {
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < current->count; i++) {
        const miai_node *node = current->nodes[i];
        job work = {self->host,
                    node,
                    args->workspace,
                    place_of_result(self, args, node),
                    i > 0,
                    error,
                    setting(self->host, "op", NULL)};
        for (size_t k = 0; k < node->input_count; k++) {
            work.inputs[k] = place_of_operand(self, args, node->inputs[k]);
        }
        bool is_hit = strstr(node->name, self->name_part) && meets_condition(setting(self->host, "only", "any"), &work);
        status = fault_run(is_hit ? self->planted : NULL, &work);
    }
    return status;
}

static miai_status submit(void *device, const void *compiled, const miai_run_args *args, miai_error *error) {
    (void)device;
    const program *self = compiled;
    bool timed = args->step_seconds && strcmp(setting(self->host, "steps", "true"), "true") == 0;
    miai_status status = MIAI_OK;
    for (size_t s = 0; status == MIAI_OK && s < self->step_count; s++) {
        double start = self->host->seconds();
        status = run_step(self, &self->steps[s], args, error);
        if (timed) {
            args->step_seconds[s] = self->host->seconds() - start;
        }
    }
    return status;
}

static void describe_step(const void *compiled, size_t index, miai_step *described) {
    const program *self = compiled;
    const step *chosen = &self->steps[index];
    described->kernel = chosen->count > 1 ? "fused" : self->host->op_name(chosen->nodes[0]->op);
    described->nodes = chosen->nodes;
    described->node_count = chosen->count;
}

const miai_backend *miai_backend_entry(void) {
    static const miai_option options[] = {
        {"fault", FAULT_NAMES, "the fault to plant (default none)"},
        {"node", NULL, "plant it only in nodes whose name contains this text"},
        {"op", NULL, "plant it in this op, and not in its own"},
        {"only", "any|fused|padded|biased|five_rows", "plant it only in such nodes"},
        {"declines", NULL, "an op that it does not take"},
        {"takes", NULL, "the only op that it takes"},
        {"host", "true|false", "whether the device is of the kind that gets batches in slices (default false)"},
        {"steps", "true|false", "whether to report steps (default true)"},
        {NULL, NULL, NULL},
    };
    static const miai_backend table = {
        MIAI_BACKEND_HEADER,
        .name = "faulty",
        .description = "the reference kernels with a planted fault, for tests",
        .options = options,
        .list_devices = list_devices,
        .open = open_device,
        .supports = supports,
        .compile = compile,
        .release = release,
        .submit = submit,
        .describe_step = describe_step,
        .arithmetic_version = MIAI_ARITHMETIC_VERSION,
    };
    return &table;
}
