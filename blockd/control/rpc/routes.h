#pragma once

#include "common/http/exchange.h"

/* Serves the node protocol of docs/node-protocol.md. The server's context is the node. */
int control_handle(struct http_exchange *exchange);

int control_get_node(struct http_exchange *exchange);      /* status.c */
int control_get_backup(struct http_exchange *exchange);    /* backup.c */
int control_post_metering(struct http_exchange *exchange); /* metering.c */

int control_post_heartbeat(struct http_exchange *exchange); /* demand.c */
int control_put_membership(struct http_exchange *exchange); /* membership.c */

/* parcels.c */
int control_get_parcel(struct http_exchange *exchange);
int control_put_parcel(struct http_exchange *exchange);

/* usage.c */
int control_get_tenant_usage(struct http_exchange *exchange);
int control_get_volume_usage(struct http_exchange *exchange);
int control_get_activity(struct http_exchange *exchange);

/* adoption.c */
int control_post_restore(struct http_exchange *exchange);
int control_get_objects(struct http_exchange *exchange);
int control_get_files(struct http_exchange *exchange);

/* Takes the PUT routes, and fails any other request as unrouted. */
int control_put(struct http_exchange *exchange);

/* Gives a bare errno from the pool or the database its problem document. */
int control_report_failure(struct http_exchange *exchange, int status);
