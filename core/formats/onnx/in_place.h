/* Keeps a model's large tensors in the block that its file was read into, since protobuf-c would copy them. */
#ifndef MIAI_FORMATS_ONNX_IN_PLACE_H
#define MIAI_FORMATS_ONNX_IN_PLACE_H

#include "core/base/blob.h"

/* Zero is an empty list. */
typedef struct part_list {
    blob **parts;
    size_t count;
} part_list;

/*
 * Makes the data of each large tensor a part of `model`, which is no ONNX file afterwards. Returns a message in which
 * those tensors give the position of their part instead, in `raw_part` or `floats_part`. A model that has no large
 * tensor, or is damaged, is returned as it is, with a new reference. NULL when out of memory.
 */
blob *onnx_cut_out_tensors(blob *model, part_list *list);

void part_list_free(part_list *list);

#endif
