/* Strings, errors, arrays and the system's version. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

enum {
    NSUTF8StringEncoding = 4
};

typedef struct string {
    object base;
    char *text;
} string;

/* An error holds its description, and an array at most one item. */
typedef struct holder {
    object base;
    object *held;
} holder;

static const char *string_text(string *self) {
    return self->text;
}

/* The text is overwritten first, so that a dangling pointer to it shows. */
static void string_destroy(object *self) {
    char *text = ((string *)self)->text;
    explicit_bzero(text, strlen(text));
    free(text);
}

static const class_info string_class = {
    .name = "NSString",
    .methods = (const method[]){METHOD("UTF8String", string_text), {0}},
    .destroy = string_destroy,
};

object *string_of(const char *text) {
    string *self = object_new(&string_class, sizeof *self);
    self->text = memcpy(allocate(strlen(text) + 1), text, strlen(text));
    return autorelease(self);
}

const char *text_of(object *given) {
    return string_text(expect(given, &string_class));
}

static object *string_with_c_string(object *self, selector sent, const char *text, uint64_t encoding) {
    REQUIRE(text && encoding == NSUTF8StringEncoding, "%s needs text in UTF-8", sent);
    return string_of(text);
}

static const class_info string_metaclass = {
    .name = "NSString",
    .methods = (const method[]){METHOD("stringWithCString:encoding:", string_with_c_string), {0}},
};
object string_class_object = {.kind = &string_metaclass, .is_class = true};

static object *held_by(holder *self) {
    return self->held;
}

static void holder_destroy(object *self) {
    release(((holder *)self)->held);
}

static const class_info error_class = {
    .name = "NSError",
    .methods = (const method[]){METHOD("localizedDescription", held_by), {0}},
    .destroy = holder_destroy,
};

object *error_of(const char *text) {
    holder *self = object_new(&error_class, sizeof *self);
    self->held = retain(string_of(text));
    return autorelease(self);
}

static uint64_t array_count(holder *self) {
    return self->held != NULL;
}

static object *array_item(holder *self, selector sent, uint64_t index) {
    REQUIRE(index < array_count(self), "%s is past the end of the array", sent);
    return self->held;
}

static const class_info array_class = {
    .name = "NSArray",
    .methods = (const method[]){METHOD("count", array_count), METHOD("objectAtIndex:", array_item), {0}},
    .destroy = holder_destroy,
};

object *array_new(object *item) {
    holder *self = object_new(&array_class, sizeof *self);
    self->held = item;
    return &self->base;
}

static object *system_version(void) {
    return string_of("Version 0 (emulator)");
}

static const class_info process_info_class = {
    .name = "NSProcessInfo",
    .methods = (const method[]){METHOD("operatingSystemVersionString", system_version), {0}},
};

static object *shared_process_info(void) {
    static object shared = {.kind = &process_info_class, .is_class = true};
    return &shared;
}

static const class_info process_info_metaclass = {
    .name = "NSProcessInfo",
    .methods = (const method[]){METHOD("processInfo", shared_process_info), {0}},
};
object process_info_class_object = {.kind = &process_info_metaclass, .is_class = true};
