#include "core/passes/domains.h"

#include "core/base/error.h"

#include <math.h>
#include <stdlib.h>

static bool is_scalar_one(const miai_node *node) {
    return node->data && miai_node_count(node) == 1 && element_get(node->data, node->dtype, 0) == 1;
}

/* Of a constant, or of sizes that the graph knows. 0 if there is none. */
static int64_t smallest_size(const miai_node *sizes) {
    const int64_t *known = notes_of(sizes)->known;
    int64_t smallest = 0;
    for (size_t i = 0; (known || sizes->data) && sizes->dtype == MIAI_I64 && i < miai_node_count(sizes); i++) {
        int64_t size = known ? known[i] : ((const int64_t *)sizes->data)[i];
        smallest = dim_is_number(size) && size > 0 && (smallest == 0 || size < smallest) ? size : smallest;
    }
    return smallest;
}

/* The indices that stay inside a table once a constant is added to them, or they are multiplied by it. */
static int64_t table_size_before(const miai_node *node, const miai_node *other, int64_t table_size) {
    double largest = node->op == MIAI_OP_MUL ? 1 : 0;
    for (size_t i = 0; table_size > 0 && other->data && i < miai_node_count(other); i++) {
        largest = fmax(largest, element_get(other->data, other->dtype, i));
    }
    double size = node->op == MIAI_OP_MUL ? ceil((double)table_size / largest) : (double)table_size - largest;
    return size >= 1 ? (int64_t)size : 0;
}

/* What the node needs of one operand, given what its readers need of its result. */
static value_domain operand_domain(const miai_node *node, size_t position, value_domain result) {
    if (op_input_is_indices(node->op, position)) {
        const miai_node *table = node->inputs[0];
        bool is_known = node->attrs->axis >= 0 && node->attrs->axis < table->rank;
        int64_t size = is_known ? table->shape[node->attrs->axis] : 0;
        return (value_domain){.table_size = dim_is_number(size) ? size : 0};
    }
    if (op_input_decides_shape(node->op, position)) {
        return (value_domain){0};
    }
    bool other_is_constant = node->input_count == 2 && node->inputs[1 - position]->data;
    switch (node->op) {
    case MIAI_OP_SQRT:
    case MIAI_OP_LOG:
        return (value_domain){.is_positive = true};
    case MIAI_OP_DIV:
        return (value_domain){.is_positive = position == 1 || (result.is_positive && other_is_constant)};
    case MIAI_OP_SUB:
        return (value_domain){.is_mask = is_scalar_one(node->inputs[1 - position])};
    case MIAI_OP_ADD:
    case MIAI_OP_MUL:
        return (value_domain){.table_size = table_size_before(node, node->inputs[1 - position], result.table_size),
                              .is_positive = result.is_positive && other_is_constant};
    case MIAI_OP_BITWISE_AND:
    case MIAI_OP_BITWISE_OR:
    case MIAI_OP_REDUCE_AND:
        return (value_domain){.is_required = result.is_required};
    case MIAI_OP_LESS: /* an importer's check of an index */
        return (value_domain){.table_size = result.is_required && position == 0 ? smallest_size(node->inputs[1]) : 0};
    case MIAI_OP_REDUCE_SUM:
    case MIAI_OP_REDUCE_MEAN:
        return (value_domain){.is_positive = result.is_positive};
    case MIAI_OP_WHERE:
    case MIAI_OP_IF:
        return position > 0 ? result : (value_domain){0};
    case MIAI_OP_CAST:
    case MIAI_OP_IDENTITY:
        return result;
    default:
        return node->family == MIAI_FAMILY_MOVEMENT ? result : (value_domain){0};
    }
}

static void narrow(value_domain *domain, value_domain other) {
    if (other.table_size > 0 && (domain->table_size == 0 || other.table_size < domain->table_size)) {
        domain->table_size = other.table_size;
    }
    domain->is_positive |= other.is_positive;
    domain->is_required |= other.is_required;
    domain->is_mask |= other.is_mask;
}

miai_status find_input_domains(const graph *g, value_domain *domains, miai_error *error) {
    value_domain *of_node = calloc(g->node_count + 1, sizeof *of_node);
    if (!of_node) {
        return error_no_memory(error);
    }
    for (size_t i = g->result_count; i < g->output_count; i++) {
        of_node[g->outputs[i].node->index].is_required = true;
    }
    for (size_t i = g->node_count; i-- > 0;) {
        const miai_node *node = g->nodes[i];
        for (size_t k = 0; k < node->input_count; k++) {
            narrow(&of_node[node->inputs[k]->index], operand_domain(node, k, of_node[i]));
        }
    }
    for (size_t i = 0; i < g->input_count; i++) {
        domains[i] = of_node[g->inputs[i]->index];
    }
    free(of_node);
    return MIAI_OK;
}
