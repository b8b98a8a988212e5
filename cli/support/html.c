#include "html.h"

#include "report.h"

#include <math.h>
#include <string.h>

void html_text(FILE *page, const char *text) {
    for (const char *byte = text; *byte; byte++) {
        if (strchr("<>&\"'", *byte)) {
            fprintf(page, "&#%d;", *byte);
        } else {
            fputc(*byte, page);
        }
    }
}

static void put_value(FILE *page, const cJSON *value, int digits) {
    if (cJSON_IsArray(value)) {
        for (const cJSON *item = value->child; item; item = item->next) {
            put_value(page, item, digits);
            fputs(item->next ? ", " : "", page);
        }
    } else if (cJSON_IsNumber(value)) {
        double number = value->valuedouble;
        fprintf(page, "%.*g", number == floor(number) && fabs(number) < 1e15 ? 15 : digits, number);
    } else {
        html_text(page, cJSON_IsString(value) ? value->valuestring : "\xe2\x80\x93");
    }
}

void html_fill(FILE *page, const char *markup, const cJSON *object) {
    for (const char *open; (open = strchr(markup, '{')); markup = strchr(open, '}') + 1) {
        fwrite(markup, 1, (size_t)(open - markup), page);
        bool rounded = open[1] == '~';
        const char *start = open + 1 + rounded;
        char key[32];
        snprintf(key, sizeof key, "%.*s", (int)strcspn(start, "}"), start);
        put_value(page, field(object, key), rounded ? 3 : 7);
    }
    fputs(markup, page);
}
