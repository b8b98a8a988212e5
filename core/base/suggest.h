/* Finds the known word that is nearest to a mistyped one. */
#ifndef MIAI_BASE_SUGGEST_H
#define MIAI_BASE_SUGGEST_H

#include <miai/types.h>

typedef struct suggestion {
    const char *word;
    char nearest[128]; /* empty until something is offered */
    size_t distance;
} suggestion;

suggestion suggest_for(const char *word);
void suggest_offer(suggestion *best, const char *candidate);

/* Appends "; did you mean 'X'?" to a recorded message, if anything was offered. */
void suggest_append(const suggestion *best, miai_error *error);

#endif
