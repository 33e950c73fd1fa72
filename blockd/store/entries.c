/* What the listings of all kinds of pool share. */
#include <stdio.h>
#include <string.h>

#include "blockd/store/store.h"

const char *pool_split_name(const char *name, char id[ID_SIZE])
{
    snprintf(id, ID_SIZE, "%.*s", ID_SIZE - 1, name);
    return id_is_valid(id, "vol") || id_is_valid(id, "snp") ? name + strlen(id) : NULL;
}

struct pool_entry *pool_entry_for(const char *id, struct pool_entry *entries, size_t *count,
                                  size_t capacity)
{
    if (*count && strcmp(id, entries[*count - 1].id) == 0)
        return &entries[*count - 1];
    if (*count == capacity)
        return NULL;
    entries[*count] = (struct pool_entry){0};
    memcpy(entries[*count].id, id, ID_SIZE);
    return &entries[(*count)++];
}
