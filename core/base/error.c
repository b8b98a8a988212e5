#include "core/base/error.h"

#include "core/base/system.h"

#include <stdio.h>
#include <string.h>

/* Writes from `at` on. A message that does not fit ends in "...", at a character boundary. */
MIAI_PRINTF(3, 0) static void write_at(miai_error *error, size_t at, const char *format, va_list values) {
    size_t room = sizeof error->message - at;
    void *locale = system_use_c_locale();
    int length = vsnprintf(error->message + at, room, format, values);
    system_restore_locale(locale);
    if (length >= 0 && (size_t)length >= room) {
        size_t end = sizeof error->message - sizeof "...";
        while (end > 0 && ((unsigned char)error->message[end] & 0xc0U) == 0x80U) {
            end--;
        }
        memcpy(error->message + end, "...", sizeof "...");
    }
    for (char *c = error->message + at; *c != '\0'; c++) {
        if (((unsigned char)*c < ' ' && *c != '\n') || *c == 0x7f) {
            *c = '?';
        }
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
    error_append(error, ": %s", cause.message);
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
