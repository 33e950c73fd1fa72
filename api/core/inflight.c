#include "api/core/inflight.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

void owners_init(struct owners *owners)
{
    pthread_mutex_init(&owners->lock, NULL);
    list_init(&owners->all);
}

bool owners_include(struct owners *owners, const char *id)
{
    bool found = false;

    pthread_mutex_lock(&owners->lock);
    list_for_each (struct ownership, each, &owners->all, link)
        found |= strcmp(each->id, id) == 0;
    pthread_mutex_unlock(&owners->lock);
    return found;
}

void ownership_take(struct ownership *ownership, const char *id)
{
    assert(!*ownership->id);
    snprintf(ownership->id, ID_SIZE, "%s", id);
    pthread_mutex_lock(&ownership->owners->lock);
    list_append(&ownership->owners->all, &ownership->link);
    pthread_mutex_unlock(&ownership->owners->lock);
}

void ownership_release(struct ownership *ownership)
{
    if (!*ownership->id)
        return;
    pthread_mutex_lock(&ownership->owners->lock);
    list_remove(&ownership->link);
    pthread_mutex_unlock(&ownership->owners->lock);
    *ownership->id = '\0';
}
