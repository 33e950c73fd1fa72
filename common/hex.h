#pragma once

#include <stddef.h>

/* Writes 2 * count lower-case digits and a NUL. */
void hex_encode(char *text, const void *bytes, size_t count);

/* Takes exactly 2 * count lower-case digits and nothing more; otherwise -EINVAL. */
int hex_decode(void *bytes, size_t count, const char *text);
