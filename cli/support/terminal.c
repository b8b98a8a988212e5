#include "terminal.h"

#include "platform.h"

#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define MESSAGE_BYTES (2 * MIAI_MESSAGE_SIZE) /* one of the library's, and the words around it */
#define BAR_WIDTH 30
#define TASK_WIDTH 40
#define ERASE_LINE "\r\033[K"
#define NOT_A_CHARACTER UINT32_MAX

static bool show_debug;
static atomic_int drawn_percent = -1; /* -1 while there is no bar */

/* Decodes one UTF-8 character and returns its length. A byte that starts none gives NOT_A_CHARACTER. */
static size_t decode(const char *text, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0] < 0x80 ? bytes[0] : NOT_A_CHARACTER;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4) {
        return 1;
    }
    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0U) != 0x80) {
            return 1;
        }
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff)) {
        return 1;
    }
    *code = value;
    return length;
}

static bool is_high_control(uint32_t code) {
    return code >= 0x7f && code < 0xa0;
}

static void clean(char *text, bool keep_lines) {
    for (size_t length = 0; text && *text; text += length) {
        uint32_t code = 0;
        length = decode(text, &code);
        if (code == NOT_A_CHARACTER || is_high_control(code) || (code < ' ' && !(keep_lines && code == '\n'))) {
            memset(text, '?', length);
        }
    }
}

void terminal_clean_text(char *text) {
    clean(text, false);
}

void terminal_clean_report(cJSON *report) {
    clean(report->string, false);
    clean(report->valuestring, report->string && strcmp(report->string, "error") == 0);
    for (cJSON *item = report->child; item; item = item->next) {
        terminal_clean_report(item);
    }
}

void terminal_print_json(const cJSON *report) {
    char *text = cJSON_Print(report);
    size_t length = 0;
    for (const char *next = text; next && *next; next += length) {
        uint32_t code = 0;
        length = decode(next, &code);
        if (code == NOT_A_CHARACTER || is_high_control(code)) { /* cJSON has escaped the low ones */
            printf("\\u%04x", code == NOT_A_CHARACTER ? 0xfffdU : (unsigned)code);
        } else {
            fwrite(next, 1, length, stdout);
        }
    }
    putchar('\n');
    cJSON_free(text);
}

static void print_message(const char *label, const char *message) {
    char text[MESSAGE_BYTES];
    snprintf(text, sizeof text, "%s", message);
    clean(text, true);
    terminal_end_progress();
    fprintf(stderr, "miai: %s%s\n", label, text);
}

void terminal_set_verbose(bool verbose) {
    show_debug = verbose;
}

void terminal_error(const char *message) {
    print_message("", message);
}

void terminal_say(const char *format, ...) {
    char text[MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    print_message("", text);
}

void terminal_log(void *user, miai_log_level level, const char *message) {
    (void)user;
    if (level != MIAI_LOG_DEBUG) {
        print_message(level == MIAI_LOG_NOTICE ? "notice: " : "warning: ", message);
    } else if (show_debug) {
        print_message("debug: ", message);
    }
}

void terminal_progress(void *user, const char *task, double fraction_done) {
    (void)user;
    int percent = (int)(100 * fmin(fmax(fraction_done, 0), 1));
    if (percent == drawn_percent || !platform_errors_go_to_terminal()) {
        return;
    }
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(percent * BAR_WIDTH / 100));
    char label[TASK_WIDTH];
    snprintf(label, sizeof label, "%s", task);
    clean(label, false);
    drawn_percent = percent;
    fprintf(stderr, ERASE_LINE "[%-*s] %3d%% %s", BAR_WIDTH, bar, percent, label);
}

void terminal_end_progress(void) {
    if (atomic_exchange(&drawn_percent, -1) >= 0) {
        fputs(ERASE_LINE, stderr);
    }
}
