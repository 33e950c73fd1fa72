#pragma once

#include <stdbool.h>
#include <string.h>

/* `count` is at least 1. */
static inline bool is_all_zeros(const void *bytes, size_t count)
{
    const char *first = bytes;

    return !*first && memcmp(first, first + 1, count - 1) == 0;
}
