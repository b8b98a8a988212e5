#include "core/base/json.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/system.h"
#include "core/base/utf8.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

/* Each parse writes a global of cJSON's, and parsing or printing a number writes that of localeconv. */
static pthread_mutex_t cjson_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_cjson(void) {
    pthread_mutex_lock(&cjson_lock);
}

static void unlock_cjson(void) {
    pthread_mutex_unlock(&cjson_lock);
}

/* Otherwise a child could inherit the lock from a thread that it does not have. */
static void lock_cjson_during_forks(void) {
    pthread_atfork(lock_cjson, unlock_cjson, unlock_cjson);
}

static void *enter_cjson(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, lock_cjson_during_forks);
    lock_cjson();
    return system_use_c_locale();
}

static void leave_cjson(void *locale) {
    system_restore_locale(locale);
    unlock_cjson();
}

/* cJSON stops at the bracket that follows such a comma, or just past it. */
static bool stopped_by_last_comma(const char *text, size_t size, size_t offset) {
    size_t at = offset > 0 && offset <= size && text[offset - 1] == '}' ? offset - 1 : offset;
    if (at >= size || (text[at] != '}' && text[at] != ']')) {
        return false;
    }
    while (at > 0 && (unsigned char)text[at - 1] <= ' ') {
        at--;
    }
    return at > 0 && text[at - 1] == ',';
}

/* How many lists and objects are open after `length` bytes that parse. */
static size_t depth_after(const char *text, size_t length) {
    size_t depth = 0;
    bool quoted = false;
    for (size_t at = 0; at < length; at += 1 + (text[at] == '\\')) {
        quoted ^= text[at] == '"';
        depth += !quoted && (text[at] == '[' || text[at] == '{');
        depth -= !quoted && (text[at] == ']' || text[at] == '}');
    }
    return depth;
}

static const char *syntax_fault(const char *text, size_t size, size_t offset) {
    if (offset < size && depth_after(text, offset + 1) > CJSON_NESTING_LIMIT && strchr("[{", text[offset])) {
        return "lists and objects nest too deep";
    }
    if (stopped_by_last_comma(text, size, offset)) {
        return "a comma after the last item";
    }
    return offset + 1 >= size ? "the text ends too early" : "syntax error";
}

static void report_syntax(const char *text, size_t offset, const char *fault, miai_status status, miai_error *error) {
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < offset; i++) {
        line += text[i] == '\n';
        column = text[i] == '\n' ? 1 : column + (((unsigned char)text[i] & 0xc0U) != 0x80U);
    }
    error_set(error, status, "line %zu, column %zu: %s; expected UTF-8 JSON, nested at most %d deep", line, column,
              fault, CJSON_NESTING_LIMIT);
}

cJSON *json_parse(const void *text, size_t size, miai_status status, miai_error *error) {
    if ((int64_t)size > LIMIT_JSON_BYTES) {
        error_set(error, MIAI_ERROR_LIMIT, "%zu bytes of JSON is more than the limit of %lld MiB", size,
                  (long long)(LIMIT_JSON_BYTES >> 20));
        return NULL;
    }
    const char *start = text;
    const char *end = start;
    void *locale = enter_cjson();
    errno = 0; /* cJSON itself does not tell a failed allocation from bad text */
    cJSON *value = cJSON_ParseWithLengthOpts(start, size, &end, false);
    bool ran_out = !value && errno == ENOMEM;
    leave_cjson(locale);
    if (ran_out) {
        error_no_memory(error);
        return NULL;
    }
    while (value && end < start + size && *end != '\0' && strchr(" \t\r\n", *end)) {
        end++;
    }
    if (value && end == start + size) {
        return value;
    }
    size_t offset = (size_t)(end - start);
    report_syntax(start, offset, value ? "text after the end" : syntax_fault(start, size, offset), status, error);
    cJSON_Delete(value);
    return NULL;
}

miai_status json_check_characters(const void *text, size_t size, miai_status status, miai_error *error) {
    static const char escaped_nul[] = "\\u0000";
    const unsigned char *bytes = text;
    for (size_t at = 0; at < size;) {
        size_t length = utf8_character_length(bytes + at, size - at);
        bool escapes = bytes[at] == '\\';
        bool is_nul = bytes[at] == 0 || (escapes && size - at >= strlen(escaped_nul) &&
                                         memcmp(bytes + at, escaped_nul, strlen(escaped_nul)) == 0);
        if (length == 0 || is_nul) {
            report_syntax(text, at, is_nul ? "a NUL character" : "text in another encoding", status, error);
            return status;
        }
        at += length + escapes;
    }
    return MIAI_OK;
}

char *json_print_compact(const cJSON *value) {
    void *locale = enter_cjson();
    char *text = cJSON_PrintUnformatted(value);
    leave_cjson(locale);
    return text;
}

char *json_print(const cJSON *value, miai_error *error) {
    void *locale = enter_cjson();
    char *text = cJSON_Print(value);
    leave_cjson(locale);
    if (!text) {
        error_no_memory(error);
    }
    return text;
}

const cJSON *json_at(const cJSON *root, const char *path) {
    while (root && cJSON_IsObject(root)) {
        size_t length = strcspn(path, ".");
        const cJSON *member = root->child;
        while (member && !(strncmp(member->string, path, length) == 0 && member->string[length] == '\0')) {
            member = member->next;
        }
        if (path[length] == '\0') {
            return member;
        }
        root = member;
        path += length + 1;
    }
    return NULL;
}

json_builder json_begin(void) {
    cJSON *root = cJSON_CreateObject();
    return (json_builder){root, !root};
}

cJSON *json_add(json_builder *json, cJSON *parent, const char *key, cJSON *value) {
    if (parent && value && (key ? cJSON_AddItemToObject(parent, key, value) : cJSON_AddItemToArray(parent, value))) {
        return value;
    }
    cJSON_Delete(value);
    json->failed = true;
    return NULL;
}

cJSON *json_add_object(json_builder *json, cJSON *parent, const char *key) {
    return json_add(json, parent, key, cJSON_CreateObject());
}

cJSON *json_add_array(json_builder *json, cJSON *parent, const char *key) {
    return json_add(json, parent, key, cJSON_CreateArray());
}

void json_add_text(json_builder *json, cJSON *parent, const char *key, const char *text) {
    json_add(json, parent, key, text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

void json_add_number(json_builder *json, cJSON *parent, const char *key, double number) {
    json_add(json, parent, key, isfinite(number) ? cJSON_CreateNumber(number) : cJSON_CreateNull());
}

void json_add_bool(json_builder *json, cJSON *parent, const char *key, bool flag) {
    json_add(json, parent, key, cJSON_CreateBool(flag));
}

void json_add_ints(json_builder *json, cJSON *parent, const char *key, const int64_t *items, size_t count) {
    cJSON *array = json_add_array(json, parent, key);
    for (size_t i = 0; i < count; i++) {
        json_add_number(json, array, NULL, (double)items[i]);
    }
}

cJSON *json_finish(json_builder *json, miai_error *error) {
    cJSON *root = json->root;
    json->root = NULL;
    if (json->failed) {
        cJSON_Delete(root);
        error_no_memory(error);
        return NULL;
    }
    return root;
}

char *json_finish_text(json_builder *json, miai_error *error) {
    cJSON *root = json_finish(json, error);
    char *text = root ? json_print(root, error) : NULL;
    cJSON_Delete(root);
    return text;
}
