/* A buffer that grows as a message arrives. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* A buffer's capacity is its length rounded up to a power of two, so that many small appends do not
 * copy it again and again. */
static inline size_t bytes_room_for(size_t count)
{
    return count <= 1 ? count : (size_t)2 << (63 - __builtin_clzll(count - 1));
}

/* Only this function may allocate or resize `*buffer`, since its capacity is not stored. Returns
 * false, with nothing changed, if memory runs out. */
static inline bool bytes_append(char **buffer, size_t *count, const void *more, size_t more_count)
{
    size_t total = *count + more_count;

    if (more_count == 0)
        return true;
    char *grown =
        total > bytes_room_for(*count) ? realloc(*buffer, bytes_room_for(total)) : *buffer;
    if (!grown)
        return false;
    memcpy(grown + *count, more, more_count);
    *buffer = grown;
    *count = total;
    return true;
}
