#include "core/check/localise/reproducer.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/formats/manifest/manifest.h"
#include "core/formats/tensors/npy.h"
#include "core/runtime/inputs.h"
#include "core/runtime/model.h"
#include "core/runtime/session.h"

#include <string.h>

#define REPRODUCER_NAME "reproducer"

/* Row counts are tried one by one up to this, and then doubled. */
#define ROWS_TRIED_ONE_BY_ONE 4

typedef struct candidate {
    cut_style style;
    bool fails;
    int64_t worst_row;
} candidate;

static miai_status try_candidate(const suspect *held, const harness_pair *sides, candidate *tried, miai_error *error) {
    probe test = {0};
    miai_status status = fragment_cut(&test.piece, held->members, &held->values, &tried->style, error);
    status = status == MIAI_OK ? probe_run(&test, sides, error) : status;
    tried->fails = status == MIAI_OK && test.found.failed;
    if (tried->fails && test.found.worst.count > 0) {
        tried->worst_row = (int64_t)test.found.worst.worst * tried->style.batch / (int64_t)test.found.worst.count;
    }
    probe_end(&test);
    return status;
}

/* Keeps the rows up to the one with the worst element. If a node such as a Reshape fixes the batch, all rows stay. */
static miai_status reduce_batch(const suspect *held, const harness_pair *sides, candidate *best, miai_error *error) {
    for (int64_t rows = 1; rows < best->style.batch; rows += rows < ROWS_TRIED_ONE_BY_ONE ? 1 : rows) {
        candidate fewer = {.style = best->style};
        fewer.style.row_count = rows;
        fewer.style.first_row = best->worst_row < rows ? 0 : best->worst_row + 1 - rows;
        miai_error cause;
        if (try_candidate(held, sides, &fewer, &cause) == MIAI_ERROR_MEMORY) {
            return error_no_memory(error);
        }
        if (fewer.fails) {
            *best = fewer;
            break;
        }
    }
    return MIAI_OK;
}

/* Declares the outputs finite, so that a NaN on both sides still fails the reproducer. */
static cJSON *declare_finite(const graph *g, miai_error *error) {
    json_builder json = json_begin();
    cJSON *names = json_add_array(&json, json_add_object(&json, json.root, "miai"), "finite_outputs");
    for (size_t i = 0; i < g->result_count; i++) {
        json_add_text(&json, names, NULL, g->outputs[i].name);
    }
    return json_finish(&json, error);
}

static bool is_reproducer(const char *path, miai_error *cause) {
    blob *file = system_file_is_special(path) ? NULL : blob_from_file(path, cause);
    cJSON *root = file ? json_parse(file->data, file->size, MIAI_ERROR_FILE, cause) : NULL;
    const char *name = cJSON_GetStringValue(json_at(root, "name"));
    bool found = json_at(root, "miai") && name && strcmp(name, REPRODUCER_NAME) == 0;
    cJSON_Delete(root);
    blob_release(file);
    return found;
}

/* The user named only the folder, so files in it are replaced only if they are an earlier reproducer's. */
static miai_status refuse_foreign_files(const manifest_target *target, miai_error *error) {
    miai_error cause = {0};
    if (is_reproducer(target->path, &cause)) {
        return MIAI_OK;
    }
    if (cause.status == MIAI_ERROR_MEMORY) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i <= target->companion_count; i++) {
        const char *path = i < target->companion_count ? target->companions[i].path : target->path;
        if (system_file_exists(path) && !system_file_is_special(path)) {
            return error_set(error, MIAI_ERROR_FILE, "%s: this file is not part of a reproducer; name another folder",
                             path);
        }
    }
    return MIAI_OK;
}

static miai_status write_files(fragment *piece, const network *net, const file_list *protected_files,
                               const char *folder, json_builder *json, cJSON *object, miai_error *error) {
    size_t count = piece->graph->input_count;
    output_file *inputs = arena_alloc(&piece->memory, count, sizeof *inputs);
    cJSON *paths = json_add_array(json, object, "inputs");
    for (size_t i = 0; inputs && i < count; i++) {
        const char *path = arena_format(&piece->memory, "%s/%s.npy", folder, piece->inputs[i].name);
        inputs[i] = (output_file){path, npy_write, &piece->inputs[i], .makes_folder = true};
        json_add_text(json, paths, NULL, path);
    }
    manifest_target target = {.path = arena_format(&piece->memory, "%s/%s.json", folder, net->name),
                              .is_in_output_folder = true,
                              .inputs = protected_files,
                              .companions = inputs,
                              .companion_count = count};
    json_add_text(json, object, "manifest", target.path);
    if (!inputs || piece->memory.ran_out) {
        return error_no_memory(error);
    }
    miai_status status = refuse_foreign_files(&target, error);
    return status == MIAI_OK ? manifest_write(net, &target, NULL, error) : status;
}

/* Each is tried as `miai check` would run it, with fusion. */
static miai_status choose_candidate(const localise_request *request, const suspect *held, harness_pair sides,
                                    candidate *best, miai_error *error) {
    const miai_session *against = harness_session(sides.against);
    sides.tested_fuses = true;
    sides.against_fuses = against->fuses;
    best->style.batch = inputs_batch_symbol(against->graph) == DIM_UNKNOWN ? 0 : request->inputs[0].shape[0];
    miai_status status = try_candidate(held, &sides, best, error);
    if (status == MIAI_OK && !best->fails) {
        best->style.open_constants = true;
        status = try_candidate(held, &sides, best, error);
    }
    return status == MIAI_OK && best->fails ? reduce_batch(held, &sides, best, error) : status;
}

miai_status reproducer_write(const localise_request *request, const suspect *held, const harness_pair *sides,
                             json_builder *json, cJSON *parent, miai_error *error) {
    cJSON *object = json_add_object(json, parent, "reproducer");
    candidate best = {.fails = true};
    miai_status status = sides ? choose_candidate(request, held, *sides, &best, error) : MIAI_OK;
    fragment piece = {0};
    status = status == MIAI_OK ? fragment_cut(&piece, held->members, &held->values, &best.style, error) : status;
    cJSON *metadata = NULL;
    if (status == MIAI_OK && sides && sides->wants_finite) {
        metadata = declare_finite(piece.graph, error);
        status = metadata ? MIAI_OK : MIAI_ERROR_MEMORY;
    }
    char name[] = REPRODUCER_NAME;
    network net = {.graph = piece.graph, .name = name, .metadata = metadata, .sources = request->model->net.sources};
    const file_list *protected_files = &harness_session(request->sides.tested)->config->protected_files;
    status = status == MIAI_OK
                 ? write_files(&piece, &net, protected_files, request->reproducer_dir, json, object, error)
                 : status;
    cJSON_Delete(metadata);
    json_add_number(json, object, "node_count", (double)held->members.count);
    json_add_bool(json, object, "fails", best.fails);
    fragment_free(&piece);
    return status;
}
