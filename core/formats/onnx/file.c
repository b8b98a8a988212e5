#include "core/formats/onnx/file.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/os/path.h"
#include "core/graph/tensor.h"

#include <stdlib.h>
#include <string.h>

/* From this size on a field gets a block of its own, which a constant can keep without another copy. */
#define BLOCK_BYTES 512

onnx_file onnx_file_open(const char *path, const blob *bytes, blob *weights) {
    /* The budget allows for a list of small integers, which is eight times larger in memory than on disk. */
    return (onnx_file){.path = path, .weights = weights, .budget = 8 * bytes->size + (size_t)LIMIT_ONNX_MESSAGE_BYTES};
}

void onnx_file_close(onnx_file *file) {
    for (size_t i = 0; i < file->block_count; i++) {
        blob_release(file->blocks[i]);
    }
    free(file->blocks);
    part_list_free(&file->large_tensors);
    map_free(&file->blocks_by_address);
    map_free(&file->blocks_by_location);
    map_free(&file->replacements);
    map_free(&file->subgraphs);
    map_free(&file->orders);
    arena_free(&file->memory);
}

/* Takes over `block`, which may be NULL. */
static bool keep_block(onnx_file *file, blob *block) {
    if (!block || !array_make_room(&file->blocks, &file->block_capacity, file->block_count, sizeof(blob *))) {
        blob_release(block);
        return false;
    }
    file->blocks[file->block_count++] = block;
    return true;
}

static void *allocate(void *user, size_t size) {
    onnx_file *file = user;
    if (size > file->budget) {
        file->shortage = MIAI_ERROR_LIMIT;
        return NULL;
    }
    file->budget -= size;
    void *memory = NULL;
    if (size < BLOCK_BYTES) {
        memory = arena_alloc(&file->memory, size, 1);
    } else {
        blob *block = blob_new(size);
        bool kept = keep_block(file, block) && map_put(&file->blocks_by_address, &block->data, sizeof(void *), block);
        memory = kept ? block->data : NULL;
    }
    file->shortage = memory ? file->shortage : MIAI_ERROR_MEMORY;
    return memory;
}

static void free_with_file(void *user, void *memory) {
    (void)user;
    (void)memory;
}

static void *unpack(onnx_file *file, const ProtobufCMessageDescriptor *kind, const uint8_t *data, size_t size,
                    size_t size_in_file, miai_error *error) {
    if (size_in_file > (size_t)LIMIT_ONNX_FILE_BYTES) {
        error_set(error, MIAI_ERROR_LIMIT, "an ONNX file is limited to 2 GiB: save its weights as external data");
        return NULL;
    }
    ProtobufCAllocator allocator = {allocate, free_with_file, file};
    void *message = protobuf_c_message_unpack(kind, &allocator, size, data);
    if (file->shortage == MIAI_ERROR_MEMORY) {
        error_no_memory(error);
    } else if (file->shortage == MIAI_ERROR_LIMIT) {
        error_set(error, MIAI_ERROR_LIMIT, "its ONNX messages need more than the limit of %lld MiB besides their data",
                  (long long)(LIMIT_ONNX_MESSAGE_BYTES >> 20));
    } else if (!message) {
        error_set(error, MIAI_ERROR_MODEL, "the %zu bytes of an ONNX %s do not parse: the file is truncated or damaged",
                  size_in_file, kind->short_name);
    }
    return file->shortage == MIAI_OK ? message : NULL;
}

void *onnx_unpack(onnx_file *file, const ProtobufCMessageDescriptor *kind, const uint8_t *data, size_t size,
                  miai_error *error) {
    return unpack(file, kind, data, size, size, error);
}

const Pb__Model *onnx_unpack_model(onnx_file *file, blob *bytes, miai_error *error) {
    blob *message = onnx_cut_out_tensors(bytes, &file->large_tensors);
    if (!message) {
        error_no_memory(error);
        return NULL;
    }
    const Pb__Model *model = unpack(file, &pb__model__descriptor, message->data, message->size, bytes->size, error);
    blob_release(message);
    return model;
}

blob *onnx_block_at(const onnx_file *file, const void *data) {
    return map_get(&file->blocks_by_address, &data, sizeof data);
}

bool onnx_replace_data(onnx_file *file, Pb__Tensor *const *place, const miai_tensor *value) {
    blob *copy = blob_copy(value->data, tensor_bytes(value));
    return keep_block(file, copy) && map_put(&file->replacements, place, sizeof(Pb__Tensor *), copy);
}

blob *onnx_replaced_data(const onnx_file *file, const Pb__Tensor *tensor) {
    return map_get(&file->replacements, &tensor, sizeof(Pb__Tensor *));
}

static blob *given_weights(onnx_file *file, const char *location, miai_error *error) {
    file->weights_location = file->weights_location ? file->weights_location : location;
    if (!file->weights) {
        error_set(error, MIAI_ERROR_FILE, "a model in memory needs the content of '%s' passed with it", location);
    } else if (strcmp(location, file->weights_location) != 0) {
        error_set(error, MIAI_ERROR_FILE, "a model in memory can have one data file, but this names '%s' and '%s'",
                  file->weights_location, location);
        return NULL;
    }
    return file->weights;
}

/* Programs name a file with or without the "./" that a model may put before it. */
static const char *without_dot(const char *name) {
    while (strncmp(name, "./", 2) == 0) {
        name += 2;
    }
    return name;
}

static const miai_memory_file *find_part(const miai_model_parts *parts, const char *location) {
    for (size_t i = 0; parts && i < parts->file_count; i++) {
        if (strcmp(without_dot(parts->files[i].name), without_dot(location)) == 0) {
            return &parts->files[i];
        }
    }
    return NULL;
}

/* Returns a new reference, or NULL on failure. */
static blob *read_external_file(onnx_file *file, const char *location, miai_error *error) {
    const miai_memory_file *part = find_part(file->parts, location);
    if (part) {
        blob *copy = blob_copy(part->data, part->size);
        if (!copy) {
            error_no_memory(error);
        }
        return copy;
    }
    const char *folder = file->parts ? file->parts->folder : NULL;
    if (!folder && !file->path) {
        error_set(error, MIAI_ERROR_FILE,
                  "a model in memory needs the content of '%s' passed with it, or the folder that holds it", location);
        return NULL;
    }
    const char *path =
        folder ? path_join(&file->memory, folder, location) : path_beside(&file->memory, file->path, location);
    if (!path) {
        error_no_memory(error);
        return NULL;
    }
    return blob_from_regular_file(path, file->sources, error);
}

blob *onnx_external_file(onnx_file *file, const char *location, miai_error *error) {
    if (!path_stays_in_folder(location)) {
        error_set(error, MIAI_ERROR_FILE, "the data file '%s' must be a path relative to the model, without '..'",
                  location);
        return NULL;
    }
    if (!file->path && !file->parts) {
        return given_weights(file, location, error);
    }
    blob *block = map_get_text(&file->blocks_by_location, location);
    if (block) {
        return block;
    }
    block = read_external_file(file, location, error);
    if (!block) {
        return NULL;
    }
    if (!keep_block(file, block) || !map_put_text(&file->blocks_by_location, location, block)) {
        error_no_memory(error);
        return NULL;
    }
    return block;
}
