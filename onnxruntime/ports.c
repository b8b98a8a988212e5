#include "ports.h"

#include "metadata.h"
#include "status.h"

#include <stdlib.h>
#include <string.h>

OrtStatus *port_list_fill(port_list *list, const miai_session *session, tensor_at_fn tensor_at, size_t tensor_count,
                          const OrtModelMetadata *metadata) {
    list->items = calloc(tensor_count + 1, sizeof *list->items);
    for (size_t next = 0; list->items && next < tensor_count;) {
        model_port *made = &list->items[list->count++];
        made->tensor = tensor_at(session, next++);
        const char *kind = metadata_container(metadata, made->tensor->name);
        made->shapes = strstr(kind, "sequence") ? tensor_at(session, next++) : NULL;
        made->present = strstr(kind, "optional") ? tensor_at(session, next++) : NULL;
        list->has_containers |= made->shapes || made->present;
    }
    return status_if_null(list->items);
}

OrtStatus *port_list_repeat_outputs(port_list *outputs, const OrtModelMetadata *metadata) {
    size_t count = metadata_listed_outputs(metadata, NULL);
    if (count == 0) {
        return NULL;
    }
    const char **names = (const char **)calloc(count, sizeof *names);
    port_list listed = {names ? calloc(count, sizeof *listed.items) : NULL, 0, outputs->has_containers};
    if (listed.items) {
        metadata_listed_outputs(metadata, names);
        for (size_t i = 0; i < count; i++) {
            const model_port *port = port_named(outputs, names[i]);
            if (port) {
                listed.items[listed.count++] = *port;
            }
        }
        free(outputs->items);
        *outputs = listed;
    }
    free((void *)names);
    return status_if_null(listed.items);
}

const model_port *port_named(const port_list *list, const char *name) {
    for (size_t i = 0; name && i < list->count; i++) {
        if (strcmp(list->items[i].tensor->name, name) == 0) {
            return &list->items[i];
        }
    }
    return NULL;
}
