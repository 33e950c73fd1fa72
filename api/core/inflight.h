/* The objects that running operations are creating or changing. Such an operation takes its change
 * back if it fails, which it could not do if the reconciler had confirmed the change meanwhile. The
 * list is in memory only, so a crash hands the objects to the reconciler. Any thread may use it. */
#pragma once

#include <pthread.h>

#include "common/id.h"
#include "common/list.h"

struct inflight {
    pthread_mutex_t lock;
    struct list entries;
};

struct inflight_entry {
    struct list link;
    char id[ID_SIZE]; /* empty while it is not listed */
};

void inflight_init(struct inflight *inflight);
bool inflight_has(struct inflight *inflight, const char *id);

/* Call it before the change is committed. */
void inflight_add(struct inflight *inflight, struct inflight_entry *entry, const char *id);

/* Harmless for an entry that is not listed. */
void inflight_remove(struct inflight *inflight, struct inflight_entry *entry);
