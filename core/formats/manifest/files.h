/* Where a manifest and its weights are written. */
#ifndef MIAI_FORMATS_MANIFEST_FILES_H
#define MIAI_FORMATS_MANIFEST_FILES_H

#include "core/formats/manifest/manifest.h"
#include "core/formats/tensors/safetensors.h"

typedef struct manifest_files {
    output_file manifest; /* the caller says how to fill it */
    output_file weights;  /* with a NULL path if there is nothing to write or to remove */
} manifest_files;

/* The user does not name the weights file. It gets a free name, or the name that an earlier save to this path used. */
miai_status manifest_choose_files(const network *net, const manifest_target *target, const file_list *inputs,
                                  const tensor_list *weights, arena *memory, manifest_files *files, miai_error *error);

#endif
