/* Names go into manifests and reports, which must be well-formed UTF-8. */
#ifndef MIAI_BASE_UTF8_H
#define MIAI_BASE_UTF8_H

#include <miai/types.h>

/* The bytes of the well-formed character at `text`, or 0. */
size_t utf8_character_length(const unsigned char *text, size_t size);

bool utf8_is_valid(const char *text);

/* For "%.*s": the length of `text`, or of its whole characters within the first `most` bytes. */
int utf8_fitting_length(const char *text, size_t most);

#endif
