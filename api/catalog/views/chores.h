/* Finds the work that housekeeping has to do. */
#pragma once

#include <jansson.h>

#include "common/sql/sql.h"

enum chore {
    CHORE_PURGE,         /* deleted volumes that have been kept long enough */
    CHORE_TELL_LOSS,     /* lost volumes that their node has not been told of */
    CHORE_DETACH,        /* the attachments of tenants that are being deleted */
    CHORE_DELETE_VOLUME, /* their volumes and snapshots that nothing uses any more */
    CHORE_REMOVE_TENANT, /* those tenants, once they are empty */
    CHORE_COUNT,
};

int chores_list_due(struct sql_db *db, enum chore chore, unsigned most, json_t **ids);
