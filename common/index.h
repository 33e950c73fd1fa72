/* Finds objects by ID, on the C library's balanced tree. An index is a `void *` that starts as
 * NULL, and each object in it begins with its ID as a string. */
#pragma once

#include <errno.h>
#include <search.h>
#include <string.h>

static inline int index_compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

static inline void *index_find(void *const *index, const char *id)
{
    void **found = tfind(id, index, index_compare);

    return found ? *found : NULL;
}

static inline int index_add(void **index, void *object)
{
    return tsearch(object, index, index_compare) ? 0 : -ENOMEM;
}

static inline void index_remove(void **index, void *object)
{
    tdelete(object, index, index_compare);
}

struct index_walk {
    void (*visit)(void *object, void *context);
    void *context;
};

static inline void index_step(const void *entry, VISIT stage, void *argument)
{
    const struct index_walk *walk = argument;

    if (stage == postorder || stage == leaf)
        walk->visit(*(void *const *)entry, walk->context);
}

/* In the order of their IDs. The visitor must not change the index. */
static inline void index_for_each(void *const *index, void (*visit)(void *object, void *context),
                                  void *context)
{
    twalk_r(*index, index_step, &(struct index_walk){visit, context});
}
