#include "engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs(EMULATOR_NAME " emulator: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    abort();
}
