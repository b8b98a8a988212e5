#include "core/formats/onnx/refusals.h"

#include "core/base/error.h"

#include <string.h>

/* Only the first node of each op that is refused for one kind of reason keeps its reason. */
struct refusal {
    refusal *next;
    const char *subject;
    const char *node;
    const char *reason;
    size_t more_nodes;
    bool repeats_subject;
};

/* The subject and its reason, without the tensors and sizes that differ from node to node. */
static const char *kind_of(refusal_list *list, const char *subject, const char *reason) {
    char *kind = arena_format(&list->memory, "%s\n%s", subject, reason);
    if (!kind) {
        return NULL;
    }
    char *end = kind + strlen(subject);
    bool is_quoted = false;
    bool names_attribute = false;
    for (const char *at = reason; *at && *at != ';' && *at != '['; at++) {
        names_attribute = names_attribute || strncmp(at, "attribute '", strlen("attribute '")) == 0;
        is_quoted ^= *at == '\'' && (is_quoted || at == reason || at[-1] == ' ');
        if (!is_quoted || names_attribute) {
            *++end = *at;
        }
    }
    end[1] = '\0';
    return kind;
}

static bool add(refusal_list *list, const char *subject, const char *node, const char *reason) {
    const char *kind = kind_of(list, subject, reason);
    refusal *entry = kind ? map_get_text(&list->by_kind, kind) : NULL;
    if (entry) {
        entry->more_nodes++;
        return true;
    }
    entry = kind ? arena_alloc(&list->memory, 1, sizeof *entry) : NULL;
    if (!entry) {
        return false;
    }
    *entry = (refusal){.subject = arena_text(&list->memory, subject),
                       .node = node ? arena_text(&list->memory, node) : NULL,
                       .reason = arena_text(&list->memory, reason),
                       .repeats_subject = map_get_text(&list->by_subject, subject) != NULL};
    if (!entry->subject || (node && !entry->node) || !entry->reason) {
        return false;
    }
    *(list->last ? &list->last->next : &list->first) = entry;
    list->last = entry;
    return map_put_text(&list->by_kind, kind, entry) &&
           (entry->repeats_subject || map_put_text(&list->by_subject, entry->subject, entry));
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

void refusals_add_all(refusal_list *list, const refusal_list *from, graph *g) {
    for (const refusal *entry = from->first; entry; entry = entry->next) {
        if (!add(list, entry->subject, entry->node, entry->reason)) {
            graph_no_memory(g);
        }
    }
}

miai_status refusals_report(const refusal_list *list, miai_error *error) {
    if (!list->first) {
        return MIAI_OK;
    }
    /* The names come first, as a long message is cut. */
    error_set(error, MIAI_ERROR_MODEL, "the model cannot run, because of ");
    for (const refusal *entry = list->first; entry; entry = entry->next) {
        if (!entry->repeats_subject) {
            error_append(error, "%s%.80s", entry == list->first ? "" : ", ", entry->subject);
        }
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
    map_free(&list->by_kind);
    arena_free(&list->memory);
}
