/* Printing JSON. cJSON's own printer recurses, and drops the last digit of some numbers. */
#include "core/base/json.h"

#include "core/base/error.h"
#include "core/base/os/c_locale.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct layout {
    const char *comma;
    const char *colon;
    bool indents; /* each member of an object has a line */
} layout;

typedef struct printer {
    layout style;
    char *text;
    size_t length;
    size_t capacity;
    bool failed;
} printer;

static void put_bytes(printer *out, const char *bytes, size_t count) {
    if (!out->failed && out->length + count >= out->capacity) {
        out->capacity = 2 * (out->length + count) + 256;
        char *larger = realloc(out->text, out->capacity);
        out->failed = !larger;
        out->text = larger ? larger : out->text;
    }
    if (!out->failed) {
        memcpy(out->text + out->length, bytes, count);
        out->length += count;
        out->text[out->length] = '\0';
    }
}

static void put(printer *out, const char *text) {
    put_bytes(out, text, strlen(text));
}

static void put_string(printer *out, const char *text) {
    static const char special[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    put(out, "\"");
    for (; *text; text++) {
        if ((unsigned char)*text >= ' ' && *text != '"' && *text != '\\') {
            put_bytes(out, text, 1);
            continue;
        }
        const char *found = strchr(special, *text);
        char escape[8];
        (void)(found ? snprintf(escape, sizeof escape, "\\%c", letters[found - special])
                     : snprintf(escape, sizeof escape, "\\u%04x", (unsigned char)*text));
        put(out, escape);
    }
    put(out, "\"");
}

static void put_number(printer *out, double number) {
    char text[32] = "null";
    if (number == floor(number) && fabs(number) < 0x1p53) {
        /* Many readers take "-0" for the integer 0. */
        (void)snprintf(text, sizeof text, "%.0f%s", number, number == 0 && signbit(number) ? ".0" : "");
    } else if (isfinite(number)) {
        int digits = DBL_DIG;
        do {
            (void)snprintf(text, sizeof text, "%.*g", digits, number);
        } while (digits++ < DBL_DECIMAL_DIG && strtod(text, NULL) != number);
    }
    put(out, text);
}

static void put_line_break(printer *out, size_t depth) {
    put(out, "\n");
    for (size_t i = 0; i < depth; i++) {
        put(out, "\t");
    }
}

static void put_separator_and_key(printer *out, const json_walk *walk) {
    const cJSON *parent = walk->parents[walk->depth - 1];
    bool has_own_line = out->style.indents && cJSON_IsObject(parent);
    if (walk->value != parent->child) {
        put(out, has_own_line ? "," : out->style.comma);
    }
    if (has_own_line) {
        put_line_break(out, walk->depth);
    }
    if (cJSON_IsObject(parent)) {
        put_string(out, walk->value->string);
        put(out, out->style.colon);
    }
}

static void put_start(printer *out, const cJSON *value) {
    if (cJSON_IsObject(value) || cJSON_IsArray(value)) {
        put(out, cJSON_IsObject(value) ? "{" : "[");
    } else if (cJSON_IsString(value)) {
        put_string(out, value->valuestring);
    } else if (cJSON_IsNumber(value)) {
        put_number(out, value->valuedouble);
    } else if (cJSON_IsRaw(value)) {
        put(out, value->valuestring);
    } else if (cJSON_IsBool(value)) {
        put(out, cJSON_IsTrue(value) ? "true" : "false");
    } else {
        put(out, "null");
    }
}

static void put_end(printer *out, const json_walk *walk) {
    if (out->style.indents && cJSON_IsObject(walk->value)) {
        put_line_break(out, walk->depth);
    }
    put(out, cJSON_IsObject(walk->value) ? "}" : "]");
}

static char *print(const cJSON *value, layout style) {
    printer out = {.style = style, .failed = !value};
    json_walk walk;
    json_walk_start(&walk, value);
    void *locale = system_use_c_locale();
    for (bool more = !out.failed; more; more = !out.failed && json_walk_next(&walk)) {
        if (walk.is_leaving) {
            put_end(&out, &walk);
            continue;
        }
        if (walk.depth > 0) {
            put_separator_and_key(&out, &walk);
        }
        put_start(&out, walk.value);
    }
    system_restore_locale(locale);
    if (out.failed || walk.depth > 0) {
        free(out.text);
        return NULL;
    }
    return out.text;
}

char *json_print(const cJSON *value, miai_error *error) {
    char *text = print(value, (layout){", ", ":\t", true});
    if (!text) {
        error_no_memory(error);
    }
    return text;
}

char *json_print_line(const cJSON *value) {
    return print(value, (layout){", ", ": ", false});
}

char *json_print_compact(const cJSON *value) {
    return print(value, (layout){",", ":", false});
}
