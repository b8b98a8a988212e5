/* As much of the Objective-C runtime and of Foundation as a user of Metal needs, with every misuse made fatal. */
#ifndef MIAI_TESTS_EMULATORS_METAL_RUNTIME_H
#define MIAI_TESTS_EMULATORS_METAL_RUNTIME_H

#include "../engine/engine.h"

#include <stdatomic.h>

typedef struct object object;
typedef const char *selector;
typedef void (*implementation)(void);

/* The function takes the receiver, the selector, and then exactly the arguments that Apple declares. */
typedef struct method {
    const char *name;
    implementation function;
} method;
#define METHOD(name, function)                                                                                         \
    { name, (implementation)(function) }

typedef struct class_info {
    const char *name;
    const method *methods; /* ended by a zeroed row */
    void (*destroy)(object *self);
} class_info;

/* The first field of every object. Its memory is never reused, so a message to a dead one is always seen. */
struct object {
    const class_info *kind;
    atomic_int references;
    bool is_class; /* or another object that is never released */
    object *made_before;
};

void *object_new(const class_info *kind, size_t bytes);
void *retain(void *self);
void release(void *self); /* takes NULL */
void *autorelease(void *self);

/* An argument that must be a live object of this class. */
void *expect(object *argument, const class_info *kind);

/* These three are autoreleased. */
object *string_of(const char *text);
object *error_of(const char *text);
const char *text_of(object *given);

/* Takes over the reference to `item`, which may be NULL for an empty array. */
object *array_new(object *item);

extern object string_class_object;
extern object process_info_class_object;
extern object options_class_object;

/* Whether the emulated system is too old to have a selector. */
bool system_lacks(selector name);

#endif
