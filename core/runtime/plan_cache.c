#include "core/runtime/plan_cache.h"

#include "core/base/error.h"

#include <stdlib.h>
#include <string.h>

/* A plan from a template is quick to make again, so its bytes count several times. Changing lengths then fill only a
 * part of the budget, and each new plan soon reuses the memory of an old one, which is much cheaper than fresh pages.
 */
#define TEMPLATE_STRUCTURE_WEIGHT 32
#define TEMPLATE_CONSTANT_WEIGHT 8

/* A fork does not wait for a compile, which takes long and calls the log. If one was under way, the child abandons
 * whatever the compile may have left inconsistent, and compiles on newly opened devices. */
static void recover_in_child(void *user) {
    plan_cache *cache = user;
    if (system_mutex_try_lock(&cache->compile_lock)) {
        system_mutex_unlock(&cache->compile_lock);
        return;
    }
    system_mutex_init(&cache->compile_lock);
    cache->planner->folded = (fold_cache){0};
    cache->planner->templates = (template_cache){0};
    for (cached_plan *entry = cache->plans; entry; entry = entry->next) {
        entry->is_abandoned = true;
    }
    for (size_t i = 0; i < cache->planner->backend_count; i++) {
        backend_abandon_device(cache->planner->backends[i]);
    }
}

void plan_cache_init(plan_cache *cache, planner *maker) {
    *cache = (plan_cache){
        .planner = maker,
        .forks = {.lock = &cache->list_lock, .in_child = recover_in_child, .user = cache},
    };
    system_mutex_init(&cache->compile_lock);
    system_mutex_init(&cache->list_lock);
    system_watch_forks(&cache->forks);
}

static void free_list(cached_plan *entry) {
    while (entry) {
        cached_plan *next = entry->next;
        if (!entry->is_abandoned) {
            plan_free(entry->plan);
        }
        free(entry);
        entry = next;
    }
}

void plan_cache_free(plan_cache *cache) {
    system_unwatch_forks(&cache->forks);
    free_list(cache->plans);
    system_mutex_destroy(&cache->compile_lock);
    system_mutex_destroy(&cache->list_lock);
}

static cached_plan *hold_if_present(plan_cache *cache, const void *key, size_t key_size, uint64_t hash) {
    system_mutex_lock(&cache->list_lock);
    cached_plan **link = &cache->plans;
    while (*link && !((*link)->hash == hash && (*link)->key_size == key_size && !memcmp((*link)->key, key, key_size))) {
        link = &(*link)->next;
    }
    cached_plan *found = *link;
    if (found) {
        *link = found->next;
        found->next = cache->plans;
        cache->plans = found;
        found->holders++;
    }
    system_mutex_unlock(&cache->list_lock);
    return found;
}

/* The most recent plan of each graph costs nothing, since it keeps that graph's packed weights alive. */
static size_t cost_of(const plan_cache *cache, cached_plan *entry) {
    const cached_plan *newest = cache->plans;
    while (newest->plan->source != entry->plan->source) {
        newest = newest->next;
    }
    if (newest != entry && entry->cost == 0) {
        bool is_quick = entry->plan->is_from_template;
        entry->cost = plan_structure_bytes(entry->plan) * (is_quick ? TEMPLATE_STRUCTURE_WEIGHT : 1) +
                      plan_constant_bytes(entry->plan) * (is_quick ? TEMPLATE_CONSTANT_WEIGHT : 1);
    }
    return newest == entry ? 0 : entry->cost;
}

/* Needs the compile lock. */
static void evict_idle(plan_cache *cache) {
    const miai_config *config = cache->planner->config;
    size_t plans_left = config->max_cached_plans;
    uint64_t bytes_left = (uint64_t)config->plan_cache_mib << 20;
    cached_plan *evicted = NULL;
    system_mutex_lock(&cache->list_lock);
    for (cached_plan **link = &cache->plans; *link;) {
        cached_plan *entry = *link;
        size_t cost = entry->holders == 0 && plans_left > 0 ? cost_of(cache, entry) : 0;
        if (entry->holders == 0 && (plans_left == 0 || cost > bytes_left)) {
            *link = entry->next;
            entry->next = evicted;
            evicted = entry;
        } else {
            plans_left -= entry->holders == 0;
            bytes_left -= cost;
            link = &entry->next;
        }
    }
    system_mutex_unlock(&cache->list_lock);
    free_list(evicted);
}

static cached_plan *build_and_hold(plan_cache *cache, const void *key, size_t key_size, uint64_t hash,
                                   const specialisation *target, miai_error *error) {
    for (size_t i = 0; i < cache->planner->backend_count; i++) {
        if (backend_reopen(cache->planner->backends[i], error) != MIAI_OK) {
            return NULL;
        }
    }
    cached_plan *entry = malloc(sizeof *entry + key_size);
    if (!entry) {
        error_no_memory(error);
        return NULL;
    }
    *entry = (cached_plan){
        .plan = plan_build(cache->planner, target, error), .holders = 1, .hash = hash, .key_size = key_size};
    if (!entry->plan) {
        free(entry);
        return NULL;
    }
    memcpy(entry->key, key, key_size);
    system_mutex_lock(&cache->list_lock);
    entry->next = cache->plans;
    cache->plans = entry;
    system_mutex_unlock(&cache->list_lock);
    /* Evicting last keeps alive the packed weights that the new plan shares with an old one. */
    evict_idle(cache);
    return entry;
}

cached_plan *plan_cache_hold(plan_cache *cache, const void *key, size_t key_size, const specialisation *target,
                             miai_error *error) {
    uint64_t hash = hash_bytes(key, key_size, 0);
    cached_plan *entry = hold_if_present(cache, key, key_size, hash);
    if (entry) {
        return entry;
    }
    system_mutex_lock(&cache->compile_lock);
    entry = hold_if_present(cache, key, key_size, hash); /* another thread may have built it meanwhile */
    entry = entry ? entry : build_and_hold(cache, key, key_size, hash, target, error);
    system_mutex_unlock(&cache->compile_lock);
    return entry;
}

void plan_cache_drop(plan_cache *cache, cached_plan *held) {
    if (held) {
        system_mutex_lock(&cache->list_lock);
        held->holders--;
        system_mutex_unlock(&cache->list_lock);
    }
}

void plan_cache_trim(plan_cache *cache) {
    if (system_mutex_try_lock(&cache->compile_lock)) {
        evict_idle(cache);
        system_mutex_unlock(&cache->compile_lock);
    }
}
