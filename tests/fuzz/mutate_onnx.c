/* Changes one field of an ONNX file, found through protobuf-c's descriptors of the importer's own schema. */
#include "tests/fuzz/mutate.h"

#include "core/formats/network.h"
#include "core/formats/onnx/schema.pb-c.h"
#include "tests/fuzz/exercise.h"

#include <string.h>

#define DEEPEST_BRANCH 4

/* A field of one message. */
typedef struct slot {
    ProtobufCMessage *message;
    const ProtobufCFieldDescriptor *field;
} slot;

/* Picks among the slots that are offered, in proportion to their weights. */
typedef struct choice {
    const ProtobufCFieldDescriptor *only; /* or NULL for any */
    size_t total;
    slot chosen;
} choice;

bool is_onnx_model(const uint8_t *data, size_t size) {
    return onnx_importer.recognises(data, size);
}

static void *allocate(void *job, size_t size) {
    return arena_alloc(&((mutation *)job)->memory, size, 1);
}

static void free_with_job(void *job, void *memory) {
    (void)job;
    (void)memory;
}

static void *unpack(mutation *job, const ProtobufCMessageDescriptor *kind, const uint8_t *data, size_t size) {
    return protobuf_c_message_unpack(kind, &(ProtobufCAllocator){allocate, free_with_job, job}, size, data);
}

static ProtobufCBinaryData pack(mutation *job, const ProtobufCMessage *message) {
    uint8_t *data = allocate(job, protobuf_c_message_get_packed_size(message));
    return (ProtobufCBinaryData){protobuf_c_message_pack(message, data), data};
}

/* ---- Slots as lists of elements: an optional field has none or one ---- */

static bool is_list(slot at) {
    return at.field->label == PROTOBUF_C_LABEL_REPEATED;
}

static bool is_pointer(slot at) {
    return at.field->type == PROTOBUF_C_TYPE_STRING || at.field->type == PROTOBUF_C_TYPE_MESSAGE;
}

static size_t element_size(slot at) {
    if (at.field->type == PROTOBUF_C_TYPE_BYTES) {
        return sizeof(ProtobufCBinaryData);
    }
    bool is_narrow = at.field->type == PROTOBUF_C_TYPE_INT32 || at.field->type == PROTOBUF_C_TYPE_UINT32 ||
                     at.field->type == PROTOBUF_C_TYPE_FLOAT;
    return is_pointer(at) ? sizeof(void *) : is_narrow ? sizeof(int32_t) : sizeof(int64_t);
}

static void *member(slot at) {
    return (char *)at.message + at.field->offset;
}

static void *quantifier(slot at) {
    return (char *)at.message + at.field->quantifier_offset;
}

static size_t count_of(slot at) {
    if (is_list(at)) {
        return *(size_t *)quantifier(at);
    }
    return is_pointer(at) ? *(void **)member(at) != NULL : *(protobuf_c_boolean *)quantifier(at) != 0;
}

static void *element(slot at, size_t index) {
    return is_list(at) ? *(char **)member(at) + index * element_size(at) : member(at);
}

/* Adds a copy of `value` to a list, or sets an optional field to it. */
static void *insert(mutation *job, slot at, size_t index, const void *value) {
    size_t size = element_size(at);
    if (is_list(at)) {
        size_t count = count_of(at);
        char *longer = allocate(job, (count + 1) * size);
        for (size_t i = 0; i < count; i++) {
            memcpy(longer + (i + (i >= index)) * size, element(at, i), size);
        }
        *(char **)member(at) = longer;
        *(size_t *)quantifier(at) = count + 1;
    } else if (!is_pointer(at)) {
        *(protobuf_c_boolean *)quantifier(at) = true;
    }
    return memmove(element(at, index), value, size);
}

static void erase(slot at, size_t index) {
    if (is_list(at)) {
        size_t count = --*(size_t *)quantifier(at);
        memmove(element(at, index), element(at, index + 1), (count - index) * element_size(at));
    } else if (is_pointer(at)) {
        *(void **)member(at) = NULL;
    } else {
        *(protobuf_c_boolean *)quantifier(at) = false;
    }
}

/* Numbers get the most weight, as changing a name usually just breaks a link. */
static size_t weight_of(slot at) {
    size_t count = count_of(at);
    if (count == 0) {
        return 1;
    }
    return at.field->type == PROTOBUF_C_TYPE_MESSAGE ? 8 : is_pointer(at) ? 4 : count > 1 ? 64 : 32;
}

static void offer_all(mutation *job, ProtobufCMessage *message, choice *best) {
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        slot at = {message, &message->descriptor->fields[i]};
        size_t weight = !best->only ? weight_of(at) : best->only == at.field;
        best->total += weight;
        if (weight > 0 && draw(&job->random, best->total) < weight) {
            best->chosen = at;
        }
        for (size_t k = 0; at.field->type == PROTOBUF_C_TYPE_MESSAGE && k < count_of(at); k++) {
            offer_all(job, *(ProtobufCMessage **)element(at, k), best);
        }
    }
}

static slot pick(mutation *job, ProtobufCMessage *root, const ProtobufCFieldDescriptor *only) {
    choice best = {.only = only, .chosen = {root, root->descriptor->fields}};
    offer_all(job, root, &best);
    return best.chosen;
}

/* ---- Changes ---- */

static void change_message(mutation *job, ProtobufCMessage *root, int depth);

static void change_bytes(mutation *job, slot at, ProtobufCBinaryData *bytes, int depth) {
    ProtobufCMessage *branch = strcmp(at.field->name, "graph") == 0 && bytes->len > 0 && depth < DEEPEST_BRANCH
                                   ? unpack(job, &pb__graph__descriptor, bytes->data, bytes->len)
                                   : NULL;
    if (branch) {
        change_message(job, branch, depth + 1);
        *bytes = pack(job, branch);
    } else if (strcmp(at.field->name, "raw") == 0 && bytes->len >= sizeof(int64_t)) {
        int64_t value = mutated_integer(job, 1);
        memcpy(bytes->data + draw(&job->random, bytes->len / sizeof value) * sizeof value, &value, sizeof value);
    } else {
        const char *old = arena_format(&job->memory, "%.*s", (int)bytes->len, bytes->len ? (char *)bytes->data : "");
        char *text = mutated_text(job, old);
        *bytes = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    }
}

static void change_element(mutation *job, slot at, void *value, int depth) {
    switch (at.field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_UINT32:
        *(int32_t *)value =
            (int32_t)(draw(&job->random, 2) ? mutated_integer(job, 1) : (int64_t)draw(&job->random, 18));
        break;
    case PROTOBUF_C_TYPE_FLOAT:
        *(float *)value = (float)mutated_real(job, *(float *)value);
        break;
    case PROTOBUF_C_TYPE_DOUBLE:
        *(double *)value = mutated_real(job, *(double *)value);
        break;
    case PROTOBUF_C_TYPE_STRING:
        *(char **)value = mutated_text(job, *(char **)value ? *(char **)value : "");
        break;
    case PROTOBUF_C_TYPE_BYTES:
        change_bytes(job, at, value, depth);
        break;
    case PROTOBUF_C_TYPE_MESSAGE: {
        const ProtobufCMessageDescriptor *kind = at.field->descriptor;
        *(void **)value = allocate(job, kind->sizeof_message);
        protobuf_c_message_init(kind, *(void **)value);
        break;
    }
    default:
        *(int64_t *)value = mutated_integer(job, *(int64_t *)value);
    }
}

static void change_message(mutation *job, ProtobufCMessage *root, int depth) {
    slot at = pick(job, root, NULL);
    size_t count = count_of(at);
    size_t index = count ? draw(&job->random, count) : 0;
    size_t action = draw(&job->random, at.field->type == PROTOBUF_C_TYPE_MESSAGE ? 2 : 10);
    if (count == 0) {
        change_element(job, at, insert(job, at, 0, &(ProtobufCBinaryData){0}), depth);
    } else if (action == 0) {
        erase(at, index);
    } else if (action == 1) {
        insert(job, at, index, element(at, index));
    } else {
        change_element(job, at, element(at, index), depth);
    }
}

/* Lets a node of another model read this one's first output, so that chains grow for fusion and the passes. */
static bool append_node(mutation *job, Pb__Graph *body, const Pb__Graph *donor) {
    Pb__Node *node = donor->n_nodes ? donor->nodes[draw(&job->random, donor->n_nodes)] : NULL;
    if (!node || node->n_outputs == 0 || body->n_outputs == 0 || !body->outputs[0]->name) {
        return false;
    }
    size_t tag = draw(&job->random, 1000);
    slot initializers = {&body->base,
                         protobuf_c_message_descriptor_get_field_by_name(&pb__graph__descriptor, "initializers")};
    for (size_t i = 0; i < node->n_inputs; i++) {
        char *name = *node->inputs[i] ? body->outputs[0]->name : node->inputs[i];
        for (size_t k = 0; i > 0 && k < donor->n_initializers; k++) {
            Pb__Tensor *stored = donor->initializers[k];
            if (stored->name && strcmp(stored->name, node->inputs[i]) == 0) {
                name = stored->name = arena_format(&job->memory, "c%zu_%zu", tag, i);
                insert(job, initializers, 0, (void *)&stored);
            }
        }
        node->inputs[i] = name;
    }
    node->n_outputs = 1;
    node->outputs[0] = body->outputs[0]->name = arena_format(&job->memory, "t%zu", tag);
    body->outputs[0]->type = NULL;
    slot nodes = {&body->base, protobuf_c_message_descriptor_get_field_by_name(&pb__graph__descriptor, "nodes")};
    insert(job, nodes, body->n_nodes, (void *)&node);
    return true;
}

/* Puts an element of the donor into a field of the same kind. */
static bool graft(mutation *job, ProtobufCMessage *root, ProtobufCMessage *donor) {
    if (root->descriptor == &pb__model__descriptor && draw(&job->random, 2) == 0) {
        Pb__Graph *body = ((Pb__Model *)root)->graph;
        const Pb__Graph *other = ((Pb__Model *)donor)->graph;
        return body && other && append_node(job, body, other);
    }
    slot from = pick(job, donor, NULL);
    slot to = pick(job, root, from.field);
    if (to.field != from.field || count_of(from) == 0) {
        return false;
    }
    size_t index = draw(&job->random, count_of(to) + 1);
    if (index < count_of(to)) {
        erase(to, index);
    }
    insert(job, to, index, element(from, draw(&job->random, count_of(from))));
    return true;
}

bool mutate_onnx(mutation *job) {
    const ProtobufCMessageDescriptor *kind =
        is_onnx_model(job->data, job->size) ? &pb__model__descriptor : &pb__tensor__descriptor;
    ProtobufCMessage *root = unpack(job, kind, job->data, job->size);
    ProtobufCMessage *donor = job->donor ? unpack(job, kind, job->donor, job->donor_size) : NULL;
    if (!root || (job->donor && !(donor && graft(job, root, donor)))) {
        return false;
    }
    if (!job->donor) {
        change_message(job, root, 0);
    }
    ProtobufCBinaryData packed = pack(job, root);
    return mutation_splice(job, 0, job->size, packed.data, packed.len);
}
