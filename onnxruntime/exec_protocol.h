/*
 * What passes between `miai exec` and the library in the program's processes. Both come from one release.
 *
 * Settings go down in the environment. Everything else goes through files in a private folder, so that a program may
 * fork, close its descriptors or be killed, and never waits for the command:
 *
 *   state       an exec_state, which every process maps
 *   events      a log that the library appends to
 *   ID/         each model that is checked or recorded, named by its fingerprint
 *   ID-KIND-N   a sample: the tensors of the model's run number N, for the event of that kind
 */
#ifndef MIAI_ONNXRUNTIME_EXEC_PROTOCOL_H
#define MIAI_ONNXRUNTIME_EXEC_PROTOCOL_H

#include <inttypes.h>
#include <miai/types.h>
#include <stdatomic.h>

#define EXEC_FOLDER_VARIABLE "MIAI_INTERNAL_EXEC"
#define EXEC_SETTING_VARIABLE "MIAI_INTERNAL_SETTING_%zu" /* KEY=VALUE; numbered from 0, up to the first unset one */

#define EXEC_STATE_FILE "state"
#define EXEC_EVENTS_FILE "events"
#define EXEC_MODEL_FOLDER "%016" PRIx64
#define EXEC_SAMPLE_FILE EXEC_MODEL_FOLDER "-%c-%" PRIu64

/* A model's folder has the ONNX file if that stands alone, and otherwise a manifest. */
#define EXEC_ONNX_FILE "model.onnx"
#define EXEC_MANIFEST_FILE "model.json"
#define EXEC_WEIGHTS_FILE "model.safetensors"

#define EXEC_MAX_MODELS 1024
#define EXEC_MAX_MESSAGES 4096 /* distinct ones, besides debug messages */
#define EXEC_MAX_QUEUED_RUNS 1024
#define EXEC_MAX_QUEUED_BYTES ((int64_t)256 << 20)

/* A model's counters, for all its sessions in all processes. */
typedef struct exec_model {
    _Atomic uint64_t id; /* 0 in a free slot */
    _Atomic uint64_t runs;
    _Atomic int64_t queued;      /* samples that wait to be compared */
    _Atomic int64_t queue_limit; /* the command lowers it for a model that is slow to compare */
} exec_model;

typedef struct exec_state {
    uint64_t check_every; /* 0 for never */
    bool records;
    bool verbose;
    _Atomic bool was_called;
    _Atomic int64_t queued_bytes;
    exec_model models[EXEC_MAX_MODELS];
    _Atomic uint64_t sent[EXEC_MAX_MESSAGES]; /* hashes of the messages that need no repeating */
} exec_state;

typedef enum exec_event_kind {
    EXEC_LOG = 'l',      /* `number` is the level, and the first text the message */
    EXEC_SESSION = 'o',  /* `number` is 1 if the model has a folder; the texts are its label and the session's report */
    EXEC_REFUSAL = 'x',  /* the texts are the label and the reason */
    EXEC_FAILURE = 'f',  /* a model or sample could not be saved; the first text says why */
    EXEC_TO_CHECK = 'c', /* `number` is the run */
    EXEC_TO_RECORD = 'r', /* the same; the sample has no outputs */
} exec_event_kind;

/* Two texts follow, each with its NUL. */
typedef struct exec_event {
    uint64_t kind;
    uint64_t model; /* a slot in exec_state.models */
    uint64_t number;
    uint64_t sample_bytes;
    uint64_t text_bytes[2];
} exec_event;

/* A sample is a sequence of these. The name with its NUL follows, and then the data, both padded by exec_padded. */
typedef struct exec_tensor {
    int64_t is_output;
    uint64_t seed; /* of the run that gave an output */
    int64_t dtype;
    int64_t rank;
    int64_t shape[MIAI_MAX_RANK];
    uint64_t name_bytes;
    uint64_t data_bytes;
} exec_tensor;

static inline size_t exec_padded(size_t bytes) {
    return (bytes + 7) / 8 * 8;
}

#endif
