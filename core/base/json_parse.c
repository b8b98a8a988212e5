/* Parsing JSON. cJSON parses strings, numbers and literals. Lists and objects are parsed here, since cJSON would
 * recurse. */
#include "core/base/json.h"

#include "core/base/error.h"
#include "core/base/os/c_locale.h"
#include "core/base/os/host.h"
#include "core/base/utf8.h"

#include <errno.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* cJSON writes a global on each parse, and calls localeconv, which is not thread-safe either. */
static system_mutex cjson_lock = SYSTEM_MUTEX_INITIALIZER;

/* A fork waits for the lock. Otherwise the child could inherit it locked by a thread that the child lacks. */
__attribute__((constructor)) static void watch_forks(void) {
    static system_fork_watch watch = {.lock = &cjson_lock};
    system_watch_forks(&watch);
}

typedef struct parser {
    const char *at; /* after a failure, the place of the fault */
    const char *end;
    const char *fault; /* NULL if name_fault must work it out from the text */
    bool ran_out;
    cJSON *root;
    size_t depth;
    cJSON *open[LIMIT_JSON_DEPTH]; /* the lists and objects that have not ended */
} parser;

static bool is_at(const parser *in, const char *word) {
    return (size_t)(in->end - in->at) >= strlen(word) && memcmp(in->at, word, strlen(word)) == 0;
}

/* The next byte after any blanks, or NUL at the end. */
static char peek(parser *in) {
    while (in->at < in->end && (unsigned char)*in->at <= ' ') {
        in->at++;
    }
    return in->at < in->end ? *in->at : '\0';
}

static bool take(parser *in, char mark) {
    bool found = peek(in) == mark;
    in->at += found;
    return found;
}

static cJSON *read_scalar(parser *in) {
    char first = peek(in);
    if (first == '\0' || !strchr("\"-0123456789tfn", first)) {
        return NULL;
    }
    const char *after = in->at;
    errno = 0; /* cJSON itself does not tell a failed allocation from bad text */
    cJSON *value = cJSON_ParseWithLengthOpts(in->at, (size_t)(in->end - in->at), &after, false);
    in->ran_out = !value && errno == ENOMEM;
    if (!value && first == '"') {
        bool is_escape = *after == '\\' && memchr(after, '"', (size_t)(in->end - after));
        in->fault = is_escape ? "a bad escape; a backslash is written \\\\" : "the text ends too early, in a string";
    }
    in->at = after;
    return value;
}

static cJSON *read_value(parser *in) {
    char first = peek(in);
    if (first != '[' && first != '{') {
        return read_scalar(in);
    }
    if (in->depth == LIMIT_JSON_DEPTH) {
        in->fault = "lists and objects nest too deep";
        return NULL;
    }
    in->at++;
    cJSON *value = first == '[' ? cJSON_CreateArray() : cJSON_CreateObject();
    in->ran_out = !value;
    return value;
}

/* Reads a value with its key, or only the bracket of a list or object, which is then open. */
static cJSON *read_item(parser *in) {
    cJSON *parent = in->depth > 0 ? in->open[in->depth - 1] : NULL;
    cJSON *key = cJSON_IsObject(parent) && peek(in) == '"' ? read_scalar(in) : NULL;
    cJSON *value = !cJSON_IsObject(parent) || (key && take(in, ':')) ? read_value(in) : NULL;
    if (value && key) {
        value->string = key->valuestring;
        key->valuestring = NULL;
    }
    cJSON_Delete(key);
    if (parent) {
        cJSON_AddItemToArray(parent, value);
    } else {
        in->root = value;
    }
    if (cJSON_IsArray(value) || cJSON_IsObject(value)) {
        in->open[in->depth++] = value;
    }
    return value;
}

static char closing_bracket(const parser *in) {
    return cJSON_IsObject(in->open[in->depth - 1]) ? '}' : ']';
}

static bool read_document(parser *in) {
    in->at += is_at(in, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    if (peek(in) == '\0') {
        in->fault = "the text is empty";
        return false;
    }
    while (read_item(in)) {
        while (in->depth > 0 && take(in, closing_bracket(in))) {
            in->depth--;
        }
        if (in->depth == 0) {
            return peek(in) == '\0';
        }
        bool awaits_first_item = !in->open[in->depth - 1]->child;
        if (!awaits_first_item && !take(in, ',')) {
            in->fault = peek(in) == '"' ? "a comma is missing" : NULL;
            return false;
        }
        if (peek(in) == closing_bracket(in)) {
            in->fault = "a comma after the last item";
            return false;
        }
    }
    return false;
}

/* Names the usual mistakes that make a text invalid JSON. */
static const char *name_fault(const parser *in) {
    static const char comment[] = "a comment, which JSON does not allow";
    static const char python[] = "a word of Python's; write true, false or null";
    static const char quotes[] = "a string needs plain double quotes";
    static const char utf16[] = "the text is UTF-16";
    static const char *const mistakes[][2] = {
        {"//", comment},
        {"/*", comment},
        {"#", comment},
        {"NaN", "NaN is not a JSON number; write the string \"nan\""},
        {"Infinity", "Infinity is not a JSON number; write the string \"inf\""},
        {"-Infinity", "-Infinity is not a JSON number; write the string \"-inf\""},
        {"True", python},
        {"False", python},
        {"None", python},
        {"'", quotes},
        {"\xe2\x80\x9c", quotes},
        {"```", "a Markdown fence"},
        {"\xc2\xa0", "a no-break space"},
        {"\xff\xfe", utf16},
        {"\xfe\xff", utf16},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        if (is_at(in, mistakes[i][0])) {
            return mistakes[i][1];
        }
    }
    if (in->root && in->depth == 0) {
        return "text after the end";
    }
    return in->at == in->end ? "the text ends too early" : "syntax error";
}

static void report_syntax(const char *text, size_t offset, const char *fault, miai_status status, miai_error *error) {
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < offset; i++) {
        line += text[i] == '\n';
        column = text[i] == '\n' ? 1 : column + (((unsigned char)text[i] & 0xc0U) != 0x80U);
    }
    error_set(error, status, "line %zu, column %zu: %s; expected UTF-8 JSON, nested at most %d deep", line, column,
              fault, LIMIT_JSON_DEPTH);
}

cJSON *json_parse(const void *text, size_t size, miai_status status, miai_error *error) {
    if ((int64_t)size > LIMIT_JSON_BYTES) {
        error_set(error, MIAI_ERROR_LIMIT, "%zu bytes of JSON is more than the limit of %lld MiB", size,
                  (long long)(LIMIT_JSON_BYTES >> 20));
        return NULL;
    }
    const char *start = text;
    parser in = {.at = start, .end = start + size};
    system_mutex_lock(&cjson_lock);
    void *locale = system_use_c_locale();
    bool done = read_document(&in);
    system_restore_locale(locale);
    system_mutex_unlock(&cjson_lock);
    if (done) {
        return in.root;
    }
    if (in.ran_out) {
        error_no_memory(error);
    } else {
        report_syntax(start, (size_t)(in.at - start), in.fault ? in.fault : name_fault(&in), status, error);
    }
    cJSON_Delete(in.root);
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
