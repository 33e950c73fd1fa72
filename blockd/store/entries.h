/* For types of pool that keep each volume under a name that starts with its ID. */
#pragma once

#include "blockd/store/pool.h"

/* A copy that has not been committed has one of these behind its target's ID. Each type's copy.c
 * describes the stages. */
#define COPY_PART ".part"
#define COPY_CUT ".cut"
#define COPY_NEXT ".next"

struct staged_name {
    char text[ID_SIZE + sizeof(COPY_PART)];
};

struct staged_name staged_name(const char *id, const char *suffix);

/* If the name starts with the ID of a volume or a snapshot, writes that ID and returns the rest of
 * the name. Otherwise returns NULL. */
const char *pool_split_name(const char *name, char id[ID_SIZE]);

/* Like pool_split_name(), but also returns NULL unless the rest is empty or the suffix of a copy.
 */
const char *pool_split_own_name(const char *name, char id[ID_SIZE]);

/* Builds a list from sorted names. Returns the last entry if it has that ID. Otherwise adds an
 * entry, or returns NULL if the list is full. */
struct pool_entry *pool_entry_for(const char *id, struct pool_entry *entries, size_t *count,
                                  size_t capacity);

/* Calls `visit` with each ID for which `list` reports a copy that has not been committed. */
void pool_for_each_copy(struct pool *pool, pool_lister *list,
                        void (*visit)(struct pool *pool, const char *id));
