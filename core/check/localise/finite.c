#include "core/check/localise/finite.h"

#include "core/base/error.h"
#include "core/graph/tensor.h"

#include <math.h>
#include <stdlib.h>

#define MOST_GROWTH_IN_A_STEP 64 /* as by the transform of a Winograd convolution */

/* The largest magnitude, or NaN if any element is NaN. */
static double largest_magnitude(const miai_tensor *tensor) {
    double largest = 0;
    for (size_t i = 0, count = tensor_count(tensor); i < count && !isnan(largest); i++) {
        double size = fabs(element_get(tensor->data, tensor->dtype, i));
        largest = size <= largest ? largest : size;
    }
    return largest;
}

/* Runs the nodes one by one, and notes in `largest`, by index, the magnitude of all that they read and make. */
static miai_status measure_each(harness *tester, node_list list, value_store *values, double *largest,
                                miai_error *error) {
    size_t *reads = calloc(values->count + 1, sizeof *reads);
    miai_status status = reads ? MIAI_OK : error_no_memory(error);
    for (size_t i = 0; i < values->count; i++) {
        largest[i] = values->values[i] ? largest_magnitude(values->values[i]) : 0;
    }
    for (size_t i = 0; reads && status == MIAI_OK && i < list.count; i++) {
        const miai_node *node = list.nodes[i];
        status = fragment_evaluate(tester, (node_list){&list.nodes[i], 1}, values, values, error);
        largest[node->index] = values->values[node->index] ? largest_magnitude(values->values[node->index]) : 0;
        store_drop_spent(values, NULL, (node_list){&list.nodes[i], 1}, reads);
    }
    free(reads);
    return status;
}

/* The same on a copy of the values. The caller frees `*largest`. */
static miai_status measure_copy(harness *tester, node_list list, const value_store *values, double **largest,
                                miai_error *error) {
    *largest = calloc(values->count + 1, sizeof **largest);
    if (!*largest) {
        return error_no_memory(error);
    }
    suspect copy = {0};
    miai_status status = suspect_open(&copy, list, values, error);
    status = status == MIAI_OK ? measure_each(tester, list, &copy.values, *largest, error) : status;
    suspect_close(&copy);
    return status;
}

/* Prefers an input with a NaN, since an infinity may be deliberate, as in a mask. */
static const miai_node *spoiled_input(const miai_node *node, const double *largest) {
    const miai_node *found = NULL;
    for (size_t k = node->input_count; k-- > 0;) {
        double size = largest[node->inputs[k]->index];
        if (isnan(size) || (isinf(size) && !(found && isnan(largest[found->index])))) {
            found = node->inputs[k];
        }
    }
    return found;
}

static miai_status open_with_operands(suspect *held, harness *tester, node_list order, const miai_node *node,
                                      const value_store *inputs, miai_error *error) {
    size_t before = 0;
    while (order.nodes[before] != node) {
        before++;
    }
    node_list alone = {&order.nodes[before], 1};
    miai_status status = suspect_open(held, alone, inputs, error);
    if (status == MIAI_OK && before > 0) {
        status = fragment_evaluate(tester, (node_list){order.nodes, before}, inputs, &held->values, error);
    }
    return status;
}

miai_status suspect_trace_not_finite(suspect *held, const harness_pair *sides, node_list order,
                                     const value_store *inputs, const miai_node *output, miai_error *error) {
    double *largest = NULL;
    miai_status status = measure_copy(sides->against, order, inputs, &largest, error);
    if (status == MIAI_OK && largest && output->input_count > 0 && !isfinite(largest[output->index])) {
        const miai_node *node = output;
        for (const miai_node *next = node; next && next->input_count > 0; next = spoiled_input(node, largest)) {
            node = next;
        }
        status = open_with_operands(held, sides->against, order, node, inputs, error);
    }
    free(largest);
    return status;
}

miai_status suspect_find_overflow(const suspect *held, const harness_pair *sides, overflow *found, miai_error *error) {
    double *largest = NULL;
    miai_status status = measure_copy(sides->against, held->members, &held->values, &largest, error);
    for (size_t i = 0; status == MIAI_OK && largest && i + 1 < held->members.count; i++) {
        const miai_node *node = held->members.nodes[i];
        double size = largest[node->index];
        bool is_first = !found->node || (found->largest <= HALF_LARGEST && size > found->largest);
        if (node->dtype == MIAI_F32 && isfinite(size) && size > HALF_LARGEST / MOST_GROWTH_IN_A_STEP && is_first) {
            *found = (overflow){node, size};
        }
    }
    free(largest);
    return status;
}
