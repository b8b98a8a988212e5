#include "gpu/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void text_add(text *whole, const char *format, ...) {
    va_list values;
    va_start(values, format);
    size_t added = (size_t)vsnprintf(NULL, 0, format, values);
    va_end(values);
    if (!whole->failed && whole->length + added >= whole->capacity) {
        whole->capacity = 2 * (whole->length + added) + 256;
        char *larger = realloc(whole->data, whole->capacity);
        whole->data = larger ? larger : whole->data;
        whole->failed = !larger;
    }
    if (!whole->failed) {
        va_start(values, format);
        (void)vsnprintf(whole->data + whole->length, added + 1, format, values);
        va_end(values);
        whole->length += added;
    }
}

const char *text_of(const text *whole) {
    return whole->data ? whole->data : "";
}

void text_free(text *whole) {
    free(whole->data);
    *whole = (text){0};
}
