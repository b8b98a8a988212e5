#include "core/formats/katago/reader.h"

#include "core/base/error.h"
#include "core/base/limit.h"

#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW_BYTES ((size_t)1 << 18)
#define SHOWN_BYTES 24
#define END_OF_FILE (-1)
#define GZIP_ONLY (MAX_WBITS + 16)

static const char byte_order_mark[] = "\xef\xbb\xbf";

/* ---- Recognising a file ---- */

static bool is_blank(int byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static bool is_digit(int byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_name_byte(int byte) {
    return byte > ' ' && byte != '{' && byte != '[';
}

static bool is_gzip(const uint8_t *data, size_t size) {
    return size >= 2 && data[0] == 0x1f && data[1] == 0x8b;
}

static size_t mark_length(const uint8_t *data, size_t size) {
    size_t length = strlen(byte_order_mark);
    return size >= length && memcmp(data, byte_order_mark, length) == 0 ? length : 0;
}

/* Moves `*at` past the bytes that pass `test`, and says whether there was one. */
static bool skip_run(const uint8_t *data, size_t size, size_t *at, bool (*test)(int)) {
    size_t start = *at;
    while (*at < size && test(data[*at])) {
        ++*at;
    }
    return *at > start;
}

/* The format has no magic number, so go by a name that is followed by whole numbers. */
static bool has_header(const uint8_t *data, size_t size) {
    size = size < WINDOW_BYTES ? size : WINDOW_BYTES;
    size_t at = mark_length(data, size);
    skip_run(data, size, &at, is_blank);
    if (!skip_run(data, size, &at, is_name_byte) || !skip_run(data, size, &at, is_blank) ||
        !skip_run(data, size, &at, is_digit)) {
        return false;
    }
    skip_run(data, size, &at, is_blank);
    skip_run(data, size, &at, is_digit);
    return at == size || is_blank(data[at]);
}

bool katago_recognises(const uint8_t *data, size_t size) {
    return is_gzip(data, size) || has_header(data, size);
}

/* ---- Failure ---- */

void katago_enter(katago_reader *in, const char *section) {
    (void)snprintf(in->section, sizeof in->section, "%s", section);
    in->layer = NULL;
}

bool katago_failed(const katago_reader *in) {
    return graph_status(in->g, NULL) != MIAI_OK;
}

void katago_fail(katago_reader *in, miai_status status, const char *format, ...) {
    if (katago_failed(in)) {
        return;
    }
    miai_error cause;
    va_list values;
    va_start(values, format);
    error_set_v(&cause, status, format, values);
    va_end(values);
    char layer[128] = "";
    if (in->layer) {
        (void)snprintf(layer, sizeof layer, ", layer \"%.100s\"", in->layer);
    }
    graph_fail(in->g, status, "%s%s, %sbyte %" PRId64 ": %s", in->section, layer, in->buffer ? "decompressed " : "",
               in->item_offset, cause.message);
}

static const char *stream_damage(const katago_reader *in) {
    if (in->inflate_status == Z_BUF_ERROR) {
        return "it is cut short";
    }
    return in->inflater.msg ? in->inflater.msg : "it cannot be decompressed";
}

static void report_stream(katago_reader *in) {
    if (in->inflate_status == Z_MEM_ERROR) {
        katago_fail(in, MIAI_ERROR_MEMORY, "out of memory");
    } else if (in->inflate_status != Z_OK && in->inflate_status != Z_STREAM_END && !katago_failed(in)) {
        in->damage_reported = true;
        katago_fail(in, MIAI_ERROR_MODEL, "the gzip data is damaged (%s); download the file again", stream_damage(in));
    }
}

/* ---- Bytes ---- */

static size_t compressed_bytes_left(const katago_reader *in) {
    return in->file->size - (size_t)(in->inflater.next_in - in->file->data);
}

/* Decompresses the next window. Damage is only noted here, and is reported with the item that it cuts off. */
static bool inflate_window(katago_reader *in) {
    z_stream *stream = &in->inflater;
    in->window_offset += (int64_t)in->window_size;
    stream->next_out = in->buffer;
    stream->avail_out = WINDOW_BYTES;
    while (stream->avail_out > 0 && in->inflate_status == Z_OK) {
        size_t left = compressed_bytes_left(in);
        stream->avail_in = left < UINT_MAX ? (uInt)left : UINT_MAX;
        in->inflate_status = inflate(stream, Z_NO_FLUSH);
        /* A gzip file is a series of members. */
        if (in->inflate_status == Z_STREAM_END && is_gzip(stream->next_in, compressed_bytes_left(in))) {
            in->inflate_status = inflateReset(stream);
        }
    }
    in->window_size = WINDOW_BYTES - stream->avail_out;
    in->position = 0;
    return in->window_size > 0;
}

static bool refill(katago_reader *in) {
    if (!in->buffer) {
        return false;
    }
    if (in->window_offset >= LIMIT_DECOMPRESSED_BYTES) {
        katago_fail(in, MIAI_ERROR_LIMIT, "the file expands past the limit of %" PRId64 " bytes",
                    LIMIT_DECOMPRESSED_BYTES);
        return false;
    }
    /* Weights hardly compress, so a limit on the ratio stops a decompression bomb long before it fills the memory. */
    int64_t compressed = (int64_t)(in->file->size - compressed_bytes_left(in));
    if (in->window_offset > LIMIT_EXPANDED_BYTES + LIMIT_EXPANSION * compressed) {
        katago_fail(in, MIAI_ERROR_LIMIT,
                    "%" PRId64 " compressed bytes expand past the limit of %d times their size plus %" PRId64
                    " MiB, which no trained network does; if this is one, decompress it first",
                    compressed, LIMIT_EXPANSION, LIMIT_EXPANDED_BYTES >> 20);
        return false;
    }
    if (inflate_window(in)) {
        return true;
    }
    report_stream(in);
    return false;
}

static int peek(katago_reader *in) {
    return in->position < in->window_size || refill(in) ? in->window[in->position] : END_OF_FILE;
}

/* Returns how many bytes were read. */
static size_t read_bytes(katago_reader *in, void *into, size_t size) {
    size_t done = 0;
    while (done < size && peek(in) != END_OF_FILE) {
        size_t part = in->window_size - in->position;
        part = part < size - done ? part : size - done;
        memcpy((uint8_t *)into + done, in->window + in->position, part);
        in->position += part;
        done += part;
    }
    return done;
}

static void refuse_foreign_content(katago_reader *in) {
    char shown[4 * SHOWN_BYTES + 1] = "";
    size_t length = 0;
    for (size_t i = 0; i < in->window_size && i < SHOWN_BYTES; i++) {
        int byte = in->window[i];
        if (byte >= ' ' && byte <= '~') {
            shown[length++] = (char)byte;
        } else {
            length += (size_t)snprintf(shown + length, sizeof shown - length, "\\x%02x", (unsigned)byte);
        }
    }
    graph_fail(in->g, MIAI_ERROR_MODEL,
               "this gzip file does not hold a KataGo network, the only format that is read compressed; "
               "its content starts with \"%s\"",
               shown);
}

static void open_gzip(katago_reader *in) {
    in->buffer = malloc(WINDOW_BYTES);
    in->window = in->buffer;
    in->inflater.next_in = in->file->data;
    in->inflate_status = in->buffer ? inflateInit2(&in->inflater, GZIP_ONLY) : Z_MEM_ERROR;
    if (in->inflate_status == Z_OK && inflate_window(in) && has_header(in->window, in->window_size)) {
        return;
    }
    report_stream(in);
    refuse_foreign_content(in);
}

void katago_open(katago_reader *in, const blob *file, graph *g) {
    in->g = g;
    in->file = file;
    katago_enter(in, "header");
    if (is_gzip(file->data, file->size)) {
        open_gzip(in);
    } else {
        in->window = file->data;
        in->window_size = file->size;
    }
    in->position = mark_length(in->window, in->window_size);
}

/* Reads on to the gzip checksum. This also runs after a failure, whose likely cause is a damaged download. */
static void verify_stream(katago_reader *in) {
    int64_t allowance = ((int64_t)1 << 24) + 8 * (int64_t)compressed_bytes_left(in);
    int64_t stop = in->window_offset + allowance;
    while (in->inflate_status == Z_OK && in->window_offset < stop) {
        inflate_window(in);
    }
    if (!katago_failed(in)) {
        report_stream(in);
        if (in->inflate_status == Z_OK) {
            katago_fail(in, MIAI_ERROR_LIMIT, "more than %" PRId64 " bytes follow the network", allowance);
        }
    } else if (in->inflate_status == Z_DATA_ERROR && !in->damage_reported) {
        error_append(&in->g->error, "; the gzip data is damaged (%s), so download the file again", stream_damage(in));
    }
}

void katago_close(katago_reader *in) {
    if (in->buffer) {
        verify_stream(in);
        inflateEnd(&in->inflater);
    }
    free(in->buffer);
    free(in->values);
}

/* ---- Tokens ---- */

/* Skips blanks, and says whether something follows. */
static bool start_item(katago_reader *in, const char *what) {
    if (katago_failed(in)) {
        return false;
    }
    size_t blanks = 0;
    for (; blanks <= KATAGO_LIMIT_BLANKS && is_blank(peek(in)); blanks++) {
        in->position++;
    }
    in->item_offset = in->window_offset + (int64_t)in->position;
    if (blanks > KATAGO_LIMIT_BLANKS) {
        katago_fail(in, MIAI_ERROR_LIMIT, "more than %d blanks come before %s", KATAGO_LIMIT_BLANKS, what);
    } else if (peek(in) == END_OF_FILE) {
        katago_fail(in, MIAI_ERROR_MODEL, "the file is cut short: expected %s", what);
    }
    return !katago_failed(in);
}

const char *katago_token(katago_reader *in, const char *what) {
    if (!start_item(in, what)) {
        return "";
    }
    size_t length = 0;
    for (int byte = peek(in); byte != END_OF_FILE && !is_blank(byte); byte = peek(in)) {
        if (length == KATAGO_LIMIT_TOKEN) {
            katago_fail(in, MIAI_ERROR_LIMIT, "expected %s, found a word of more than %d bytes: \"%.24s...\"", what,
                        KATAGO_LIMIT_TOKEN, in->token);
            break;
        }
        in->token[length++] = (char)(byte > ' ' && byte <= '~' ? byte : '?');
        in->position++;
    }
    in->token[length] = '\0';
    return katago_failed(in) ? "" : in->token;
}

int64_t katago_integer(katago_reader *in, const char *what) {
    const char *token = katago_token(in, what);
    char *end = NULL;
    long long value = strtoll(token, &end, 10);
    if (*end || value == LLONG_MAX || value == LLONG_MIN) {
        katago_fail(in, MIAI_ERROR_MODEL, "expected a whole number for %s, found \"%.40s\"", what, token);
        return 0;
    }
    return value;
}

int64_t katago_size(katago_reader *in, const char *what, int64_t limit) {
    int64_t size = katago_integer(in, what);
    if (size < 1) {
        katago_fail(in, MIAI_ERROR_MODEL, "%s is %" PRId64 ", but must be at least 1", what, size);
    } else if (size > limit) {
        katago_fail(in, MIAI_ERROR_LIMIT, "%s is %" PRId64 ", past the limit of %" PRId64, what, size, limit);
    }
    return katago_failed(in) ? 0 : size;
}

bool katago_flag(katago_reader *in, const char *what) {
    int64_t flag = katago_integer(in, what);
    if (flag != 0 && flag != 1) {
        katago_fail(in, MIAI_ERROR_MODEL, "%s is %" PRId64 ", but must be 0 or 1", what, flag);
    }
    return flag == 1;
}

void katago_expect(katago_reader *in, const char *what, int64_t expected) {
    int64_t found = katago_integer(in, what);
    if (found != expected) {
        katago_fail(in, MIAI_ERROR_MODEL, "%s is %" PRId64 ", but must be %" PRId64, what, found, expected);
    }
}

void katago_reserved(katago_reader *in, int count) {
    for (int i = 0; i < count; i++) {
        int64_t found = katago_integer(in, "a reserved field");
        if (found != 0) {
            katago_fail(in, MIAI_ERROR_MODEL,
                        "a reserved field is %" PRId64 ", not 0: the network may use a feature that needs a newer miai",
                        found);
        }
    }
}

static double read_real(katago_reader *in, const char *what) {
    const char *token = katago_token(in, what);
    char *end = NULL;
    double value = strtod(token, &end);
    /* strtod also takes hexadecimal, which the format does not. */
    if (*end || strpbrk(token, "xX") || !isfinite((float)value)) {
        katago_fail(in, MIAI_ERROR_MODEL, "expected a finite decimal number for %s, found \"%.40s\"", what, token);
        return 0;
    }
    return value;
}

double katago_positive_real(katago_reader *in, const char *what) {
    double value = read_real(in, what);
    if ((float)value <= 0) {
        katago_fail(in, MIAI_ERROR_MODEL, "%s is %g, but must be above 0 in float32", what, value);
    }
    return value;
}

/* ---- Arrays ---- */

/* Grows the array once `filled` of `count` values have arrived, and returns its capacity. Growing step by step keeps a
 * false count from taking memory. */
static size_t make_room(katago_reader *in, size_t filled, size_t count) {
    if (!array_make_room((void *)&in->values, &in->value_capacity, filled, sizeof(float))) {
        katago_fail(in, MIAI_ERROR_MEMORY, "out of memory");
        return filled;
    }
    return in->value_capacity < count ? in->value_capacity : count;
}

static void read_text_values(katago_reader *in, const char *what, size_t count) {
    for (size_t i = 0; i < count && !katago_failed(in) && make_room(in, i, count) > i; i++) {
        in->values[i] = (float)read_real(in, what);
    }
}

static void check_finite(katago_reader *in, const char *what, size_t from, size_t to) {
    const float *values = in->values;
    for (size_t i = from; i < to; i++) {
        if (!(fabsf(values[i]) <= FLT_MAX)) {
            katago_fail(in, MIAI_ERROR_MODEL, "value %zu of %s is not finite", i, what);
            return;
        }
    }
}

static void read_binary_values(katago_reader *in, const char *what, size_t count) {
    static const char expected[] = "@BIN@";
    char marker[sizeof expected] = "";
    read_bytes(in, marker, strlen(expected));
    /* A marker that is merely cut short is reported as such below. */
    if (strcmp(marker, expected) != 0 && peek(in) != END_OF_FILE) {
        katago_fail(in, MIAI_ERROR_MODEL, "expected %s in front of %s", expected, what);
    }
    for (size_t filled = 0; filled < count && !katago_failed(in);) {
        size_t room = make_room(in, filled, count);
        size_t wanted = (room - filled) * sizeof(float);
        size_t found = wanted ? read_bytes(in, in->values + filled, wanted) : 0;
        if (found < wanted) {
            katago_fail(in, MIAI_ERROR_MODEL, "the file is cut short: expected %zu bytes for %s, found %zu",
                        count * sizeof(float), what, filled * sizeof(float) + found);
            return;
        }
        check_finite(in, what, filled, room);
        filled = room;
    }
}

const float *katago_array(katago_reader *in, const char *what, int64_t count) {
    if (!start_item(in, what)) {
        return NULL;
    }
    in->value_total += count;
    if (count > KATAGO_LIMIT_ARRAY) {
        katago_fail(in, MIAI_ERROR_LIMIT, "%" PRId64 " values for %s are past the limit of %" PRId64, count, what,
                    KATAGO_LIMIT_ARRAY);
    } else if (in->value_total > LIMIT_DECOMPRESSED_BYTES / (int64_t)sizeof(float)) {
        katago_fail(in, MIAI_ERROR_LIMIT, "the weights pass the limit of %" PRId64 " bytes", LIMIT_DECOMPRESSED_BYTES);
    }
    if (in->encoding == KATAGO_UNDECIDED) {
        in->encoding = peek(in) == '@' ? KATAGO_BINARY : KATAGO_TEXT;
    }
    if (in->encoding == KATAGO_BINARY) {
        read_binary_values(in, what, (size_t)count);
    } else {
        read_text_values(in, what, (size_t)count);
    }
    return katago_failed(in) ? NULL : in->values;
}
