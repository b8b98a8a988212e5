/* Chains: sequences of ops that real networks use, and that backends fuse. */
#ifndef MIAI_CONFORM_CHAINS_H
#define MIAI_CONFORM_CHAINS_H

#include <stdint.h>

typedef struct chain {
    const char *name;
    uint32_t types;           /* a mask of TYPE_BIT */
    const char *const *forms; /* settings such as "N=2,C=16"; ends with NULL */
    const char *recipe;       /* as in recipe.h, with %N for the setting N */
} chain;

/* Ends with a NULL name. */
extern const chain chains[];

#endif
