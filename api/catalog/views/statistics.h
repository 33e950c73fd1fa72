/* Counts and names across all tenants, for monitoring. */
#pragma once

#include "common/sql/sql.h"
#include "model/field.h"

struct statistics {
    uint64_t unconfirmed_changes, oldest_unconfirmed_change; /* apart from copies */
    uint64_t copies, copies_percent;
    uint64_t failed_volumes, damaged_volumes, stalled_volumes, lost_volumes;
};

int statistics_load(struct sql_db *db, struct statistics *statistics);

/* For a tenant, the volume's two are empty. So is the name of a volume that has given it up. */
struct object_names {
    char tenant_id[ID_SIZE], tenant[NAME_SIZE], volume_id[ID_SIZE], volume[NAME_SIZE];
};

/* Of a tenant or a volume. */
int statistics_load_names(struct sql_db *db, const char *id, struct object_names *names);
