#include "blockd/store/entries.h"

#include <stdio.h>
#include <string.h>

#include "common/macros.h"

struct staged_name staged_name(const char *id, const char *suffix)
{
    struct staged_name name;

    snprintf(name.text, sizeof(name.text), "%.*s%s", ID_SIZE - 1, id, suffix);
    return name;
}

const char *pool_split_name(const char *name, char id[ID_SIZE])
{
    snprintf(id, ID_SIZE, "%.*s", ID_SIZE - 1, name);
    return id_is_valid(id, "vol") || id_is_valid(id, "snp") ? name + strlen(id) : NULL;
}

const char *pool_split_own_name(const char *name, char id[ID_SIZE])
{
    const char *rest = pool_split_name(name, id);

    for (const char *const *own = LIST("", COPY_PART, COPY_CUT, COPY_NEXT); rest && *own; own++) {
        if (strcmp(rest, *own) == 0)
            return rest;
    }
    return NULL;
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

void pool_for_each_copy(struct pool *pool, pool_lister *list,
                        void (*visit)(struct pool *pool, const char *id))
{
    struct pool_entry entries[POOL_LIST_PAGE];
    char after_id[ID_SIZE] = "";
    int count;

    while ((count = list(pool, after_id, entries, POOL_LIST_PAGE)) > 0) {
        for (int i = 0; i < count; i++) {
            if (entries[i].has_uncommitted_copy)
                visit(pool, entries[i].id);
        }
        memcpy(after_id, entries[count - 1].id, ID_SIZE);
    }
}
