/* A growing string for kernel source. All zeros is empty. A failed allocation sets `failed`, to be checked once. */
#ifndef MIAI_GPU_TEXT_H
#define MIAI_GPU_TEXT_H

#include <miai/types.h>

typedef struct text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} text;

/* Never format a float here, because the locale decides the decimal mark. Pass floats as kernel parameters. */
void text_add(text *whole, const char *format, ...) MIAI_PRINTF(2, 3);
const char *text_of(const text *whole);
void text_free(text *whole);

#endif
