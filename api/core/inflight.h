/* The objects that running requests are creating. Such a request takes its object back if it fails,
 * which it could not if the reconciler had confirmed it meanwhile. This is in memory only, so that
 * a crash hands them to the reconciler. Any thread may call these. */
#pragma once

#include <pthread.h>

#include "common/id.h"
#include "common/list.h"

struct owners {
    pthread_mutex_t lock;
    struct list all;
};

struct ownership {
    struct owners *owners;
    struct list link;
    char id[ID_SIZE]; /* empty while it owns nothing */
};

void owners_init(struct owners *owners);
bool owners_include(struct owners *owners, const char *id);

/* Call it before the object's creation is committed. */
void ownership_take(struct ownership *ownership, const char *id);

/* Harmless if it owns nothing. */
void ownership_release(struct ownership *ownership);
