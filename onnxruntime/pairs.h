/* Text keys with text values, in the order in which they were first set. A zeroed list is empty. */
#ifndef MIAI_ONNXRUNTIME_PAIRS_H
#define MIAI_ONNXRUNTIME_PAIRS_H

#include "functions.h"

struct OrtKeyValuePairs {
    char **keys;
    char **values;
    size_t count;
};

/* These copy the text, and return false if memory runs out. */
bool pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value);
bool pairs_set_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *from);
void pairs_clear(OrtKeyValuePairs *pairs);

/* Sets a config entry of a session or a run, within ONNX Runtime's limits. */
OrtStatus *pairs_set_entry(OrtKeyValuePairs *pairs, const char *key, const char *value);

/* Replaces `*text` with a copy of `value`, or of "" for NULL. */
OrtStatus *text_replace(char **text, const char *value);

#endif
