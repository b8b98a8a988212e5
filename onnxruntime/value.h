/* Tensors, sequences and empty optionals. Only the data of a value ever changes, so a program and its bindings share
 * one counted object. */
#ifndef MIAI_ONNXRUNTIME_VALUE_H
#define MIAI_ONNXRUNTIME_VALUE_H

#include "memory.h"

#include <miai/miai.h>

#include <stdatomic.h>

typedef enum value_kind {
    VALUE_TENSOR,
    VALUE_SEQUENCE,
    VALUE_NONE /* an optional without a value */
} value_kind;

struct OrtValue {
    miai_tensor tensor;  /* without a name */
    OrtAllocator *owner; /* frees the data; NULL if the program does */
    OrtMemoryInfo place;
    atomic_size_t references;

    /* An output of an IoBinding stays in `kept`, perhaps on a device, and `tensor` has no data until it is exposed. The
     * program may then write to the data, so from then on runs read the host's copy. */
    miai_value *kept;
    atomic_bool is_exposed;

    value_kind kind;  /* unless it is a tensor, `tensor` has only the type of the elements */
    OrtValue **items; /* of a sequence, which holds a reference to each */
    size_t item_count;
};

/* A value with the type and shape of `like`, and memory of its own. NULL if memory runs out. */
OrtValue *value_new(const miai_tensor *like);

/* A value that is no tensor, with room for the items. NULL if memory runs out. */
OrtValue *value_new_container(value_kind kind, miai_dtype dtype, size_t item_count);

/* A value for a run to fill through `kept`, after which value_settle describes it. NULL if memory runs out. */
OrtValue *value_new_kept(void);
void value_settle(OrtValue *value);

/* Whether the content is only in `kept`. Do not read `tensor.data` of such a value. */
bool value_is_kept(const OrtValue *value);

/* Makes `tensor.data` valid. Fails for a value that is no tensor. */
OrtStatus *value_expose(const OrtValue *value);

/* Adds a reference, for ort_ReleaseValue to drop. Accepts NULL. */
OrtValue *value_retain(const OrtValue *value);

size_t tensor_bytes(const miai_tensor *tensor);

/* Values by name. A zeroed list is empty. */
typedef struct value_list {
    char **names;
    OrtValue **values; /* each may be NULL */
    size_t count;
} value_list;

/* Retains the value, and replaces any of the same name. */
OrtStatus *value_list_set(value_list *list, const char *name, const OrtValue *value);
void value_list_clear(value_list *list);

#endif
