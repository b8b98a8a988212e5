/* Writing manifests. Reading goes through manifest_importer. */
#ifndef MIAI_FORMATS_MANIFEST_MANIFEST_H
#define MIAI_FORMATS_MANIFEST_MANIFEST_H

#include "core/base/os/write.h"
#include "core/formats/importer.h"

#define MANIFEST_VERSION 1

typedef struct manifest_target {
    const char *path;
    bool is_in_output_folder;      /* the user named only the folder, which is made if it is missing */
    const file_list *inputs;       /* to be kept, besides the network's own sources; may be NULL */
    const output_file *companions; /* replaced together with the manifest */
    size_t companion_count;
} manifest_target;

/* Writes a manifest, and large constants to a safetensors file beside it. Names that clash are made unique.
 * `report`, which may be NULL, gets the path of that file as "weights". */
miai_status manifest_write(const network *net, const manifest_target *target, json_builder *report, miai_error *error);

#endif
