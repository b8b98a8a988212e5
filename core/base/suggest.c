#include "core/base/suggest.h"

#include "core/base/error.h"

#include <stdio.h>
#include <string.h>

#define COMPARED_LENGTH 64

static int folded(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static size_t smaller(size_t left, size_t right) {
    return left < right ? left : right;
}

/* Levenshtein distance, ignoring letter case. */
static size_t edit_distance(const char *left, const char *right) {
    size_t left_length = strnlen(left, COMPARED_LENGTH);
    size_t right_length = strnlen(right, COMPARED_LENGTH);
    size_t row[COMPARED_LENGTH + 1];
    for (size_t j = 0; j <= right_length; j++) {
        row[j] = j;
    }
    for (size_t i = 1; i <= left_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= right_length; j++) {
            size_t replaced = diagonal + (folded(left[i - 1]) != folded(right[j - 1]));
            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    return row[right_length];
}

suggestion suggest_for(const char *word) {
    return (suggestion){.word = word, .distance = SIZE_MAX};
}

void suggest_offer(suggestion *best, const char *candidate) {
    size_t distance = edit_distance(best->word, candidate);
    if (distance < best->distance) {
        best->distance = distance;
        (void)snprintf(best->nearest, sizeof best->nearest, "%s", candidate);
    }
}

void suggest_append(const suggestion *best, miai_error *error) {
    if (best->nearest[0] != '\0') {
        error_append(error, "; did you mean '%s'?", best->nearest);
    }
}
