/* The leader asks each node of a cluster for its status once a second. Only what has changed goes
 * into the catalog, so a quiet node costs the database next to nothing. */
#pragma once

/* The job. It runs for as long as this instance leads. */
void heartbeat_watch(void *service, const char *node_id);
