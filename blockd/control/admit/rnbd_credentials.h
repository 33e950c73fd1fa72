/* Issuing credentials, and admitting the clients that show them. */
#pragma once

#include "blockd/control/admit/credentials.h"

/* Sets `reply` to a new object. */
int rnbd_issue_credential_locked(struct node *node, struct session *session,
                                 const struct credential_request *request, json_t **reply,
                                 struct problem *problem);

/* Callbacks of the transport. */
unsigned node_recognise(void *node, const struct rtrs_client_id *client, uint32_t connections,
                        struct rtrs_geometry *geometry);
int node_admit(void *node, const struct rtrs_peer *peer, struct rtrs_session **paths);
