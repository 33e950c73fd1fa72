#include "common/hex.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

static const char digits[] = "0123456789abcdef";

void hex_encode(char *text, const void *bytes, size_t count)
{
    for (const uint8_t *byte = bytes; count--; byte++) {
        *text++ = digits[*byte >> 4];
        *text++ = digits[*byte & 0xf];
    }
    *text = '\0';
}

int hex_decode(void *bytes, size_t count, const char *text)
{
    if (strspn(text, digits) != 2 * count || text[2 * count])
        return -EINVAL;
    for (uint8_t *byte = bytes; count--; byte++, text += 2)
        *byte = (strchr(digits, text[0]) - digits) << 4 | (strchr(digits, text[1]) - digits);
    return 0;
}
