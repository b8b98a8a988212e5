/* Reading a model's file with the importer that its content calls for. */
#ifndef MIAI_FORMATS_NETWORK_H
#define MIAI_FORMATS_NETWORK_H

#include "core/formats/importer.h"

/* The importers in the order in which they are asked; NULL past the end. */
const importer *importer_at(size_t index);

/* Reads a model's file. A large one is refused unread if it is of no known format, or past its format's limit. */
blob *network_read_file(const char *path, miai_error *error);

/* Picks the importer by content, and runs it. On failure `result` is left empty. */
miai_status network_import(const import_source *source, network *result, const importer **format, miai_error *error);
void network_clear(network *net);

#endif
