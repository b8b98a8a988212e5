/* An ONNX file as messages: their memory, and the data of their tensors. */
#ifndef MIAI_FORMATS_ONNX_FILE_H
#define MIAI_FORMATS_ONNX_FILE_H

#include "core/base/arena.h"
#include "core/base/blob.h"
#include "core/base/map.h"
#include "core/base/os/path.h"
#include "core/formats/onnx/in_place.h"
#include "core/formats/onnx/schema.pb-c.h"
#include "core/formats/tensors/array.h"

/* Messages last until onnx_file_close. */
typedef struct onnx_file {
    const char *path; /* NULL for a model in memory */
    blob *weights;    /* for a model in memory: its one external data file, or NULL */
    const char *weights_location;
    const miai_model_parts *parts; /* instead of `weights`; may be NULL */
    file_list *sources;            /* gets each external data file; may be NULL */
    size_t budget;                 /* bytes that unpacking may still take */
    miai_status shortage;
    arena memory;
    blob **blocks; /* large fields and external files, which constants may retain */
    size_t block_count;
    size_t block_capacity;
    part_list large_tensors;
    map blocks_by_address;
    map blocks_by_location;
    map replacements; /* by the address of an initializer's message: a block with the data to use instead */
    map subgraphs;    /* by the address of their bytes */
    map orders;       /* of the nodes in a graph or function, by the address of its message */
} onnx_file;

onnx_file onnx_file_open(const char *path, const blob *bytes, blob *weights);
void onnx_file_close(onnx_file *file);

/* NULL on failure. */
void *onnx_unpack(onnx_file *file, const ProtobufCMessageDescriptor *kind, const uint8_t *data, size_t size,
                  miai_error *error);

/* Likewise for a whole file, which it overwrites. */
const Pb__Model *onnx_unpack_model(onnx_file *file, blob *bytes, miai_error *error);

/* The block that starts at `data`, or NULL if that field is a small one. */
blob *onnx_block_at(const onnx_file *file, const void *data);

/* Reads a tensor's external data file, once. The file must lie in the model's folder or below. */
blob *onnx_external_file(onnx_file *file, const char *location, miai_error *error);

/* Makes a copy of `value` the data of the initializer at `*place`. False when out of memory. */
bool onnx_replace_data(onnx_file *file, Pb__Tensor *const *place, const miai_tensor *value);

/* That copy, or NULL. */
blob *onnx_replaced_data(const onnx_file *file, const Pb__Tensor *tensor);

/* An absent text is an empty one. */
static inline const char *text_or_empty(const char *text) {
    return text ? text : "";
}

#endif
