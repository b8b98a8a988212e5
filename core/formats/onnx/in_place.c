/* Walks protobuf's wire format twice: first to check and measure it, and then to write the message and move the data.
 */
#include "core/formats/onnx/in_place.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_PART_BYTES ((size_t)16 << 10)
#define PART_ALIGNMENT 64
#define DEEPEST_MESSAGE 32 /* deeper tensors are copied */
#define NUMBER_BYTES 5     /* every number is written at this width, so that a length can be filled in later */

/* Field numbers of schema.proto. */
enum {
    TENSOR_FLOATS = 4,
    TENSOR_RAW = 9,
    TENSOR_RAW_PART = 100000,
    TENSOR_FLOATS_PART = 100001
};

typedef enum wire_type {
    WIRE_VARINT = 0,
    WIRE_8_BYTES = 1,
    WIRE_LENGTH = 2,
    WIRE_4_BYTES = 5
} wire_type;

typedef enum message_kind {
    KIND_OTHER,
    KIND_MODEL,
    KIND_GRAPH,
    KIND_NODE,
    KIND_ATTRIBUTE,
    KIND_TENSOR
} message_kind;

/* Offsets into the file. */
typedef struct span {
    size_t start;
    size_t end;
} span;

typedef struct wire_field {
    uint64_t number;
    bool has_length;
    size_t start; /* of its tag */
    span value;
} wire_field;

typedef struct cutter {
    blob *model;
    uint8_t *message; /* NULL in the first walk, like `parts` */
    blob **parts;
    size_t message_size;
    size_t part_count;
    size_t parts_end;
    bool failed;
} cutter;

static message_kind kind_of_field(message_kind owner, uint64_t number) {
    static const struct {
        message_kind owner;
        unsigned number;
        message_kind kind;
    } paths[] = {{KIND_MODEL, 7, KIND_GRAPH},    {KIND_GRAPH, 1, KIND_NODE},       {KIND_GRAPH, 5, KIND_TENSOR},
                 {KIND_NODE, 5, KIND_ATTRIBUTE}, {KIND_ATTRIBUTE, 5, KIND_TENSOR}, {KIND_ATTRIBUTE, 6, KIND_GRAPH}};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        if (paths[i].owner == owner && paths[i].number == number) {
            return paths[i].kind;
        }
    }
    return KIND_OTHER;
}

static uint64_t read_varint(cutter *job, span *rest) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && rest->start < rest->end; shift += 7) {
        uint8_t byte = job->model->data[rest->start++];
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return value;
        }
    }
    job->failed = true;
    return 0;
}

/* False at the end of the message, and where it is damaged. */
static bool next_field(cutter *job, span *rest, wire_field *field) {
    if (job->failed || rest->start == rest->end) {
        return false;
    }
    size_t start = rest->start;
    uint64_t tag = read_varint(job, rest);
    uint64_t bytes = 0;
    switch (tag & 7) {
    case WIRE_VARINT:
        (void)read_varint(job, rest);
        break;
    case WIRE_8_BYTES:
        bytes = 8;
        break;
    case WIRE_LENGTH:
        bytes = read_varint(job, rest);
        break;
    case WIRE_4_BYTES:
        bytes = 4;
        break;
    default:
        job->failed = true;
    }
    job->failed |= bytes > rest->end - rest->start;
    if (!job->failed) {
        *field = (wire_field){tag >> 3, (tag & 7) == WIRE_LENGTH, start, {rest->start, rest->start + (size_t)bytes}};
        rest->start = field->value.end;
    }
    return !job->failed;
}

static void write_number_at(const cutter *job, size_t place, uint64_t number) {
    for (size_t i = 0; job->message && i < NUMBER_BYTES; i++, number >>= 7) {
        job->message[place + i] = (uint8_t)((number & 0x7f) | (i + 1 < NUMBER_BYTES ? 0x80 : 0));
    }
}

static void write_number(cutter *job, uint64_t number) {
    write_number_at(job, job->message_size, number);
    job->message_size += NUMBER_BYTES;
}

static void copy_field(cutter *job, const wire_field *field) {
    if (job->message) {
        memcpy(job->message + job->message_size, job->model->data + field->start, field->value.end - field->start);
    }
    job->message_size += field->value.end - field->start;
}

static bool holds_elements(const wire_field *field) {
    return field->number == TENSOR_RAW || field->number == TENSOR_FLOATS;
}

/* Protobuf lets a field come in several pieces, which only a copy can join. */
static bool has_one_piece(cutter *job, span tensor) {
    size_t count = 0;
    for (wire_field field; next_field(job, &tensor, &field);) {
        count += holds_elements(&field);
    }
    return count == 1;
}

/* Data is aligned by moving it towards the file's start, over bytes that the walk has passed. False if it cannot be. */
static bool cut_out(cutter *job, const wire_field *field) {
    size_t bytes = field->value.end - field->value.start;
    size_t place = (job->parts_end + PART_ALIGNMENT - 1) / PART_ALIGNMENT * PART_ALIGNMENT;
    if (place > field->value.start || (field->number == TENSOR_FLOATS && bytes % sizeof(float) != 0)) {
        return false;
    }
    if (job->parts) {
        memmove(job->model->data + place, job->model->data + field->value.start, bytes);
        job->parts[job->part_count] = blob_part(job->model, place, bytes);
        job->failed |= !job->parts[job->part_count];
    }
    write_number(job, (field->number == TENSOR_RAW ? TENSOR_RAW_PART : TENSOR_FLOATS_PART) << 3 | WIRE_VARINT);
    write_number(job, job->part_count++);
    job->parts_end = place + bytes;
    return true;
}

static void walk(cutter *job, message_kind kind, span rest, int depth) {
    bool may_cut = kind == KIND_TENSOR && has_one_piece(job, rest);
    for (wire_field field; next_field(job, &rest, &field);) {
        bool is_large = field.has_length && field.value.end - field.value.start >= LEAST_PART_BYTES;
        message_kind inner = is_large && depth < DEEPEST_MESSAGE ? kind_of_field(kind, field.number) : KIND_OTHER;
        if (inner != KIND_OTHER) {
            write_number(job, field.number << 3 | WIRE_LENGTH);
            size_t length_place = job->message_size;
            write_number(job, 0);
            walk(job, inner, field.value, depth + 1);
            write_number_at(job, length_place, job->message_size - length_place - NUMBER_BYTES);
        } else if (!(is_large && may_cut && holds_elements(&field) && cut_out(job, &field))) {
            copy_field(job, &field);
        }
    }
}

blob *onnx_cut_out_tensors(blob *model, part_list *list) {
    cutter trial = {.model = model};
    walk(&trial, KIND_MODEL, (span){0, model->size}, 0);
    if (trial.failed || trial.part_count == 0) {
        return blob_retain(model);
    }
    blob **parts = calloc(trial.part_count, sizeof(blob *));
    blob *message = parts ? blob_new(trial.message_size) : NULL;
    cutter job = {.model = model, .message = message ? message->data : NULL, .parts = parts, .failed = !message};
    walk(&job, KIND_MODEL, (span){0, model->size}, 0);
    *list = (part_list){parts, job.part_count};
    if (job.failed) {
        blob_release(message);
        return NULL;
    }
    system_discard(model->data + job.parts_end, model->size - job.parts_end);
    return message;
}

void part_list_free(part_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        blob_release(list->parts[i]);
    }
    free(list->parts);
}
