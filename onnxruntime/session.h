/* A session: miai's own, with what the program's threads need in order to run it at once. */
#ifndef MIAI_ONNXRUNTIME_SESSION_H
#define MIAI_ONNXRUNTIME_SESSION_H

#include "exec_link.h"
#include "functions.h"
#include "log.h"
#include "pairs.h"
#include "ports.h"

#include <stdatomic.h>

/* What one run needs. Runners are reused, so a session has as many as ever ran at once. */
typedef struct runner {
    struct runner *next;
    miai_context *context;
    miai_tensor *inputs;  /* room for the required and the optional ones */
    miai_tensor *listed;  /* those of `inputs` that are in host memory; the rest are bound as values */
    miai_tensor *outputs; /* room for all */
    OrtValue **copies;    /* by input, as given: an aligned copy, or NULL */
    OrtValue **values;    /* by the session's output index: where the run writes; otherwise NULL */
} runner;

struct OrtSession {
    miai_session *session;
    exec_link *link;
    logger log;
    char *label;    /* names the model in messages */
    char *metadata; /* JSON */
    port_list inputs;
    port_list optional_inputs; /* those with a default */
    port_list outputs;
    OrtKeyValuePairs fixed_dims;
    atomic_size_t references; /* the program's, and one for each binding and each queued run */

    /* These are guarded by the library's lock. */
    runner *idle;
    struct async_queue *queue; /* async.c makes and frees it */
};

/* NULL if memory runs out. */
OrtSession *session_new(void);
OrtSession *session_retain(OrtSession *session);
void session_release(OrtSession *session);

OrtStatus *session_take_runner(OrtSession *session, runner **out);
void session_return_runner(OrtSession *session, runner *idle);

/* Fills the three lists of ports, once the session and its metadata are there. */
OrtStatus *session_list_ports(OrtSession *session);

/* A required or an optional input, or NULL. */
const miai_tensor_info *session_input_named(const OrtSession *session, const char *name);

/* Adds to `fixed_dims` each dimension of an input whose denotation is a key of `sizes`. */
OrtStatus *session_fix_denoted_dims(OrtSession *session, const OrtKeyValuePairs *sizes);

/* A copy of an input or output, with the sizes that the program fixed. */
miai_tensor_info session_port(const OrtSession *session, const miai_tensor_info *declared);

#endif
