#include "report.h"

#include "platform.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

cJSON *report_parse(char *text, miai_error *error) {
    cJSON *report = cJSON_Parse(text);
    if (text && !report) {
        fail(error, "the report is nested too deeply to print");
    }
    miai_text_free(text);
    return report;
}

bool report_nest(cJSON *report, const char *key, char *text, miai_error *error) {
    return cJSON_AddItemToObject(report, key, report_parse(text, error));
}

cJSON *report_finish(cJSON *report, bool complete) {
    if (!complete) {
        cJSON_Delete(report);
        return NULL;
    }
    return report;
}

cJSON *report_append_object(cJSON *array) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

cJSON *report_append_tensor(cJSON *array, const miai_tensor *tensor) {
    cJSON *object = report_append_object(array);
    cJSON_AddStringToObject(object, "name", tensor->name);
    cJSON_AddStringToObject(object, "dtype", miai_dtype_name(tensor->dtype));
    cJSON *shape = cJSON_AddArrayToObject(object, "shape");
    for (int axis = 0; axis < tensor->rank; axis++) {
        cJSON_AddItemToArray(shape, cJSON_CreateNumber((double)tensor->shape[axis]));
    }
    return object;
}

typedef struct ranked_item {
    const cJSON *item;
    double weight;
    size_t position;
} ranked_item;

static int heaviest_first(const void *left, const void *right) {
    const ranked_item *a = left;
    const ranked_item *b = right;
    if (a->weight != b->weight) {
        return a->weight > b->weight ? -1 : 1;
    }
    return (a->position > b->position) - (a->position < b->position);
}

const cJSON **report_sorted(const cJSON *items, const char *key) {
    ranked_item *ranked = allocate_zeroed((size_t)cJSON_GetArraySize(items), sizeof *ranked);
    size_t count = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, items) {
        ranked[count] = (ranked_item){item, key ? number_field(item, key) : item->valuedouble, count};
        count++;
    }
    qsort(ranked, count, sizeof *ranked, heaviest_first);
    const cJSON **sorted = (const cJSON **)allocate_zeroed(count + 1, sizeof(const cJSON *));
    for (size_t i = 0; i < count; i++) {
        sorted[i] = ranked[i].item;
    }
    free(ranked);
    return sorted;
}

const cJSON *field(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

const char *text_field(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(field(object, key));
    return text ? text : "";
}

double number_field(const cJSON *object, const char *key) {
    return cJSON_GetNumberValue(field(object, key));
}

/* `prefixes` ends with NULL, and each is `step` times the one before. */
static phrase scaled(double amount, double step, const char *const *prefixes, const char *unit) {
    for (; amount >= step && prefixes[1]; prefixes++) {
        amount /= step;
    }
    phrase result;
    snprintf(result.text, sizeof result.text, amount < 100 ? "%.3g %s%s" : "%.0f %s%s", amount, *prefixes, unit);
    return result;
}

phrase phrase_seconds(double seconds) {
    return scaled(seconds * 1e6, 1000, (const char *const[]){"u", "m", "", NULL}, "s");
}

phrase phrase_bytes(double bytes) {
    return scaled(bytes, 1024, (const char *const[]){"", "Ki", "Mi", "Gi", NULL}, "B");
}

phrase phrase_amount(double amount, const char *unit) {
    return scaled(amount, 1000, (const char *const[]){"", "k", "M", "G", "T", NULL}, unit);
}

void print_value(const cJSON *value) {
    if (cJSON_IsNumber(value)) {
        double number = value->valuedouble;
        printf(number == floor(number) && fabs(number) < 1e15 ? "%.0f" : "%.6g", number);
    } else if (cJSON_IsBool(value)) {
        fputs(cJSON_IsTrue(value) ? "true" : "false", stdout);
    } else {
        fputs(cJSON_IsString(value) ? value->valuestring : "none", stdout);
    }
}

void print_list(const cJSON *values) {
    const cJSON *value = NULL;
    cJSON_ArrayForEach(value, values) {
        print_value(value);
        fputs(value->next ? ", " : "", stdout);
    }
}

void print_tensor(const cJSON *tensor) {
    const cJSON *shape = field(tensor, "shape");
    printf("%s  %s[%s", text_field(tensor, "name"), text_field(tensor, "dtype"), cJSON_IsArray(shape) ? "" : "...");
    print_list(shape);
    putchar(']');
}

void print_session(const char *label, const cJSON *session) {
    printf("%-12s", label);
    const cJSON *backend = NULL;
    cJSON_ArrayForEach(backend, field(session, "backends")) {
        const char *variant = text_field(backend, "variant");
        printf("%s (%s, %s%s%s)%s", text_field(backend, "name"), text_field(backend, "device"), variant,
               *variant ? ", " : "", text_field(backend, "arithmetic"), backend->next ? ", then " : "");
    }
    printf("; %sprecision %s, lowering %s, threads %.0f\n",
           cJSON_IsTrue(field(session, "reproducible")) ? "reproducible, " : "", text_field(session, "precision"),
           text_field(session, "lowering"), number_field(session, "threads"));
}

void print_stage(const cJSON *stage) {
    double runs = number_field(stage, "run_count");
    printf("stage %-5.0f %.0f run%s", number_field(stage, "stage"), runs, runs == 1 ? "" : "s");
    if (*text_field(stage, "loop")) {
        printf(" in loop %s", text_field(stage, "loop"));
    }
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, field(stage, "conditions")) {
        printf(", if %s%s", cJSON_IsTrue(field(item, "value")) ? "" : "not ", text_field(item, "tensor"));
    }
    const cJSON *counts = field(stage, "node_counts");
    cJSON_ArrayForEach(item, counts) {
        printf("%s %.0f nodes on %s", item == counts->child ? ":" : ",", item->valuedouble, item->string);
    }
    puts(counts->child ? "" : cJSON_IsNull(counts) ? ": planned when a run reaches it" : ": planning computes it");
}
