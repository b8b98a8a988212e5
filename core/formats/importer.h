/* What an importer reads, and what it makes. */
#ifndef MIAI_FORMATS_IMPORTER_H
#define MIAI_FORMATS_IMPORTER_H

#include "core/base/json.h"
#include "core/base/log.h"
#include "core/base/os/path.h"
#include "core/passes/optional_inputs.h"

/* A second graph with the same inputs, outputs and weights, for sessions whose config gives `key` this `value`. It is
 * not saved with the model. Zero for none. */
typedef struct graph_alternative {
    const char *key; /* both are static text */
    const char *value;
    graph *graph;
} graph_alternative;

typedef struct network {
    graph *graph;              /* in which optional inputs are constants */
    optional_inputs *optional; /* NULL if there are none */
    graph_alternative alternative;
    char *name;            /* malloc'd; NULL if the file gives none */
    cJSON *metadata;       /* an object, or NULL */
    file_list sources;     /* the files that were read, which saving must not replace */
    bool is_from_manifest; /* the manifest is then the first of `sources` */
} network;

typedef struct import_source {
    blob *bytes;                   /* the whole file, as stored. The importer may overwrite it */
    const char *path;              /* NULL for a model in memory */
    blob *weights;                 /* for a model in memory: the file of weights that it names, or NULL */
    const miai_model_parts *parts; /* instead of `weights`; may be NULL */
    const logger *log;

    /* The user's value for a whole key such as "katago.full_board", or NULL. */
    const char *(*option)(const void *user, const char *key);
    const void *option_user;
} import_source;

typedef struct importer {
    const char *name;           /* the NAME of its NAME.key settings */
    const char *description;    /* for the list of formats in an error */
    const miai_option *options; /* ends with a NULL key; may be NULL */

    /* Whether the file is meant to be of this format, even if it is damaged or too new. */
    bool (*recognises)(const uint8_t *data, size_t size);

    /* `result` starts with an empty graph, and the caller frees it. The caller also adds the file's name to errors. */
    miai_status (*read)(const import_source *source, network *result, miai_error *error);
} importer;

extern const importer manifest_importer;
extern const importer katago_importer;
extern const importer onnx_importer;

#endif
