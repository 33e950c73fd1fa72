/* The table `volume_health`: the health that a node has reported of each volume that is not "ok".
 */
#pragma once

#include <jansson.h>

#include "common/sql/sql.h"

/* `unhealthy` is an object with the health for each ID. It replaces the node's last report. */
int volume_health_record(struct sql_db *db, const char *node_id, json_t *unhealthy);

/* Whether the catalog has exactly that report of the node. */
int volume_health_is_recorded(struct sql_db *db, const char *node_id, const json_t *unhealthy);

int volume_health_forget(struct sql_db *db, const char *volume_id);
int volume_health_forget_node(struct sql_db *db, const char *node_id);
