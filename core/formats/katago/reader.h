/*
 * The tokens and arrays of a KataGo file, decompressed a window at a time.
 *
 * Failure is sticky, and is kept in the graph that is being built: after one, each function gives 0, "" or NULL.
 */
#ifndef MIAI_FORMATS_KATAGO_READER_H
#define MIAI_FORMATS_KATAGO_READER_H

#include "core/graph/graph.h"

#define ZLIB_CONST
#include <zlib.h>

/* The limits that docs/limits.md states. */
#define KATAGO_LIMIT_TOKEN 1024
#define KATAGO_LIMIT_BLANKS 65536
#define KATAGO_LIMIT_ARRAY ((int64_t)1 << 26)
#define KATAGO_LIMIT_WIDTH 65536
#define KATAGO_LIMIT_KERNEL 63
#define KATAGO_LIMIT_DILATION 64
#define KATAGO_LIMIT_BLOCKS 10000
#define KATAGO_LIMIT_NESTING 16

typedef enum katago_encoding {
    KATAGO_UNDECIDED, /* until the first array */
    KATAGO_BINARY,
    KATAGO_TEXT
} katago_encoding;

typedef struct katago_reader {
    graph *g;

    /* The place that errors name. */
    char section[160];
    const char *layer; /* borrowed; may be NULL */

    const blob *file;
    const uint8_t *window; /* the whole file, unless it is compressed */
    size_t window_size;
    size_t position;       /* in the window */
    int64_t window_offset; /* in the decompressed data */
    int64_t item_offset;   /* where the latest token or array began */

    uint8_t *buffer; /* holds the window; NULL unless the file is compressed */
    z_stream inflater;
    int inflate_status; /* Z_OK while there may be more */
    bool damage_reported;

    char token[KATAGO_LIMIT_TOKEN + 1];
    katago_encoding encoding;
    float *values;
    size_t value_capacity;
    int64_t value_total;
} katago_reader;

/* Whether the bytes are gzip, or begin like an uncompressed network of any version. */
bool katago_recognises(const uint8_t *data, size_t size);

/* Zero `in` before opening it, and close it even after a failure. Closing verifies the gzip checksum. */
void katago_open(katago_reader *in, const blob *file, graph *g);
void katago_close(katago_reader *in);

/* Names the part of the file that comes next, for errors. */
void katago_enter(katago_reader *in, const char *section);

bool katago_failed(const katago_reader *in);
void katago_fail(katago_reader *in, miai_status status, const char *format, ...) MIAI_PRINTF(3, 4);

/* In each, `what` names the item for errors. A token is printable ASCII, and lasts until the next read. */
const char *katago_token(katago_reader *in, const char *what);
int64_t katago_integer(katago_reader *in, const char *what);
int64_t katago_size(katago_reader *in, const char *what, int64_t limit);
bool katago_flag(katago_reader *in, const char *what);
double katago_positive_real(katago_reader *in, const char *what);

/* An integer that must equal `expected`. */
void katago_expect(katago_reader *in, const char *what, int64_t expected);
void katago_reserved(katago_reader *in, int count);

/* Finite values, which last until the next array is read. */
const float *katago_array(katago_reader *in, const char *what, int64_t count);

#endif
