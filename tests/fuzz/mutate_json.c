#include "tests/fuzz/mutate.h"

#include "core/formats/fields.h"
#include "tests/fuzz/exercise.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Picks uniformly among the values that are offered (reservoir sampling). */
typedef struct choice {
    const char *key; /* if set, only members of this name count */
    int kinds;
    size_t seen;
    cJSON *parent;
    cJSON *item;
} choice;

/* A constant's values are many and alike, so only the first few are offered. */
static void offer_all(mutation *job, cJSON *parent, choice *best) {
    size_t left = parent->string && strcmp(parent->string, "values") == 0 ? 4 : SIZE_MAX;
    for (cJSON *item = parent->child; item && left > 0; item = item->next, left--) {
        bool fits =
            (item->type & best->kinds) && (!best->key || (item->string && strcmp(item->string, best->key) == 0));
        if (fits && draw(&job->random, ++best->seen) == 0) {
            best->parent = parent;
            best->item = item;
        }
        offer_all(job, item, best);
    }
}

static choice pick(mutation *job, cJSON *root, int kinds, const char *key) {
    choice best = {.key = key, .kinds = kinds};
    if (root) {
        offer_all(job, root, &best);
    }
    return best;
}

/* Takes over `value`, which may be NULL. In an object it replaces any member of that name. */
static bool put(cJSON *parent, const char *key, cJSON *value) {
    if (value && cJSON_IsObject(parent)) {
        cJSON *old = field_value(parent, key);
        cJSON_AddItemToObject(parent, key, value);
        cJSON_Delete(old ? cJSON_DetachItemViaPointer(parent, old) : NULL);
        return true;
    }
    if (value && cJSON_IsArray(parent)) {
        return cJSON_AddItemToArray(parent, value);
    }
    cJSON_Delete(value);
    return false;
}

static bool replace(choice place, cJSON *value) {
    if (!value || !place.item) {
        cJSON_Delete(value);
        return false;
    }
    return place.item->string ? put(place.parent, place.item->string, value)
                              : cJSON_ReplaceItemViaPointer(place.parent, place.item, value);
}

/* An integer that a double cannot hold is written as text, as a manifest has it. */
static cJSON *new_number(mutation *job, double old) {
    bool is_whole = fabs(old) < 0x1p53 && old == floor(old);
    if (!is_whole || draw(&job->random, 8) == 0) {
        double real = mutated_real(job, old);
        return isinf(real) ? cJSON_CreateRaw("1e999") : cJSON_CreateNumber(real);
    }
    int64_t integer = mutated_integer(job, (int64_t)old);
    return fabs((double)integer) < 0x1p53 ? cJSON_CreateNumber((double)integer)
                                          : cJSON_CreateString(arena_format(&job->memory, "%" PRId64, integer));
}

static cJSON *new_value(mutation *job) {
    static const char *const others[] = {"null", "true", "false", "[]", "{}", "[0]", "[1, 1]", "[-1]", "\"\""};
    switch (draw(&job->random, 3)) {
    case 0:
        return new_number(job, 1);
    case 1:
        return cJSON_CreateString(mutated_text(job, "x"));
    default:
        return cJSON_Parse(others[draw(&job->random, sizeof others / sizeof *others)]);
    }
}

static bool change_own(mutation *job, cJSON *root) {
    choice any = pick(job, root, ~0, NULL);
    choice number = pick(job, root, cJSON_Number, NULL);
    choice text = pick(job, root, cJSON_String, NULL);
    cJSON *list = pick(job, root, cJSON_Array, NULL).item;
    switch (draw(&job->random, 12)) {
    case 0:
        return replace(any, new_value(job));
    case 1:
        cJSON_Delete(any.item ? cJSON_DetachItemViaPointer(any.parent, any.item) : NULL);
        return any.item != NULL;
    case 2:
        return any.item && put(any.parent, mutated_text(job, "x"), new_value(job));
    case 3:
        return list && put(list, NULL, cJSON_Duplicate(pick(job, list, ~0, NULL).item, true));
    case 4:
        return list && put(list, NULL, new_number(job, 1));
    case 5:
        return text.item && replace(text, cJSON_CreateString(mutated_text(job, text.item->valuestring)));
    case 6:
        return replace(text, cJSON_Duplicate(pick(job, root, cJSON_String, NULL).item, true));
    default:
        return number.item && replace(number, new_number(job, number.item->valuedouble));
    }
}

/* Lets a node of another manifest read this one's first output, so that chains grow for fusion and the passes. */
static bool append_node(mutation *job, cJSON *root, cJSON *donor) {
    cJSON *outputs = field_value(root, "outputs");
    cJSON *node = cJSON_Duplicate(pick(job, donor, cJSON_String, "op").parent, true);
    cJSON *operands = field_value(node, "inputs");
    if (!cJSON_IsArray(outputs) || !cJSON_IsArray(operands) || !outputs->child) {
        cJSON_Delete(node);
        return false;
    }
    for (int i = 0; i < cJSON_GetArraySize(operands); i++) {
        if (i == 0 || draw(&job->random, 3) == 0) {
            cJSON_ReplaceItemInArray(operands, i, cJSON_Duplicate(outputs->child, true));
        }
    }
    const char *name = arena_format(&job->memory, "t%zu", draw(&job->random, 1000));
    put(node, "outputs", cJSON_CreateStringArray(&name, 1));
    cJSON_ReplaceItemInArray(outputs, 0, cJSON_CreateString(name));
    return put(field_value(root, "nodes"), "node", node);
}

/* Takes a member of the donor to where it would belong: in place of its namesake, or beside one of its neighbours. */
static bool graft(mutation *job, cJSON *root, cJSON *donor) {
    if (field_value(donor, "nodes") && draw(&job->random, 3) == 0) {
        return append_node(job, root, donor);
    }
    choice taken = pick(job, donor, ~0, NULL);
    if (!taken.item) {
        return false;
    }
    const char *key = taken.item->string;
    cJSON *parent = key ? pick(job, root, ~0, key).parent : NULL;
    if (!parent) {
        parent = taken.parent == donor ? root : pick(job, root, taken.parent->type, taken.parent->string).item;
    }
    return put(parent, key, cJSON_Duplicate(taken.item, true));
}

bool mutate_json(mutation *job) {
    cJSON *root = cJSON_ParseWithLength((const char *)job->data, job->size);
    cJSON *donor = job->donor ? cJSON_ParseWithLength((const char *)job->donor, job->donor_size) : NULL;
    bool changed = root && (donor ? graft(job, root, donor) : change_own(job, root));
    char *text = changed ? cJSON_PrintUnformatted(root) : NULL;
    bool done = text && mutation_splice(job, 0, job->size, text, strlen(text));
    free(text);
    cJSON_Delete(root);
    cJSON_Delete(donor);
    return done;
}
