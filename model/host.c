#include "model/host.h"

#include <time.h>

#include "model/kind.h"

struct host host_new(void)
{
    struct host host = {.registered = true, .created_at = time(NULL)};

    kind_new_id(KIND_HOST, host.id);
    return host;
}

#define RECORD struct host

enum {
    FOR_BOTH = SHOWN | SHOWN_FOR_TENANT
};

static const struct field fields[] = {
    {FIELD(id, TEXT, FOR_BOTH)},
    {FIELD(name, NAME, FOR_BOTH | SET_AT_CREATION)},
    {FIELD(cpus, COUNT, NULLABLE | FOR_BOTH | SETTABLE), .least = 1, .most = HOST_CPUS_MAX},
    {FIELD(created_at, TIME, FOR_BOTH)},
    {FIELD(abilities, JSON, NULLABLE | FOR_BOTH | NOT_IN_ETAG)},
    {FIELD(reported_from, TEXT, NULLABLE)},
    {FIELD(registered, FLAG, 0)},
    {FIELD(nvme_access, JSON, DERIVED | NULLABLE | SHOWN_FOR_TENANT)},
};

const struct record_type host_type = RECORD_TYPE(fields);
