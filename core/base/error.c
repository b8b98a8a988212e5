#include "core/base/error.h"

#include "core/base/os/c_locale.h"
#include "core/base/utf8.h"

#include <stdio.h>
#include <string.h>

#define LONGEST_FORMAT 512

static void replace_controls(char *text, size_t size, bool keeps_lines) {
    unsigned char *bytes = (unsigned char *)text;
    for (size_t at = 0, length = 0; at < size; at += length) {
        length = utf8_character_length(bytes + at, size - at);
        /* U+0080 to U+009F are controls too, in UTF-8 or as bare bytes. */
        unsigned code = length == 2 && bytes[at] == 0xc2 ? bytes[at + 1] : bytes[at];
        length += length == 0;
        if ((code < ' ' && !(keeps_lines && code == '\n')) || (code >= 0x7f && code < 0xa0)) {
            memset(text + at, '?', length);
        }
    }
}

/* The length of the text that the first `count` bytes of `format` produce. */
MIAI_PRINTF(1, 0) static size_t formatted_length(const char *format, size_t count, va_list values) {
    char start[LONGEST_FORMAT];
    if (count >= sizeof start) {
        return SIZE_MAX;
    }
    memcpy(start, format, count);
    start[count] = '\0';
    va_list copy;
    va_copy(copy, values);
    int length = vsnprintf(NULL, 0, start, copy);
    va_end(copy);
    return (size_t)length;
}

/* Replaces control characters. Only newlines of the format stay, so that a user's name cannot forge a message line. */
MIAI_PRINTF(2, 0) static void clean(char *text, const char *format, va_list values) {
    size_t size = strlen(text);
    size_t done = 0;
    bool is_block = false;
    for (const char *mark = strchr(format, '\n'); mark && !is_block; mark = strchr(mark + 1, '\n')) {
        size_t end = formatted_length(format, (size_t)(mark - format), values);
        if (end >= size) {
            break;
        }
        replace_controls(text + done, end - done, false);
        done = end + 1;
        is_block = mark[1] == '%';
    }
    replace_controls(text + done, size - done, is_block);
}

/* Ends a message that did not fit in "...", at a character boundary. */
static void mark_cut(miai_error *error) {
    size_t end = sizeof error->message - sizeof "...";
    while (end > 0 && ((unsigned char)error->message[end] & 0xc0U) == 0x80U) {
        end--;
    }
    memcpy(error->message + end, "...", sizeof "...");
}

MIAI_PRINTF(3, 0) static void write_at(miai_error *error, size_t at, const char *format, va_list values) {
    size_t room = sizeof error->message - at;
    va_list copy;
    va_copy(copy, values);
    void *locale = system_use_c_locale();
    int length = vsnprintf(error->message + at, room, format, copy);
    va_end(copy);
    clean(error->message + at, format, values);
    system_restore_locale(locale);
    if (length >= 0 && (size_t)length >= room) {
        mark_cut(error);
    }
}

miai_status error_set_v(miai_error *error, miai_status status, const char *format, va_list values) {
    if (error) {
        error->status = status;
        write_at(error, 0, format, values);
    }
    return status;
}

miai_status error_set(miai_error *error, miai_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    error_set_v(error, status, format, values);
    va_end(values);
    return status;
}

miai_status error_no_memory(miai_error *error) {
    return error_set(error, MIAI_ERROR_MEMORY, "out of memory");
}

void error_prefix(miai_error *error, const char *format, ...) {
    if (!error) {
        return;
    }
    miai_error cause = *error;
    va_list values;
    va_start(values, format);
    write_at(error, 0, format, values);
    va_end(values);
    error_append(error, ": ");
    error_append_message(error, &cause);
}

void error_append_message(miai_error *error, const miai_error *cause) {
    if (!error) {
        return;
    }
    size_t at = strlen(error->message);
    size_t room = sizeof error->message - at;
    int length = snprintf(error->message + at, room, "%s", cause->message);
    /* A plugin may have written the message. */
    replace_controls(error->message + at, strlen(error->message + at), true);
    if ((size_t)length >= room) {
        mark_cut(error);
    }
}

void error_append(miai_error *error, const char *format, ...) {
    if (!error) {
        return;
    }
    va_list values;
    va_start(values, format);
    write_at(error, strlen(error->message), format, values);
    va_end(values);
}

miai_status error_copy(miai_error *error, const miai_error *cause) {
    if (error && error != cause) {
        *error = *cause;
    }
    return cause->status;
}

miai_status error_null_argument(miai_error *error, const char *what) {
    if (error && error->status != MIAI_OK) {
        return error->status;
    }
    return error_null_data(error, what);
}

miai_status error_null_data(miai_error *error, const char *what) {
    return error_set(error, MIAI_ERROR_USAGE, "the %s is NULL", what);
}
