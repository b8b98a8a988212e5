#include "core/graph/dim.h"

#include "core/base/utf8.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FACTORS 6
#define HANDLE_RANGE ((int64_t)1 << 32)

/* A coefficient times symbols. The struct has no padding, so its bytes serve as a map key. */
typedef struct monomial {
    int64_t coefficient;
    int64_t symbols[MAX_FACTORS]; /* handles in ascending order, then zeros */
} monomial;

struct dim_term {
    monomial factors;
    int64_t handle;
    const char *name;
    int64_t default_size;
    int64_t labelled; /* see dim_as_labelled */
    int64_t clipped;  /* for a symbol from dim_clip, the dim that was clipped; else 0 */
};

bool dim_is_number(int64_t dim) {
    return dim < DIM_UNKNOWN || dim > DIM_UNKNOWN + HANDLE_RANGE;
}

size_t dim_position(int64_t dim) {
    return (size_t)(dim - DIM_UNKNOWN - 1);
}

static dim_term *term_of(const dim_table *table, int64_t dim) {
    return table->terms[dim_position(dim)];
}

static int64_t next_handle(const dim_table *table) {
    return DIM_UNKNOWN + 1 + (int64_t)table->count;
}

static bool is_symbol(const dim_term *term) {
    return term->factors.symbols[0] == term->handle;
}

/* `name` is in the table's memory, or NULL if that ran out. */
static int64_t add_term(dim_table *table, const monomial *factors, const char *name, int64_t labelled) {
    dim_term *term = arena_alloc(&table->memory, 1, sizeof *term);
    if (term && name && array_make_room(&table->terms, &table->capacity, table->count, sizeof(dim_term *))) {
        *term = (dim_term){.factors = *factors, .handle = next_handle(table), .name = name, .labelled = labelled};
        table->terms[table->count++] = term;
        if (map_put(&table->by_factors, &term->factors, sizeof term->factors, term) &&
            (!is_symbol(term) || labelled != term->handle || map_put_text(&table->by_name, name, term))) {
            return term->handle;
        }
    }
    table->out_of_memory = true;
    return DIM_UNKNOWN;
}

int64_t dim_find(const dim_table *table, const char *name) {
    const dim_term *term = map_get_text(&table->by_name, name);
    return term ? term->handle : DIM_UNKNOWN;
}

int64_t dim_symbol(dim_table *table, const char *name) {
    int64_t found = dim_find(table, name);
    monomial itself = {1, {next_handle(table)}};
    return found != DIM_UNKNOWN ? found
                                : add_term(table, &itself, arena_text(&table->memory, name), next_handle(table));
}

int64_t dim_as_labelled(const dim_table *table, int64_t dim) {
    return dim_is_number(dim) || dim == DIM_UNKNOWN ? dim : term_of(table, dim)->labelled;
}

int64_t dim_or_labelled(dim_table *table, int64_t exact, int64_t labelled) {
    if (exact != DIM_UNKNOWN || labelled == DIM_UNKNOWN) {
        return exact;
    }
    monomial itself = {1, {next_handle(table)}};
    const char *name =
        dim_is_number(labelled) ? arena_format(&table->memory, "%lld", (long long)labelled) : dim_name(table, labelled);
    return add_term(table, &itself, name, labelled);
}

int64_t dim_labelled_symbol(dim_table *table, const char *label) {
    int64_t first = dim_find(table, label);
    table->repeats_labels |= first != DIM_UNKNOWN;
    return first == DIM_UNKNOWN ? dim_symbol(table, label) : dim_or_labelled(table, DIM_UNKNOWN, first);
}

const char *dim_name(const dim_table *table, int64_t dim) {
    return dim == DIM_UNKNOWN ? "?" : term_of(table, dim)->name;
}

int64_t dim_default(const dim_table *table, int64_t symbol) {
    int64_t labelled = dim_as_labelled(table, symbol);
    return dim_is_number(labelled) || labelled == DIM_UNKNOWN ? 0 : term_of(table, labelled)->default_size;
}

void dim_set_default(dim_table *table, int64_t symbol, int64_t size) {
    if (symbol != DIM_UNKNOWN) {
        term_of(table, symbol)->default_size = size;
    }
}

static monomial factors_of(const dim_table *table, int64_t dim) {
    return dim_is_number(dim) ? (monomial){.coefficient = dim} : term_of(table, dim)->factors;
}

bool dim_is_size(const dim_table *table, int64_t dim) {
    return dim != DIM_UNKNOWN && factors_of(table, dim).coefficient >= 0;
}

static int64_t dim_of(dim_table *table, const monomial *factors) {
    if (factors->coefficient == 0 || factors->symbols[0] == 0) {
        return dim_is_number(factors->coefficient) ? factors->coefficient : DIM_UNKNOWN;
    }
    const dim_term *term = map_get(&table->by_factors, factors, sizeof *factors);
    if (term) {
        return term->handle;
    }
    const char *name = "";
    if (factors->coefficient != 1) {
        name = arena_format(&table->memory, "%lld", (long long)factors->coefficient);
    }
    for (int i = 0; name && i < MAX_FACTORS && factors->symbols[i]; i++) {
        name = arena_format(&table->memory, "%s%s%s", name, *name ? "*" : "", dim_name(table, factors->symbols[i]));
    }
    bool is_as_labelled = true;
    for (int i = 0; i < MAX_FACTORS && factors->symbols[i]; i++) {
        is_as_labelled = is_as_labelled && dim_as_labelled(table, factors->symbols[i]) == factors->symbols[i];
    }
    int64_t labelled = is_as_labelled ? next_handle(table) : factors->coefficient;
    for (int i = 0; !is_as_labelled && i < MAX_FACTORS && factors->symbols[i]; i++) {
        labelled = dim_multiply(table, labelled, dim_as_labelled(table, factors->symbols[i]));
    }
    return add_term(table, factors, name, labelled);
}

int64_t dim_add(dim_table *table, int64_t left, int64_t right) {
    if (left == 0 || right == 0) {
        return left == 0 ? right : left;
    }
    if (left == DIM_UNKNOWN || right == DIM_UNKNOWN) {
        return DIM_UNKNOWN;
    }
    monomial sum = factors_of(table, left);
    monomial other = factors_of(table, right);
    if (memcmp(sum.symbols, other.symbols, sizeof sum.symbols) != 0 ||
        __builtin_add_overflow(sum.coefficient, other.coefficient, &sum.coefficient)) {
        return DIM_UNKNOWN;
    }
    return dim_of(table, &sum);
}

static bool insert_symbol(monomial *factors, int64_t symbol) {
    if (factors->symbols[MAX_FACTORS - 1] != 0) {
        return false;
    }
    /* Handles are negative, so the zeros sort last. */
    int at = MAX_FACTORS - 1;
    for (; at > 0 && factors->symbols[at - 1] > symbol; at--) {
        factors->symbols[at] = factors->symbols[at - 1];
    }
    factors->symbols[at] = symbol;
    return true;
}

static bool remove_symbol(monomial *factors, int64_t symbol) {
    for (size_t at = 0; at < MAX_FACTORS; at++) {
        if (factors->symbols[at] == symbol) {
            memmove(&factors->symbols[at], &factors->symbols[at + 1], (MAX_FACTORS - 1 - at) * sizeof symbol);
            factors->symbols[MAX_FACTORS - 1] = 0;
            return true;
        }
    }
    return false;
}

int64_t dim_multiply(dim_table *table, int64_t left, int64_t right) {
    if (left == DIM_UNKNOWN || right == DIM_UNKNOWN) {
        return left == 0 || right == 0 ? 0 : DIM_UNKNOWN;
    }
    monomial result = factors_of(table, left);
    monomial other = factors_of(table, right);
    bool fits = !__builtin_mul_overflow(result.coefficient, other.coefficient, &result.coefficient);
    for (int i = 0; fits && i < MAX_FACTORS && other.symbols[i]; i++) {
        fits = insert_symbol(&result, other.symbols[i]);
    }
    return fits ? dim_of(table, &result) : DIM_UNKNOWN;
}

int64_t dim_divide(dim_table *table, int64_t left, int64_t right) {
    if (left == DIM_UNKNOWN || right == DIM_UNKNOWN) {
        return DIM_UNKNOWN;
    }
    monomial result = factors_of(table, left);
    monomial other = factors_of(table, right);
    if (other.coefficient <= 0 || result.coefficient % other.coefficient != 0) {
        return DIM_UNKNOWN;
    }
    result.coefficient /= other.coefficient;
    bool exact = true;
    for (int i = 0; exact && i < MAX_FACTORS && other.symbols[i]; i++) {
        exact = remove_symbol(&result, other.symbols[i]);
    }
    return exact ? dim_of(table, &result) : DIM_UNKNOWN;
}

static int64_t exact_clip(dim_table *table, int64_t dim, int64_t limit) {
    if (dim_is_number(dim) || !dim_is_size(table, dim) || !dim_is_number(limit) || limit < 1) {
        return dim == limit ? dim : DIM_UNKNOWN;
    }
    char name[96];
    const char *whole = dim_name(table, dim);
    snprintf(name, sizeof name, "min(%.*s, %lld)", utf8_fitting_length(whole, 64), whole, (long long)limit);
    int64_t found = dim_find(table, name);
    if (found != DIM_UNKNOWN) {
        return term_of(table, found)->clipped == dim ? found : DIM_UNKNOWN;
    }
    int64_t clip = dim_symbol(table, name);
    if (clip != DIM_UNKNOWN) {
        term_of(table, clip)->clipped = dim;
    }
    return clip;
}

int64_t dim_clip(dim_table *table, int64_t dim, int64_t limit) {
    int64_t labelled = dim_as_labelled(table, dim);
    int64_t clip = exact_clip(table, labelled, dim_as_labelled(table, limit));
    if (dim == limit || (dim == labelled && limit == dim_as_labelled(table, limit))) {
        return dim == limit ? dim : clip;
    }
    return dim_or_labelled(table, DIM_UNKNOWN, clip);
}

static int64_t exact_broadcast(const dim_table *table, int64_t left, int64_t right) {
    if (left == DIM_UNKNOWN || right == DIM_UNKNOWN) {
        return DIM_UNKNOWN;
    }
    if (dim_is_number(left) || dim_is_number(right)) {
        return right == 1 || (left != 1 && dim_is_number(left)) ? left : right;
    }
    /* Where a clipped size differs from the whole one, only a 1 broadcasts with it. */
    if (left == right || term_of(table, right)->clipped == left) {
        return left;
    }
    return term_of(table, left)->clipped == right ? right : DIM_UNKNOWN;
}

int64_t dim_broadcast(dim_table *table, int64_t left, int64_t right) {
    int64_t labelled = exact_broadcast(table, dim_as_labelled(table, left), dim_as_labelled(table, right));
    return dim_or_labelled(table, exact_broadcast(table, left, right), labelled);
}

bool dim_unify(int64_t *dim, int64_t other) {
    if (dim_is_number(*dim)) {
        return !dim_is_number(other) || other == *dim;
    }
    if (dim_is_number(other) || *dim == DIM_UNKNOWN) {
        *dim = other;
    }
    return true;
}

int64_t dim_evaluate(const dim_table *table, int64_t dim, const int64_t *sizes) {
    if (dim_is_number(dim) || dim == DIM_UNKNOWN) {
        return dim;
    }
    const monomial *factors = &term_of(table, dim)->factors;
    int64_t product = factors->coefficient;
    for (int i = 0; i < MAX_FACTORS && factors->symbols[i]; i++) {
        int64_t size = sizes[dim_position(factors->symbols[i])];
        if (size == DIM_UNKNOWN || __builtin_mul_overflow(product, size, &product)) {
            return DIM_UNKNOWN;
        }
    }
    return dim_is_number(product) ? product : DIM_UNKNOWN;
}

bool dim_is_symbol(const dim_table *table, int64_t dim) {
    return !dim_is_number(dim) && dim != DIM_UNKNOWN && is_symbol(term_of(table, dim));
}

void dim_table_copy(dim_table *table, const dim_table *source, size_t count) {
    table->repeats_labels = source->repeats_labels;
    for (size_t i = 0; i < count && !table->out_of_memory; i++) {
        const dim_term *term = source->terms[i];
        int64_t handle = add_term(table, &term->factors, arena_text(&table->memory, term->name), term->labelled);
        if (handle != DIM_UNKNOWN) {
            term_of(table, handle)->default_size = term->default_size;
            term_of(table, handle)->clipped = term->clipped;
        }
    }
}

void dim_table_free(dim_table *table) {
    free(table->terms);
    map_free(&table->by_factors);
    map_free(&table->by_name);
    arena_free(&table->memory);
}
