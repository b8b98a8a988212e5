#include "core/check/localise/describe.h"

#include <string.h>

static cJSON *add_tensor(json_builder *json, cJSON *parent, const char *key, const miai_node *node) {
    cJSON *tensor = json_add_object(json, parent, key);
    json_add_text(json, tensor, "name", node->name);
    json_add_text(json, tensor, "dtype", miai_dtype_name(node->dtype));
    json_add_ints(json, tensor, "shape", node->shape, (size_t)node->rank);
    return tensor;
}

static cJSON *add_node(json_builder *json, cJSON *nodes, const miai_node *node) {
    cJSON *object = json_add_object(json, nodes, NULL);
    json_add_text(json, object, "name", node_title(node));
    json_add_text(json, object, "op", op_name(node->op));
    return object;
}

void describe_groups(json_builder *json, cJSON *object, const grouping *parts) {
    json_add_number(json, object, "group_count", (double)parts->count);
    cJSON *groups = json_add_array(json, object, "groups");
    for (const node_group *group = parts->groups; group < parts->groups + parts->measured_count; group++) {
        cJSON *entry = json_add_object(json, groups, NULL);
        cJSON *nodes = json_add_array(json, entry, "nodes");
        for (size_t i = 0; i < group->members.count; i++) {
            add_node(json, nodes, group->members.nodes[i]);
        }
        json_add_text(json, entry, "kernel", group->kernel);
        json_add_bool(json, entry, "passed", !group->local_failed);
        compare_add_real(json, entry, "local_error", group->local_error);
        compare_add_real(json, entry, "accumulated_error", group->accumulated_error);
    }
}

static void add_kernels(json_builder *json, cJSON *object, const plan *ran) {
    cJSON *kernels = json_add_array(json, object, "kernels");
    const char *previous = "";
    for (size_t part = 0; part < ran->parts.count; part++) {
        const program *compiled = &ran->segments[part].program;
        for (size_t i = 0; compiled->reports_steps && i < compiled->step_count; i++) {
            const char *kernel = program_step(compiled, i).kernel;
            if (strcmp(kernel, previous) != 0) {
                json_add_text(json, kernels, NULL, kernel);
            }
            previous = kernel;
        }
    }
}

void describe_nodes(json_builder *json, cJSON *object, node_list members) {
    cJSON *nodes = json_add_array(json, object, "nodes");
    for (size_t i = 0; i < members.count; i++) {
        const miai_node *node = members.nodes[i];
        cJSON *entry = add_node(json, nodes, node);
        cJSON *inputs = json_add_array(json, entry, "inputs");
        for (size_t k = 0; k < node->input_count; k++) {
            cJSON *input = add_tensor(json, inputs, NULL, node->inputs[k]);
            json_add_bool(json, input, "constant", node->inputs[k]->op == MIAI_OP_CONSTANT);
        }
        add_tensor(json, entry, "output", node);
    }
}

void describe_fault(json_builder *json, cJSON *object, node_list members, const probe *test) {
    describe_nodes(json, object, members);
    add_kernels(json, object, test->actual.plan);
    json_add_text(json, object, "stray_write", test->actual.trespass[0] ? test->actual.trespass : NULL);
    size_t worst = test->found.worst_result;
    miai_tensor expected = test->expected.results[worst];
    expected.name = test->piece.writes[worst]->name;
    compare_describe(json, json_add_object(json, object, "output"), &test->actual.results[worst], &expected,
                     &test->found.worst);
}
