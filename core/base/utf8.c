#include "core/base/utf8.h"

#include <string.h>

size_t utf8_character_length(const unsigned char *text, size_t size) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80) {
        return 1;
    }
    size_t length = 2 + (size_t)(text[0] >= 0xe0) + (size_t)(text[0] >= 0xf0);
    if (text[0] < 0xc0 || text[0] >= 0xf8 || length > size) {
        return 0;
    }
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0U) != 0x80U) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

bool utf8_is_valid(const char *text) {
    size_t left = strlen(text);
    for (size_t length = 1; left > 0 && length > 0; text += length, left -= length) {
        length = utf8_character_length((const unsigned char *)text, left);
    }
    return left == 0;
}

int utf8_fitting_length(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    while (length > 0 && ((unsigned char)text[length] & 0xc0U) == 0x80U) {
        length--;
    }
    return (int)length;
}
