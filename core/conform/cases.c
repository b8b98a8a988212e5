#include "core/conform/cases.h"

#include "core/base/error.h"
#include "core/conform/chains.h"
#include "core/conform/forms.h"
#include "core/graph/tensor.h"

#include <stdlib.h>
#include <string.h>

#define MAIN_TYPES (TYPE_BIT(MIAI_F32) | TYPE_BIT(MIAI_I32) | TYPE_BIT(MIAI_U64) | TYPE_BIT(MIAI_BOOL))

static bool add_case(case_list *list, const char *subject, miai_dtype dtype, const char *form, const char *recipe) {
    const char *name = form ? arena_format(&list->memory, "%s/%s/%s", subject, miai_dtype_name(dtype), form) : NULL;
    if (!name || !recipe || !array_make_room(&list->items, &list->capacity, list->count, sizeof *list->items)) {
        return false;
    }
    list->items[list->count++] = (conform_case){name, subject, dtype, recipe};
    return true;
}

static bool add_forms(case_list *list, miai_op op, miai_dtype dtype, const char *const *forms, const char *variant) {
    bool stored = true;
    for (; stored && *forms; forms++) {
        bool for_main_types = **forms == FORM_FOR_MAIN_TYPES;
        if (for_main_types && !(MAIN_TYPES & TYPE_BIT(dtype))) {
            continue;
        }
        const char *form = arena_format(&list->memory, "%s%s%s", *forms + for_main_types, *variant ? "," : "", variant);
        const char *recipe = form ? arena_format(&list->memory, "%s %s", op_name(op), form) : NULL;
        stored = add_case(list, op_name(op), dtype, form, recipe);
    }
    return stored;
}

/* The text of an attribute's `index`-th value. NULL past the last, and for a number, whose values cannot be listed. */
static const char *attr_value_text(const attr_spec *attr, int index) {
    switch (attr->kind) {
    case ATTR_DTYPE:
        return index < DTYPE_COUNT ? miai_dtype_name((miai_dtype)index) : NULL;
    case ATTR_CHOICE:
        return attr->choices[index];
    case ATTR_FLAG:
        return (const char *const[]){"0", "1", NULL}[index];
    default:
        return NULL;
    }
}

/* An elementwise op's attribute selects another function, so each of its values gets all the forms. An attribute that
 * is a number keeps its default. */
static bool add_op(case_list *list, miai_op op, miai_dtype dtype) {
    const op_spec *spec = op_spec_of(op);
    const attr_spec *attr = spec->attrs;
    if (!miai_family_is_elementwise(spec->family) || !attr->name || !attr_value_text(attr, 0)) {
        return add_forms(list, op, dtype, forms_of(op), "");
    }
    bool stored = true;
    for (int i = 0; stored && attr_value_text(attr, i); i++) {
        const char *variant = arena_format(&list->memory, "%s=%s", attr->name, attr_value_text(attr, i));
        stored = variant && add_forms(list, op, dtype, forms_of(op), variant);
    }
    return stored;
}

/* Replaces each %X in the chain's recipe with what follows "X=" in the form. */
static const char *substitute(arena *memory, const char *recipe, const char *form) {
    char *text = arena_alloc(memory, strlen(recipe) + 1, strlen(form));
    for (char *end = text; text && *recipe; recipe++) {
        const char *setting = *recipe == '%' ? strstr(form, (const char[]){recipe[1], '=', '\0'}) : NULL;
        if (setting) {
            size_t length = strcspn(setting + 2, ",");
            end = (char *)memcpy(end, setting + 2, length) + length;
            recipe++;
        } else {
            *end++ = *recipe;
        }
    }
    return text;
}

static bool add_chain(case_list *list, const chain *each, miai_dtype dtype) {
    bool stored = true;
    for (const char *const *form = each->forms; stored && *form; form++) {
        stored = add_case(list, each->name, dtype, *form, substitute(&list->memory, each->recipe, *form));
    }
    return stored;
}

miai_status case_list_generate(case_list *list, miai_error *error) {
    bool stored = true;
    for (miai_op op = OP_FIRST; op < op_count(); op++) {
        for (miai_dtype dtype = 0; stored && dtype < DTYPE_COUNT; dtype++) {
            stored = !(op_spec_of(op)->types & TYPE_BIT(dtype)) || add_op(list, op, dtype);
        }
    }
    for (const chain *each = chains; each->name; each++) {
        for (miai_dtype dtype = 0; stored && dtype < DTYPE_COUNT; dtype++) {
            stored = !(each->types & TYPE_BIT(dtype)) || add_chain(list, each, dtype);
        }
    }
    return stored ? MIAI_OK : error_no_memory(error);
}

void case_list_free(case_list *list) {
    free(list->items);
    arena_free(&list->memory);
    *list = (case_list){0};
}
