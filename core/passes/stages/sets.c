#include "core/passes/stages/sets.h"

#include "core/base/limit.h"

const number_set empty_set = {0};

static const number_set *stored(set_store *store, const size_t *items, size_t count) {
    store->is_too_deep |= count > LIMIT_NESTING;
    if (count == 0 || store->is_too_deep) {
        return &empty_set;
    }
    size_t bytes = count * sizeof *items;
    number_set *found = map_get(&store->by_items, items, bytes);
    if (found) {
        return found;
    }
    number_set made = {store->by_items.count + 1, count, arena_copy(store->memory, items, bytes)};
    found = made.items ? arena_copy(store->memory, &made, sizeof made) : NULL;
    if (!found || !map_put(&store->by_items, found->items, bytes, found)) {
        store->memory->ran_out = true;
        return &empty_set;
    }
    return found;
}

bool set_has(const number_set *of, size_t item) {
    for (size_t i = 0; i < of->count; i++) {
        if (of->items[i] == item) {
            return true;
        }
    }
    return false;
}

bool set_includes(const number_set *whole, const number_set *part) {
    for (size_t i = 0; i < part->count; i++) {
        if (!set_has(whole, part->items[i])) {
            return false;
        }
    }
    return true;
}

const number_set *set_append(set_store *store, const number_set *to, size_t item) {
    size_t items[LIMIT_NESTING + 1];
    for (size_t i = 0; i < to->count; i++) {
        items[i] = to->items[i];
    }
    items[to->count] = item;
    return set_has(to, item) ? to : stored(store, items, to->count + 1);
}

const number_set *set_without_first(set_store *store, const number_set *from) {
    return from->count > 0 ? stored(store, from->items + 1, from->count - 1) : from;
}

const number_set *set_intersect(set_store *store, const number_set *left, const number_set *right) {
    if (left == right) {
        return left;
    }
    size_t items[LIMIT_NESTING];
    size_t count = 0;
    for (size_t i = 0; i < left->count; i++) {
        if (set_has(right, left->items[i])) {
            items[count++] = left->items[i];
        }
    }
    return stored(store, items, count);
}

const number_set *set_merge(set_store *store, const number_set *left, const number_set *right) {
    if (left == right || left->count == 0 || right->count == 0) {
        return left->count > 0 ? left : right;
    }
    size_t items[2 * LIMIT_NESTING];
    size_t count = 0;
    for (size_t i = 0, k = 0; i < left->count || k < right->count; count++) {
        size_t from_left = i < left->count ? left->items[i] : SIZE_MAX;
        size_t from_right = k < right->count ? right->items[k] : SIZE_MAX;
        items[count] = from_left < from_right ? from_left : from_right;
        i += from_left == items[count];
        k += from_right == items[count];
    }
    return stored(store, items, count);
}
