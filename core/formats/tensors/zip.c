/* The offsets are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3. */
#include "core/formats/tensors/zip.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/formats/tensors/array.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#define LOCAL_HEADER "PK\3\4"
#define LOCAL_HEADER_BYTES 30
#define CENTRAL_HEADER "PK\1\2"
#define CENTRAL_HEADER_BYTES 46
#define END_RECORD "PK\5\6"
#define END_RECORD_BYTES 22
#define ZIP64_END_RECORD "PK\6\6"
#define ZIP64_END_RECORD_BYTES 56
#define ZIP64_LOCATOR "PK\6\7"
#define ZIP64_LOCATOR_BYTES 20
#define SIGNATURE_BYTES 4
#define ZIP64_EXTRA_ID 1
#define FLAG_ENCRYPTED 1U
#define METHOD_STORED 0
#define METHOD_DEFLATED 8
#define DEFLATE_BEST_RATIO 1032

static bool lies_within(const blob *file, uint64_t offset, uint64_t size) {
    return offset <= file->size && size <= file->size - offset;
}

/* The record at `offset`, or NULL if there is none with this signature. */
static const uint8_t *record_at(const blob *file, uint64_t offset, const char *signature, size_t size) {
    bool found = lies_within(file, offset, size) && memcmp(file->data + offset, signature, SIGNATURE_BYTES) == 0;
    return found ? file->data + offset : NULL;
}

static uint64_t number_at(const uint8_t *record, size_t offset, size_t size) {
    return array_load_bits(record + offset, size, false);
}

static miai_status damaged(miai_error *error, const char *how) {
    error_set(error, MIAI_ERROR_INPUT, "the zip archive is damaged: %s", how);
    return MIAI_ERROR_INPUT;
}

bool zip_recognises(const blob *file) {
    return record_at(file, 0, LOCAL_HEADER, SIGNATURE_BYTES) || record_at(file, 0, END_RECORD, SIGNATURE_BYTES);
}

miai_status zip_open(const blob *file, zip_reader *reader, miai_error *error) {
    /* Only a comment may follow the end record. */
    const uint8_t *end = NULL;
    for (size_t back = END_RECORD_BYTES; !end && back <= file->size && back <= END_RECORD_BYTES + UINT16_MAX; back++) {
        end = record_at(file, file->size - back, END_RECORD, END_RECORD_BYTES);
    }
    if (!end) {
        return damaged(error, "it has no list of members, so it may be truncated");
    }
    *reader = (zip_reader){file, number_at(end, 16, 4), number_at(end, 10, 2)};
    const uint8_t *locator =
        record_at(file, (uint64_t)(end - file->data) - ZIP64_LOCATOR_BYTES, ZIP64_LOCATOR, ZIP64_LOCATOR_BYTES);
    if (locator) {
        end = record_at(file, number_at(locator, 8, 8), ZIP64_END_RECORD, ZIP64_END_RECORD_BYTES);
        if (!end) {
            return damaged(error, "its zip64 record is missing");
        }
        *reader = (zip_reader){file, number_at(end, 48, 8), number_at(end, 32, 8)};
    }
    return MIAI_OK;
}

/* The zip64 field has 64 bits for each number that is all ones in the header. */
static void read_wide_numbers(const uint8_t *extra, size_t length, zip_member *member) {
    uint64_t *numbers[] = {&member->size, &member->packed_size, &member->header_offset};
    for (size_t at = 0, end = 0; at + 4 <= length; at = end) {
        end = at + 4 + (size_t)number_at(extra, at + 2, 2);
        bool is_zip64 = number_at(extra, at, 2) == ZIP64_EXTRA_ID && end <= length;
        at += 4;
        for (size_t i = 0; is_zip64 && i < COUNT_OF(numbers) && at + 8 <= end; i++) {
            if (*numbers[i] == UINT32_MAX) {
                *numbers[i] = number_at(extra, at, 8);
                at += 8;
            }
        }
    }
}

miai_status zip_next(zip_reader *reader, zip_member *member, miai_error *error) {
    const uint8_t *header = record_at(reader->file, reader->offset, CENTRAL_HEADER, CENTRAL_HEADER_BYTES);
    if (!header) {
        return damaged(error, "its list of members is incomplete");
    }
    *member = (zip_member){
        .name = (const char *)header + CENTRAL_HEADER_BYTES,
        .name_length = (size_t)number_at(header, 28, 2),
        .flags = (unsigned)number_at(header, 8, 2),
        .method = (unsigned)number_at(header, 10, 2),
        .checksum = (uint32_t)number_at(header, 16, 4),
        .packed_size = number_at(header, 20, 4),
        .size = number_at(header, 24, 4),
        .header_offset = number_at(header, 42, 4),
    };
    size_t extra_length = (size_t)number_at(header, 30, 2);
    uint64_t length = CENTRAL_HEADER_BYTES + member->name_length + extra_length + number_at(header, 32, 2);
    if (!lies_within(reader->file, reader->offset, length)) {
        return damaged(error, "its list of members is incomplete");
    }
    read_wide_numbers(header + CENTRAL_HEADER_BYTES + member->name_length, extra_length, member);
    reader->offset += length;
    reader->members_left--;
    return MIAI_OK;
}

static uInt at_most_uint(size_t count) {
    return count < UINT_MAX ? (uInt)count : UINT_MAX;
}

static miai_status inflate_into(blob *content, const uint8_t *packed, size_t packed_size, miai_error *error) {
    z_stream stream = {.next_in = packed, .next_out = content->data};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK) {
        stream.avail_in = at_most_uint(packed_size - (size_t)(stream.next_in - packed));
        stream.avail_out = at_most_uint(content->size - (size_t)(stream.next_out - content->data));
        status = inflate(&stream, Z_NO_FLUSH);
    }
    bool whole = status == Z_STREAM_END && stream.next_out == content->data + content->size;
    (void)inflateEnd(&stream);
    if (status == Z_MEM_ERROR) {
        return error_no_memory(error);
    }
    return whole ? MIAI_OK : damaged(error, "the data does not unpack to its stated size");
}

static miai_status check_member(const zip_member *member, miai_error *error) {
    if (member->flags & FLAG_ENCRYPTED) {
        return error_set(error, MIAI_ERROR_INPUT, "it is encrypted");
    }
    if (member->method != METHOD_STORED && member->method != METHOD_DEFLATED) {
        return error_set(error, MIAI_ERROR_INPUT, "it is packed by zip method %u; miai reads stored and deflated data",
                         member->method);
    }
    if (member->method == METHOD_STORED ? member->size != member->packed_size
                                        : member->size / DEFLATE_BEST_RATIO > member->packed_size) {
        return damaged(error, "the data cannot have its stated size");
    }
    if (member->size > (uint64_t)LIMIT_UNZIPPED_BYTES + LIMIT_EXPANSION * member->packed_size) {
        return error_set(error, MIAI_ERROR_LIMIT,
                         "%" PRIu64 " bytes would unpack to %" PRIu64
                         ", past the limit of %lld MiB plus %d times their "
                         "size; save it without compression",
                         member->packed_size, member->size, (long long)(LIMIT_UNZIPPED_BYTES >> 20), LIMIT_EXPANSION);
    }
    return MIAI_OK;
}

/* NULL if the data is not all in the file. */
static const uint8_t *packed_data(const blob *file, const zip_member *member) {
    const uint8_t *header = record_at(file, member->header_offset, LOCAL_HEADER, LOCAL_HEADER_BYTES);
    if (!header) {
        return NULL;
    }
    uint64_t offset = member->header_offset + LOCAL_HEADER_BYTES + number_at(header, 26, 2) + number_at(header, 28, 2);
    return lies_within(file, offset, member->packed_size) ? file->data + offset : NULL;
}

blob *zip_extract(const blob *file, const zip_member *member, miai_error *error) {
    const uint8_t *packed = packed_data(file, member);
    if ((packed ? check_member(member, error) : damaged(error, "the data lies outside the file")) != MIAI_OK) {
        return NULL;
    }
    bool is_stored = member->method == METHOD_STORED;
    blob *content = is_stored ? blob_copy(packed, (size_t)member->size) : blob_new((size_t)member->size);
    if (!content) {
        error_no_memory(error);
        return NULL;
    }
    miai_status status = is_stored ? MIAI_OK : inflate_into(content, packed, (size_t)member->packed_size, error);
    if (status == MIAI_OK && crc32_z(0, content->data, content->size) != member->checksum) {
        status = damaged(error, "the data does not match its checksum");
    }
    if (status != MIAI_OK) {
        blob_release(content);
        return NULL;
    }
    return content;
}
