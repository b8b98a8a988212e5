/* Writing manifests. Reading goes through manifest_importer. */
#ifndef MIAI_FORMATS_MANIFEST_H
#define MIAI_FORMATS_MANIFEST_H

#include "core/formats/network.h"

#define MANIFEST_VERSION 1

/* Writes `path`, and large constants to a safetensors file beside it. Names that clash are made unique. */
miai_status manifest_write(const network *net, const char *path, miai_error *error);

#endif
