/*
 * A twin is a block of host memory that may have a counterpart on a device. A run knows a tensor only by its host
 * address. If that is a twin's, a backend that keeps tensors uses the counterpart, and the host's side is filled only
 * when something reads it.
 */
#ifndef MIAI_RUNTIME_TWIN_H
#define MIAI_RUNTIME_TWIN_H

#include "core/base/os/thread.h"
#include "core/runtime/session.h"

typedef struct twin {
    void *host;
    size_t bytes; /* of the content */
    size_t host_capacity;

    void *tensor; /* the counterpart, or NULL */
    size_t tensor_capacity;
    const backend *owner;  /* of `tensor` */
    miai_session *session; /* keeps `owner` open */

    bool stays_on_host; /* the host is sure to read the content. twin_reserve clears this */
    bool is_on_device;
    atomic_bool is_only_on_device;
    system_mutex fetching; /* several threads may read one twin */

    bool is_made_canonical; /* by the fetch, as elements of `dtype`. twin_reserve clears this */
    miai_dtype dtype;
} twin;

void twin_init(twin *made);
void twin_destroy(twin *used);

/* Makes room on the host for new content of this size, which starts with `kept_bytes` of the host's old content. `host`
 * is then never NULL. */
miai_status twin_reserve(twin *target, size_t bytes, size_t kept_bytes, miai_error *error);

/* Brings the content to the host, unless it is there. Accepts NULL. */
miai_status twin_fetch(twin *source, miai_error *error);

/* For an input of a run on `reader`: the device's tensor, or NULL once the content is on the host. Accepts NULL. */
miai_status twin_for_reading(twin *source, const backend *reader, void **tensor, miai_error *error);

/* For an output: the device's tensor, or NULL if `writer` must write to the host. Accepts NULL. */
miai_status twin_for_writing(twin *target, miai_session *session, const backend *writer, void **tensor,
                             miai_error *error);

/* Conditions and trip counts always stay on the host, so the core reads them without a fetch. */
static inline bool may_steer_a_run(const miai_tensor *tensor) {
    return !miai_dtype_is_float(tensor->dtype) && tensor_count(tensor) == 1;
}

/* The twins that a context's runs may meet. A zeroed list is empty. */
typedef struct twin_list {
    twin **items;
    size_t count;
    size_t capacity;
} twin_list;

miai_status twin_list_add(twin_list *list, twin *added, miai_error *error);

/* The twin whose host memory starts at `address`, or NULL. */
twin *twin_list_find(const twin_list *list, const void *address);

bool session_keeps_tensors(const miai_session *session);

#endif
