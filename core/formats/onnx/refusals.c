#include "core/formats/onnx/refusals.h"

#include "core/base/error.h"

/* Only the first node of each op keeps its reason. */
struct refusal {
    refusal *next;
    const char *subject;
    const char *node;
    const char *reason;
    size_t more_nodes;
};

static bool add(refusal_list *list, const char *subject, const char *node, const char *reason) {
    refusal *entry = map_get_text(&list->by_subject, subject);
    if (entry) {
        entry->more_nodes++;
        return true;
    }
    entry = arena_alloc(&list->memory, 1, sizeof *entry);
    if (!entry) {
        return false;
    }
    *entry = (refusal){.subject = arena_text(&list->memory, subject),
                       .node = node ? arena_text(&list->memory, node) : NULL,
                       .reason = arena_text(&list->memory, reason)};
    if (!entry->subject || (node && !entry->node) || !entry->reason) {
        return false;
    }
    *(list->last ? &list->last->next : &list->first) = entry;
    list->last = entry;
    return map_put_text(&list->by_subject, entry->subject, entry);
}

void refusals_collect(refusal_list *list, graph *g, const char *subject, const char *node) {
    if (g->error.status == MIAI_ERROR_MODEL) {
        g->error.status = MIAI_OK;
        if (!add(list, subject, node, g->error.message)) {
            error_no_memory(&g->error);
        }
    } else if (g->error.status == MIAI_ERROR_LIMIT && node) {
        error_prefix(&g->error, "%.80s node '%.200s'", subject, node);
    }
}

miai_status refusals_report(const refusal_list *list, miai_error *error) {
    if (!list->first) {
        return MIAI_OK;
    }
    /* The names come first, as a long message is cut. */
    error_set(error, MIAI_ERROR_MODEL, "the model cannot run, because of ");
    for (const refusal *entry = list->first; entry; entry = entry->next) {
        error_append(error, "%.80s%s", entry->subject, entry->next ? ", " : "");
    }
    for (const refusal *entry = list->first; entry; entry = entry->next) {
        error_append(error, "\n  %.80s", entry->subject);
        if (entry->node) {
            error_append(error, ", node '%.200s'", entry->node);
        }
        if (entry->more_nodes) {
            error_append(error, " and %zu more", entry->more_nodes);
        }
        error_append(error, ": %s", entry->reason);
    }
    return MIAI_ERROR_MODEL;
}

void refusals_free(refusal_list *list) {
    map_free(&list->by_subject);
    arena_free(&list->memory);
}
