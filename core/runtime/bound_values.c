#include "core/runtime/bound_values.h"

#include "core/base/error.h"
#include "core/base/suggest.h"

#include <string.h>

/* Positions count the required inputs, and then the optional ones. */
static size_t input_count_of(const miai_session *session) {
    return session->graph->input_count + optional_inputs_count(session->optional);
}

static const char *input_name(const miai_session *session, size_t position) {
    size_t required = session->graph->input_count;
    return position < required ? session->graph->inputs[position]->name
                               : session->optional->declared->inputs[position - required]->name;
}

static bool find_input(const miai_session *session, const char *name, size_t *position) {
    const miai_node *const *required = map_get_text(&session->input_positions, name);
    if (required) {
        *position = (size_t)(required - session->graph->inputs);
        return true;
    }
    bool is_optional = session->optional && optional_inputs_find(session->optional, name, position);
    *position += is_optional ? session->graph->input_count : 0;
    return is_optional;
}

static miai_status report_unknown_input(const miai_session *session, const char *name, miai_error *error) {
    suggestion best = suggest_for(name);
    for (size_t i = 0; i < input_count_of(session); i++) {
        suggest_offer(&best, input_name(session, i));
    }
    error_set(error, MIAI_ERROR_INPUT, "the model has no input '%s'", name);
    suggest_append(&best, error);
    return MIAI_ERROR_INPUT;
}

static void rebind(miai_context *context, miai_value **binding, miai_value *value) {
    miai_value *old = *binding;
    *binding = user_value_retain(value);
    context->value_count += (size_t)(value != NULL) - (size_t)(old != NULL);
    context->value_twins.count = 0; /* the old value may go */
    miai_value_free(old);
}

miai_status miai_context_bind_input_value(miai_context *context, const char *name, miai_value *value,
                                          miai_error *error) {
    miai_status status = context_check_idle(context, error);
    size_t position = 0;
    if (status != MIAI_OK) {
        return status;
    }
    if (!name || !find_input(context->session, name, &position)) {
        return report_unknown_input(context->session, name ? name : "", error);
    }
    rebind(context, &context->input_values[position], value);
    return MIAI_OK;
}

miai_status miai_context_bind_output_value(miai_context *context, const char *name, miai_value *value,
                                           miai_error *error) {
    size_t position = 0;
    miai_status status = context_check_idle(context, error);
    status = status == MIAI_OK ? context_find_output(context, name, &position, error) : status;
    if (status == MIAI_OK) {
        rebind(context, &context->output_values[position], value);
    }
    return status;
}

/* ---- Runs ---- */

/* Copies the caller's list to `merged`, and marks its inputs. False for a list that the run will refuse. */
static bool list_given(miai_context *context, const miai_tensor *inputs, size_t count) {
    const miai_session *session = context->session;
    memset(context->is_listed, 0, input_count_of(session) * sizeof(bool));
    for (size_t i = 0; i < count; i++) {
        size_t position = i;
        bool is_known =
            inputs[i].name ? find_input(session, inputs[i].name, &position) : i < session->graph->input_count;
        if (!is_known || context->is_listed[position]) {
            return false;
        }
        context->is_listed[position] = true;
        context->merged[i] = inputs[i];
    }
    return true;
}

miai_status bound_values_begin(miai_context *context, const miai_tensor **inputs, size_t *count, miai_error *error) {
    const miai_session *session = context->session;
    context->value_twins.count = 0;
    if (context->value_count == 0 || !list_given(context, *inputs, *count)) {
        return MIAI_OK;
    }
    *inputs = context->merged;
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < input_count_of(session); i++) {
        const miai_value *value = context->input_values[i];
        if (value && value->content && !context->is_listed[i]) {
            context->merged[*count] = value->readable;
            context->merged[(*count)++].name = input_name(session, i);
            status = twin_list_add(&context->value_twins, value->content, error);
        }
    }
    bool needs_host = !context->keeps_tensors || context_is_observed(context);
    return status == MIAI_OK && needs_host ? bound_values_fetch_inputs(context, error) : status;
}

miai_status bound_values_fetch_inputs(const miai_context *context, miai_error *error) {
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < context->value_twins.count; i++) {
        status = twin_fetch(context->value_twins.items[i], error);
    }
    return status;
}

miai_status bound_values_place(miai_context *context, size_t position, miai_error *error) {
    miai_tensor *result = &context->results[position];
    miai_value *value = context->output_values[position];
    for (size_t i = 0; i < context->session->graph->result_count; i++) {
        if (i != position && context->wanted[i] && context->output_values[i] == value) {
            return error_set(error, MIAI_ERROR_USAGE, "outputs '%s' and '%s' are bound to the same value", result->name,
                             context->session->graph->outputs[i].name);
        }
    }
    twin *spare = user_value_spare(value);
    miai_status status = twin_reserve(spare, tensor_bytes(result), 0, error);
    const bool *finite = context->session->finite;
    spare->stays_on_host = may_steer_a_run(result) || context->is_sliced || (finite && finite[position]);
    result->data = spare->host;
    context->destinations[position].is_direct = true;
    return status == MIAI_OK ? twin_list_add(&context->value_twins, spare, error) : status;
}

void bound_values_commit(miai_context *context) {
    for (size_t i = 0; context->value_count > 0 && i < context->session->graph->result_count; i++) {
        if (context->wanted[i] && context->output_values[i]) {
            user_value_commit(context->output_values[i], &context->results[i]);
            context->results[i].data = NULL;
        }
    }
}
