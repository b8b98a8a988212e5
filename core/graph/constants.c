#include "core/graph/constants.h"

#include "core/base/reload.h"

miai_status constants_hold(const miai_node *const *nodes, size_t count, miai_error *error) {
    /* All holds come first, so that one reload is enough whatever other threads shed meanwhile. */
    for (size_t i = 0; i < count; i++) {
        if (nodes[i]->data) {
            blob_hold(notes_of(nodes[i])->storage);
        }
    }
    miai_status status = MIAI_OK;
    for (size_t i = 0; i < count && status == MIAI_OK; i++) {
        status = nodes[i]->data ? blob_reload(notes_of(nodes[i])->storage, error) : MIAI_OK;
    }
    if (status != MIAI_OK) {
        constants_unhold(nodes, count);
    }
    return status;
}

void constants_unhold(const miai_node *const *nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (nodes[i]->data) {
            blob *storage = notes_of(nodes[i])->storage;
            blob_unhold(storage);
            blob_drop_file_pages(storage, (size_t)((const uint8_t *)nodes[i]->data - storage->data),
                                 miai_node_bytes(nodes[i]));
        }
    }
}
