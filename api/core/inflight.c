#include "api/core/inflight.h"

#include <assert.h>

#include "common/lock.h"
#include "common/text.h"

void inflight_init(struct inflight *inflight)
{
    pthread_mutex_init(&inflight->lock, NULL);
    list_init(&inflight->entries);
}

bool inflight_has(struct inflight *inflight, const char *id)
{
    bool found = false;

    LOCKED(&inflight->lock);
    list_for_each (struct inflight_entry, each, &inflight->entries, link)
        found |= text_equals(each->id, id);
    return found;
}

void inflight_add(struct inflight *inflight, struct inflight_entry *entry, const char *id)
{
    assert(!*entry->id);
    TEXT_SET(entry->id, id);
    LOCKED(&inflight->lock);
    list_append(&inflight->entries, &entry->link);
}

void inflight_remove(struct inflight *inflight, struct inflight_entry *entry)
{
    if (!*entry->id)
        return;
    LOCKED(&inflight->lock);
    list_remove(&entry->link);
    *entry->id = '\0';
}
