#include "core/runtime/plan_cache.h"

#include "core/base/error.h"
#include "core/runtime/session.h"

#include <stdlib.h>
#include <string.h>

/* A fork does not wait for a compile, which is long and calls the log. If one was under way, the child leaves behind
 * all that it may have half changed, and compiles on new devices. */
static void recover_in_child(void *user) {
    miai_session *session = user;
    plan_cache *cache = &session->plans;
    if (pthread_mutex_trylock(&cache->compile_lock) == 0) {
        pthread_mutex_unlock(&cache->compile_lock);
        return;
    }
    cache->compile_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    session->folded = (fold_cache){0};
    for (cached_plan *entry = cache->plans; entry; entry = entry->next) {
        entry->is_abandoned = true;
    }
    for (size_t i = 0; i < session->backend_count; i++) {
        backend_abandon_device(session->backends[i]);
    }
}

void plan_cache_init(miai_session *session) {
    plan_cache *cache = &session->plans;
    *cache = (plan_cache){
        .compile_lock = PTHREAD_MUTEX_INITIALIZER,
        .list_lock = PTHREAD_MUTEX_INITIALIZER,
        .forks = {.lock = &cache->list_lock, .in_child = recover_in_child, .user = session},
    };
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
    pthread_mutex_destroy(&cache->compile_lock);
    pthread_mutex_destroy(&cache->list_lock);
}

static cached_plan *hold_if_present(plan_cache *cache, const void *key, size_t key_size, uint64_t hash) {
    pthread_mutex_lock(&cache->list_lock);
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
    pthread_mutex_unlock(&cache->list_lock);
    return found;
}

/* Needs the compile lock. */
static void evict_idle(plan_cache *cache, size_t most_idle) {
    cached_plan *evicted = NULL;
    size_t idle = 0;
    pthread_mutex_lock(&cache->list_lock);
    for (cached_plan **link = &cache->plans; *link;) {
        cached_plan *entry = *link;
        if (entry->holders == 0 && ++idle > most_idle) {
            *link = entry->next;
            entry->next = evicted;
            evicted = entry;
        } else {
            link = &entry->next;
        }
    }
    pthread_mutex_unlock(&cache->list_lock);
    free_list(evicted);
}

static cached_plan *build_and_hold(miai_session *session, const void *key, size_t key_size, uint64_t hash,
                                   const specialisation *target, miai_error *error) {
    for (size_t i = 0; i < session->backend_count; i++) {
        if (backend_reopen(session->backends[i], error) != MIAI_OK) {
            return NULL;
        }
    }
    cached_plan *entry = malloc(sizeof *entry + key_size);
    if (!entry) {
        error_no_memory(error);
        return NULL;
    }
    *entry =
        (cached_plan){.plan = plan_build(session, target, error), .holders = 1, .hash = hash, .key_size = key_size};
    if (!entry->plan) {
        free(entry);
        return NULL;
    }
    memcpy(entry->key, key, key_size);
    plan_cache *cache = &session->plans;
    pthread_mutex_lock(&cache->list_lock);
    entry->next = cache->plans;
    cache->plans = entry;
    pthread_mutex_unlock(&cache->list_lock);
    /* Only now, so that weights which the new plan shares with an old one are not packed again. */
    evict_idle(cache, session->config->max_cached_plans);
    return entry;
}

cached_plan *plan_cache_hold(miai_session *session, const void *key, size_t key_size, const specialisation *target,
                             miai_error *error) {
    plan_cache *cache = &session->plans;
    uint64_t hash = hash_bytes(key, key_size, 0);
    cached_plan *entry = hold_if_present(cache, key, key_size, hash);
    if (entry) {
        return entry;
    }
    pthread_mutex_lock(&cache->compile_lock);
    entry = hold_if_present(cache, key, key_size, hash); /* another thread may have built it meanwhile */
    entry = entry ? entry : build_and_hold(session, key, key_size, hash, target, error);
    pthread_mutex_unlock(&cache->compile_lock);
    return entry;
}

void plan_cache_drop(plan_cache *cache, cached_plan *held) {
    if (held) {
        pthread_mutex_lock(&cache->list_lock);
        held->holders--;
        pthread_mutex_unlock(&cache->list_lock);
    }
}

void plan_cache_trim(miai_session *session) {
    pthread_mutex_lock(&session->plans.compile_lock);
    evict_idle(&session->plans, session->config->max_cached_plans);
    pthread_mutex_unlock(&session->plans.compile_lock);
}
