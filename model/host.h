/* A compute host, which maps volumes. */
#pragma once

#include "common/net/endpoint.h"
#include "model/abilities.h"
#include "model/field.h"

enum {
    HOST_CPUS_MAX = 1024, /* an RTRS path has a connection for each CPU, and one more */
    NVME_ACCESS_TEXT_SIZE = 1024,
};

struct host {
    char id[ID_SIZE], name[NAME_SIZE];
    bool registered; /* false while only an unfinished attach of the operator's has named it */
    uint64_t cpus;   /* or 0 */
    int64_t created_at;

    char abilities[ABILITIES_TEXT_SIZE];  /* empty until it has reported them */
    char reported_from[INET6_ADDRSTRLEN]; /* an IP address; empty for a Unix socket */

    char nvme_access[NVME_ACCESS_TEXT_SIZE]; /* derived, for one tenant; see nvme_access.h */
};

extern const struct record_type host_type;

/* The defaults of a new host. */
struct host host_new(void);
