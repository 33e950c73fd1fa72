/* RNBD sessions: issuing their credentials, and admitting the clients that present them. */
#pragma once

#include "blockd/control/admit/credentials.h"

extern const struct session_protocol rnbd_session_protocol;

/* Callbacks of the transport. */
unsigned node_recognise(void *node, const struct rtrs_client_id *client, uint32_t connections,
                        struct rtrs_geometry *geometry);
int node_admit(void *node, const struct rtrs_peer *peer, struct rtrs_session **paths);
