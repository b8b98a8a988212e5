/* Reading zip archives whose members are stored or deflated, with or without zip64. */
#ifndef MIAI_FORMATS_TENSORS_ZIP_H
#define MIAI_FORMATS_TENSORS_ZIP_H

#include "core/base/blob.h"

typedef struct zip_member {
    const char *name; /* not terminated */
    size_t name_length;
    unsigned flags;
    unsigned method;
    uint32_t checksum;
    uint64_t size;
    uint64_t packed_size;
    uint64_t header_offset;
} zip_member;

/* A place in the archive's list of members. */
typedef struct zip_reader {
    const blob *file;
    uint64_t offset;
    uint64_t members_left;
} zip_reader;

bool zip_recognises(const blob *file);
miai_status zip_open(const blob *file, zip_reader *reader, miai_error *error);
miai_status zip_next(zip_reader *reader, zip_member *member, miai_error *error);

/* The member's content, checked against its checksum and the limit on expansion. NULL on failure. */
blob *zip_extract(const blob *file, const zip_member *member, miai_error *error);

#endif
