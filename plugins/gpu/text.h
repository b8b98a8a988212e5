/* Growing text, for kernel source. Zero is empty. Running out of memory is remembered, and checked once. */
#ifndef MIAI_GPU_TEXT_H
#define MIAI_GPU_TEXT_H

#include <miai/types.h>

typedef struct text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} text;

/* Never print a float with it: the locale would decide the decimal mark. Pass floats as parameters. */
void text_add(text *whole, const char *format, ...) MIAI_PRINTF(2, 3);
const char *text_of(const text *whole);
void text_free(text *whole);

#endif
